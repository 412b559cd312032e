use std::time::Duration;

use clap::builder::PossibleValuesParser;
use fathomer_backends::Backends;
use fathomer_measure::kernels;
use fathomer_measure::run::Settings;
use fathomer_results::Mode;
use fathomer_zoo::kernels::{KERNELS, LISTS};

use crate::measuring::{SweepOptions, analysed};
use crate::options::{duration, mode};
use crate::output::{Answer, Failure};
use crate::progress::Display;

const EXAMPLES: &str = "Examples:
  fathomer kernels
  fathomer kernels conv --list server,device --on torch,native
  fathomer kernels gemm --set m=4096 --set n=1,16,256 --set k=4096";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Kinds of kernel [default: all]
    #[arg(value_delimiter = ',', value_parser = PossibleValuesParser::new(KERNELS.iter().map(|kind| kind.name)))]
    kind: Vec<String>,
    /// DeepBench's lists of problems; `short` has a few of each
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', default_value = LISTS[0], value_parser = LISTS, conflicts_with = "set")]
    list: Vec<String>,
    /// Whether a step is the forward pass alone [default: as the list has it]
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', value_parser = mode())]
    mode: Vec<Mode>,
    /// Timed work for each problem, such as 2s [default: a share of a minute]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (settings, mut display) =
            (Settings { modes: self.mode, budget: self.budget, max_latency: None }, Display::new());
        let plan = kernels::plan(
            self.sweep.of(self.kind)?,
            (&self.list, settings),
            &Backends::discover(),
            &mut display,
        )?;
        display.announce(&plan.sweep, Some(plan.expected_duration()));
        let records = plan.run(&mut display)?;
        drop(display);
        Ok(analysed(plan.sweep.store(), &records, 0))
    }
}
