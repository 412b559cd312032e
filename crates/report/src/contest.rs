//! The contenders that were measured together, named and ready to show.

use std::collections::{BTreeMap, HashMap, HashSet};

use fathomer_analysis::{Speedup, Verdict, comparisons, lineups};
use fathomer_results::{Experiment, Machine, Method, Mode, Profile, Record, Status, Task};

use crate::printable;
use crate::units::{self, NONE};

pub struct Contest<'a> {
    /// In the order of `--on`; never empty.
    pub entries: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    pub record: &'a Record,
    /// The contender as typed, numbered if it was named twice.
    pub label: String,
    /// Against the contest's first entry.
    pub speedup: Option<Speedup>,
}

impl<'a> Contest<'a> {
    pub fn all(records: &'a [Record]) -> Vec<Self> {
        lineups(records.iter().filter(|it| !it.experiment.stands_apart()))
            .iter()
            .map(|lineup| Self::new(lineup))
            .collect()
    }

    fn new(lineup: &[&'a Record]) -> Self {
        let comparisons = comparisons(lineup.iter().copied());
        let entry = |(index, &record): (usize, &&'a Record)| {
            let mut label = printable(&record.backend);
            if lineup.iter().filter(|other| other.backend == record.backend).count() > 1 {
                label += &format!(" #{}", index + 1);
            }
            let comparison = comparisons.iter().find(|comparison| comparison.record == record.id);
            Entry { record, label, speedup: comparison.map(|comparison| comparison.speedup) }
        };
        Self { entries: lineup.iter().enumerate().map(entry).collect() }
    }

    pub fn first(&self) -> &Entry<'a> {
        &self.entries[0]
    }

    pub fn task(&self) -> &'a Task {
        &self.first().record.task
    }

    pub fn experiment(&self) -> Experiment {
        self.first().record.experiment
    }

    /// Whether it is of quality, rather than of a step's time.
    pub fn scores(&self) -> bool {
        matches!(self.experiment(), Experiment::Train | Experiment::Infer)
    }

    pub fn has_failures(&self) -> bool {
        self.entries.iter().any(|entry| entry.record.status.is_failure())
    }

    /// The workload, or the trace with its clock.
    pub fn subject(&self) -> String {
        let trace = self.first().record.profile.as_ref().filter(|it| it.method == Method::Trace);
        printable(&self.task().workload)
            + if trace.is_some_and(|it| it.is_device_time) { " (device)" } else { "" }
    }

    pub fn has_speedups(&self) -> bool {
        self.entries.iter().any(|entry| entry.speedup.is_some())
    }

    /// `None` if no entry got as far as having data.
    pub fn data_is_generated(&self) -> Option<bool> {
        self.entries.iter().find_map(|entry| Some(entry.record.data.as_ref()?.generated))
    }

    /// `memnet, training`.
    pub fn title(&self) -> String {
        let activity = match (self.experiment(), self.task().mode) {
            (Experiment::Run | Experiment::Kernels, mode) => crate::profile::activity(mode),
            (Experiment::Profile, Mode::Train) => "profile of training",
            (Experiment::Profile, Mode::Infer) => "profile of inference",
            (Experiment::Train, _) => "learning",
            (Experiment::Loaders, _) => "loading",
            (Experiment::Compress, _) => "compression",
            (Experiment::Transfer | Experiment::Timelines | Experiment::Control, _) => {
                "communication"
            }
            (Experiment::Infer, _) => "quality and latency",
        };
        format!("{}, {activity}", self.subject())
    }

    /// The task's settings as short phrases.
    pub fn conditions(&self) -> Vec<String> {
        let task = self.task();
        if self.first().record.profile.as_ref().is_some_and(|it| it.method == Method::Trace) {
            return Vec::new();
        }
        let mut conditions = vec![
            format!("batch {}", task.batch),
            crate::scaling::seating(task),
            task.precision.clone(),
            task.device.clone(),
            format!("seed {}", task.seed),
        ];
        // A program does not tell its batch or its precision.
        conditions.retain(|condition| !["", "batch 0"].contains(&condition.as_str()));
        conditions.extend(task.set.iter().map(|(key, value)| format!("{key}={value}")));
        conditions.extend(task.dims.iter().map(|(name, size)| format!("{name}={size}")));
        let data = self.first().record.data.as_ref().filter(|data| !data.generated);
        conditions.extend(data.filter(|_| self.scores()).map(|data| data.name.clone()));
        conditions.iter().map(|condition| printable(condition)).collect()
    }
}

/// The ids of each contender's newest record of each task, whoever it was measured beside.
pub fn latest_records<'a>(contests: &[&Contest<'a>]) -> HashSet<&'a str> {
    let mut newest = BTreeMap::new();
    for contest in contests {
        for Entry { record, label, .. } in &contest.entries {
            let key = (&record.task, record.experiment, contest.subject(), label);
            let known = newest.entry(key).or_insert(*record);
            *known = if record.created > known.created { record } else { *known };
        }
    }
    newest.into_values().map(|record| record.id.as_str()).collect()
}

