//! Metrics of the order of scores: a label's rank, and the area under the ROC curve.

/// How many classes come before `label`. Of equal logits the first wins, as in `argmax`, so a
/// model whose logits are all the same is not always right.
pub(super) fn rank(logits: &[f32], label: usize) -> usize {
    let own = logits[label];
    logits[..label].iter().filter(|&&logit| logit >= own).count()
        + logits[label..].iter().filter(|&&logit| logit > own).count()
}

/// The first of the largest logits.
pub(super) fn best(logits: &[f32]) -> usize {
    (1..logits.len()).fold(0, |best, at| if logits[at] > logits[best] { at } else { best })
}

/// The chance that a positive sample scores above a negative one, with a tie as a half. There is
/// none without samples of both kinds.
pub(super) fn area_under_curve(mut samples: Vec<(f32, bool)>) -> Option<f64> {
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in samples.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|sample| sample.1).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    (positives > 0.0 && negatives > 0.0).then(|| wins / (positives * negatives))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_first_of_equal_logits_wins() {
        let logits = [1.0, 3.0, 3.0, 2.0];
        assert_eq!([0, 1, 2, 3].map(|label| rank(&logits, label)), [3, 0, 1, 2]);
        assert_eq!(best(&logits), 1);
    }

    #[test]
    fn the_area_is_that_of_scikit_learns_example() {
        let samples = vec![(0.1, false), (0.4, false), (0.35, true), (0.8, true)];
        assert_eq!(area_under_curve(samples), Some(0.75));
        assert_eq!(area_under_curve(vec![(0.0, true), (-0.0, false)]), Some(0.5));
        assert_eq!(area_under_curve(vec![(0.1, true), (0.2, true)]), None);
    }

    #[test]
    fn the_area_is_the_share_of_pairs_in_the_right_order() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..50 {
            let samples: Vec<_> =
                (0..30).map(|at| (random.random_range(0..6) as f32, at % 3 == 0)).collect();
            let scores = |kind| samples.iter().filter(move |s| s.1 == kind).map(|s| s.0);
            let pairs = scores(true).flat_map(|yes| scores(false).map(move |no| (yes, no)));
            let halves: u32 =
                pairs.map(|(yes, no)| u32::from(yes > no) + u32::from(yes >= no)).sum();
            assert_eq!(area_under_curve(samples.clone()), Some(f64::from(halves) / 400.0));
        }
    }
}
