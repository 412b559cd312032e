//! Reading a results folder and rewriting its page, as every measuring command does.

use std::path::PathBuf;

use fathomer_report::{printable, units};
use fathomer_results::{Loaded, Record, Skipped, Store, StoreError};

use crate::output::note;

const NAMED_IN_WARNINGS: usize = 10;

pub struct Page {
    pub path: PathBuf,
    pub records: Vec<Record>,
    pub skipped: Vec<Skipped>,
}

impl Page {
    /// One line, never wrapped, that ends with the path.
    pub fn mention(&self) -> String {
        let path = printable(&self.path.to_string_lossy());
        format!("Report of {}: {path}\n", units::counted(self.records.len(), "record"))
    }
}

/// Warns of files that it could not use.
pub fn load(store: &Store) -> Result<Loaded, StoreError> {
    let loaded = store.load()?;
    for file in loaded.skipped.iter().take(NAMED_IN_WARNINGS) {
        note(&format!("warning: skipped {file}"));
    }
    if loaded.skipped.len() > NAMED_IN_WARNINGS {
        note(&format!("warning: skipped {} files in all", loaded.skipped.len()));
    }
    if loaded.records.is_empty() {
        return Err(StoreError::Empty { path: store.folder().to_owned() });
    }
    Ok(loaded)
}

/// Of all that the store holds, which `describe` is given even if the page cannot be saved.
pub fn write_page(
    store: &Store,
    describe: impl FnOnce(&[Record]) -> String,
) -> (String, Result<Page, StoreError>) {
    let _turn = store.turn_at_report();
    let loaded = load(store);
    let text = describe(loaded.as_ref().map_or(&[], |loaded| &loaded.records));
    (text, loaded.and_then(|loaded| save_page(store, loaded)))
}

pub fn save_page(store: &Store, loaded: Loaded) -> Result<Page, StoreError> {
    let path = store.save_report(&fathomer_report::page(&loaded.records, &loaded.skipped))?;
    Ok(Page { path, records: loaded.records, skipped: loaded.skipped })
}
