//! Passages and their questions, and the windows in which a model sees them.

use std::ops::Range;

use sha2::{Digest, Sha256};

#[derive(Default)]
pub(crate) struct Passages {
    pub(super) texts: Vec<String>,
    /// Those of one passage lie side by side, and each passage has some.
    pub questions: Vec<Question>,
    /// For each passage, the bytes of each token.
    pub(super) spans: Vec<Vec<Range<usize>>>,
    /// One for each stored row.
    pub windows: Vec<Window>,
}

pub(crate) struct Question {
    pub(super) passage: usize,
    pub(super) text: String,
    /// At least one.
    pub answers: Vec<String>,
    /// The first answer's bytes in the passage.
    pub(super) span: Range<usize>,
}

pub(crate) struct Window {
    pub question: usize,
    /// Where the passage starts in the model's row.
    pub place: usize,
    /// The passage's tokens that it holds; at least one.
    pub tokens: Range<usize>,
}

impl Passages {
    /// The text of some of a window's tokens.
    pub fn text(&self, window: &Window, tokens: Range<usize>) -> &str {
        let passage = self.questions[window.question].passage;
        let spans = &self.spans[passage][window.tokens.start..][tokens];
        self.texts[passage].get(spans[0].start..spans[spans.len() - 1].end).unwrap_or_default()
    }

    pub(super) fn question(&self, row: usize) -> &Question {
        &self.questions[self.windows[row].question]
    }

    /// The first and the last token that a question's first answer touches.
    pub(super) fn answer(&self, question: &Question) -> [usize; 2] {
        let spans = &self.spans[question.passage];
        let first = spans.partition_point(|span| span.end <= question.span.start);
        let first = first.min(spans.len() - 1);
        let end = spans.partition_point(|span| span.start < question.span.end);
        [first, end.saturating_sub(1).max(first)]
    }

    pub(super) fn append(&mut self, other: Self) {
        let before = self.texts.len();
        self.texts.extend(other.texts);
        let moved =
            |question: Question| Question { passage: before + question.passage, ..question };
        self.questions.extend(other.questions.into_iter().map(moved));
    }

    pub(super) fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        for &row in rows {
            let (window, question) = (&self.windows[row], self.question(row));
            let texts = [self.text(window, 0..window.tokens.len()), &question.text];
            for text in texts.into_iter().chain(question.answers.iter().map(String::as_str)) {
                hasher.update(text);
                hasher.update([0]);
            }
            hasher.update(format!("{:?}\n", self.answer(question)));
        }
    }
}
