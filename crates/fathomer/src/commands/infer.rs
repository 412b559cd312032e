use std::path::PathBuf;

use fathomer_backends::Backends;
use fathomer_measure::infer::{Plan, Settings};
use fathomer_report::printable;
use serde_json::json;

use crate::measuring::{SweepOptions, answer};
use crate::output::{Answer, Failure};
use crate::progress::Display;

const EXAMPLES: &str = "Examples:
  fathomer infer resnet50 --weights hf:timm/resnet50.a1_in1k --data ~/imagenet
  fathomer infer resnet50 --weights hf:timm/resnet50.a1_in1k --data photos --on native --features f.npy
  fathomer infer distilbert --limit 200
  fathomer infer gpt2 --data book.txt";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites, from `fathomer list`
    #[arg(required = true, value_delimiter = ',')]
    what: Vec<String>,
    /// Score only N samples, questions or episodes
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Write each image's features from a ResNet to a .npy file
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let settings = Settings { limit: self.limit, features: self.features.clone() };
        let mut display = Display::new();
        let plan =
            Plan::new(self.sweep.of(self.what)?, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, None);
        let records = plan.run(&mut display)?;
        drop(display);
        let mut answer = answer(&plan.sweep, &records);
        if let Some(path) = self.features.filter(|_| records[0].inference.is_some()) {
            answer.text += &format!("Features: {}\n", printable(&path.to_string_lossy()));
            answer.json["features"] = json!(path.to_string_lossy());
        }
        Ok(answer)
    }
}
