//! The command that repeats a record.

use std::path::PathBuf;
use std::time::Duration;

use fathomer_results::{Experiment, Price, Record, Task};

use crate::Sweep;

/// An experiment's own flags with their values, for the command that repeats it.
pub type Flags = Vec<(&'static str, String)>;

pub fn rank_flags(options: &crate::Options, task: &Task) -> Flags {
    let file = options.hosts.iter().filter(|_| !task.hosts.is_empty());
    let ranks = task.ranks.map(|ranks| ("--ranks", ranks.to_string()));
    ranks.into_iter().chain(file.map(|it| ("--hosts", it.path.display().to_string()))).collect()
}

/// The command that repeats this comparison alone.
pub fn command_of(sweep: &Sweep, task: &Task, own: &Flags, inputs: &[PathBuf]) -> Vec<String> {
    let mut flags = vec![
        ("--on", sweep.contenders().collect::<Vec<_>>().join(",")),
        ("--batch", task.batch.to_string()),
        ("--threads", task.threads.to_string()),
        ("--precision", task.precision.clone()),
        ("--device", task.device.clone()),
        ("--seed", task.seed.to_string()),
    ];
    flags.extend(rank_flags(&sweep.options, task));
    flags.extend(own.iter().cloned());
    flags.extend(task.set.iter().map(|(key, value)| ("--set", format!("{key}={value}"))));
    flags.extend(task.dims.iter().map(|(name, size)| ("--dim", format!("{name}={size}"))));
    for (flag, path) in [("--data", &sweep.options.data), ("--weights", &sweep.options.weights)] {
        flags.extend(path.iter().map(|path| (flag, path.display().to_string())));
    }
    flags.extend(inputs.iter().map(|path| ("--inputs", path.display().to_string())));
    let verb = match sweep.experiment {
        Experiment::Run => "run",
        Experiment::Train => "train",
        Experiment::Infer => "infer",
        Experiment::Profile => "profile",
        Experiment::Kernels | Experiment::Transfer => "kernels",
        Experiment::Timelines | Experiment::Control => "scale",
        Experiment::Loaders => "loaders",
        Experiment::Compress => "compress",
    };
    command_words(verb, task, flags)
}

pub fn command_words(verb: &str, task: &Task, flags: Flags) -> Vec<String> {
    let start = ["fathomer", verb, &task.workload].map(str::to_owned);
    let flags = flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]);
    start.into_iter().chain(flags).collect()
}

pub fn price_flag(price: &Price, task: &Task) -> (&'static str, String) {
    ("--price-per-hour", (price.usd_per_hour / task.host_count() as f64).to_string())
}

/// Makes the command give the price that the record has now.
pub fn restate_price(record: &mut Record) {
    let Some((flag, usd)) = record.price.as_ref().map(|it| price_flag(it, &record.task)) else {
        return;
    };
    // `compress` takes no price.
    if matches!(record.experiment, Experiment::Train | Experiment::Run) {
        restate(record, flag, usd);
    }
}

/// For a report with a bound other than the one that was measured with.
pub fn restate_max_latency(record: &mut Record, bound: Duration) {
    record.max_latency_ms = Some(bound.as_secs_f64() * 1e3);
    restate(record, "--max-latency", seconds(bound));
}

fn restate(record: &mut Record, flag: &str, value: String) {
    let command = &mut record.command;
    if let Some(at) = command.iter().position(|word| word == flag) {
        command.drain(at..command.len().min(at + 2));
    }
    // A stored record need not have a command.
    if !command.is_empty() {
        command.extend([flag.to_owned(), value]);
    }
}

/// A time, as a flag takes it.
pub fn seconds(time: Duration) -> String {
    format!("{}s", time.as_secs_f64())
}
