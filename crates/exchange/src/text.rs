//! A file's text, however it was saved.

use std::path::Path;

use fathomer_typed::{NotText, decode, plain_lines};

use crate::FileError;

/// With plain line feeds.
pub fn read_text(path: &Path, most_mebibytes: u64) -> Result<String, FileError> {
    let refuse = |cause: String| FileError::new(path, None, cause);
    let unreadable =
        |error| refuse(format!("it cannot be read ({error}); check the path and its permissions"));
    // Opening a pipe would wait for ever.
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refuse("it is not a file; name one".into()));
    }
    if metadata.len() > most_mebibytes << 20 {
        return Err(refuse(format!(
            "it is over the limit of {most_mebibytes} MiB; check that it is the file that you meant"
        )));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    match decode(&bytes) {
        Ok(text) => Ok(plain_lines(&text)),
        // A log of several processes may have a character cut in two, far from any figure.
        Err(NotText::DamagedUtf8(_)) => Ok(plain_lines(&String::from_utf8_lossy(&bytes))),
        Err(error @ NotText::DamagedUtf16) => {
            Err(refuse(format!("{error}; copy it again, or save it in UTF-8")))
        }
        Err(NotText::Binary) => {
            Err(refuse("it is not text; unpack it, or save it as plain text in UTF-8".into()))
        }
    }
}
