//! One task of a sweep: from its contenders to their saved records.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use fathomer_backends::protocol::{Time, Timed};
use fathomer_backends::{Fault, FaultKind, Worker};
use fathomer_results::{Lineup, Machine, ModelInfo, Record, Status, StoreError, Task};

use super::plan::Item;
use super::subject::Subject;
use super::{Event, Plan, Progress, RunError};
use crate::Case;
use crate::check::Checker;
use crate::timing::{self, Outcome, Runner, Stage};

pub fn measure(
    plan: &Plan,
    subject: &Subject,
    item: &Item,
    progress: &mut dyn Progress,
) -> Result<Vec<Record>, RunError> {
    let mut case = subject.case(&item.task)?;
    case.timeout = plan.options.timeout;
    let records = blank_records(plan, subject, item, &case);
    let mut contest = Contest {
        plan,
        case: &case,
        progress,
        records,
        passed: Vec::new(),
        unsaved: None,
        began: Instant::now(),
    };
    contest.check();
    if contest.unsaved.is_none() && !contest.passed.is_empty() {
        contest.progress.event(Event::Starting);
        // Not the task's seed: repeating a run should not repeat the luck of its order.
        let order = RandomState::new().hash_one(());
        let contenders = contest.passed.len();
        timing::contest(&mut contest, contenders, plan.budget.as_secs_f64(), order);
    }
    contest.unsaved.map_or(Ok(contest.records), |error| Err(error.into()))
}

struct Contest<'a> {
    plan: &'a Plan,
    case: &'a Case,
    progress: &'a mut dyn Progress,
    /// In the order of the plan's contenders.
    records: Vec<Record>,
    /// The positions of those that passed the check.
    passed: Vec<usize>,
    unsaved: Option<StoreError>,
    began: Instant,
}

impl Contest<'_> {
    fn check(&mut self) {
        let mut checker = Checker::new(self.case, &self.plan.reference);
        let mut known = HashMap::new();
        for (position, contender) in self.plan.contenders.iter().enumerate() {
            self.progress.event(Event::Checking { backend: contender.typed() });
            let record = &mut self.records[position];
            match known.entry(contender.typed()).or_insert_with(|| checker.check(contender)).clone()
            {
                Err(fault) => blame(record, fault),
                Ok(check) => {
                    if let Some(mismatch) = &check.mismatch {
                        (record.status, record.reason) =
                            (Status::Mismatch, Some(mismatch.detail.clone()));
                    }
                    record.check = Some(check);
                }
            }
            match record.status {
                Status::Ok => self.passed.push(position),
                _ => self.save(position),
            }
        }
    }

    fn save(&mut self, position: usize) {
        let record = &mut self.records[position];
        self.case.describe(&self.plan.contenders[position], record);
        fathomer_analysis::summarise(record);
        match self.plan.store.save(record) {
            Ok(_) => self.progress.event(Event::Recorded(record)),
            Err(error) => self.unsaved = Some(error),
        }
    }
}

impl Stage for Contest<'_> {
    type Runner = Worker;

    fn start(&mut self, contender: usize) -> Result<(Worker, f64), Fault> {
        let started = self.case.start(&self.plan.contenders[self.passed[contender]])?;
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
        let record = &mut self.records[position];
        match outcome.fault {
            Some(fault) => blame(record, fault),
            None => record.warnings.extend(timing::warnings(
                &record.task,
                &outcome.timing,
                &outcome.usage,
            )),
        }
        record.timing = Some(outcome.timing).filter(|timing| !timing.rounds.is_empty());
        self.save(position);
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

fn blame(record: &mut Record, fault: Fault) {
    record.status = match fault.kind {
        FaultKind::Unsupported => Status::Unsupported,
        FaultKind::Failed => Status::Failed,
        FaultKind::Timeout => Status::Timeout,
        FaultKind::Diverged => Status::Diverged,
    };
    record.reason = Some(fault.message);
    record.log_tail = Some(fault.log_tail).filter(|tail| !tail.is_empty());
}

fn blank_records(plan: &Plan, subject: &Subject, item: &Item, case: &Case) -> Vec<Record> {
    let lineup = fathomer_results::new_id();
    let model = ModelInfo {
        hash: case.model_hash.clone(),
        parameters: case.model.parameter_count() as u64,
        flops_per_step: item.flops as u64,
        weights_hash: subject.weights.as_ref().map(|weights| crate::case::hash([weights])),
    };
    let data = subject.data_info(case);
    let (threads, cores) = (item.task.threads, plan.machine.usable_cores());
    let crowded = (threads > cores).then(|| {
        format!("{threads} threads shared the {cores} CPUs that affinity and quota allow")
    });
    let imitation = subject.recipe.source().generated_caveat().filter(|_| data.generated);
    let blank = |(position, backend)| Record {
        command: command(plan, &item.task),
        model: Some(model.clone()),
        data: Some(data.clone()),
        lineup: Some(Lineup { id: lineup.clone(), position }),
        warnings: crowded.iter().chain(&imitation).cloned().collect(),
        ..Record::new(item.task.clone(), backend, plan.machine.clone())
    };
    plan.contenders().enumerate().map(blank).collect()
}

/// The command that repeats this comparison alone.
fn command(plan: &Plan, task: &Task) -> Vec<String> {
    let mut options = vec![
        ("--on", plan.contenders().collect::<Vec<_>>().join(",")),
        ("--mode", task.mode.to_string()),
        ("--batch", task.batch.to_string()),
        ("--threads", task.threads.to_string()),
        ("--precision", task.precision.clone()),
        ("--device", task.device.clone()),
        ("--seed", task.seed.to_string()),
        ("--budget", format!("{}s", plan.budget.as_secs_f64())),
    ];
    options.extend(task.set.iter().map(|(key, value)| ("--set", format!("{key}={value}"))));
    options.extend(task.dims.iter().map(|(name, size)| ("--dim", format!("{name}={size}"))));
    for (flag, path) in [("--data", &plan.options.data), ("--weights", &plan.options.weights)] {
        options.extend(path.iter().map(|path| (flag, path.display().to_string())));
    }
    let start = ["fathomer", "run", &task.workload].map(str::to_owned);
    start
        .into_iter()
        .chain(options.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]))
        .collect()
}
