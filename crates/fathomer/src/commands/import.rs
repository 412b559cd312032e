use std::collections::HashMap;
use std::path::PathBuf;

use fathomer_exchange::FileError;
use fathomer_report::units;
use fathomer_results::{Record, Store};
use serde_json::json;

use crate::measuring::with_page;
use crate::options::{PriceOptions, Results};
use crate::output::{Answer, Failure, note, terminal};

const EXAMPLES: &str = "Examples:
  fathomer import dawn-bench-entries
  fathomer import training_results/AMD --prices prices.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// DAWNBench's entries, MLPerf's logs of training, or folders of them
    #[arg(required = true)]
    path: Vec<PathBuf>,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    results: Results,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let found = fathomer_exchange::import(&self.path, &self.prices.read()?);
        let mut problems: Vec<_> = found.problems.iter().map(FileError::to_string).collect();
        let refusal = found.records.is_empty().then(|| {
            let place = self.path[0].display();
            problems.pop().unwrap_or(format!(
                "{place} holds no DAWNBench entry or MLPerf log; check the path"
            ))
        });
        problems.iter().for_each(|problem| note(&format!("warning: skipped {problem}")));
        refusal.map_or(Ok(()), |cause| Err(Failure::input(cause)))?;
        save(&found, &Store::create(self.results.folder).map_err(Failure::input)?)
    }
}

fn save(found: &fathomer_exchange::Imported, store: &Store) -> Result<Answer, Failure> {
    let mut all = store.load().map_err(Failure::input)?.records;
    let (places, before): (HashMap<_, _>, _) =
        (all.iter().map(|record| record.id.clone()).zip(0..).collect(), all.len());
    for record in &found.records {
        match places.get(&record.id).map(|&place: &usize| &mut all[place]) {
            None => all.push(record.clone()),
            Some(old) if old.is_imported() && is_news(record, old) => old.clone_from(record),
            Some(_) => continue,
        }
        store.save(record).map_err(Failure::work)?;
    }
    let (added, terminal) = (all.len() - before, terminal());
    let tally = format!(
        "Added {}. Already there: {}. Unreadable: {}. Of something else: {}.",
        units::counted(added, "record"),
        found.records.len() - added,
        found.problems.len(),
        units::counted(found.ignored, "file"),
    );
    let text = terminal.paragraph("", &tally)
        + &fathomer_report::leaderboards(&all, &found.records, &terminal);
    let mut answer = with_page(store, &found.records, text);
    let describe = |it: &FileError| json!({"file": it.path.to_string_lossy(), "line": it.line, "cause": it.cause});
    answer.json["added"] = json!(added);
    answer.json["problems"] = found.problems.iter().map(describe).collect();
    answer.json["leaderboards"] = json!(fathomer_report::leaderboard::rows(&all));
    answer.has_failures |= !found.problems.is_empty();
    Ok(answer)
}

/// An import without prices leaves those of an earlier one.
fn is_news(new: &Record, old: &Record) -> bool {
    (&new.outside, &new.repeat) != (&old.outside, &old.repeat)
        || new.price.is_some() && new.price != old.price
}
