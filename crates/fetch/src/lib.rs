//! Downloads of datasets and of Hugging Face files, and object stores.
//!
//! ```no_run
//! use fathomer_fetch::{Dataset, Fetcher};
//! # fn main() -> Result<(), fathomer_fetch::FetchError> {
//! let fetcher = Fetcher::from_environment();
//! let mnist = fetcher.dataset(Dataset::named("mnist")?, &fetcher.data_folder()?, &mut |_| {})?;
//! let weights = fetcher.hub_file(&"hf:openai-community/gpt2".parse()?, &mut |_| {})?;
//! # Ok(()) }
//! ```
//!
//! Internal to Fathomer: this API may change in any release.

// Cargo may build this crate before `system`, which says the same.
#[cfg(not(unix))]
compile_error!("Fathomer needs a Unix system. On Windows, install it inside WSL.");

mod address;
mod catalogue;
mod datasets;
mod error;
mod http;
mod hub;
mod hub_file;
mod listing;
mod proxy;
mod store;
mod tls;
mod transfer;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use address::Address;
pub use catalogue::{DATASETS, Dataset, Published};
pub use datasets::Fetched;
pub use error::FetchError;
pub use hub_file::HubFile;
pub use listing::Listing;
pub use store::{ObjectStore, is_store};

/// The user's settings. Making one touches neither the disk nor the network.
pub struct Fetcher {
    variables: BTreeMap<OsString, OsString>,
    /// Stands in for every publisher, with files at `MIRROR/DATASET/FILE`. It starts as
    /// `FATHOMER_MIRROR`.
    pub mirror: Option<String>,
    /// How long a server may be silent.
    pub patience: Duration,
    /// The wait before the first retry. Each later one is twice as long.
    pub pause: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// A file's download begins.
    Started { file: &'a str, host: &'a str, bytes: u64 },
    /// How many of its bytes are on disk, counting those of an earlier try.
    Reached(u64),
    /// It is whole and checked.
    Finished,
    /// A sentence for the user, such as why there is a retry.
    Note(&'a str),
}

pub type Progress<'a> = &'a mut dyn FnMut(Event<'_>);

impl Fetcher {
    pub fn from_environment() -> Self {
        let home = std::env::home_dir().map(|home| ("HOME".into(), home.into()));
        Self::from_variables(std::env::vars_os().chain(home))
    }

    /// An empty variable counts as unset.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let mut fetcher = Self {
            variables: variables.filter(|(_, value): &(_, OsString)| !value.is_empty()).collect(),
            mirror: None,
            patience: Duration::from_secs(30),
            pause: Duration::from_secs(1),
        };
        fetcher.mirror = fetcher.text("FATHOMER_MIRROR");
        fetcher
    }

    /// Where datasets go by default: `FATHOMER_DATA`, else `datasets` in Fathomer's cache folder.
    pub fn data_folder(&self) -> Result<PathBuf, FetchError> {
        let cached = || Some(self.user_cache()?.join("fathomer/datasets"));
        self.path("FATHOMER_DATA").or_else(cached).ok_or(FetchError::NoHome("FATHOMER_DATA"))
    }

    fn user_cache(&self) -> Option<PathBuf> {
        fathomer_system::user_cache(|variable| self.path(variable), self.path("HOME"))
    }

    fn path(&self, variable: &str) -> Option<PathBuf> {
        self.variables.get(&OsString::from(variable)).map(PathBuf::from)
    }

    fn text(&self, variable: &str) -> Option<String> {
        Some(self.path(variable)?.to_string_lossy().trim().to_owned())
            .filter(|text| !text.is_empty())
    }
}
