//! Reads the vectors of some words from a GloVe file, which may be far larger than memory.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use fathomer_tensor::Tensor;

use super::words::FIRST_ID;
use crate::DataError;
use crate::file::{cut_or_damaged, decompressed, refuse_placeholder};
use crate::text::Lexicon;

const MAX_LINE_BYTES: u64 = 1 << 16;
const REMEDY: &str = "give a GloVe text file, with a word and its numbers on each line";

/// The numbers of the lower-cased words that have vectors, and a table of those, after rows of zeros
/// for padding and for unknown words. A word in lower case wins over one with capitals.
pub(super) fn read(path: &Path, words: &Lexicon) -> Result<(Vec<u32>, Tensor), DataError> {
    let (mut found, mut width) = (BTreeMap::new(), 0);
    for_each_line(path, |number, line| {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        // word2vec's and fastText's files start with their sizes.
        let is_header = || fields.len() == 2 && fields.iter().all(|n| n.parse::<u64>().is_ok());
        if fields.is_empty() || number == 1 && is_header() {
            return Ok(());
        }
        if width == 0 {
            width = (fields.len() - 1).max(1);
        }
        let malformed = || {
            let cause = format!("line {number} is not a word and {width} numbers");
            DataError::invalid(path, cause, REMEDY)
        };
        // A few of GloVe's words have spaces in them.
        let (word, values) = fields.split_at(fields.len().saturating_sub(width));
        let word = match word {
            [word] => *word,
            [_, .., last] if last.parse::<f32>().is_err() => return Ok(()),
            _ => return Err(malformed()),
        };
        let lower = word.to_lowercase();
        let wanted = words.find(&lower).filter(|known| lower == word || !found.contains_key(known));
        if let Some(known) = wanted {
            let parsed = |value: &&str| value.parse().ok().filter(|value: &f32| value.is_finite());
            let vector: Option<Vec<_>> = values.iter().map(parsed).collect();
            found.insert(known, vector.ok_or_else(malformed)?);
        }
        Ok(())
    })?;
    if found.is_empty() {
        return Err(DataError::invalid(path, "it has none of the data's words", REMEDY));
    }
    let mut table = vec![0.0; FIRST_ID as usize * width];
    table.extend(found.values().flatten());
    Ok((found.into_keys().collect(), Tensor::f32([table.len() / width, width], table)))
}

fn for_each_line(
    path: &Path,
    mut each: impl FnMut(usize, &str) -> Result<(), DataError>,
) -> Result<(), DataError> {
    let unreadable = |error| DataError::unreadable(path, error);
    // Opening a pipe would wait for ever.
    if !std::fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(DataError::invalid(path, "this is not a file", REMEDY));
    }
    let damaged = |error| cut_or_damaged(path, &error);
    let stream = decompressed(std::fs::File::open(path).map_err(unreadable)?).map_err(damaged)?;
    let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
    let start = stream.fill_buf().map_err(damaged)?;
    refuse_placeholder(path, start)?;
    if start.starts_with(b"PK\x03\x04") {
        return Err(DataError::invalid(path, "this is a zip file", "unpack it and give one file"));
    }
    for number in 1.. {
        line.clear();
        match stream.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(damaged)? {
            0 => break,
            length if length as u64 == MAX_LINE_BYTES || line.contains(&0) => {
                let cause = format!("line {number} is not UTF-8 text of at most 64 KiB");
                return Err(DataError::invalid(path, cause, REMEDY));
            }
            _ => each(number, String::from_utf8_lossy(&line).trim_start_matches('\u{feff}'))?,
        }
    }
    Ok(())
}
