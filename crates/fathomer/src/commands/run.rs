use std::time::Duration;

use fathomer_analysis::regression::Gate;
use fathomer_backends::Backends;
use fathomer_measure::Options;
use fathomer_measure::run::{Plan, Settings};
use fathomer_results::Mode;

use crate::gating::{add_verdict, allowance};
use crate::markdown::Markdown;
use crate::measuring::{RankOptions, SweepOptions, answer};
use crate::options::{PriceOptions, duration, mode};
use crate::output::{Answer, Failure};
use crate::progress::Display;

const EXAMPLES: &str = "A comma list is a sweep: every combination is measured.

Examples:
  fathomer run
  fathomer run cifar-cnn imdb-gru --on torch,native --data ~/datasets
  fathomer run autoenc --on torch,torch:compile=on --mode infer --batch 1,64 --budget 30s
  fathomer run model.onnx --threads 1,2 --batch 1,8 --max-latency 20ms
  fathomer run model.py:build --on torch,torch:compile=on,onnxruntime
  fathomer run model.onnx --on onnxruntime:python=old,onnxruntime:python=new --fail-if-slower 5%";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites from `fathomer list`, or your own: FILE.onnx, hf:OWNER/NAME[/FILE], FILE.py:FUNCTION [default: quick]
    what: Vec<String>,
    /// What a step does [default: all that the model has]
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', value_parser = mode())]
    mode: Vec<Mode>,
    /// Timed work for each comparison, such as 30s [default: at most a minute in all]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Recommend the best throughput among those that finish nine steps in ten within this, such as 20ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_latency: Option<Duration>,
    /// Exit with 1 if a contender is shown to take this much longer than the first, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = allowance)]
    fail_if_slower: Option<f64>,
    /// Keep what the same command has finished in the results folder, and measure the rest
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    markdown: Markdown,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    sweep: SweepOptions,
    #[command(flatten)]
    ranks: RankOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (settings, mut display) = (
            Settings { modes: self.mode, budget: self.budget, max_latency: self.max_latency },
            Display::new(),
        );
        let options = Options {
            prices: self.prices.read()?,
            ..self.ranks.add_to(self.sweep.of(self.what)?)?
        };
        match (self.fail_if_slower, self.markdown.is_given()) {
            (Some(_), _) if options.contenders.len() < 2 => {
                return Err(Failure::input(
                    "--fail-if-slower: name the baseline and then its rivals with --on; `fathomer compare` is for two folders",
                ));
            }
            (None, true) => {
                return Err(Failure::input(
                    "--markdown: it holds the verdict of --fail-if-slower; `fathomer report --to markdown` gives the tables",
                ));
            }
            _ => self.markdown.prove_writable()?,
        }
        let plan = Plan::new(options, settings, &Backends::discover(), &mut display)?;
        let plan = if self.resume { plan.resuming()? } else { plan };
        display.announce(&plan.sweep, Some(plan.expected_duration()));
        let records = plan.run(&mut display)?;
        drop(display);
        let answer = answer(&plan.sweep, &records, self.fail_if_slower.is_none());
        let Some(gate) = self.fail_if_slower.map(|allowed| Gate::of_lineups(&records, allowed))
        else {
            return Ok(answer);
        };
        // A gate that has compared nothing must not pass.
        let has_failures = answer.has_failures || gate.changes.is_empty();
        add_verdict(&gate, &self.markdown, Answer { has_failures, ..answer })
    }
}
