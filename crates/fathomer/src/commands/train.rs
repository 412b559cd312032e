use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_data::Metric;
use fathomer_measure::train::{Length, Plan, Resume, Settings, program};
use fathomer_measure::{Options, Target};

use crate::measuring::{RankOptions, SweepOptions, ranked};
use crate::options::{PriceOptions, duration, one_of};
use crate::output::{Answer, Failure, note};
use crate::progress::Display;

const EXAMPLES: &str = "A dataset that is missing is fetched.

Examples:
  fathomer train memnet
  fathomer train cifar-cnn --on native --data ~/datasets --target 70% --max-time 20m
  fathomer train cifar-cnn --on native --data ~/datasets --resume
  fathomer train resnet50 --weights hf:timm/resnet50.a1_in1k --data my-photos --epochs 3
  fathomer train imdb-gru --seeds 5 --price-per-hour 0.07
  fathomer train cifar10 --target 0.94 -- python train.py";

/// The options of a training that Fathomer itself steers.
const OURS_ALONE: [&str; 14] = [
    "on",
    "ranks",
    "hosts",
    "batch",
    "precision",
    "weights",
    "timeout",
    "epochs",
    "samples",
    "rate_factor",
    "limit",
    "checkpoint",
    "resume",
    "evaluate_every",
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites, from `fathomer list`; for a program of your own, a dataset too
    #[arg(required = true)]
    what: Vec<String>,
    /// The quality to stop at, such as 0.94 or 94%, or `none` [default: the workload's own]
    #[arg(long, value_name = "X")]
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
    /// Score the test split every N samples [default: as the recipe says]
    #[arg(long, value_name = "N")]
    evaluate_every: Option<u64>,
    /// Run N seeds, and give their spread and MLPerf's olympic score
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100))]
    seeds: Option<u64>,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    sweep: SweepOptions,
    #[command(flatten)]
    ranks: RankOptions,
    /// What the leaderboard calls your program [default: its command]
    #[arg(long, requires = "program")]
    name: Option<String>,
    /// What your program's quality measures [default: the task's own]
    #[arg(long, value_name = "NAME", requires = "program", value_parser = one_of(&Metric::ALL, Metric::name))]
    metric: Option<Metric>,
    /// A program of your own to time, in place of a backend. It prints its quality as it goes
    #[arg(last = true, conflicts_with_all = OURS_ALONE)]
    program: Vec<String>,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let mut options = Options {
            prices: self.prices.read()?,
            ..self.ranks.add_to(self.sweep.of(self.what)?)?
        };
        match (self.seeds, &options.seeds[..]) {
            (None, _) => {}
            (Some(count), &[first]) => {
                options.seeds = (0..count).map(|at| first.wrapping_add(at)).collect()
            }
            _ => {
                return Err(Failure::input(
                    "--seeds counts on from one --seed; give one, or list them all in --seed",
                ));
            }
        }
        let (target, max_time, mut display) =
            (self.target.unwrap_or_default(), self.max_time, Display::new());
        if !self.program.is_empty() {
            let settings = program::Settings {
                words: self.program,
                name: self.name,
                metric: self.metric,
                target,
                max_time,
            };
            let plan = program::Plan::new(options, settings, &mut display)?;
            let records = plan.run(&mut display)?;
            drop(display);
            return Ok(ranked(plan.store(), &records));
        }
        // The parser waives `requires` once an option that rules a program out is given.
        if self.name.is_some() || self.metric.is_some() {
            note("warning: --name and --metric are for a program after `--`, and are not used");
        }
        let settings = Settings {
            target,
            max_time,
            length: self.epochs.map(Length::Epochs).or(self.samples.map(Length::Samples)),
            rate_factor: self.rate_factor,
            limit: self.limit,
            checkpoint: self.checkpoint,
            resume: self.resume.map(|file| file.map_or(Resume::Latest, Resume::File)),
            evaluate_every: self.evaluate_every,
            label: None,
        };
        let plan = Plan::new(options, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, None);
        let records = plan.run(&mut display)?;
        drop(display);
        Ok(ranked(plan.sweep.store(), &records))
    }
}
