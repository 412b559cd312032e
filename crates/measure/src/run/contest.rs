//! Tasks that take turns together: from their contenders to their saved records.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use fathomer_backends::protocol::{Time, Timed};
use fathomer_backends::{Fault, Worker};
use fathomer_results::{Experiment, Machine, Record, StoreError, Task, Timing};

use super::Plan;
use crate::lineup::{Lineup, blame, seconds};
use crate::timing::{self, Outcome, Runner, Stage};
use crate::{Case, Event, Progress, RunError, Sweep, ceilings};

/// `group` has the numbers of the sweep's tasks. Gives each one's records.
pub fn measure(
    plan: &Plan,
    group: &[usize],
    progress: &mut dyn Progress,
) -> Result<Vec<Vec<Record>>, RunError> {
    let sweep = &plan.sweep;
    let items = Vec::from_iter(group.iter().map(|&index| sweep.item(index)));
    let cases = items
        .iter()
        .map(|(benchmark, task)| benchmark.case(task, sweep.options.timeout))
        .collect::<Result<Vec<_>, _>>()?;
    let mut lineups = Vec::new();
    for (&(benchmark, task), case) in items.iter().zip(&cases) {
        let mut flags = vec![("--mode", task.mode.to_string()), ("--budget", seconds(plan.budget))];
        flags.extend(plan.max_latency.map(|time| ("--max-latency", seconds(time))));
        let mut lineup = Lineup::new(sweep, benchmark, case, flags);
        lineup.records.iter_mut().for_each(|record| {
            record.max_latency_ms = plan.max_latency.map(|time| time.as_secs_f64() * 1e3)
        });
        lineups.push(lineup);
    }
    // Tasks that take turns together are compared with each other, so they are kept only together.
    let finished = lineups.iter().map(|lineup| plan.earlier.finished(&lineup.records));
    if let Some(finished) = finished.collect::<Option<Vec<_>>>() {
        let Task { workload, mode, .. } = items[0].1;
        let when = &finished[0][0].created;
        let note =
            format!("Keeping the finished records of {workload}, {mode}, from {when:.16} UTC");
        progress.event(Event::Note(&note));
        return Ok(finished);
    }
    for ((&index, &(_, task)), lineup) in group.iter().zip(&items).zip(&mut lineups) {
        progress.event(Event::Task { index, of: sweep.tasks().len(), task });
        lineup.check_all(progress)?;
    }
    time_together(sweep, (lineups, &cases), plan.budget, progress)
}

/// Times those that stand in each lineup, on its case and for `budget`, and saves their records.
pub fn time_together<'a>(
    sweep: &'a Sweep,
    (lineups, cases): (Vec<Lineup<'a>>, &'a [Case]),
    budget: Duration,
    progress: &'a mut dyn Progress,
) -> Result<Vec<Vec<Record>>, RunError> {
    let budget = budget.as_secs_f64();
    let passed = Vec::from_iter(lineups.iter().enumerate().flat_map(|(task, lineup)| {
        lineup.standing().into_iter().map(move |position| (task, position))
    }));
    let tasks = passed.chunk_by(|a, b| a.0 == b.0).count();
    let id = (tasks > 1).then(fathomer_results::new_id);
    let mut contest = Contest {
        sweep,
        budget,
        cases,
        passed,
        lineups,
        id,
        progress,
        unsaved: None,
        began: Instant::now(),
    };
    if let contenders @ 1.. = contest.passed.len() {
        contest.progress.event(Event::Starting);
        // Not the task's seed: repeating a run should not repeat the luck of its order.
        let order = RandomState::new().hash_one(());
        timing::contest(&mut contest, contenders, budget * tasks as f64, order);
    }
    contest
        .unsaved
        .map_or(Ok(contest.lineups.into_iter().map(|lineup| lineup.records).collect()), |error| {
            Err(error.into())
        })
}

struct Contest<'a> {
    sweep: &'a Sweep,
    /// In seconds, for each lineup.
    budget: f64,
    cases: &'a [Case],
    progress: &'a mut dyn Progress,
    lineups: Vec<Lineup<'a>>,
    /// The task and the position of those that passed the check.
    passed: Vec<(usize, usize)>,
    /// Present if several tasks take turns.
    id: Option<String>,
    unsaved: Option<StoreError>,
    began: Instant,
}

impl Stage for Contest<'_> {
    type Runner = Worker;

    fn start(&mut self, contender: usize) -> Result<(Worker, f64), Fault> {
        let (task, position) = self.passed[contender];
        let started = self.cases[task].start(self.lineups[task].contender(position))?;
        Ok((started.worker, started.loaded.setup_seconds))
    }

    fn task_of(&self, contender: usize) -> usize {
        self.passed[contender].0
    }

    fn gauge(&self) -> Option<f64> {
        Some(ceilings::gauge())
    }

    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    fn available_memory(&self) -> Option<u64> {
        // Ranks count their memory on all hosts, which are taken to be like this machine.
        let hosts = self.cases.iter().map(|case| case.task.host_count()).max().unwrap_or(1);
        Machine::available_memory_bytes().map(|bytes| bytes * hosts as u64)
    }

    fn round_begins(&mut self, index: usize, of: usize) {
        self.progress.event(Event::Round { index, of });
    }

    fn finished(&mut self, contender: usize, outcome: Outcome) {
        let (task, position) = self.passed[contender];
        let record = &mut self.lineups[task].records[position];
        match outcome.fault {
            Some(fault) => blame(record, fault),
            None => record.warnings.extend(timing::warnings(
                &record.task,
                &outcome.timing,
                &outcome.usage,
            )),
        }
        let timing = Timing { group: self.id.clone(), budget_s: self.budget, ..outcome.timing };
        record.timing = Some(timing).filter(|timing| !timing.rounds.is_empty());
        record.warnings.extend(self.sweep.ceilings.borrow_mut().far_below(record));
        // Kernels have a measured ceiling, and compressed models are meant to beat it.
        if self.sweep.experiment == Experiment::Run
            && let Some((model, timing)) = record.model.as_ref().zip(record.ranked_timing())
        {
            record.warnings.extend(timing::above_peak(&record.task, model.flops_per_step, timing));
        }
        if let Err(error) = self.lineups[task].save(position, self.progress) {
            self.unsaved = Some(error);
        }
    }
}

impl Runner for Worker {
    fn time(&mut self, request: Time) -> Result<Timed, Fault> {
        Worker::time(self, request)
    }

    fn queued_seconds(&self) -> Option<f64> {
        Worker::queued_seconds(self)
    }

    fn suspend(&mut self) -> Result<(), Fault> {
        Worker::suspend(self)
    }

    fn resume(&mut self) -> Result<(), Fault> {
        Worker::resume(self)
    }
}
