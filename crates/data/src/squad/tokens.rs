//! Questions and passages in a published tokenizer's tokens, in the windows that `transformers` cuts.

use std::ops::Range;

use fathomer_tensor::{Tensor, Tensors};
use sha2::{Digest, Sha256};

use super::passages::{Passages, Window};
use crate::DataError;
use crate::samples::{Lengths, Request, Samples};
use crate::text::ids::{numbers, padded};

const OVERLAP: usize = 128;
pub(super) const MAX_QUESTION_TOKENS: usize = 64;
/// `[CLS]` and two of `[SEP]`.
const MARKS: usize = 3;

pub(crate) struct InTokens {
    pub passages: Passages,
    length: usize,
    /// `[CLS]`, `[SEP]` and `[PAD]`.
    marks: [u32; 3],
    passage_ids: Vec<Vec<u32>>,
    question_ids: Vec<Vec<u32>>,
}

impl InTokens {
    /// `passages` has the spans of these ids. `length` leaves more than the overlap for a passage.
    pub(super) fn new(
        mut passages: Passages,
        [passage_ids, mut question_ids]: [Vec<Vec<u32>>; 2],
        marks: [u32; 3],
        length: usize,
    ) -> Self {
        for (question, asked) in question_ids.iter_mut().enumerate() {
            asked.truncate(MAX_QUESTION_TOKENS);
            let all = passage_ids[passages.questions[question].passage].len();
            let (place, room) = (asked.len() + 2, length - MARKS - asked.len());
            passages.windows.extend(cuts(all, room).map(|tokens| Window {
                question,
                place,
                tokens,
            }));
        }
        Self { passages, length, marks, passage_ids, question_ids }
    }

    fn ids(&self, row: usize) -> Vec<u32> {
        let (window, [start, separator, _]) = (&self.passages.windows[row], self.marks);
        let passage = &self.passage_ids[self.passages.question(row).passage][window.tokens.clone()];
        [&[start], &self.question_ids[window.question][..], &[separator], passage, &[separator]]
            .concat()
    }

    fn used(&self, row: usize) -> usize {
        let window = &self.passages.windows[row];
        window.place + window.tokens.len() + 1
    }

    fn answer(&self, row: usize) -> [usize; 2] {
        let Window { place, tokens, .. } = &self.passages.windows[row];
        let answer = self.passages.answer(self.passages.question(row));
        match answer.iter().all(|token| tokens.contains(token)) {
            true => answer.map(|token| place + token - tokens.start),
            false => [0; 2],
        }
    }
}

fn cuts(tokens: usize, room: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..tokens.saturating_sub(OVERLAP).max(1)).step_by(room - OVERLAP);
    starts.map(move |start| start..tokens.min(start + room))
}

impl Samples for InTokens {
    fn count(&self) -> usize {
        self.passages.windows.len()
    }

    fn lengths(&self, row: usize) -> Option<Lengths> {
        Some([self.used(row), 0])
    }

    fn group(&self, row: usize) -> usize {
        self.passages.question(row).passage
    }

    fn item(&self, row: usize) -> usize {
        self.passages.windows[row].question
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        let length = request.lengths.map_or(self.length, |[length, _]| length.min(self.length));
        let rows = || request.rows.iter().copied();
        let mask = rows().flat_map(|row| (0..length).map(move |at| at < self.used(row)));
        Ok([
            (
                "tokens".into(),
                padded(rows().map(|row| self.ids(row)), length, self.marks[2].into()),
            ),
            ("mask".into(), Tensor::bool([request.rows.len(), length], mask.collect())),
            ("start".into(), numbers(rows().map(|row| self.answer(row)[0]))),
            ("end".into(), numbers(rows().map(|row| self.answer(row)[1]))),
        ]
        .into())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        hasher.update("questions in tokens\n");
        self.passages.hash(rows, hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_overlap_and_end_with_the_first_that_reaches_the_last_token() {
        let windows =
            |tokens| cuts(tokens, 200).map(|cut| [cut.start, cut.end]).collect::<Vec<_>>();
        assert_eq!(windows(1), [[0, 1]]);
        assert_eq!(windows(200), [[0, 200]]);
        assert_eq!(windows(201), [[0, 200], [72, 201]]);
        assert_eq!(windows(272), [[0, 200], [72, 272]]);
        assert_eq!(windows(273), [[0, 200], [72, 272], [144, 273]]);
    }
}
