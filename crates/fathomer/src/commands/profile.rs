use std::path::{Path, PathBuf};
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_measure::profile::{Plan, Settings, has_timeline, traces};
use fathomer_report::printable;
use fathomer_results::{Ceilings, Mode, Record, Store};
use serde_json::json;

use crate::measuring::{SweepOptions, analysed};
use crate::options::{byte_rate, duration, flop_rate, mode};
use crate::output::{Answer, Failure};
use crate::progress::Display;

const EXAMPLES: &str = "Examples:
  fathomer profile memnet --mode train
  fathomer profile fathom --on torch,native
  fathomer profile seq2seq-small --threads 1,2,4
  fathomer profile resnet50 --on native --mode infer --ops ops.csv --timeline timeline.json
  fathomer profile vgg --peak-rate 100T --bandwidth 900G --launch-cost 5us
  fathomer profile trace.json.gz";

/// With more, each one's own tables are left to the report.
const DETAILED_PROFILES: usize = 4;
const ROWS: usize = 12;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites, your own model as `run` takes it, or traces of PyTorch or ONNX Runtime [default: quick]
    what: Vec<String>,
    /// What a step does [default: all that the model has]
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', value_parser = mode())]
    mode: Vec<Mode>,
    /// Time in steps for the slowest contender and task of a workload; at least four steps are taken [default: 3s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Print the N heaviest types and layers of each profile [default: 12, or none for over four
    /// profiles]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Write the built-in engine's operations to a .json or .csv file
    #[arg(long, value_name = "FILE")]
    ops: Option<PathBuf>,
    /// Write the last profiled steps as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Project the step on to a machine of this many FLOP/s, such as 100T
    #[arg(long, value_name = "RATE", value_parser = flop_rate, requires = "bandwidth")]
    peak_rate: Option<f64>,
    /// That machine's bytes a second from memory, such as 900G
    #[arg(long, value_name = "RATE", value_parser = byte_rate, requires = "peak_rate")]
    bandwidth: Option<f64>,
    /// Its time to start an operation, such as 5us [default: 0]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "peak_rate")]
    launch_cost: Option<Duration>,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (files, names): (Vec<_>, Vec<_>) = crate::measuring::listed(self.what)
            .into_iter()
            .partition(|word| traces::is_meant(word));
        if !files.is_empty() {
            let is_measuring = !names.is_empty()
                || !self.mode.is_empty()
                || self.budget.is_some()
                || self.sweep.is_given();
            if is_measuring
                || self.ops.is_some()
                || self.timeline.is_some()
                || self.peak_rate.is_some()
            {
                let cause = format!("{} is taken for a trace, which is only read", files[0]);
                return Err(Failure::input(format!(
                    "{cause}; give traces alone, with no option but --top, --results and --json"
                )));
            }
            let store = self.sweep.store();
            return Ok(answer(
                &store,
                &traces::import(&Vec::from_iter(files.iter().map(Path::new)), &store)?,
                self.top,
            ));
        }

        let ceilings = self
            .peak_rate
            .zip(self.bandwidth)
            .map(|(flops_per_s, bytes_per_s)| Ceilings { flops_per_s, bytes_per_s });
        let settings = Settings {
            modes: self.mode,
            budget: self.budget,
            stated: ceilings.map(|it| (it, self.launch_cost.unwrap_or_default().as_secs_f64())),
            operations: self.ops.clone(),
            timeline: self.timeline.clone(),
        };
        let mut display = Display::new();
        let plan =
            Plan::new(self.sweep.of_names(names)?, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, None);
        let records = plan.run(&mut display)?;
        drop(display);
        let mut answer = answer(plan.sweep.store(), &records, self.top);
        let timeline = self.timeline.filter(|_| has_timeline(&records[0]));
        for (name, field, path) in
            [("Operations", "operations", self.ops), ("Timeline", "timeline", timeline)]
        {
            if let Some(path) = path {
                answer.text += &format!("{name}: {}\n", printable(&path.to_string_lossy()));
                answer.json[field] = json!(path.to_string_lossy());
            }
        }
        Ok(answer)
    }
}

fn answer(store: &Store, records: &[Record], top: Option<usize>) -> Answer {
    analysed(
        store,
        records,
        top.unwrap_or(if records.len() <= DETAILED_PROFILES { ROWS } else { 0 }),
    )
}
