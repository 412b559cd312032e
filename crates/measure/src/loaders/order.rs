//! Judges the samples of a loader's epoch: each once, with its label, and really shuffled.

use std::collections::HashMap;

use super::checker::Finding;
use crate::PlanError;

/// Fewer could not show whether they are shuffled.
const LEAST_A_RANK: usize = 32;
/// Of the next epoch.
pub(super) const LATER_SAMPLES: usize = 256;
/// Samples this close in storage are neighbours. Striding over ranks or workers keeps them so.
const NEAR: usize = 4;
/// Samples this close in an epoch tend to share a batch.
const COMPANY: usize = 24;

/// What one rank gave.
#[derive(Clone, Default)]
pub(super) struct Given {
    pub ids: Vec<i64>,
    pub labels: Vec<i64>,
    /// The start of the next epoch.
    pub later: Vec<i64>,
}

pub(super) fn require_enough(samples: usize, ranks: usize) -> Result<(), PlanError> {
    if samples >= LEAST_A_RANK * ranks {
        return Ok(());
    }
    Err(PlanError::Unusable(format!(
        "an epoch has {samples} samples, and the check needs {LEAST_A_RANK} for each rank; \
         give more images or classes, or a larger --limit"
    )))
}

/// `expected` has the epoch's ids, rising; `labels` those of all ids.
pub(super) fn judge(ranks: &[Given], expected: &[usize], labels: &[u32]) -> Vec<Finding> {
    let place = |id: i64| expected.binary_search(&usize::try_from(id).ok()?).ok();
    let ids = || ranks.iter().flat_map(|rank| rank.ids.iter().copied());
    let mut counts = vec![0_usize; expected.len()];
    ids().filter_map(place).for_each(|at| counts[at] += 1);
    let with =
        |test: fn(usize) -> bool| Vec::from_iter((0..counts.len()).filter(|&at| test(counts[at])));
    let (twice, never) = (with(|count| count > 1), with(|count| count == 0));
    let first = |places: &[usize]| places.first().map_or(0, |&at| expected[at]);

    let strays = Vec::from_iter(ids().filter(|&id| place(id).is_none()));
    let pairs = ids().zip(ranks.iter().flat_map(|rank| rank.labels.iter().copied()));
    let mislabelled = Vec::from_iter(
        pairs.filter(|&(id, label)| place(id).is_some() && i64::from(labels[id as usize]) != label),
    );
    let repeats: usize = twice.iter().map(|&at| counts[at] - 1).sum();
    // PyTorch's sampler repeats a few, to give all ranks the same number.
    let padding = expected.len().next_multiple_of(ranks.len()) - expected.len();

    let count = |name, found: usize, allowed: usize, detail: String| {
        Finding::new("epoch", name, found as f64, allowed as f64, detail)
    };
    vec![
        count(
            "strays",
            strays.len(),
            0,
            format!(
                "it gave {} samples that do not belong in the epoch, such as {}",
                strays.len(),
                strays.first().unwrap_or(&0)
            ),
        ),
        count(
            "repeats",
            repeats,
            padding,
            format!(
                "it gave {} samples more than once in an epoch, such as {}; each worker and rank must take its own part",
                twice.len(),
                first(&twice)
            ),
        ),
        count(
            "missing",
            never.len(),
            0,
            format!(
                "its epoch lacks {} of {} samples, such as {}",
                never.len(),
                expected.len(),
                first(&never)
            ),
        ),
        count(
            "labels",
            mislabelled.len(),
            0,
            format!(
                "it gave {} samples a wrong label, such as {}",
                mislabelled.len(),
                mislabelled.first().map_or(0, |it| it.0)
            ),
        ),
    ]
}

