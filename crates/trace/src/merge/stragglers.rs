//! Which ranks keep the others waiting.

use std::collections::BTreeMap;

use super::matching::{Matched, Meeting};
use super::reading::Recording;
use super::timeline::{Pattern, Span};

/// How often chance alone may make some rank of a job come last as often as a straggler does.
const FALSE_ALARMS: f64 = 0.01;
const MIN_LATE_SHARE: f64 = 0.05;

/// By the ranks' places.
pub struct Verdict {
    pub stragglers: Vec<usize>,
    pub last_shares: Vec<f64>,
    /// In all, in nanoseconds.
    pub lateness: Vec<i64>,
}

/// How long after the median of the others each rank of a group arrived, or zero.
type Lateness = Vec<i64>;

/// A straggler is the latest of its group in so many steps that chance would give any rank of the job
/// as many less than once in 100 runs, and is late by at least 5% of the critical path's `length`.
///
/// Steps are counted rather than collectives, because one delay makes a rank last at all of a step's
/// buckets. If none are marked, rounds stand in for them. Only ranks that share collectives are
/// compared, and a wait for another stage of a pipeline is not held against a rank.
pub fn judge(
    ranks: &[Recording],
    matched: &Matched,
    length: i64,
    warnings: &mut Vec<String>,
) -> Verdict {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let (mut lasts, mut counts) = (vec![0.0; ranks.len()], vec![0.0_f64; ranks.len()]);
    for (meeting, release) in matched.meetings.iter().zip(releases(ranks, &matched.meetings)) {
        let is_collective = matches!(meeting.series.pattern, Pattern::Mutual | Pattern::Rooted);
        if is_collective && meeting.members.len() > 1 {
            groups.entry(&meeting.series.group).or_default().push((meeting, release));
            let arrivals = Vec::from_iter(meeting.arrivals(ranks).map(|(arrival, _)| arrival));
            meeting.members.iter().for_each(|&(place, _)| counts[place] += 1.0);
            latest(&arrivals).into_iter().for_each(|last| lasts[meeting.members[last].0] += 1.0);
        }
    }
    let mut verdict = Verdict {
        stragglers: Vec::new(),
        last_shares: lasts.iter().zip(counts).map(|(last, count)| last / count.max(1.0)).collect(),
        lateness: vec![0; ranks.len()],
    };
    let suspects: usize = groups.values().map(|group| group[0].0.members.len()).sum();
    let (limit, mut doubts) = (FALSE_ALARMS / suspects as f64, Vec::new());
    for mut group in groups.into_values() {
        group.sort_by_cached_key(|(meeting, _)| (meeting.step, meeting.arrivals(ranks).min()));
        let (members, trials) = (&group[0].0.members, trials(ranks, &group));
        let (losers, chance) = (losers(&trials, matched), 1.0 / members.len() as f64);
        for (member, &(place, _)) in members.iter().enumerate() {
            let lateness = trials.iter().map(|it| it[member]).fold(0, i64::saturating_add);
            verdict.lateness[place] = verdict.lateness[place].saturating_add(lateness);
            let lost = losers.iter().filter(|&&loser| loser == member).count();
            if (lateness as f64) < MIN_LATE_SHARE * length as f64 {
                continue;
            }
            if chance_of_at_least(lost, losers.len(), chance) <= limit {
                verdict.stragglers.push(place);
            } else if lost > 0 && lost == losers.len() {
                doubts.push(format!(
                    "rank {} came last every time, but {lost} is too few times to tell a straggler \
                    from chance; record at least {} steps",
                    ranks[place].number,
                    limit.log(chance).ceil()
                ));
            }
        }
    }
    verdict.stragglers.sort_unstable();
    verdict.stragglers.dedup();
    if let Some(rank) = ranks.iter().find(|rank| rank.timeline.has_unknown_peers) {
        verdict.stragglers.clear();
        doubts = vec![format!(
            "{} has sends or receives, which are not followed: their waits count as computing, and no \
            straggler is named, as the ranks may be a pipeline's stages",
            rank.file()
        )];
    }
    warnings.extend(doubts);
    verdict
}

/// For each meeting, when it first let go of a rank that had stood waiting for another.
fn releases(ranks: &[Recording], meetings: &[Meeting]) -> Vec<Option<i64>> {
    let lasts = Vec::from_iter(meetings.iter().map(|it| it.arrivals(ranks).max()));
    let mut releases = vec![None::<i64>; meetings.len()];
    for timeline in ranks.iter().map(|rank| &rank.timeline) {
        for wait in &timeline.waits {
            let Some(meeting) = timeline.exchanges[wait.exchange].meeting else { continue };
            let Span { start, end } = wait.span;
            let is_rooted = meetings[meeting].series.pattern == Pattern::Rooted;
            if lasts[meeting].is_some_and(|(last, _)| start < last && (last <= end || !is_rooted)) {
                releases[meeting] = Some(releases[meeting].map_or(end, |other| other.min(end)));
            }
        }
    }
    releases
}

