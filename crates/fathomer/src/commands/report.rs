mod export;
mod page;

use std::path::PathBuf;
use std::time::Duration;

use fathomer_results::{Experiment, Loaded, Skipped, Store};
use serde_json::json;

use self::export::Export;
use self::page::save_page;
pub use self::page::{load, write_page};
use crate::options::{PriceOptions, Results, duration};
use crate::output::{Answer, Failure, terminal};

const EXAMPLES: &str = "Examples:
  fathomer report
  fathomer report --results all-machines
  fathomer report laptop server --prices prices.csv --max-latency 20ms
  fathomer report --to csv --out tables
  fathomer report --to dawnbench --author 'Our lab'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Folders of records to read, in place of --results, where the page still goes
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// What recommendations keep to, such as 20ms [default: that of the latest run]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_latency: Option<Duration>,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    export: Export,
    #[command(flatten)]
    results: Results,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let loaded = self.read()?;
        if let Some(format) = self.export.to {
            return self.export.write(format, &loaded.records, &self.results.folder);
        }
        let (text, advice) = (
            fathomer_report::recommendations(&loaded.records, &terminal()),
            fathomer_report::advice::json(&loaded.records),
        );
        let page = Store::create(self.results.folder)
            .and_then(|store| save_page(&store, loaded))
            .map_err(Failure::input)?;
        let describe = |file: &Skipped| json!({ "file": file.path.to_string_lossy(), "cause": file.cause.to_string() });
        let mut json = json!({ "report": page.path.to_string_lossy(),
            "record_count": page.records.len(),
            "skipped": page.skipped.iter().map(describe).collect::<Vec<_>>(),
        });
        advice.into_iter().for_each(|(field, value)| json[field] = value);
        Ok(Answer::new(format!("{text}\n{}", page.mention()).trim_start().to_owned(), json))
    }

    /// Prices and a bound apply to what `run` measured, and change no file.
    fn read(&self) -> Result<Loaded, Failure> {
        let (prices, mut all) = (self.prices.read()?, Loaded::default());
        for folder in if self.folders.is_empty() {
            std::slice::from_ref(&self.results.folder)
        } else {
            &self.folders
        } {
            let loaded = load(&Store::at(folder)).map_err(Failure::input)?;
            all.records.extend(loaded.records);
            all.skipped.extend(loaded.skipped);
        }
        all.records.sort_by(|a, b| (&a.created, &a.id).cmp(&(&b.created, &b.id)));
        all.records.dedup_by(|a, b| a.id == b.id);
        for record in all.records.iter_mut().filter(|record| record.experiment == Experiment::Run) {
            let (machine, task) = (record.machine.name(), &record.task);
            if prices.are_given() {
                let unpriced = || {
                    Failure::input(format!(
                        "--prices: no row is for `{machine}` with {} threads; add one, or one for the machine *",
                        task.threads
                    ))
                };
                record.price = Some(prices.of_task(&record.machine, task).ok_or_else(unpriced)?);
                fathomer_measure::restate_price(record);
            }
            if let Some(bound) = self.max_latency {
                fathomer_measure::restate_max_latency(record, bound);
            }
        }
        Ok(all)
    }
}
