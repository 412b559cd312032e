use std::path::{Path, PathBuf};
use std::time::Duration;

use fathomer_analysis::scaling::families;
use fathomer_backends::Backends;
use fathomer_measure::profile::traces;
use fathomer_measure::scale::{Growth, Plan, Settings, Wish, timelines};
use fathomer_measure::{Target, train};
use fathomer_report::printable;
use fathomer_results::{Device, Link, Record, Store};
use serde_json::json;

use crate::measuring::{RankOptions, SweepOptions, with_page};
use crate::options::{byte_rate, duration, one_of, rate};
use crate::output::{Answer, Failure, terminal};
use crate::progress::Display;

const EXAMPLES: &str =
    "Without --ranks: the powers of two, up to this machine's cores or the slots of --hosts.

Examples:
  fathomer scale cifar-cnn --ranks 1,2,4 --on native,torch
  fathomer scale imdb-gru --hosts hosts.txt --accuracy
  fathomer scale cifar-cnn --hosts hosts.txt --plan --timeline ranks.json
  fathomer scale resnet50 --ranks 1 --link 50us,10Gbit --devices 4:16GB,1:8GB --predict 8,64
  fathomer scale rank0.json rank1.json --timeline merged.json";

/// Each with the power of the ranks that multiplies the rate.
const RATE_RULES: [(&str, f64); 3] = [("none", 0.0), ("sqrt", 0.5), ("linear", 1.0)];
const GROWTHS: [(&str, Growth); 2] = [("strong", Growth::Strong), ("weak", Growth::Weak)];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Workloads and suites; or a trace of PyTorch for each rank, to merge
    #[arg(required = true)]
    what: Vec<String>,
    /// Whether the ranks share one batch, or each has its own [default: both]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', value_parser = one_of(&GROWTHS, |it| it.0))]
    scaling: Vec<(&'static str, Growth)>,
    /// Timed work for each number of ranks and batch [default: 6s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Also train to the target at each number of ranks, with a batch that grows with them
    #[arg(long)]
    accuracy: bool,
    /// That quality, such as 94% [default: the workload's own]
    #[arg(long, value_name = "X", requires = "accuracy")]
    target: Option<Target>,
    /// Stop each of those trainings after this long
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "accuracy")]
    max_time: Option<Duration>,
    /// How their learning rates grow with the batch [default: none]
    #[arg(long, value_name = "NAME", value_parser = one_of(&RATE_RULES, |it| it.0), requires = "accuracy")]
    rate_scaling: Option<(&'static str, f64)>,
    /// Choose among replicas, pipelines and their mixes, and predict their steps
    #[arg(long)]
    plan: bool,
    /// Plan for this link, such as 50us,10Gbit or 5us,12GB/s [default: the one that is measured]
    #[arg(long, value_name = "LATENCY,RATE", value_parser = link)]
    link: Option<Link>,
    /// Plan for these kinds of device, each a multiple of one measured rank's speed, such as 4:16GB,1:8GB
    #[arg(long, value_name = "SPEED[:MEMORY],…", value_delimiter = ',', value_parser = device)]
    devices: Vec<Device>,
    /// Plan for so many ranks [default: the powers of two up to 1024]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    predict: Vec<usize>,
    /// Write the ranks' steps as one Chrome trace, and name the critical path and stragglers
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    #[command(flatten)]
    ranks: RankOptions,
    #[command(flatten)]
    sweep: SweepOptions,
}

fn link(text: &str) -> Result<Link, &'static str> {
    const REMEDY: &str =
        "give a latency and a rate, each with its unit, such as 50us,10Gbit or 5us,12GB/s";
    let (latency, speed) = text.split_once(',').ok_or(REMEDY)?;
    let bits = ["bit/s", "bit", "bps", "b/s"].iter().find_map(|unit| speed.strip_suffix(unit));
    let bytes_per_s = match bits {
        Some(bits) => rate(bits).map(|rate| rate / 8.0),
        None if speed.ends_with("B/s") => byte_rate(speed),
        None => Err(REMEDY),
    };
    let (latency, bytes_per_s) = duration(latency)
        .ok()
        .filter(|_| latency.ends_with('s'))
        .zip(bytes_per_s.ok())
        .ok_or(REMEDY)?;
    Ok(Link {
        latency_s: latency.as_secs_f64(),
        bytes_per_s,
        sum_bytes_per_s: bytes_per_s,
        transport: None,
    })
}

fn device(text: &str) -> Result<Device, String> {
    let (speed, memory) = text.split_once(':').unwrap_or((text, "unlimited"));
    let speed = speed
        .trim_end_matches(['x', '×'])
        .parse()
        .ok()
        .filter(|speed| (1e-3..=1e6).contains(speed));
    let speed =
        speed.ok_or("give a speed from 0.001 to 1000000, and perhaps a memory, such as 4:16GB")?;
    Ok(Device { speed, memory_bytes: fathomer_backends::size(memory)?.map(|bytes| bytes as u64) })
}

impl Args {
    pub fn execute(mut self) -> Result<Answer, Failure> {
        self.what = crate::measuring::listed(self.what);
        let plans = self.plan
            || self.link.is_some()
            || !self.devices.is_empty()
            || !self.predict.is_empty();
        if let Some(file) = self.what.iter().find(|word| traces::is_meant(word)) {
            let is_measuring =
                plans || self.accuracy || self.budget.is_some() || !self.scaling.is_empty();
            if is_measuring || self.sweep.is_given() || self.ranks.is_given() {
                return Err(Failure::input(format!(
                    "{file} is taken for a trace, which is only read; give no option but --timeline, --results and --json"
                )));
            }
            let (store, files) =
                (self.sweep.store(), Vec::from_iter(self.what.iter().map(Path::new)));
            return Ok(answer(
                &store,
                &[timelines::import(&files, self.timeline.as_deref(), &store)?],
                self.timeline,
            ));
        }
        let training = train::Settings {
            target: self.target.unwrap_or_default(),
            max_time: self.max_time,
            ..Default::default()
        };
        let settings = Settings {
            growths: self.scaling.iter().map(|it| it.1).collect(),
            budget: self.budget,
            accuracy: self.accuracy.then_some((training, self.rate_scaling.map_or(0.0, |it| it.1))),
            placement: plans.then_some(Wish {
                link: self.link,
                devices: self.devices,
                ranks: self.predict,
            }),
            timeline: self.timeline.clone(),
        };
        let (options, mut display) =
            (self.ranks.add_as_given(self.sweep.of_names(self.what)?)?, Display::new());
        let plan = Plan::new(options, settings, &Backends::discover(), &mut display)?;
        display.announce(&plan.sweep, None);
        let records = plan.run(&mut display)?;
        drop(display);
        Ok(answer(plan.sweep.store(), &records, self.timeline))
    }
}

fn answer(store: &Store, records: &[Record], timeline: Option<PathBuf>) -> Answer {
    let (mut answer, all) = (
        with_page(store, records, fathomer_report::ranks(records, &terminal())),
        families(records),
    );
    answer.json["scaling"] = json!(Vec::from_iter(all.iter().flat_map(|family| family.points())));
    answer.json["placements"] =
        json!(Vec::from_iter(all.iter().filter_map(|family| Some(family.placement()?.1))));
    let written =
        timeline.as_ref().filter(|_| records.iter().any(|record| record.timelines.is_some()));
    answer.json["timeline"] = json!(written.map(|path| path.to_string_lossy()));
    answer
        .text
        .extend(written.map(|path| format!("Timeline: {}\n", printable(&path.to_string_lossy()))));
    answer.has_failures |= timeline.is_some() && written.is_none();
    answer
}
