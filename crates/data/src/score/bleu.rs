//! Corpus BLEU-4 with one reference, as sacreBLEU computes it.

use foldhash::HashMap;

const ORDERS: usize = 4;

#[derive(Default)]
pub(super) struct Bleu {
    matched: [usize; ORDERS],
    proposed: [usize; ORDERS],
    reference_words: usize,
}

impl Bleu {
    pub fn add(&mut self, reference: &[u32], translation: &[u32]) {
        self.reference_words += reference.len();
        for order in 0..ORDERS {
            let mut unmatched = HashMap::<_, usize>::default();
            for gram in reference.windows(order + 1) {
                *unmatched.entry(gram).or_default() += 1;
            }
            for gram in translation.windows(order + 1) {
                self.proposed[order] += 1;
                if let Some(left @ 1..) = unmatched.get_mut(gram) {
                    *left -= 1;
                    self.matched[order] += 1;
                }
            }
        }
    }

    pub fn value(&self) -> f64 {
        if self.matched[0] == 0 || self.proposed.contains(&0) {
            return 0.0;
        }
        // An order without a match counts half a match, the next such a quarter, and so on.
        let (mut stand_in, mut log_precisions) = (1.0, 0.0);
        for (matched, proposed) in self.matched.into_iter().zip(self.proposed) {
            if matched == 0 {
                stand_in /= 2.0;
            }
            log_precisions += ((matched as f64).max(stand_in) / proposed as f64).ln();
        }
        let log_brevity = (1.0 - self.reference_words as f64 / self.proposed[0] as f64).min(0.0);
        100.0 * (log_brevity + log_precisions / ORDERS as f64).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a word.
    #[track_caller]
    fn assert_bleu(corpus: &[(&str, &str)], wanted: f64) {
        let words = |text: &str| text.chars().map(u32::from).collect::<Vec<_>>();
        let mut bleu = Bleu::default();
        for (reference, translation) in corpus {
            bleu.add(&words(reference), &words(translation));
        }
        assert!((bleu.value() - wanted).abs() < 1e-9, "{} is not {wanted}", bleu.value());
    }

    #[test]
    fn bleu_agrees_with_hand_calculation() {
        let mean = |precisions: [f64; 4]| 100.0 * precisions.iter().product::<f64>().powf(0.25);
        assert_bleu(&[("abcd", "abcd")], 100.0);
        assert_bleu(&[("abcd", "abcdd")], mean([4.0 / 5.0, 3.0 / 4.0, 2.0 / 3.0, 1.0 / 2.0]));
        // The brevity penalty is of the corpus, not of each sentence.
        assert_bleu(&[("abcd", "abcd"), ("ab", "")], 100.0 * (-0.5_f64).exp());
        assert_bleu(&[("abcd", "abxd")], mean([3.0 / 4.0, 1.0 / 3.0, 0.5 / 2.0, 0.25 / 1.0]));
        assert_bleu(&[("abcd", "wxyz")], 0.0);
        assert_bleu(&[("abc", "abc")], 0.0);
    }
}
