use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_measure::Target;
use fathomer_measure::train::{Length, Plan, Resume, Settings};

use crate::measuring::{SweepOptions, answer};
use crate::options::duration;
use crate::output::{Answer, Failure};
use crate::progress::Display;

const EXAMPLES: &str = "A dataset that is missing is fetched.

Examples:
  fathomer train memnet
  fathomer train cifar-cnn --on native --data ~/datasets --target 70% --max-time 20m
  fathomer train cifar-cnn --on native --data ~/datasets --resume
  fathomer train resnet50 --weights hf:timm/resnet50.a1_in1k --data my-photos --epochs 3";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites, from `fathomer list`
    #[arg(required = true, value_delimiter = ',')]
    what: Vec<String>,
    /// The quality to stop at, such as 0.94 or 94%, or `none` [default: the workload's own]
    #[arg(long, value_name = "X", value_parser = target)]
    target: Option<Target>,
    /// Stop each contender after this long, such as 20m; --resume goes on from there
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_time: Option<Duration>,
    /// Stretch or shrink the recipe, and its schedule, to this many passes over the data
    #[arg(long, value_name = "N", conflicts_with = "samples")]
    epochs: Option<f64>,
    /// The same, in samples
    #[arg(long, value_name = "N")]
    samples: Option<u64>,
    /// Multiply the recipe's learning rates
    #[arg(long, value_name = "X")]
    rate_factor: Option<f64>,
    /// Use only N samples of each split
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The checkpoint to write [default: a file in the results folder]
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Go on from a checkpoint [default: the latest of the same run]
    #[arg(long, value_name = "FILE")]
    resume: Option<Option<PathBuf>>,
    #[command(flatten)]
    sweep: SweepOptions,
}

fn target(text: &str) -> Result<Target, &'static str> {
    match text.trim_end_matches('%').trim().parse() {
        Ok(number) if text.ends_with('%') => Ok(Target::Percent(number)),
        Ok(number) => Ok(Target::Value(number)),
        Err(_) if text.eq_ignore_ascii_case("none") => Ok(Target::None),
        Err(_) => Err("give a number such as 0.94 or 94%, or `none`"),
    }
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let settings = Settings {
            target: self.target.unwrap_or_default(),
            max_time: self.max_time,
            length: self.epochs.map(Length::Epochs).or(self.samples.map(Length::Samples)),
            rate_factor: self.rate_factor,
            limit: self.limit,
            checkpoint: self.checkpoint,
            resume: self.resume.map(|file| file.map_or(Resume::Latest, Resume::File)),
        };
        let mut display = Display::new();
        let plan =
            Plan::new(self.sweep.of(self.what)?, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, None);
        let records = plan.run(&mut display)?;
        drop(display);
        Ok(answer(&plan.sweep, &records))
    }
}