/// For each contest, the conditions that tell it from the others of its title.
pub fn distinctions(contests: &[&Contest]) -> Vec<Vec<String>> {
    let mut shared = HashMap::<String, Vec<String>>::new();
    for contest in contests {
        let own = contest.conditions();
        shared.entry(contest.title()).or_insert_with(|| own.clone()).retain(|c| own.contains(c));
    }
    let distinction = |contest: &&Contest| {
        let shared = &shared[&contest.title()];
        contest.conditions().into_iter().filter(|condition| !shared.contains(condition)).collect()
    };
    contests.iter().map(distinction).collect()
}

impl<'a> Entry<'a> {
    pub fn profile(&self) -> Option<&'a Profile> {
        self.ranked(self.record.profile.as_ref())
    }

    /// A headline figure, withheld unless the record may be ranked.
    pub(crate) fn ranked<T>(&self, figure: Option<T>) -> Option<T> {
        figure.filter(|_| self.record.status == Status::Ok)
    }

    /// Whether it has figures that a reader may rely on.
    pub fn is_measured(&self) -> bool {
        self.step_ms().is_some() || self.ranked(self.record.goal.as_ref()).is_some()
    }

    pub fn step_ms(&self) -> Option<f64> {
        self.ranked(self.record.step_ms).filter(|&ms| ms > 0.0)
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        self.ranked(self.record.peak_memory_bytes)
    }

    pub fn step(&self) -> String {
        or_none(self.step_ms().map(units::milliseconds))
    }

    pub fn samples_per_second(&self) -> String {
        let batch = self.record.task.batch as f64;
        or_none(self.step_ms().map(|ms| units::three_digits(batch * 1e3 / ms)))
    }

    pub fn first_step(&self) -> String {
        or_none(self.ranked(self.record.first_step_s).map(units::seconds))
    }

    pub fn setup(&self) -> String {
        or_none(self.ranked(self.record.cold_setup_s).map(units::seconds))
    }

    pub fn memory(&self) -> String {
        let host = or_none(self.memory_bytes().map(units::bytes));
        match self.ranked(self.record.device_memory_bytes) {
            Some(device) => format!("{host} + {} on device", units::bytes(device)),
            None => host,
        }
    }

    pub fn ratio(&self) -> String {
        or_none(self.speedup.map(|speedup| units::ratio(speedup.ratio)))
    }

    /// The verdict, or the status that stands in its way; empty for a baseline or a lone entry.
    pub fn outcome(&self) -> String {
        match (self.record.status, self.speedup.map(|speedup| speedup.verdict)) {
            (Status::Ok, None) => self.achievement().unwrap_or_default().to_owned(),
            (Status::Ok, Some(Verdict::Faster)) => "faster".to_owned(),
            (Status::Ok, Some(Verdict::Slower)) => "slower".to_owned(),
            (Status::Ok, Some(Verdict::Same)) => "same".to_owned(),
            (Status::Ok, Some(Verdict::Unclear)) => "unclear".to_owned(),
            (status, _) => status.to_string(),
        }
    }

    pub fn is_debug_build(&self) -> bool {
        self.record.settings.get("build").is_some_and(|build| build == "debug")
    }

    /// How far its outputs were from the reference's, which is in f32.
    pub fn low_precision_error(&self) -> Option<String> {
        let check = self.record.check.as_ref().filter(|_| self.record.task.precision != "f32")?;
        Some(format!("{:.1e}", check.output_error()?))
    }

    pub fn check(&self) -> &'static str {
        match (&self.record.check, self.record.status) {
            (_, Status::Mismatch) => "mismatch",
            (None, _) if self.record.self_reported => "self-reported",
            (None, _) => "not checked",
            (Some(check), _) if check.mismatch.is_some() => "mismatch",
            (Some(check), _) if check.self_checked => "self-checked",
            (Some(_), _) => "checked",
        }
    }
}

pub fn or_none(figure: Option<String>) -> String {
    figure.unwrap_or_else(|| NONE.to_owned())
}

/// `2 cores, 7.75 GiB, Debian 13`: all but the processor's name.
pub fn machine_outline(machine: &Machine) -> String {
    let cores = machine.physical_cores.unwrap_or(machine.cores);
    let mut parts = vec![units::counted(cores, "core")];
    parts.extend((cores < machine.cores).then(|| units::counted(machine.cores, "thread")));
    parts.extend(machine.cpu_quota.map(|quota| format!("quota of {quota}")));
    parts.extend(machine.memory_bytes.map(units::bytes));
    parts.push(printable(&machine.os));
    parts.join(", ")
}