/// One for each step, or each round if there are no steps. A round is the collectives up to a wait that
/// brings the ranks together again. They all show the same delay, so only the worst counts.
fn trials(ranks: &[Recording], group: &[(&Meeting, Option<i64>)]) -> Vec<Lateness> {
    let mut rounds = Vec::<(Option<u64>, Lateness)>::new();
    let mut released = None::<i64>;
    for &(meeting, release) in group {
        let lateness = lateness(ranks, meeting);
        let first = meeting.arrivals(ranks).min().map(|(arrival, _)| arrival);
        let is_open = released.is_none() || first < released;
        match rounds.last_mut().filter(|(step, _)| is_open && *step == meeting.step) {
            Some((_, worst)) if lateness.iter().max() > worst.iter().max() => *worst = lateness,
            Some(_) => {}
            None => {
                rounds.push((meeting.step, lateness));
                released = None;
            }
        }
        released = released.or(release);
    }
    let sum = |rounds: &[(_, Lateness)]| {
        let total =
            |member: usize| rounds.iter().map(|it| it.1[member]).fold(0, i64::saturating_add);
        (0..rounds[0].1.len()).map(total).collect()
    };
    rounds.chunk_by(|a, b| a.0.is_some() && a.0 == b.0).map(sum).collect()
}

fn lateness(ranks: &[Recording], meeting: &Meeting) -> Lateness {
    let own_arrival = |(arrival, place): (i64, usize)| {
        let timeline = &ranks[place].timeline;
        let step = meeting.step.filter(|_| ranks[place].is_ours).map(|it| timeline.steps[&it]);
        let Some(step) = step else { return arrival };
        let before = &timeline.waits[..timeline.waits.partition_point(|it| it.span.end <= arrival)];
        let waits = before.iter().rev().take_while(|wait| wait.span.start >= step.start);
        let for_stages =
            waits.filter(|it| timeline.exchanges[it.exchange].series.pattern == Pattern::Transfer);
        arrival - for_stages.map(|wait| wait.span.length()).sum::<i64>()
    };
    let arrivals = Vec::from_iter(meeting.arrivals(ranks).map(own_arrival));
    let mut sorted = arrivals.clone();
    sorted.sort_unstable();
    let others = |own: i64| {
        let left_out = sorted.partition_point(|&arrival| arrival < own);
        let nth = |nth: usize| sorted[nth + usize::from(nth >= left_out)];
        nth((sorted.len() - 2) / 2).midpoint(nth((sorted.len() - 1) / 2))
    };
    arrivals.iter().map(|&own| (own - others(own)).max(0)).collect()
}

/// The latest member of each trial that has one.
fn losers(trials: &[Lateness], matched: &Matched) -> Vec<usize> {
    let worst = |trial: &Lateness| trial.iter().max().map_or(0.0, |&worst| worst as f64);
    // A round just after another, such as a broadcast of buffers, gave no rank time to fall behind.
    let least = match matched.steps.is_empty() {
        true => trials.iter().map(worst).sum::<f64>() / trials.len() as f64 / 4.0,
        false => 0.0,
    };
    trials.iter().filter(|trial| worst(trial) >= least).filter_map(|trial| latest(trial)).collect()
}

/// `None` for a tie.
fn latest(times: &[i64]) -> Option<usize> {
    let last = times.iter().max()?;
    let mut places = (0..times.len()).filter(|&place| times[place] == *last);
    places.next().filter(|_| places.next().is_none())
}

/// The binomial distribution's upper tail.
fn chance_of_at_least(count: usize, trials: usize, chance: f64) -> f64 {
    // In logarithms, as a long trace's terms underflow.
    let (mut term, mut sum) = (trials as f64 * chance.ln(), 0.0);
    for exactly in (count..=trials).rev() {
        sum += term.exp();
        term += (exactly as f64 / (trials - exactly + 1) as f64 * (1.0 - chance) / chance).ln();
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_is_the_binomial_one() {
        for (count, trials, chance, expected) in [
            (8, 8, 0.5, 1.0 / 256.0),
            (9, 10, 0.5, 11.0 / 1024.0),
            (2, 3, 0.25, 10.0 / 64.0),
            (0, 5, 0.125, 1.0),
            (2501, 5001, 0.5, 0.5),
        ] {
            assert!((chance_of_at_least(count, trials, chance) - expected).abs() < 1e-9);
        }
    }
}
