//! Downloads, as an experiment's progress shows them.

use std::path::PathBuf;

use fathomer_fetch::{FetchError, Fetcher, HubFile};

use crate::{Event, Progress};

/// Turns a download's events into an experiment's.
pub fn relay(progress: &mut dyn Progress) -> impl FnMut(fathomer_fetch::Event<'_>) {
    let (mut name, mut of) = (String::new(), 0);
    move |event| match event {
        fathomer_fetch::Event::Started { file, host, bytes } => {
            (name, of) = (file.to_owned(), bytes);
            let megabytes = bytes as f64 / 1e6;
            progress
                .event(Event::Note(&format!("Fetching {file} ({megabytes:.1} MB) from {host}")));
        }
        fathomer_fetch::Event::Reached(bytes) => {
            progress.event(Event::Fetching { file: &name, bytes, of })
        }
        fathomer_fetch::Event::Finished => progress.event(Event::Fetched),
        fathomer_fetch::Event::Note(note) => progress.event(Event::Note(note)),
    }
}

pub(crate) fn from_hub(file: &HubFile, progress: &mut dyn Progress) -> Result<PathBuf, FetchError> {
    Fetcher::from_environment().hub_file(file, &mut relay(progress))
}

/// The usual file of a repository that Fathomer names.
pub(crate) fn in_repository(repository: &str) -> HubFile {
    format!("{}{repository}", HubFile::PREFIX)
        .parse()
        .expect("the zoo's repositories are well named")
}
