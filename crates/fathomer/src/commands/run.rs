use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use fathomer_backends::Backends;
use fathomer_measure::run::{Options, Plan};
use fathomer_results::Mode;
use serde_json::json;

use super::report;
use crate::options::{ModelOptions, Results, duration};
use crate::output::{Answer, Failure, note, terminal};
use crate::progress::RunProgress;

const EXAMPLES: &str = "A comma list is a sweep: every combination is measured.

Examples:
  fathomer run
  fathomer run cifar-cnn imdb-gru --on torch,native --data ~/datasets
  fathomer run autoenc --on torch,torch:compile=on --mode infer --batch 1,64 --budget 30s";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites, from `fathomer list` [default: quick]
    #[arg(value_delimiter = ',')]
    what: Vec<String>,
    /// Contenders, each NAME[:option=value…]; the first is the baseline [default: native and
    /// whatever is installed]
    #[arg(long, value_name = "BACKEND,…", value_delimiter = ',')]
    on: Vec<String>,
    /// What a step does [default: both]
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', value_parser = mode())]
    mode: Vec<Mode>,
    /// Samples in a step [default: the workload's published size]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    batch: Vec<usize>,
    /// Threads for each contender [default: one for each core that affinity and quota allow]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    threads: Vec<usize>,
    /// The arithmetic's precision [default: f32]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    precision: Vec<String>,
    /// Where to compute; `fathomer backends` shows what each can use [default: cpu]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    device: Vec<String>,
    #[command(flatten)]
    model: ModelOptions,
    /// A safetensors file to start from [default: weights drawn from the seed]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Timed work for each comparison, such as 30s [default: at most a minute in all]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// How long a worker may take over any one request before it counts as hung
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    results: Results,
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    let modes = PossibleValuesParser::new(["train", "infer"]);
    modes.map(|name| if name == "train" { Mode::Train } else { Mode::Infer })
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let plan = Plan::new(self.options()?, &Backends::discover()).map_err(Failure::input)?;
        let records = plan.run(&mut RunProgress::announce(&plan)).map_err(Failure::work)?;

        let mut text = fathomer_report::run_summary(&records, &terminal());
        let mut json = json!({
            "records": records,
            "comparisons": fathomer_analysis::comparisons(&records),
            "report": null,
        });
        // The measurements are saved and worth showing, whatever becomes of the page.
        let mut has_failures = records.iter().any(|record| record.status.is_failure());
        match report::write_page(plan.store()) {
            Ok(page) => {
                text += &format!("\n{}", page.mention());
                json["report"] = json!(page.path.to_string_lossy());
            }
            Err(error) => {
                note(&format!("error: the records are saved, but not the report: {error}"));
                has_failures = true;
            }
        }
        Ok(Answer { text, json, has_failures })
    }

    fn options(self) -> Result<Options, Failure> {
        Ok(Options {
            what: self.what,
            contenders: self.on,
            modes: self.mode,
            batches: self.batch,
            threads: self.threads,
            precisions: self.precision,
            devices: self.device,
            choices: self.model.sweep()?,
            weights: self.weights,
            seeds: self.model.seed.clone(),
            budget: self.budget,
            timeout: self.timeout,
            data: self.model.data(),
            results: self.results.folder,
        })
    }
}
