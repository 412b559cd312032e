//! One task of a sweep: from its contenders to their saved records.

use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use fathomer_backends::protocol::{Time, Timed};
use fathomer_backends::{Contender, Fault, Worker};
use fathomer_results::{Machine, Record, StoreError, Task};

use super::Plan;
use crate::lineup::{Lineup, blame};
use crate::timing::{self, Outcome, Runner, Stage};
use crate::{Case, Event, Progress, RunError, Subject};

pub fn measure(
    plan: &Plan,
    subject: &Subject,
    task: &Task,
    progress: &mut dyn Progress,
) -> Result<Vec<Record>, RunError> {
    let case = subject.case(task, plan.sweep.options.timeout)?;
    let budget = plan.budget.as_secs_f64();
    let flags = vec![("--mode", task.mode.to_string()), ("--budget", format!("{budget}s"))];
    let mut lineup = Lineup::new(&plan.sweep, subject, &case, flags)?;
    lineup.check(&case, progress)?;
    let mut contest = Contest {
        contenders: &plan.sweep.contenders,
        case: &case,
        passed: lineup.standing(),
        lineup,
        progress,
        unsaved: None,
        began: Instant::now(),
    };
    if let contenders @ 1.. = contest.passed.len() {
        contest.progress.event(Event::Starting);
        // Not the task's seed: repeating a run should not repeat the luck of its order.
        let order = RandomState::new().hash_one(());
        timing::contest(&mut contest, contenders, budget, order);
    }
    contest.unsaved.map_or(Ok(contest.lineup.records), |error| Err(error.into()))
}

struct Contest<'a> {
    contenders: &'a [Contender],
    case: &'a Case,
    progress: &'a mut dyn Progress,
    lineup: Lineup<'a>,
    /// The positions of those that passed the check.
    passed: Vec<usize>,
    unsaved: Option<StoreError>,
    began: Instant,
}

impl Stage for Contest<'_> {
    type Runner = Worker;

    fn start(&mut self, contender: usize) -> Result<(Worker, f64), Fault> {
        let started = self.case.start(&self.contenders[self.passed[contender]])?;
        Ok((started.worker, started.loaded.setup_seconds))
    }

    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    fn available_memory(&self) -> Option<u64> {
        Machine::available_memory_bytes()
    }

    fn round_begins(&mut self, index: usize, of: usize) {
        self.progress.event(Event::Round { index, of });
    }

    fn finished(&mut self, contender: usize, outcome: Outcome) {
        let position = self.passed[contender];
        let record = &mut self.lineup.records[position];
        match outcome.fault {
            Some(fault) => blame(record, fault),
            None => record.warnings.extend(timing::warnings(
                &record.task,
                &outcome.timing,
                &outcome.usage,
            )),
        }
        record.timing = Some(outcome.timing).filter(|timing| !timing.rounds.is_empty());
        if let Err(error) = self.lineup.save(position, self.progress) {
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
