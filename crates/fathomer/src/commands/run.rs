use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_measure::run::{Plan, Settings};
use fathomer_results::Mode;

use crate::measuring::{SweepOptions, answer};
use crate::options::{duration, mode};
use crate::output::{Answer, Failure};
use crate::progress::Display;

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
    /// What a step does [default: both]
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', value_parser = mode())]
    mode: Vec<Mode>,
    /// Timed work for each comparison, such as 30s [default: at most a minute in all]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (settings, mut display) =
            (Settings { modes: self.mode, budget: self.budget }, Display::new());
        let plan =
            Plan::new(self.sweep.of(self.what)?, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, Some(plan.expected_duration()));
        let records = plan.run(&mut display)?;
        drop(display);
        Ok(answer(&plan.sweep, &records))
    }
}