/// Each tolerance is a fixed share, which a buffer of a few hundred samples meets, and chance's.
pub(super) fn judge_shuffle(ranks: &[Given], expected: &[usize], workers: usize) -> [Finding; 4] {
    let place = |id: i64| expected.binary_search(&usize::try_from(id).ok()?).ok();
    let turns = ranks
        .iter()
        .enumerate()
        .flat_map(|(rank, it)| (0_usize..).zip(&it.ids).map(move |(at, &id)| (id, (rank, at))));
    let turns = HashMap::<i64, _>::from_iter(turns);
    let came_within = |a: i64, b: i64, most: usize| {
        turns
            .get(&a)
            .zip(turns.get(&b))
            .is_some_and(|(a, b)| a.0 == b.0 && a.1.abs_diff(b.1) <= most)
    };
    let pairs = |part: fn(&Given) -> &[i64]| {
        Vec::from_iter(ranks.iter().flat_map(|rank| part(rank).windows(2).map(|it| (it[0], it[1]))))
    };
    let (now, later) = (pairs(|rank| &rank.ids), pairs(|rank| &rank.later));
    let stored = Vec::from_iter(expected.windows(2).map(|it| (it[0] as i64, it[1] as i64)));
    let finding = |name,
                   (pairs, reach): (&[(i64, i64)], usize),
                   test: &dyn Fn(i64, i64) -> bool,
                   fault: &str| {
        let share =
            pairs.iter().filter(|&&(a, b)| test(a, b)).count() as f64 / pairs.len().max(1) as f64;
        let by_chance = (2 * reach * ranks.len()) as f64 / expected.len() as f64;
        Finding::new(
            "shuffle",
            name,
            share,
            0.25 + 1.5 * by_chance,
            fault.replace("{}", &format!("{:.0}%", 100.0 * share)),
        )
    };
    let near = NEAR.max(ranks.len() * workers).min(expected.len() / (8 * ranks.len()));
    let is_near = |a, b| place(a).zip(place(b)).is_some_and(|(a, b)| a.abs_diff(b) <= near);
    [
        finding(
            "neighbours",
            (&now, near),
            &is_near,
            "it hardly shuffles: {} of its samples follow one of their neighbours in storage",
        ),
        finding(
            "stored order",
            (&stored, COMPANY),
            &|a, b| came_within(a, b, COMPANY),
            "it hardly shuffles: {} of its samples come soon before or after the next one in storage",
        ),
        finding(
            "next epoch",
            (&later, 1),
            &|a, b| came_within(a, b, 1),
            "it does not shuffle anew: in the next epoch, {} of its samples are beside the same one as before",
        ),
        finding(
            "company",
            (&later, COMPANY),
            &|a, b| came_within(a, b, COMPANY),
            "it does not shuffle anew: in the next epoch, {} of its samples are in the same company as before",
        ),
    ]
}

#[cfg(test)]
mod tests {
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn shuffled(count: usize, seed: u64) -> Vec<i64> {
        let mut ids = Vec::from_iter(0..count as i64);
        ids.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        ids
    }

    fn within_batches(ids: &[i64]) -> Vec<i64> {
        ids.chunks(64)
            .flat_map(|batch| shuffled(batch.len(), 3).into_iter().map(|at| batch[at as usize]))
            .collect()
    }

    fn given(ids: &[i64], later: &[i64]) -> Given {
        Given {
            ids: ids.into(),
            labels: ids.iter().map(|id| id % 7).collect(),
            later: later.into(),
        }
    }

    fn fault(ranks: &[Given], count: usize) -> Option<String> {
        let (expected, labels) =
            (Vec::from_iter(0..count), Vec::from_iter((0..count as u32).map(|id| id % 7)));
        judge(ranks, &expected, &labels)
            .into_iter()
            .chain(judge_shuffle(ranks, &expected, 2))
            .find(|it| !it.check.passed())
            .map(|it| it.check.name)
    }

    #[test]
    fn true_shuffles_pass_at_any_size() {
        for seed in 0..300 {
            let random = &mut ChaCha8Rng::seed_from_u64(seed);
            let (ranks, each) = (random.random_range(1..5), random.random_range(LEAST_A_RANK..100));
            let [now, later] = [seed, seed + 1000].map(|seed| shuffled(ranks * each, seed));
            let all =
                Vec::from_iter(now.chunks(each).zip(later.chunks(each)).map(|(a, b)| given(a, b)));
            assert_eq!(fault(&all, ranks * each), None, "seed {seed}");
        }
    }

    #[test]
    fn each_fault_is_named() {
        let (ids, later, stored) = (shuffled(999, 0), shuffled(999, 1), Vec::from_iter(0..999));
        let strided = |rank: usize| {
            given(&Vec::from_iter(stored.iter().copied().skip(rank).step_by(3)), &later)
        };
        let by_shard = Vec::from_iter(
            shuffled(27, 2).into_iter().flat_map(|shard| 37 * shard..37 * (shard + 1)),
        );
        for (ranks, expected) in [
            (vec![given(&[&ids[..], &later].concat(), &later)], Some("repeats")),
            (vec![given(&ids, &later); 2], Some("repeats")),
            (vec![given(&ids[..500], &later), given(&ids[499..], &later)], None),
            (vec![given(&ids[..960], &later)], Some("missing")),
            (vec![given(&[&ids[..], &[-1]].concat(), &later)], Some("strays")),
            (vec![Given { labels: later.clone(), ..given(&ids, &later) }], Some("labels")),
            (vec![given(&stored, &later)], Some("neighbours")),
            ((0..3).map(strided).collect(), Some("neighbours")),
            (vec![given(&by_shard, &later)], Some("neighbours")),
            (vec![given(&within_batches(&stored), &later)], Some("stored order")),
            (
                vec![given(&Vec::from_iter((0..999).map(|at| at % 9 * 111 + at / 9)), &later)],
                Some("stored order"),
            ),
            (vec![given(&ids, &within_batches(&ids))], Some("company")),
            (vec![given(&ids, &ids[..256])], Some("next epoch")),
        ] {
            assert_eq!(fault(&ranks, 999).as_deref(), expected);
        }
    }
}
