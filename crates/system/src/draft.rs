//! Replacing a file whole, or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A hidden file beside the one that it is to replace. Dropping it removes it; a kill leaves it behind.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn of(path: &Path) -> io::Result<Self> {
        if path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // The umask narrows either, as it does for any new file.
        let mode = path.metadata().map_or(Permissions::from_mode(0o666), |it| it.permissions());
        let file = tempfile::Builder::new().permissions(mode).tempfile_in(folder_of(path))?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// After a crash or a power cut, the path is either what it was or the whole draft.
    pub fn publish(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.file.persist(&self.path)?;
        sync_name(&self.path);
        Ok(())
    }
}

/// Whatever happens, `path` is the old file or all that `write` wrote.
pub fn replace_file(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = Draft::of(path)?;
    write(draft.file())?;
    draft.publish()
}

/// Puts a finished file of the same file system in the place of `path`, with the old one's permissions.
pub fn move_over(finished: &Path, path: &Path) -> io::Result<()> {
    if let Ok(old) = path.metadata() {
        // Not every file system has permissions.
        let _ = std::fs::set_permissions(finished, old.permissions());
    }
    std::fs::rename(finished, path)?;
    sync_name(path);
    Ok(())
}

/// Some file systems cannot sync a folder, and the file is whole either way.
fn sync_name(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept");
        fs::write(&path, "old").unwrap();
        let half = |mut file: &File| file.write_all(b"ha").and(Err(io::Error::other("full")));
        assert!(replace_file(&path, half).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_private_file_stays_private() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("private");
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        replace_file(&path, |mut file| file.write_all(b"new")).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
