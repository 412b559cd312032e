//! A file's text, however it was saved.

use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};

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
    // A byte-order mark overrules either.
    let text = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(&bytes).0;
    if text.contains('\0') {
        return Err(refuse("it is not text; unpack it, or save it as plain text in UTF-8".into()));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\x1a'], ""))
}
