use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub(crate) const DOWNLOAD_AGAIN: &str = "download the dataset again";

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("cannot read {}: {cause}; check the path and its permissions", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}; check its permissions and the free space", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Remote(String),
    #[error("found no {dataset} in {}; give the path of {expected}", path.display())]
    NotFound { dataset: &'static str, path: PathBuf, expected: &'static str },
    #[error("found no {dataset} in the first {files} files of {}; give the path of the dataset \
        itself", path.display())]
    Crowded { dataset: &'static str, path: PathBuf, files: usize },
    #[error("{} and {} could both be meant; give the path of one, or remove the other",
        first.display(), second.display())]
    Ambiguous { first: PathBuf, second: PathBuf },
    #[error("{}: {cause}; {remedy}", path.display())]
    Invalid { path: PathBuf, cause: String, remedy: &'static str },
    #[error("{}: {cause}; {remedy}", path.display())]
    Languages { path: PathBuf, cause: String, remedy: String },
    #[error("the tokenizer of {repository} has not been fetched")]
    NoTokenizer { repository: &'static str },
    #[error(transparent)]
    Game(#[from] fathomer_games::GameError),
    #[error("cannot score {}: {cause}", metric.name())]
    Score { metric: crate::Metric, cause: String },
    #[error("`{name}` is not finite")]
    NotFinite { name: &'static str },
    #[error("`{name}` is {value}; it must be from {} to {}", range.start(), range.end())]
    Setting { name: &'static str, value: usize, range: RangeInclusive<usize> },
}

impl DataError {
    /// Whether there is no such dataset at the path, as opposed to a broken one.
    pub fn is_absent(&self) -> bool {
        match self {
            Self::NotFound { .. } => true,
            Self::Unreadable { path, cause } => {
                cause.kind() == io::ErrorKind::NotFound && !path.is_symlink()
            }
            _ => false,
        }
    }

    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::Unreadable { path: path.to_owned(), cause }
    }

    pub(crate) fn unwritable(path: &Path, cause: io::Error) -> Self {
        Self::Unwritable { path: path.to_owned(), cause }
    }

    pub(crate) fn invalid(path: &Path, cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::Invalid { path: path.to_owned(), cause: cause.into(), remedy }
    }

    pub(crate) fn damaged(path: &Path, cause: impl Into<String>) -> Self {
        Self::invalid(path, cause, DOWNLOAD_AGAIN)
    }
}
