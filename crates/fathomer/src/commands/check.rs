use fathomer_backends::Backends;
use fathomer_measure::conformance::{Plan, Settings};
use fathomer_report::support;
use fathomer_results::Mode;
use serde_json::json;

use crate::measuring::SweepOptions;
use crate::options::mode;
use crate::output::{Answer, Failure, terminal};
use crate::progress::Display;

const EXAMPLES: &str = "Examples:
  fathomer check --on jax
  fathomer check max_pool2d softmax --on candle:workarounds=off
  fathomer check rosetta --on torch,jax,keras --batch 2 --markdown";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// `layers`, one layer such as conv2d, `specimens`, or whatever `run` takes [default: layers specimens]
    what: Vec<String>,
    /// Training, inference or both [default: both]
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', value_parser = mode())]
    mode: Vec<Mode>,
    /// Sets of sizes to try for each layer
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u64).range(1..=1000))]
    trials: u64,
    /// Print the whole support matrix as Markdown
    #[arg(long)]
    markdown: bool,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (options, mut display) = (self.sweep.of(self.what)?, Display::new());
        let settings = Settings {
            modes: self.mode,
            trials: self.trials,
            out: options.results.join("reproducers"),
        };
        let checks =
            Plan::new(options, settings, &Backends::discover(), &mut display)?.run(&mut display)?;
        let text = if self.markdown {
            support::markdown(&checks)
        } else {
            support::text(&checks, &terminal())
        };
        Ok(Answer {
            text,
            has_failures: checks.iter().any(|it| it.status.is_failure()),
            json: json!({ "checks": checks }),
        })
    }
}
