//! A published `tokenizer.json`.

use std::ops::Range;
use std::path::PathBuf;

use crate::file::Reader;
use crate::{DataError, Tokens};

const REMEDY: &str = "give the tokenizer.json that was published with the model's weights";

pub(crate) struct Tokenizer {
    path: PathBuf,
    published: tokenizers::Tokenizer,
}

impl Tokenizer {
    pub fn open(source: &Tokens) -> Result<Self, DataError> {
        let path = source.tokenizer.clone();
        let path = path.ok_or(DataError::NoTokenizer { repository: source.repository })?;
        let stream = std::fs::File::open(&path).map_err(|e| DataError::unreadable(&path, e))?;
        let file = Reader::new().read(path.clone(), stream)?;
        let invalid = |cause: String| DataError::invalid(&path, cause, REMEDY);
        let bytes = file.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file.bytes);
        let mut published = tokenizers::Tokenizer::from_bytes(bytes)
            .map_err(|error| invalid(format!("this is not a tokenizer ({error})")))?;
        // The file may ask for these, but windows are cut and padded here.
        published.with_padding(None).with_truncation(None).expect("no truncation is valid");
        let ids = published.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1);
        if ids > source.vocabulary {
            return Err(invalid(format!("it has {ids} ids, and the model {}", source.vocabulary)));
        }
        Ok(Self { path, published })
    }

    /// Each token's id and its bytes in the text. No special token is added.
    pub fn cut(&self, text: &str) -> Result<(Vec<u32>, Vec<Range<usize>>), DataError> {
        let tokens = self.published.encode(text, false).map_err(|error| self.failed(&error))?;
        let spans = tokens.get_offsets().iter().map(|&(start, end)| start..end).collect();
        Ok((tokens.get_ids().to_vec(), spans))
    }

    pub fn ids(&self, text: &str) -> Result<Vec<u32>, DataError> {
        let tokens = self.published.encode_fast(text, false).map_err(|e| self.failed(&e))?;
        Ok(tokens.get_ids().to_vec())
    }

    /// With the special tokens that the model expects around a text.
    pub fn framed_ids(&self, text: &str) -> Result<Vec<u32>, DataError> {
        let tokens = self.published.encode_fast(text, true).map_err(|e| self.failed(&e))?;
        Ok(tokens.get_ids().to_vec())
    }

    pub fn special(&self, token: &str) -> Result<u32, DataError> {
        let missing = || DataError::invalid(&self.path, format!("it has no {token}"), REMEDY);
        self.published.token_to_id(token).ok_or_else(missing)
    }

    /// The tokens, in the order of their ids.
    pub fn meanings(&self) -> Vec<String> {
        let mut tokens: Vec<_> = self.published.get_vocab(true).into_iter().collect();
        tokens.sort_by_key(|&(_, id)| id);
        tokens.into_iter().map(|(token, _)| token).collect()
    }

    fn failed(&self, error: &tokenizers::Error) -> DataError {
        DataError::invalid(&self.path, format!("it cannot cut a text ({error})"), REMEDY)
    }
}
