//! What the check can ask, and a worker process that answers.

use std::path::PathBuf;

use fathomer_backends::protocol::{Draw, Inspect, Steps, Update};
use fathomer_backends::{Contender, Fault, FaultKind, Worker};
use fathomer_tensor::{Tensor, Tensors};

use crate::case::{Case, CaseError};

/// The protocol's check requests. Without `weights`, those of the case are meant.
#[derive(Clone, Copy)]
pub(super) enum Question<'a> {
    Pass {
        weights: Option<&'a Tensors>,
        draws: &'a Tensors,
        layers: bool,
    },
    /// The answer also has each step's loss, under [`loss_key`].
    Steps {
        weights: Option<&'a Tensors>,
        draws: &'a [Tensors],
    },
    Update {
        gradients: &'a [Tensors],
    },
    OwnDraws,
}

/// Steps count from 1.
pub(super) fn loss_key(step: usize) -> String {
    format!("loss/step {step}")
}

pub(super) trait Subject {
    fn answer(&mut self, question: Question<'_>) -> Result<Tensors, Fault>;

    /// A fault that shows the end of this subject's log.
    fn fault(&self, kind: FaultKind, message: String) -> Fault;
}

pub(super) struct Process<'a> {
    case: &'a Case,
    contender: &'a Contender,
    /// Only the reference is ever without one: before its first question, and after a fault.
    worker: Option<Worker>,
}

impl<'a> Process<'a> {
    pub fn reference(case: &'a Case, contender: &'a Contender) -> Self {
        Self { case, contender, worker: None }
    }

    pub fn contender(case: &'a Case, contender: &'a Contender) -> Result<Self, Fault> {
        Self::reusing(case, contender, None)
    }

    pub fn reusing(
        case: &'a Case,
        contender: &'a Contender,
        used: Option<Worker>,
    ) -> Result<Self, Fault> {
        Ok(Self { case, contender, worker: Some(case.start_in(contender, used)?.worker) })
    }

    pub fn into_worker(self) -> Option<Worker> {
        self.worker
    }
}

impl Subject for Process<'_> {
    fn answer(&mut self, question: Question<'_>) -> Result<Tensors, Fault> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.case.start_reference(self.contender)?.worker,
        };
        // A folder for each question, so that an old answer can never stand in for a missing one.
        let folder = tempfile::tempdir_in(self.case.scratch()).map_err(unwritable)?;
        let answer = ask(&mut worker, question, Files { folder, count: 0 })?;
        self.worker = Some(worker);
        Ok(answer)
    }

    fn fault(&self, kind: FaultKind, message: String) -> Fault {
        let log_tail = self.worker.as_ref().map(Worker::log_tail).unwrap_or_default();
        Fault { kind, message, log_tail }
    }
}

fn ask(worker: &mut Worker, question: Question<'_>, mut files: Files) -> Result<Tensors, Fault> {
    let answer_file = files.next();
    let out = answer_file.clone();
    let mut losses = Vec::new();
    match question {
        Question::Pass { weights, draws, layers } => {
            let (weights, draws) = (files.save_all(weights)?.pop(), files.save(draws)?);
            worker.inspect(Inspect { weights, batch: 0, draws, layers, out })?;
        }
        Question::Steps { weights, draws } => {
            let (weights, draws) = (files.save_all(weights)?.pop(), files.save_all(draws)?);
            losses = worker.steps(Steps { weights, draws, out })?;
        }
        Question::Update { gradients } => {
            worker.update(Update { weights: None, gradients: files.save_all(gradients)?, out })?;
        }
        Question::OwnDraws => worker.draw(Draw { weights: None, batch: 0, out })?,
    }
    let mut answer = fathomer_tensor::load(&answer_file).map_err(|error| Fault {
        log_tail: worker.log_tail(),
        ..Fault::failed(format!("the worker's answer to the check is unusable: {error}"))
    })?;
    let losses = losses.into_iter().map(|loss| Tensor::scalar(loss as f32));
    answer.extend((1..).map(loss_key).zip(losses));
    Ok(answer)
}

struct Files {
    folder: tempfile::TempDir,
    count: usize,
}

impl Files {
    fn next(&mut self) -> PathBuf {
        self.count += 1;
        self.folder.path().join(format!("{}.safetensors", self.count))
    }

    fn save(&mut self, tensors: &Tensors) -> Result<PathBuf, Fault> {
        let path = self.next();
        fathomer_tensor::save(&path, tensors).map(|()| path).map_err(unwritable)
    }

    fn save_all<'t>(
        &mut self,
        sets: impl IntoIterator<Item = &'t Tensors>,
    ) -> Result<Vec<PathBuf>, Fault> {
        sets.into_iter().map(|tensors| self.save(tensors)).collect()
    }
}

fn unwritable(cause: impl ToString) -> Fault {
    Fault::failed(CaseError::Files(cause.to_string()))
}
