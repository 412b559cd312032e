//! SQuAD 1.1's F1 and exact match, and the choice of an answer from a model's logits.

use std::ops::Range;

const MAX_ANSWER_TOKENS: usize = 30;

/// The tokens whose start and end logits have the largest sum, and that sum.
pub(super) fn best_span(starts: &[f32], ends: &[f32]) -> (Range<usize>, f64) {
    let mut best = (0..1, f64::NEG_INFINITY);
    for (start, &start_logit) in starts.iter().enumerate() {
        for (end, &end_logit) in ends.iter().enumerate().skip(start).take(MAX_ANSWER_TOKENS) {
            let sum = f64::from(start_logit) + f64::from(end_logit);
            if sum > best.1 {
                best = (start..end + 1, sum);
            }
        }
    }
    best
}

/// F1 and exact match, each against the answer that suits it best.
pub(super) fn grade(given: &str, answers: &[String]) -> (f64, bool) {
    let given = normalised(given);
    let grades = answers.iter().map(|answer| normalised(answer));
    grades.fold((0.0, false), |(best, exact), answer| {
        (f1(&given, &answer).max(best), exact || given == answer)
    })
}

fn f1(given: &[String], answer: &[String]) -> f64 {
    let mut unmatched: Vec<_> = answer.iter().collect();
    for word in given {
        if let Some(at) = unmatched.iter().position(|&other| other == word) {
            unmatched.swap_remove(at);
        }
    }
    let shared = answer.len() - unmatched.len();
    2.0 * shared as f64 / (given.len() + answer.len()).max(1) as f64
}

/// The words as the official script has them: in lower case, without ASCII punctuation, and then
/// without articles.
fn normalised(text: &str) -> Vec<String> {
    let mut text = text.to_lowercase();
    text.retain(|letter| !letter.is_ascii_punctuation());
    let is_break = |letter: char| !letter.is_alphanumeric();
    let mut kept = String::new();
    for piece in text.split_inclusive(is_break) {
        let word = piece.trim_end_matches(is_break);
        kept.push_str(if matches!(word, "a" | "an" | "the") { " " } else { word });
        kept.push_str(&piece[word.len()..]);
    }
    kept.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_runs_forwards_for_at_most_thirty_tokens() {
        assert_eq!(best_span(&[0.0, 1.0, 5.0], &[4.0, 0.0, 0.5]), (2..3, 5.5));
        let (mut starts, mut ends) = ([0.0; 40], [0.0; 40]);
        (starts[0], ends[29], ends[30]) = (9.0, 1.0, 2.0);
        assert_eq!(best_span(&starts, &ends), (0..30, 10.0));
    }

    #[test]
    fn answers_are_graded_as_the_official_script_does() {
        assert_eq!(normalised("The U.S.–a theatre, an “A”"), ["us–", "theatre", "“", "”"]);
        let answers = ["Denver Broncos", "the Broncos team"].map(str::to_owned);
        assert_eq!(grade("The denver  broncos.", &answers), (1.0, true));
        assert_eq!(grade("Broncos Denver", &answers), (1.0, false));
        assert_eq!(grade("team team team", &answers), (0.4, false));
        assert_eq!(grade("Panthers", &answers), (0.0, false));
        assert_eq!(grade("the", &[".".to_owned()]), (0.0, true));
    }
}
