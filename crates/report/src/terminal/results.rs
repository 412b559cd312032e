//! The table of results, with each experiment's own columns.

use anstyle::{AnsiColor, Style};
use fathomer_analysis::Verdict;
use fathomer_results::Experiment;

use super::{Align, Table};
use crate::contest::{Contest, Entry};

pub(super) fn table(contests: &[&Contest], distinctions: &[Vec<String>]) -> Table {
    let entries = || contests.iter().flat_map(|contest| &contest.entries);
    let tasks = || entries().map(|entry| &entry.record.task);
    let experiment = contests[0].experiment();
    let settings = contests.iter().zip(distinctions).flat_map(|(contest, own)| {
        let own: Vec<_> = own.iter().filter(|c| !c.starts_with("batch ")).cloned().collect();
        std::iter::repeat_n(own.join(", "), contest.entries.len())
    });
    let modes = tasks().map(|task| {
        if experiment == Experiment::Run { task.mode.to_string() } else { String::new() }
    });
    let table = Table::default()
        .column("workload", Align::Left, tasks().map(|task| task.workload.clone()))
        .column("mode", Align::Left, modes)
        .column("batch", Align::Right, tasks().map(|task| task.batch.to_string()))
        .column("with", Align::Left, settings)
        .column("backend", Align::Left, entries().map(|entry| entry.label.clone()));
    let table = match experiment {
        Experiment::Run => table
            .column("step", Align::Right, entries().map(Entry::step))
            .column("samples/s", Align::Right, entries().map(Entry::samples_per_second))
            .column("set-up", Align::Right, entries().map(Entry::setup))
            .column("first step", Align::Right, entries().map(Entry::first_step))
            .column("memory", Align::Right, entries().map(Entry::memory)),
        Experiment::Train => table
            .column("quality", Align::Right, entries().map(Entry::quality))
            .column("target", Align::Right, entries().map(Entry::target))
            .column("to target", Align::Right, entries().map(Entry::time_to_target))
            .column("samples", Align::Right, entries().map(Entry::samples))
            .column("trained", Align::Right, entries().map(Entry::training_time)),
        Experiment::Infer => table
            .column("quality", Align::Right, entries().map(Entry::quality))
            .column("target", Align::Right, entries().map(Entry::target))
            .column("mean", Align::Right, entries().map(|entry| entry.latency(|it| it.mean)))
            .column("p50", Align::Right, entries().map(|entry| entry.latency(|it| it.p50)))
            .column("p90", Align::Right, entries().map(|entry| entry.latency(|it| it.p90)))
            .column("p99", Align::Right, entries().map(|entry| entry.latency(|it| it.p99))),
    };
    let ratios = contests.iter().flat_map(|contest| {
        contest.entries.iter().enumerate().map(|(index, entry)| match entry.speedup {
            Some(_) => entry.ratio(),
            None if index == 0 && contest.has_speedups() => "baseline".to_owned(),
            None => String::new(),
        })
    });
    table
        .column("check", Align::Left, entries().map(|entry| entry.check().to_owned()))
        .column("speed-up", Align::Right, ratios)
        .styled_column("result", Align::Left, entries().map(|e| (outcome(e), outcome_style(e))))
        .dispensable(&[
            "first step",
            "samples/s",
            "set-up",
            "trained",
            "p90",
            "check",
            "memory",
            "samples",
            "mean",
        ])
}

fn outcome(entry: &Entry) -> String {
    match entry.is_measured() && !entry.record.warnings.is_empty() {
        true => format!("{} (warning)", entry.outcome()).trim_start().to_owned(),
        false => entry.outcome(),
    }
}

fn outcome_style(entry: &Entry) -> Style {
    match entry.speedup.map(|speedup| speedup.verdict) {
        _ if entry.record.status.is_failure() => AnsiColor::Red.on_default().bold(),
        Some(Verdict::Faster) => AnsiColor::Green.on_default(),
        Some(Verdict::Slower) => AnsiColor::Yellow.on_default(),
        _ => Style::new(),
    }
}
