//! The records of the contenders on one task: begun, judged by the check, and saved.

mod command;

use std::collections::HashMap;

use fathomer_backends::{Contender, Fault, FaultKind};
use fathomer_results::{Mode, ModelInfo, Record, Status, StoreError, Task};

use crate::benchmark::Benchmark;
use crate::check::{Checker, OriginalChecker};
use crate::error::Halt;
use crate::{Case, Event, Progress, RunError, Sweep, ranks};
pub use command::{
    Flags, command_of, command_words, price_flag, rank_flags, restate_max_latency, restate_price,
    seconds,
};

pub struct Lineup<'a> {
    sweep: &'a Sweep,
    benchmark: Benchmark<'a>,
    case: &'a Case,
    /// In the order of the sweep's contenders.
    pub records: Vec<Record>,
}

impl<'a> Lineup<'a> {
    pub fn new(sweep: &'a Sweep, benchmark: Benchmark<'a>, case: &'a Case, flags: Flags) -> Self {
        let (id, task, ceilings) =
            (fathomer_results::new_id(), &case.task, sweep.ceilings(&case.task));
        let given = if let Benchmark::Workload(subject) = benchmark {
            subject.weights.as_ref()
        } else {
            None
        };
        let model = ModelInfo {
            weights_hash: given.map(|weights| weights.hash.clone()),
            ..case.info.clone()
        };

        let (threads, cores) =
            (task.threads * ranks::most_on_a_host(task), sweep.machine.usable_cores());
        let crowded = (threads > cores).then(|| {
            format!("{threads} threads shared the {cores} CPUs that affinity and quota allow")
        });
        let data = benchmark.describe_data(&case.data_hash);
        let warnings: Vec<String> =
            crowded.into_iter().chain(benchmark.warnings()).chain(case.warnings.clone()).collect();
        let price = sweep.options.price(&sweep.machine, task).ok().flatten();
        let priced = price.iter().map(|price| price_flag(price, task));
        let flags: Flags = flags.into_iter().chain(priced).collect();
        let of_parts = |position: usize| ranks::warning(&sweep.contenders[position], case);
        let blank = |(position, backend)| Record {
            experiment: sweep.experiment,
            name: Some(format!("{} on {backend}", task.workload)),
            command: command_of(sweep, task, &flags, &sweep.options.inputs),
            model: Some(model.clone()),
            data: Some(data.clone()),
            lineup: Some(fathomer_results::Lineup { id: id.clone(), position }),
            warnings: warnings.iter().cloned().chain(of_parts(position)).collect(),
            ceilings,
            price: price.clone(),
            ..Record::new(task.clone(), backend, sweep.machine.clone())
        };
        Self {
            sweep,
            benchmark,
            case,
            records: sweep.contenders().enumerate().map(blank).collect(),
        }
    }

