//! What the measuring commands share: their options, and the form of their answer.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fathomer_measure::{Hosts, Options, PlanError, RunError, Sweep};
use fathomer_results::{Record, Store};
use serde_json::json;

use crate::commands::report;
use crate::options::{ModelOptions, Results, SHARED, duration};
use crate::output::{Answer, Failure, note, terminal};

#[derive(clap::Args)]
pub struct SweepOptions {
    /// Contenders, each NAME[:option=value…]; the first is the baseline [default: native and
    /// whatever is installed]
    #[arg(long, value_name = "BACKEND,…", value_delimiter = ',', help_heading = SHARED)]
    on: Vec<String>,
    /// Samples in a step [default: the workload's published size, or your model's own; for `fathomer infer`, 1]
    #[arg(long, value_name = "N,…", value_delimiter = ',', help_heading = SHARED)]
    batch: Vec<usize>,
    /// Threads for each contender [default: one for each core that affinity and quota allow]
    #[arg(long, value_name = "N,…", value_delimiter = ',', help_heading = SHARED)]
    threads: Vec<usize>,
    /// The arithmetic's precision [default: f32]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', help_heading = SHARED)]
    precision: Vec<String>,
    /// Where to compute; `fathomer backends` shows what each can use [default: cpu]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', help_heading = SHARED)]
    device: Vec<String>,
    #[command(flatten)]
    model: ModelOptions,
    /// A safetensors file, a checkpoint or hf:OWNER/NAME to start from [default: weights drawn from
    /// the seed; in `train` and `infer`, a pretrained workload's own]
    #[arg(long, value_name = "FILE", help_heading = SHARED)]
    weights: Option<PathBuf>,
    /// How long a worker may take over any one request before it counts as hung
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = SHARED)]
    timeout: Option<Duration>,
    #[command(flatten)]
    results: Results,
}

impl SweepOptions {
    /// Whether any option says how to measure.
    pub fn is_given(&self) -> bool {
        let lists = [
            self.on.len(),
            self.batch.len(),
            self.threads.len(),
            self.precision.len(),
            self.device.len(),
        ];
        lists != [0; 5] || self.model.is_given() || self.weights.is_some() || self.timeout.is_some()
    }

    pub fn store(&self) -> Store {
        Store::at(&self.results.folder)
    }

    /// For words as they were typed, each of which may list several names.
    pub fn of(self, words: Vec<String>) -> Result<Options, Failure> {
        self.of_names(listed(words))
    }

    pub fn of_names(self, what: Vec<String>) -> Result<Options, Failure> {
        Ok(Options {
            what,
            contenders: self.on,
            batches: self.batch,
            threads: self.threads,
            precisions: self.precision,
            devices: self.device,
            choices: self.model.sweep()?,
            weights: self.weights,
            seeds: self.model.seed.clone(),
            timeout: self.timeout,
            data: self.model.data(),
            inputs: self.model.inputs,
            results: self.results.folder,
            ..Options::default()
        })
    }
}

/// Commas part the names, but for those in the path of a file, or of `FILE.py:FUNCTION`.
pub fn listed(words: Vec<String>) -> Vec<String> {
    let is_path = |word: &str| {
        let module = word.rsplit_once(':').filter(|(_, function)| !function.contains(','));
        Path::new(word).is_file() || module.is_some_and(|(file, _)| Path::new(file).is_file())
    };
    let parts = |word: String| match is_path(&word) {
        true => vec![word],
        false => word.split(',').map(str::to_owned).collect(),
    };
    words.into_iter().flat_map(parts).collect()
}

#[derive(clap::Args)]
pub struct RankOptions {
    /// Processes that share the batch, each with --threads [default: 1, or all the slots of --hosts]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    ranks: Vec<usize>,
    /// A host file, with a line such as `node1 slots=2` for each [default: this machine alone]
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
}

impl RankOptions {
    pub fn is_given(&self) -> bool {
        !self.ranks.is_empty() || self.hosts.is_some()
    }

    /// For a command with a default of its own.
    pub fn add_as_given(self, options: Options) -> Result<Options, Failure> {
        Ok(Options {
            ranks: self.ranks,
            hosts: self.hosts.as_deref().map(Hosts::read).transpose()?,
            ..options
        })
    }

    pub fn add_to(self, options: Options) -> Result<Options, Failure> {
        let mut options = self.add_as_given(options)?;
        options
            .ranks
            .extend(options.hosts.as_ref().filter(|_| options.ranks.is_empty()).map(Hosts::slots));
        Ok(options)
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        Self::input(error)
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        if error.is_input() { Self::input(error) } else { Self::work(error) }
    }
}

/// Also writes the page. A gate has a verdict of its own, and prints no advice.
pub fn answer(sweep: &Sweep, records: &[Record], advises: bool) -> Answer {
    let mut text = fathomer_report::summary(records, &terminal());
    if advises {
        text += &fathomer_report::recommendations(records, &terminal());
    }
    let mut answer = with_page(sweep.store(), records, text);
    fathomer_report::advice::json(records)
        .into_iter()
        .for_each(|(field, value)| answer.json[field] = value);
    answer
}

/// For `train` and `infer`, with the boards on which they have rivals.
pub fn ranked(store: &Store, records: &[Record]) -> Answer {
    let mut answer = with_page_of_all(store, records, |all| {
        let mut text = fathomer_report::summary(records, &terminal());
        if all.iter().filter(|record| record.goal.is_some()).count() > records.len() {
            text += &fathomer_report::leaderboards(all, records, &terminal());
        }
        text
    });
    answer.json["seeds"] = json!(fathomer_report::spreads(records));
    answer
}

/// For profiles and kernels, with `top` rows in each profile's own tables.
pub fn analysed(store: &Store, records: &[Record], top: usize) -> Answer {
    let text = fathomer_report::summary(records, &terminal())
        + &fathomer_report::analyses(records, top, &terminal());
    with_page(store, records, text)
}

pub fn with_page(store: &Store, records: &[Record], text: String) -> Answer {
    with_page_of_all(store, records, |_| text)
}

/// `describe` is given all that the page shows.
fn with_page_of_all(
    store: &Store,
    records: &[Record],
    describe: impl FnOnce(&[Record]) -> String,
) -> Answer {
    let (mut text, page) = report::write_page(store, describe);
    let mut json = json!({
        "records": records,
        "comparisons": fathomer_analysis::comparisons(records),
        "report": null,
    });
    // The measurements are saved and worth showing, whatever becomes of the page.
    let mut has_failures = records.iter().any(|record| record.status.is_failure());
    match page {
        Ok(page) => {
            text += &format!("\n{}", page.mention());
            json["report"] = json!(page.path.to_string_lossy());
        }
        Err(error) => {
            note(&format!("error: the records are saved, but not the report: {error}"));
            has_failures = true;
        }
    }
    Answer { text, json, has_failures }
}

#[test]
fn a_name_may_follow_a_function() {
    let module = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml:build");
    assert_eq!(listed(vec![format!("{module},memnet")]), [module, "memnet"]);
}

#[test]
fn a_folder_named_after_a_list_is_not_taken_for_it() {
    let folder = tempfile::Builder::new().suffix(",vgg").tempdir().unwrap();
    assert_eq!(listed(vec![folder.path().to_string_lossy().into_owned()])[1], "vgg");
}
