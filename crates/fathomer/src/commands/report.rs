use std::path::PathBuf;

use fathomer_report::{printable, units};
use fathomer_results::{Skipped, Store, StoreError};
use serde_json::json;

use crate::options::Results;
use crate::output::{Answer, Failure, note};

const NAMED_IN_WARNINGS: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fathomer report\n  fathomer report --results all-machines")]
pub struct Args {
    #[command(flatten)]
    results: Results,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let page = write_page(&Store::at(self.results.folder)).map_err(Failure::input)?;
        let describe = |file: &Skipped| json!({ "file": file.path.to_string_lossy(), "cause": file.cause.to_string() });
        let json = json!({
            "report": page.path.to_string_lossy(),
            "record_count": page.records,
            "skipped": page.skipped.iter().map(describe).collect::<Vec<_>>(),
        });
        Ok(Answer::new(page.mention(), json))
    }
}

pub struct Page {
    pub path: PathBuf,
    records: usize,
    skipped: Vec<Skipped>,
}

impl Page {
    /// One line, never wrapped, that ends with the path.
    pub fn mention(&self) -> String {
        let path = printable(&self.path.to_string_lossy());
        format!("Report of {}: {path}\n", units::counted(self.records, "record"))
    }
}

/// Writes the page for all that the store holds, and warns of files that it could not use.
pub fn write_page(store: &Store) -> Result<Page, StoreError> {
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
    let path = store.save_report(&fathomer_report::page(&loaded.records, &loaded.skipped))?;
    Ok(Page { path, records: loaded.records.len(), skipped: loaded.skipped })
}