    pub fn contender(&self, position: usize) -> &'a Contender {
        &self.sweep.contenders[position]
    }

    /// The positions of the contenders that nothing has gone wrong with.
    pub fn standing(&self) -> Vec<usize> {
        (0..self.records.len()).filter(|&at| self.records[at].status == Status::Ok).collect()
    }

    /// A file that is trained is held to its own runtime in inference too, as only that shows a wrong import.
    pub fn check_all(&mut self, progress: &mut dyn Progress) -> Result<(), RunError> {
        self.check(self.case, progress)?;
        if matches!(self.benchmark, Benchmark::Own(_))
            && !self.case.has_originals()
            && !self.standing().is_empty()
        {
            let task = Task { mode: Mode::Infer, ..self.case.task.clone() };
            self.check(&self.benchmark.case(&task, self.case.timeout)?, progress)?;
        }
        Ok(())
    }

    /// Checks those that stand on a case, and saves the records of those that fall. The findings
    /// on a further case are added to the first's, under its entry's name.
    pub fn check(&mut self, case: &Case, progress: &mut dyn Progress) -> Result<(), StoreError> {
        self.sweep.recorder.begin(progress);
        let mut original = match self.benchmark {
            Benchmark::Own(own) if case.has_originals() => Some(OriginalChecker::new(case, own)),
            _ => None,
        };
        let of = |contender| ranks::reference(&self.sweep.reference, contender, case);
        let references = Vec::from_iter(self.sweep.contenders.iter().map(of));
        let (mut checkers, mut known) = (HashMap::new(), HashMap::new());
        for position in self.standing() {
            let (contender, record) =
                (&self.sweep.contenders[position], &mut self.records[position]);
            progress.event(Event::Checking { backend: contender.typed() });
            let found = known.entry(contender.typed()).or_insert_with(|| match &mut original {
                Some(original) => original.check(contender),
                None => checkers
                    .entry(references[position].typed())
                    .or_insert_with(|| Checker::new(case, &references[position]))
                    .as_mut()
                    .map_err(|fault| fault.clone())?
                    .check(contender)
                    .map(Some),
            });
            record.warnings.extend(
                original.as_ref().and_then(|it| it.warning.clone()).filter(|_| found.is_ok()),
            );
            match found.clone() {
                Err(fault) => blame(record, fault),
                Ok(None) => {}
                Ok(Some(mut check)) => {
                    if let Some(mismatch) = &check.mismatch {
                        (record.status, record.reason) =
                            (Status::Mismatch, Some(mismatch.detail.clone()));
                    }
                    if let Some(first) = record.check.take() {
                        let kinds = check.tensors.iter_mut().map(|tensor| &mut tensor.kind);
                        kinds.for_each(|kind| *kind = format!("{} {kind}", case.task.mode));
                        check.tensors.splice(..0, first.tensors);
                        check.unchecked.splice(..0, first.unchecked);
                        if check.mismatch.is_none() {
                            (check.reference, check.self_checked) =
                                (first.reference, first.self_checked);
                        }
                    }
                    record.check = Some(check);
                }
            }
            if record.status != Status::Ok {
                self.save(position, progress)?;
            }
        }
        Ok(())
    }

    /// Lets those that stand fill in their records, one after the other.
    pub fn in_turn(
        mut self,
        progress: &mut dyn Progress,
        mut work: impl FnMut(usize, &Contender, &mut Record, &mut dyn Progress) -> Result<(), Halt>,
    ) -> Result<Vec<Record>, RunError> {
        for position in self.standing() {
            let record = &mut self.records[position];
            self.sweep.recorder.begin(progress);
            progress.event(Event::Starting);
            match work(position, &self.sweep.contenders[position], record, progress) {
                Ok(()) => {}
                Err(Halt::Contender(fault)) => blame(record, fault),
                Err(Halt::Sweep(error)) => {
                    blame(record, Fault::failed(&error));
                    self.save(position, progress)?;
                    return Err(error);
                }
            }
            self.save(position, progress)?;
        }
        Ok(self.records)
    }

    pub fn save(&mut self, position: usize, progress: &mut dyn Progress) -> Result<(), StoreError> {
        let record = &mut self.records[position];
        self.case.describe(&self.sweep.contenders[position], record);
        fathomer_analysis::summarise(record);
        if record.ceiling_share.is_some_and(|share| share > 1.0) {
            let doubt = "its rate is above the machine's ceiling: it does less arithmetic than is counted, as Winograd's \
convolution does, or the ceiling was measured at a slow moment";
            record.warnings.push(doubt.to_owned());
        }
        self.sweep.recorder.save(record, progress)
    }
}

pub fn status_of(fault: &Fault) -> Status {
    match fault.kind {
        FaultKind::Unsupported => Status::Unsupported,
        FaultKind::Failed => Status::Failed,
        FaultKind::Timeout => Status::Timeout,
        FaultKind::Diverged => Status::Diverged,
    }
}

pub fn blame(record: &mut Record, fault: Fault) {
    record.status = status_of(&fault);
    record.reason = Some(fault.message);
    record.log_tail = Some(fault.log_tail).filter(|tail| !tail.is_empty());
}
