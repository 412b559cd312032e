use std::path::PathBuf;

use fathomer_exchange::{Author, to_dawnbench, to_mlperf};
use fathomer_report::{printable, tables, units};
use fathomer_results::{Loaded, Skipped, Store, StoreError};
use serde_json::json;

use crate::options::Results;
use crate::output::{Answer, Failure, note};

const NAMED_IN_WARNINGS: usize = 10;

const EXAMPLES: &str = "Examples:
  fathomer report
  fathomer report --results all-machines
  fathomer report --to csv --out tables
  fathomer report --to dawnbench --author 'Our lab'";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Csv,
    Markdown,
    Dawnbench,
    Mlperf,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Export the tables or the records, in place of the page
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// The folder to export into [default: fathomer-FORMAT]
    #[arg(long, value_name = "DIR", requires = "to")]
    out: Option<PathBuf>,
    /// Who a DAWNBench entry or an MLPerf log is from
    #[arg(long, value_name = "NAME", requires = "to")]
    author: Option<String>,
    /// The address that a DAWNBench entry gives
    #[arg(long, value_name = "ADDRESS", requires = "to")]
    email: Option<String>,
    #[command(flatten)]
    results: Results,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        if let Some(format) = self.to {
            return self.export(format);
        }
        let page = write_page(&Store::at(self.results.folder)).map_err(Failure::input)?;
        let describe = |file: &Skipped| json!({ "file": file.path.to_string_lossy(), "cause": file.cause.to_string() });
        let json = json!({
            "report": page.path.to_string_lossy(),
            "record_count": page.records,
            "skipped": page.skipped.iter().map(describe).collect::<Vec<_>>(),
        });
        Ok(Answer::new(page.mention(), json))
    }

    fn export(self, format: Format) -> Result<Answer, Failure> {
        let records = load(&Store::at(&self.results.folder)).map_err(Failure::input)?.records;
        let out = self.out.unwrap_or_else(|| format!("fathomer-{format:?}").to_lowercase().into());
        let author =
            Author { name: self.author.unwrap_or_default(), email: self.email.unwrap_or_default() };
        let named = |files: Vec<(String, String)>| {
            files.into_iter().map(|(name, text)| (name.into(), text)).collect()
        };
        let files: Vec<(PathBuf, String)> = match format {
            Format::Csv => named(tables::csv(&records)),
            Format::Markdown => named(tables::markdown(&records)),
            Format::Dawnbench => to_dawnbench(&records, &author),
            Format::Mlperf => to_mlperf(&records, &author),
        };
        if files.is_empty() {
            return Err(Failure::input(format!(
                "{} has no record of ours that suits; run `fathomer train` on real data first",
                self.results.folder.display()
            )));
        }
        if matches!(format, Format::Dawnbench | Format::Mlperf) && author.name.is_empty() {
            note("warning: the files name no author; give --author");
        }
        let mut paths = Vec::new();
        for (name, text) in files {
            let path = out.join(name);
            let write = std::fs::create_dir_all(path.parent().unwrap_or(&out))
                .and_then(|()| std::fs::write(&path, text));
            write.map_err(|cause| {
                Failure::input(format!(
                    "cannot write {}: {cause}; name another folder with --out",
                    path.display()
                ))
            })?;
            paths.push(path.to_string_lossy().into_owned());
        }
        Ok(Answer::new(
            paths.iter().map(|path| printable(path) + "\n").collect(),
            json!({"files": paths}),
        ))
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

/// Warns of files that it could not use.
fn load(store: &Store) -> Result<Loaded, StoreError> {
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

/// Of all that the store holds.
pub fn write_page(store: &Store) -> Result<Page, StoreError> {
    let loaded = load(store)?;
    let path = store.save_report(&fathomer_report::page(&loaded.records, &loaded.skipped))?;
    Ok(Page { path, records: loaded.records.len(), skipped: loaded.skipped })
}
