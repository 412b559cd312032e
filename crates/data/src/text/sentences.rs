//! Lines of text as a transformer's inputs.

use std::path::Path;

use fathomer_tensor::{Tensor, Tensors};

use super::{Tokenizer, texts};
use crate::{DataError, Split, Tokens};

/// `input_ids`, `attention_mask` and `token_type_ids`, each `[lines, length]`, of at most `count`
/// evenly spaced lines that are not blank. A longer line is cut, and keeps its closing token.
pub fn sentences(
    path: &Path,
    tokenizer: &Path,
    length: usize,
    count: usize,
) -> Result<Tensors, DataError> {
    let (texts, ..) = texts(path, Split::Scored)?;
    let lines = Vec::from_iter(
        texts.iter().flat_map(|text| text.lines()).map(str::trim).filter(|line| !line.is_empty()),
    );
    if lines.is_empty() {
        return Err(DataError::invalid(
            path,
            "it holds no text",
            "give a file with a sentence on each line",
        ));
    }
    let tokenizer = Tokenizer::open(&Tokens {
        repository: "",
        tokenizer: Some(tokenizer.to_owned()),
        vocabulary: usize::MAX,
        length,
    })?;
    let (count, mut ids, mut mask) = (count.min(lines.len()), Vec::new(), Vec::new());
    for at in 0..count {
        let mut own = tokenizer.framed_ids(lines[at * lines.len() / count])?;
        own.drain(own.len().min(length).saturating_sub(1)..own.len().saturating_sub(1));
        mask.extend((0..length).map(|place| i64::from(place < own.len())));
        ids.extend(own.into_iter().map(i64::from).chain(std::iter::repeat(0)).take(length));
    }
    let all =
        [("input_ids", ids), ("attention_mask", mask), ("token_type_ids", vec![0; count * length])];
    Ok(all.map(|(name, values)| (name.to_owned(), Tensor::i64([count, length], values))).into())
}
