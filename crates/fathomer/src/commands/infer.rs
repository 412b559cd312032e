use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_measure::infer::{Plan, Scenario, Scenarios, Settings};
use fathomer_measure::{Options, Target};
use fathomer_report::printable;
use serde_json::json;

use crate::measuring::{SweepOptions, ranked};
use crate::options::{PriceOptions, duration, one_of};
use crate::output::{Answer, Failure};
use crate::progress::Display;

const EXAMPLES: &str = "Examples:
  fathomer infer resnet50 --weights hf:timm/resnet50.a1_in1k --data ~/imagenet
  fathomer infer resnet50 --weights hf:timm/resnet50.a1_in1k --data photos --features f.npy
  fathomer infer distilbert --limit 200 --price-per-hour 0.07
  fathomer infer distilbert --scenario single-stream,server --latency-bound 500ms
  fathomer infer model.onnx --inputs test.npz
  fathomer infer gpt2 --data book.txt";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites from `fathomer list`, or your own: FILE.onnx, hf:OWNER/NAME[/FILE], FILE.py:FUNCTION
    #[arg(required = true)]
    what: Vec<String>,
    /// Score only N samples, questions or episodes
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Write each image's features from a ResNet to a .npy file
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    /// The quality that a cost and a rank require, such as 0.94 or 94% [default: the workload's own]
    #[arg(long, value_name = "X")]
    target: Option<Target>,
    /// MLPerf's scenarios to run after scoring
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', value_parser = one_of(&Scenario::ALL, Scenario::name))]
    scenario: Vec<Scenario>,
    /// The least time for each scenario, and for each rate of the server; MLPerf's is 600s [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "scenario")]
    duration: Option<Duration>,
    /// What 99% of the server's queries must be answered within, such as 15ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    latency_bound: Option<Duration>,
    /// Queries a second for the server, in place of its search for the highest
    #[arg(long, value_name = "N")]
    rate: Option<f64>,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (latency_bound, rate) = (self.latency_bound, self.rate);
        let settings = Settings {
            limit: self.limit,
            features: self.features.clone(),
            target: self.target.unwrap_or_default(),
            scenarios: Scenarios {
                chosen: self.scenario,
                duration: self.duration,
                latency_bound,
                rate,
            },
        };
        let options = Options { prices: self.prices.read()?, ..self.sweep.of(self.what)? };
        let mut display = Display::new();
        let plan = Plan::new(options, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, None);
        let records = plan.run(&mut display)?;
        drop(display);
        let mut answer = ranked(plan.sweep.store(), &records);
        if let Some(path) = self.features.filter(|_| records[0].inference.is_some()) {
            answer.text += &format!("Features: {}\n", printable(&path.to_string_lossy()));
            answer.json["features"] = json!(path.to_string_lossy());
        }
        Ok(answer)
    }
}
