//! What reading and writing files share.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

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
    let replace = || {
        let mut draft = draft(path)?;
        io::Write::write_all(&mut draft, bytes)?;
        publish(draft, path)
    };
    replace().map_err(|cause| FileError::writing(path, cause))
}

/// A hidden file beside `path`, which is removed unless it is published.
pub(crate) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // The umask narrows these, as it does for any new file.
    tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder(path))
}

/// After a crash or a power cut, `path` is either what it was or the whole draft.
pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    // Some file systems cannot sync a folder, and the file is whole either way.
    let _ = File::open(folder(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
