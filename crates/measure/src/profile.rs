//! `fathomer profile`: check every contender, then find where the time of its step goes.

mod alone;
mod operations;
mod seat;
pub mod traces;

use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_results::{Ceilings, Experiment, Machine, Mode, Record, Task};

use crate::benchmark::Benchmark;
use crate::data::Wanted;
use crate::lineup::{Lineup, blame, seconds};
use crate::sweep::check_time;
use crate::{Case, Event, Options, PlanError, Progress, RunError, Sweep};
use seat::Seat;

/// What each contender gets of a task, with and without its profiler together.
const BUDGET: Duration = Duration::from_secs(3);
/// The fewest that give an interval, and the most.
const PAIRS: [usize; 2] = [2, 200];

const NO_TIMELINE: &str = "no timeline was written";

/// Whether `--timeline`'s file is of this record, and not left from before.
pub fn has_timeline(record: &Record) -> bool {
    record.profile.is_some() && !record.warnings.iter().any(|it| it.starts_with(NO_TIMELINE))
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// If empty, those that each model has.
    pub modes: Vec<Mode>,
    pub budget: Option<Duration>,
    /// A machine to project the step on to, and its cost of a launch in seconds.
    pub stated: Option<(Ceilings, f64)>,
    /// A file for the built-in engine's list of operations.
    pub operations: Option<PathBuf>,
    /// A file for the Chrome trace of the last profiled turn.
    pub timeline: Option<PathBuf>,
}

pub struct Plan {
    pub sweep: Sweep,
    settings: Settings,
}

impl Plan {
    pub fn new(
        options: Options,
        settings: Settings,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        check_time("--budget", settings.budget)?;

        let sweep = Sweep::new(
            options,
            Wanted::by(Experiment::Profile),
            &settings.modes,
            backends,
            progress,
        )?;
        if let Some(path) = &settings.timeline {
            sweep.require_one("--timeline")?;
            if settings.operations.as_ref() == Some(path) {
                return Err(PlanError::option(
                    "--timeline",
                    "--ops names the same file; give each its own",
                ));
            }
            crate::sweep::prove_writable("--timeline", path)?;
        }
        if settings.stated.is_some() {
            sweep.items().try_for_each(|(benchmark, task)| benchmark.model(task).map(drop))?;
        }
        if let Some(path) = &settings.operations {
            let [(subject, task)] = sweep.items().collect::<Vec<_>>()[..] else {
                return Err(PlanError::option(
                    "--ops",
                    "it names one file; give one workload, one --mode and no sweep",
                ));
            };
            operations::write(&operations::of(subject, task)?, path)?;
        }
        Ok(Self { sweep, settings })
    }

    /// Tasks that differ only in their threads or mode take turns too, so that they can be compared.
    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Record>, RunError> {
        self.sweep.create_store()?;
        let mut groups: Vec<Vec<(Benchmark<'_>, &Task)>> = Vec::new();
        for (subject, task) in self.sweep.items() {
            match groups.iter_mut().find(|group| {
                Task { threads: task.threads, mode: task.mode, ..group[0].1.clone() } == *task
            }) {
                Some(group) => group.push((subject, task)),
                None => groups.push(vec![(subject, task)]),
            }
        }
        let mut records = self.sweep.record_oversized(progress)?;
        for (index, group) in groups.iter().enumerate() {
            progress.event(Event::Task { index, of: groups.len(), task: group[0].1 });
            records.extend(self.measure(group, progress)?);
        }
        Ok(records)
    }

    fn measure(
        &self,
        group: &[(Benchmark<'_>, &Task)],
        progress: &mut dyn Progress,
    ) -> Result<Vec<Record>, RunError> {
        let cases =
            group.iter().map(|(subject, task)| subject.case(task, self.sweep.options.timeout));
        let (cases, mut lineups) = (cases.collect::<Result<Vec<Case>, _>>()?, Vec::new());
        for (case, (subject, task)) in cases.iter().zip(group) {
            let mut flags =
                vec![("--mode", task.mode.to_string()), ("--budget", seconds(self.budget()))];
            if let Some((ceilings, launch_s)) = self.settings.stated {
                flags.extend([
                    ("--peak-rate", format!("{:e}", ceilings.flops_per_s)),
                    ("--bandwidth", format!("{:e}", ceilings.bytes_per_s)),
                    ("--launch-cost", format!("{launch_s}s")),
                ]);
            }
            let mut lineup = Lineup::new(&self.sweep, *subject, case, flags);
            lineup.check_all(progress)?;
            lineups.push(lineup);
        }
        let standing = lineups
            .iter()
            .enumerate()
            .flat_map(|(case, lineup)| lineup.standing().into_iter().map(move |at| (case, at)));
        let mut waiting: Vec<_> = standing.rev().collect();
        let all = waiting.len();
        while !waiting.is_empty() {
            progress.event(Event::Starting);
            let (mut places, mut seats) = (Vec::new(), Vec::<Seat<'_>>::new());
            let has_room = |seats: &[Seat<'_>]| {
                let largest = seats.iter().map(Seat::memory_bytes).max().unwrap_or(0);
                Machine::available_memory_bytes().is_none_or(|free| free >= 2 * largest)
            };
            while let Some((case, at)) = waiting.pop_if(|_| has_room(&seats)) {
                seats.push(Seat::take(&cases[case], &self.sweep.contenders[at]));
                places.push((case, at));
            }
            self.take_turns(&mut seats, progress);
            let (is_apart, id) = (seats.len() < all, fathomer_results::new_id());
            let mut saved = Ok(());
            for (seat, (case, at)) in seats.into_iter().zip(places) {
                let record = &mut lineups[case].records[at];
                seat.finish(record, self.settings.timeline.as_deref())
                    .unwrap_or_else(|fault| blame(record, fault));
                let apart = "memory did not let all take turns, so the machine's noise is in their differences";
                record.warnings.extend(is_apart.then(|| apart.to_owned()));
                if let Some(profile) = &mut record.profile {
                    let project = |stated| {
                        operations::of(group[case].0, group[case].1)
                            .map(|all| operations::project(&all, stated))
                    };
                    (profile.group, profile.projection) =
                        (Some(id.clone()), self.settings.stated.map(project).transpose()?);
                }
                saved = saved.and(lineups[case].save(at, progress));
            }
            saved?;
        }
        Ok(lineups.into_iter().flat_map(|lineup| lineup.records).collect())
    }

    fn budget(&self) -> Duration {
        self.settings.budget.unwrap_or(BUDGET)
    }

    /// Their number is fixed first. Every second cycle runs in mirrored order.
    fn take_turns(&self, seats: &mut [Seat<'_>], progress: &mut dyn Progress) {
        let longest = seats.iter().map(Seat::pair_seconds).fold(0.0, f64::max);
        let of = ((self.budget().as_secs_f64() / longest) as usize).clamp(PAIRS[0], PAIRS[1]);
        for index in 0..of {
            progress.event(Event::Round { index, of });
            let is_mirrored = index % 2 == 1;
            for place in 0..seats.len() {
                seats[if is_mirrored { seats.len() - 1 - place } else { place }]
                    .take_pair(is_mirrored);
            }
        }
    }
}
