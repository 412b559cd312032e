//! Word and character error, after greedy CTC decoding.

use super::ranking::best;

/// The likeliest class of each frame, without repeats and then without the blank, class 0.
pub(super) fn decode<'a>(frames: impl Iterator<Item = &'a [f32]>) -> Vec<usize> {
    let mut path: Vec<_> = frames.map(best).collect();
    path.dedup();
    path.retain(|&class| class != 0);
    path
}

/// Edits over the length of the truth, both summed over a corpus.
#[derive(Default)]
pub(super) struct ErrorRate {
    edits: usize,
    length: usize,
}

impl ErrorRate {
    pub fn add<T: PartialEq>(
        &mut self,
        truth: impl Iterator<Item = T>,
        heard: impl Iterator<Item = T>,
    ) {
        let truth: Vec<_> = truth.collect();
        // The Levenshtein distance from what is heard so far to each start of the truth.
        let mut distances: Vec<_> = (0..=truth.len()).collect();
        for item in heard {
            let mut diagonal = distances[0];
            distances[0] += 1;
            for (at, wanted) in truth.iter().enumerate() {
                let replaced = diagonal + usize::from(item != *wanted);
                diagonal = distances[at + 1];
                distances[at + 1] = replaced.min(diagonal + 1).min(distances[at] + 1);
            }
        }
        self.edits += distances[truth.len()];
        self.length += truth.len();
    }

    pub fn value(&self) -> f64 {
        self.edits as f64 / self.length as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_blank_lets_a_character_repeat() {
        let frames = [1, 1, 0, 1, 2, 2, 0].map(|class| [0, 1, 2].map(|at| f32::from(at == class)));
        assert_eq!(decode(frames.iter().map(|frame| &frame[..])), [1, 1, 2]);
    }

    #[test]
    fn edits_are_summed_over_the_corpus() {
        let mut rate = ErrorRate::default();
        rate.add("kitten".chars(), "sitting".chars());
        assert_eq!(rate.value(), 3.0 / 6.0);
        rate.add("ab".chars(), "".chars());
        rate.add("a".chars(), "bbab".chars());
        assert_eq!(rate.value(), (3.0 + 2.0 + 3.0) / 9.0);
    }
}
