//! Questions and passages in words and their characters.

use std::ops::Range;

use fathomer_tensor::{Tensor, Tensors};
use sha2::{Digest, Sha256};
use unicode_normalization::char::is_combining_mark;

use super::passages::{Passages, Window};
use crate::samples::{Lengths, Request, Samples};
use crate::text::Lexicon;
use crate::text::ids::{hash_ids, numbers, padded};
use crate::{DataError, SquadWords};

pub(super) const UNKNOWN: u32 = 1;
pub(super) const FIRST_ID: u32 = 2;

pub(crate) struct InWords {
    pub passages: Passages,
    pub(super) fixed: Lengths,
    pub(super) words: Words,
    /// By the number of a word as it is written.
    pub(super) ids: Vec<u32>,
    pub(super) spellings: Vec<[u8; SquadWords::WORD_CHARACTERS]>,
    pub(super) vectors: Option<Tensor>,
}

/// The numbers of the words of each passage and of each question.
pub(super) struct Words {
    pub passages: Vec<Vec<u32>>,
    pub questions: Vec<Vec<u32>>,
}

/// The bytes of each run of letters and digits, and of each other sign.
pub(super) fn spans(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut in_word) = (Vec::<Range<usize>>::new(), false);
    for (at, letter) in text.char_indices() {
        let continues = in_word;
        in_word = letter.is_alphanumeric() || is_combining_mark(letter);
        match spans.last_mut() {
            Some(word) if continues && in_word => word.end += letter.len_utf8(),
            _ if letter.is_whitespace() => {}
            _ => spans.push(at..at + letter.len_utf8()),
        }
    }
    spans
}

impl Words {
    /// Also gives the passages their spans, and each question one window of its whole passage.
    pub fn new(passages: &mut Passages, lexicon: &mut Lexicon) -> Self {
        passages.spans = passages.texts.iter().map(|text| spans(text)).collect();
        for (question, asked) in passages.questions.iter().enumerate() {
            let tokens = 0..passages.spans[asked.passage].len();
            passages.windows.push(Window { question, place: 0, tokens });
        }
        let mut numbered = |text: &String| -> Vec<_> {
            spans(text).into_iter().map(|span| lexicon.number(&text[span])).collect()
        };
        Self {
            passages: passages.texts.iter().map(&mut numbered).collect(),
            questions: passages.questions.iter().map(|asked| numbered(&asked.text)).collect(),
        }
    }
}

impl InWords {
    /// How many questions do not fit the fixed shape.
    pub(super) fn cut_when_fixed(&self) -> usize {
        let cut = |lengths: &Lengths| lengths[0] > self.fixed[0] || lengths[1] > self.fixed[1];
        (0..self.count()).filter_map(|row| self.lengths(row)).filter(cut).count()
    }

    /// At most `length` words around the answer, and its first and last among them.
    fn context(&self, row: usize, length: usize) -> (&[u32], [usize; 2]) {
        let question = self.passages.question(row);
        let (words, answer) =
            (&self.words.passages[question.passage], self.passages.answer(question));
        let before = length.saturating_sub(answer[1] + 1 - answer[0]) / 2;
        let start = answer[0].saturating_sub(before).min(words.len().saturating_sub(length));
        let words = &words[start..words.len().min(start + length)];
        (words, answer.map(|word| (word - start).min(length - 1)))
    }

    fn tensors(&self, name: &str, rows: &[&[u32]], length: usize) -> [(String, Tensor); 3] {
        const WIDTH: usize = SquadWords::WORD_CHARACTERS;
        let ids = rows.iter().map(|words| words.iter().map(|&word| self.ids[word as usize]));
        let mut characters = vec![0; rows.len() * length * WIDTH];
        for (words, characters) in rows.iter().zip(characters.chunks_mut(length * WIDTH)) {
            let spelt = words.iter().flat_map(|&word| self.spellings[word as usize]);
            characters.iter_mut().zip(spelt).for_each(|(id, letter)| *id = letter.into());
        }
        [
            (name.into(), padded(ids, length, 0)),
            (format!("{name}_characters"), Tensor::i64([rows.len(), length, WIDTH], characters)),
            (format!("{name}_lengths"), numbers(rows.iter().map(|words| words.len().min(length)))),
        ]
    }
}

impl Samples for InWords {
    fn count(&self) -> usize {
        self.passages.questions.len()
    }

    fn lengths(&self, row: usize) -> Option<Lengths> {
        Some([self.passages.windows[row].tokens.len(), self.words.questions[row].len()])
    }

    fn group(&self, row: usize) -> usize {
        self.passages.question(row).passage
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        let [context_length, question_length] = request.lengths.unwrap_or(self.fixed);
        let rows = || request.rows.iter().copied();
        let (contexts, answers): (Vec<_>, Vec<_>) =
            rows().map(|row| self.context(row, context_length)).unzip();
        let questions: Vec<_> = rows().map(|row| &self.words.questions[row][..]).collect();
        let mut tensors = Tensors::from(self.tensors("context", &contexts, context_length));
        tensors.extend(self.tensors("question", &questions, question_length));
        for (side, name) in ["start", "end"].into_iter().enumerate() {
            tensors.insert(name.into(), numbers(answers.iter().map(|answer| answer[side])));
        }
        Ok(tensors)
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        hasher.update("questions in words\n");
        self.passages.hash(rows, hasher);
        let vectors = self.vectors.iter().filter_map(Tensor::as_f32).flatten();
        hash_ids(&vectors.map(|value| value.to_bits()).collect::<Vec<_>>(), hasher);
    }

    fn word_vectors(&self) -> Option<Tensor> {
        self.vectors.clone()
    }
}
