use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_measure::Options;
use fathomer_measure::study::{Outline, Plan, Shard};
use fathomer_report::units;
use serde_json::json;

use crate::measuring::with_page;
use crate::options::{PriceOptions, Results, data_variable};
use crate::output::{Answer, Failure, note, terminal};
use crate::progress::{Display, roughly};

const EXAMPLES: &str = r#"The same command goes on after an interruption. A study file:
  workload = "memnet"
  seeds = 3
  [factors]
  batch = [32, 128]
  optimiser = ["sgd", "adam"]

Examples:
  fathomer study batch-size.toml --plan
  fathomer study batch-size.toml --data ~/datasets
  fathomer study batch-size.toml --shard 2/8"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The study, in TOML
    file: PathBuf,
    /// Show the plan and its likely duration, and train nothing. It reads the data, by which a study knows its runs
    #[arg(long)]
    plan: bool,
    /// Do only part I of N of the runs
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: Shard,
    /// The data [default: the file's `data`, else $FATHOMER_DATA, else Fathomer's cache]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A host file, for cells with several `ranks` [default: this machine alone]
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    results: Results,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let parse = |(number, of): (&str, &str)| {
        Some(Shard { number: number.parse().ok()?, of: of.parse().ok()? })
    };
    let shard = text.split_once('/').and_then(parse).filter(|it| (1..=it.of).contains(&it.number));
    shard.ok_or("give a part from 1 and the number of parts, such as 2/8")
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let options = Options {
            data: self.data,
            hosts: self.hosts.as_deref().map(fathomer_measure::Hosts::read).transpose()?,
            results: self.results.folder,
            prices: self.prices.read()?,
            ..Options::default()
        };
        let (backends, mut display) = (Backends::discover(), Display::new());
        let mut plan = Plan::new(
            (&self.file, self.shard),
            (options, data_variable()),
            &backends,
            &mut display,
        )?;
        let outline = plan.outline();
        if self.plan {
            let wrapped = |line: &str| {
                let words = line.trim_start();
                terminal().paragraph(&line[..line.len() - words.len()], words)
            };
            let text = describe(&outline).lines().map(wrapped).collect();
            return Ok(Answer::new(text, json!({"plan": outline})));
        }
        describe(&outline).lines().for_each(note);
        let records = plan.run(&backends, &mut display)?;
        drop(display);
        if records.is_empty() {
            return Ok(Answer::new(
                "This shard has no runs.\n".to_owned(),
                json!({"plan": outline, "records": []}),
            ));
        }
        let (text, findings) = match fathomer_report::compression::study_json(&records) {
            Some(findings) => (fathomer_report::compression(&records, &terminal()), findings),
            None => (
                fathomer_report::studies(&records, &terminal()),
                json!(fathomer_report::study::json(&records).first()),
            ),
        };
        let mut answer = with_page(plan.store(), &records, text);
        answer.json["plan"] = json!(outline);
        answer.json["study"] = findings;
        Ok(answer)
    }
}

fn describe(outline: &Outline) -> String {
    let Outline { title, cells, seeds, runs, runs_done, .. } = outline;
    let mut lines = vec![format!(
        "{title}: {cells} cells, with {} each",
        units::counted(*seeds as usize, "seed")
    )];
    lines.extend(
        outline
            .factors
            .iter()
            .map(|factor| format!("  {}: {}", factor.name, factor.levels.join(", "))),
    );
    let rates: Vec<_> = outline.tuned_rate_factors.iter().map(f64::to_string).collect();
    lines.extend(
        (!rates.is_empty()).then(|| {
            format!("Each cell first tries {} times its learning rate.", rates.join(", "))
        }),
    );
    let longest =
        outline.longest_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let forecast = longest.filter(|_| runs_done < runs).map(|time| {
        format!(" The rest would take {} if none reached the target early, and their checks come on top.", roughly(time))
    });
    lines.push(format!(
        "{runs_done} of {} are done.{}",
        units::counted(*runs, "run"),
        forecast.unwrap_or_default()
    ));
    lines.join("\n")
}
