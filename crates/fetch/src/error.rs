use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// A name, an address or a variable is wrong.
    #[error("{0}")]
    Input(String),
    #[error("there is no home folder to download into; set {0}")]
    NoHome(&'static str),
    #[error("cannot use {}: {cause}; check the path, its permissions and the free space", path.display())]
    Disk { path: PathBuf, cause: io::Error },
    #[error("cannot download {what}: {cause}; {remedy}")]
    Download { what: String, cause: String, remedy: String },
    #[error("{0}")]
    Store(String),
}

impl FetchError {
    /// Whether the user's arguments, settings or folders are at fault, rather than a download.
    pub fn is_input(&self) -> bool {
        !matches!(self, Self::Download { .. } | Self::Store(_))
    }

    pub(crate) fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Disk { path: path.to_owned(), cause }
    }
}

/// Why one try failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// Another try may work.
    #[error("{0}")]
    Passing(String),
    /// Only another address could work.
    #[error("{0}")]
    Lasting(String),
    #[error("the server answered {0}")]
    Status(ureq::http::StatusCode),
    /// No address could work.
    #[error(transparent)]
    Local(#[from] FetchError),
}

impl Fault {
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Passing(_) => true,
            Self::Status(status) => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            Self::Lasting(_) | Self::Local(_) => false,
        }
    }
}
