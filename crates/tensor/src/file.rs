//! What reading and writing files share.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

const _: () = assert!(cfg!(target_endian = "little"), "the files are little-endian");

/// The text that a safetensors file holds beside its tensors.
pub type Metadata = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} the tensor file {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: String,
}

impl FileError {
    pub(crate) fn reading(path: &Path, cause: impl ToString) -> Self {
        Self { action: "read", path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn writing(path: &Path, cause: impl ToString) -> Self {
        Self { action: "write", path: path.to_owned(), cause: cause.to_string() }
    }
}

/// Whatever happens, `path` is the old file or the whole new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    fathomer_system::replace_file(path, |mut file| file.write_all(bytes))
        .map_err(|cause| FileError::writing(path, cause))
}
