//! Texts as one row of tokens, in windows side by side.

use fathomer_tensor::Tensors;
use sha2::{Digest, Sha256};

use super::ids::{hash_ids, padded};
use super::{Lexicon, Tokenizer};
use crate::prefetch::map_in_parallel;
use crate::samples::{Request, Samples};
use crate::{DataError, IGNORED};

/// What GPT-2 was trained with between two texts.
const SEPARATOR: &str = "<|endoftext|>";

pub(super) struct Windows {
    pub ids: Vec<u32>,
    pub length: usize,
}

/// Cuts before each space or line break that follows something else. No token of GPT-2's reaches
/// across such a place, so each distinct piece need be tokenised only once.
pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut breaks = text.match_indices([' ', '\n']).map(|(at, _)| at);
        let end = breaks.find(|&at| text[..at].ends_with(|letter: char| !letter.is_whitespace()));
        let piece;
        (piece, text) = text.split_at(end.unwrap_or(text.len()));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

impl Windows {
    pub fn new(texts: &[String], tokenizer: &Tokenizer, length: usize) -> Result<Self, DataError> {
        let mut lexicon = Lexicon::default();
        let numbered = |text| pieces(text).map(|piece| lexicon.number(piece)).collect();
        let texts: Vec<Vec<_>> = texts.iter().map(String::as_str).map(numbered).collect();
        let tokens = map_in_parallel(lexicon.words(), |piece| tokenizer.ids(piece));
        let tokens = tokens.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut ids = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            if index > 0 {
                ids.push(tokenizer.special(SEPARATOR)?);
            }
            ids.extend(text.iter().flat_map(|&piece| &tokens[piece as usize]));
        }
        Ok(Self { ids, length })
    }

    /// A window, and the token after it.
    fn window(&self, row: usize) -> &[u32] {
        &self.ids[row * self.length..self.ids.len().min((row + 1) * self.length + 1)]
    }
}

impl Samples for Windows {
    fn count(&self) -> usize {
        self.ids.len().saturating_sub(1).div_ceil(self.length)
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        let from = |start| request.rows.iter().map(move |&row| self.window(row)[start..].to_vec());
        Ok([
            ("tokens".into(), padded(from(0), self.length, 0)),
            ("next".into(), padded(from(1), self.length, IGNORED)),
        ]
        .into())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        hasher.update(format!("text {}\n", self.length));
        rows.iter().for_each(|&row| hash_ids(self.window(row), hasher));
    }
}
