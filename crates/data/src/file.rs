//! One file of a dataset: reading it within limits, and decoding its text.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use fathomer_typed::NotText;
use flate2::bufread::MultiGzDecoder;
use unicode_normalization::UnicodeNormalization;

use crate::DataError;

/// The most bytes read for one split, after decompression.
const MAX_BYTES: u64 = 1 << 30;
/// How a gzip stream starts.
pub(crate) const GZIP: &[u8] = &[0x1f, 0x8b, 0x08];

pub(crate) struct File {
    /// For a member of an archive, the archive's path and then the member's.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// Reads files, and refuses once they add up to more than any supported dataset.
pub(crate) struct Reader {
    bytes_left: u64,
}

impl Reader {
    pub fn new() -> Self {
        Self { bytes_left: MAX_BYTES }
    }

    pub fn read(&mut self, path: PathBuf, stream: impl Read) -> Result<File, DataError> {
        let mut bytes = Vec::new();
        decompressed(stream)
            .and_then(|stream| stream.take(self.bytes_left + 1).read_to_end(&mut bytes))
            .map_err(|error| cut_or_damaged(&path, &error))?;
        self.bytes_left = self.bytes_left.checked_sub(bytes.len() as u64).ok_or_else(|| {
            let cause = format!("with this file the dataset passes {} GiB", MAX_BYTES >> 30);
            DataError::invalid(&path, cause, "use the publisher's files, or a part of yours")
        })?;
        refuse_placeholder(&path, &bytes)?;
        Ok(File { path, bytes })
    }
}

/// Goes by content, as browsers unpack `.gz` files without renaming them.
pub(crate) fn decompressed<'a>(stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut stream = BufReader::new(stream);
    Ok(match stream.fill_buf()?.starts_with(GZIP) {
        true => Box::new(MultiGzDecoder::new(stream)),
        false => Box::new(stream),
    })
}

pub(crate) fn cut_or_damaged(path: &Path, error: &io::Error) -> DataError {
    DataError::damaged(path, format!("the file is cut short or damaged ({error})"))
}

/// Recognises what a failed download or checkout leaves in a file's place.
pub(crate) fn refuse_placeholder(path: &Path, start: &[u8]) -> Result<(), DataError> {
    let begins = |prefix: &str| {
        let start = start.trim_ascii_start().get(..prefix.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    if start.is_empty() {
        Err(DataError::damaged(path, "the file is empty"))
    } else if begins("version https://git-lfs") {
        Err(DataError::invalid(path, "this is a Git LFS pointer, not data", "run `git lfs pull`"))
    } else if ["<!doctype html", "<html", "<?xml"].into_iter().any(begins) {
        Err(DataError::damaged(path, "this is a web page, not data"))
    } else {
        Ok(())
    }
}

impl File {
    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn damaged(&self, cause: impl Into<String>) -> DataError {
        DataError::damaged(&self.path, cause)
    }

    /// The text with plain line feeds, and without the marks that systems put around it.
    pub fn lines(&self) -> Result<String, DataError> {
        Ok(fathomer_typed::plain_lines(&self.text()?))
    }

    /// The content as composed text. Byte-order marks stay.
    pub fn text(&self) -> Result<Cow<'_, str>, DataError> {
        let text = self.decoded()?;
        Ok(if text.is_ascii() { text } else { text.nfc().collect() })
    }

    /// From UTF-8, UTF-16 or Windows-1252.
    pub fn decoded(&self) -> Result<Cow<'_, str>, DataError> {
        fathomer_typed::decode(&self.bytes).map_err(|fault| {
            let remedy = match fault {
                NotText::Binary => "replace it or remove it",
                NotText::DamagedUtf8(_) => "mend it, or save it again as UTF-8",
                NotText::DamagedUtf16 => return self.damaged(fault.to_string()),
            };
            DataError::invalid(&self.path, fault.to_string(), remedy)
        })
    }
}

/// Calls `each` with every lower-cased run of letters, digits and apostrophes.
pub(crate) fn for_each_word(text: &str, mut each: impl FnMut(&str)) {
    let mut word = String::new();
    for letter in text.chars().chain([' ']) {
        match letter {
            'a'..='z' | 'A'..='Z' | '0'..='9' => word.push(letter.to_ascii_lowercase()),
            // U+0092 is Windows' curly apostrophe, in text that was once misread as Latin-1.
            '\'' | '\u{2019}' | '\u{92}' => word.push('\''),
            _ if !letter.is_ascii() && letter.is_alphanumeric() => {
                word.extend(letter.to_lowercase());
            }
            _ if word.is_empty() => {}
            _ => {
                each(&word);
                word.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_past_the_limit_are_refused_without_being_read_to_their_end() {
        let mut reader = Reader { bytes_left: 100 };
        assert!(reader.read("small".into(), &[7; 100][..]).is_ok());
        let error = reader.read("endless".into(), io::repeat(7)).err().unwrap();
        assert!(error.to_string().starts_with("endless: with this file the dataset passes"));
    }
}
