//! The table of results, with each experiment's own columns.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use fathomer_analysis::Verdict;
use fathomer_analysis::profile::{accounted, heavy_types, operations_ms, overhead_ms};
use fathomer_results::{Experiment, Method, Profile};

use super::{Align, Table};
use crate::contest::{Contest, Entry};
use crate::section::Section;
use crate::{profile, units};

const LONG_SUBJECT: usize = 20;

/// One table for each machine and experiment. Kernels and imports have tables of their own.
pub(crate) fn results_by_experiment(contests: &[Contest]) -> Vec<Section> {
    let mut groups = BTreeMap::<_, Vec<&Contest>>::new();
    for contest in contests
        .iter()
        .filter(|it| it.experiment() != Experiment::Kernels && !it.first().record.is_imported())
    {
        groups
            .entry((&contest.first().record.machine.cpu, contest.experiment()))
            .or_default()
            .push(contest);
    }
    let section = |((cpu, experiment), own): ((&String, Experiment), Vec<&Contest>)| {
        let conditions: Vec<_> = own.iter().map(|contest| contest.conditions()).collect();
        let title = format!(
            "{experiment:?} {}",
            if cpu.is_empty() { "of traces".to_owned() } else { format!("on {cpu}") }
        );
        Section {
            title,
            grid: table(&own, &conditions, Contest::subject).into_grid(),
            ..Section::default()
        }
    };
    groups.into_iter().map(section).collect()
}

/// A long path gives way to its file's name, where that tells the contests apart.
pub(super) fn short_subject(contest: &Contest, all: &[&Contest]) -> String {
    let tail =
        |contest: &Contest| contest.subject().rsplit('/').next().unwrap_or_default().to_owned();
    let is_distinct = all
        .iter()
        .all(|other| tail(other) != tail(contest) || other.subject() == contest.subject());
    if is_distinct && contest.subject().len() > LONG_SUBJECT {
        tail(contest)
    } else {
        contest.subject()
    }
}

pub(super) fn table<'a>(
    contests: &[&Contest<'a>],
    distinctions: &[Vec<String>],
    subject: impl Fn(&Contest<'a>) -> String,
) -> Table {
    let entries = || contests.iter().flat_map(|contest| &contest.entries);
    let tasks = || entries().map(|entry| &entry.record.task);
    let experiment = contests[0].experiment();
    let settings = contests.iter().zip(distinctions).flat_map(|(contest, own)| {
        let own: Vec<_> = own.iter().filter(|c| !c.starts_with("batch ")).cloned().collect();
        std::iter::repeat_n(own.join(", "), contest.entries.len())
    });
    let modes = tasks()
        .map(|task| if !contests[0].scores() { task.mode.to_string() } else { String::new() });
    let table = Table::default()
        .column(
            "workload",
            Align::Left,
            contests.iter().flat_map(|it| std::iter::repeat_n(subject(it), it.entries.len())),
        )
        .column("mode", Align::Left, modes)
        .column(
            "batch",
            Align::Right,
            tasks().map(|task| if task.batch > 0 { task.batch.to_string() } else { String::new() }),
        )
        .column("with", Align::Left, settings)
        .column("backend", Align::Left, entries().map(|entry| entry.label.clone()));
    let table = match experiment {
        Experiment::Profile => {
            let profiled = |cell: fn(&Profile) -> Option<String>| {
                entries().map(move |entry| entry.profile().and_then(cell).unwrap_or_default())
            };
            table
                .column(
                    "step",
                    Align::Right,
                    entries()
                        .map(|entry| entry.step_ms().map(|_| entry.step()).unwrap_or_default()),
                )
                .column(
                    "profiled",
                    Align::Right,
                    profiled(|it| {
                        let is_whole = it.method == Method::Profiler && !it.is_device_time;
                        is_whole.then(|| units::milliseconds(operations_ms(it) + overhead_ms(it)))
                    }),
                )
                .column(
                    "in operations",
                    Align::Right,
                    profiled(|it| Some(units::milliseconds(operations_ms(it)))),
                )
                .column(
                    "accounted",
                    Align::Right,
                    profiled(|it| (!it.is_device_time).then(|| units::percent(accounted(it)))),
                )
                .column(
                    "profiler",
                    Align::Right,
                    profiled(|it| {
                        if it.method == Method::LayersAlone {
                            Some("layers alone".into())
                        } else {
                            profile::cost(it)
                        }
                    }),
                )
                .column(
                    "types for 90%",
                    Align::Right,
                    profiled(|it| Some(heavy_types(it).to_string())),
                )
        }
        Experiment::Run | Experiment::Kernels => table
            .column("step", Align::Right, entries().map(Entry::step))
            .column("samples/s", Align::Right, entries().map(Entry::samples_per_second))
            .column("set-up", Align::Right, entries().map(Entry::setup))
            .column("first step", Align::Right, entries().map(Entry::first_step))
            .column("memory", Align::Right, entries().map(Entry::memory)),
        Experiment::Loaders
        | Experiment::Compress
        | Experiment::Transfer
        | Experiment::Timelines
        | Experiment::Control => table,
        Experiment::Train => table
            .column("quality", Align::Right, entries().map(Entry::quality))
            .column("target", Align::Right, entries().map(Entry::target))
            .column("to target", Align::Right, entries().map(Entry::time_to_target))
            .column("with evaluation", Align::Right, entries().map(Entry::mlperf_time_to_target))
            .column("cost", Align::Right, entries().map(Entry::cost))
            .column("samples", Align::Right, entries().map(Entry::samples))
            .column("trained", Align::Right, entries().map(Entry::training_time)),
        Experiment::Infer => table
            .column("quality", Align::Right, entries().map(Entry::quality))
            .column("target", Align::Right, entries().map(Entry::target))
            .column("mean", Align::Right, entries().map(|entry| entry.latency(|it| Some(it.mean))))
            .column("p50", Align::Right, entries().map(|entry| entry.latency(|it| it.p50)))
            .column("p90", Align::Right, entries().map(|entry| entry.latency(|it| it.p90)))
            .column("p99", Align::Right, entries().map(|entry| entry.latency(|it| it.p99)))
            .column("cost of 10,000", Align::Right, entries().map(Entry::cost)),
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
        .column(
            "error",
            Align::Right,
            entries().map(|entry| entry.low_precision_error().unwrap_or_default()),
        )
        .column("speed-up", Align::Right, ratios)
        .styled_column("result", Align::Left, entries().map(|e| (outcome(e), outcome_style(e))))
        .dispensable(&[
            "in operations",
            "first step",
            "samples/s",
            "set-up",
            "trained",
            "p90",
            "check",
            "memory",
            "samples",
            "mean",
            "with evaluation",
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
