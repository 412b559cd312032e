//! What a task is of: one of our workloads, or a user's own model.

use std::time::Duration;

use fathomer_model::Model;
use fathomer_results::{DataInfo, Task};

use crate::case::{dims, entry_name};
use crate::own::OwnModel;
use crate::{Case, PlanError, RunError, Subject};

#[derive(Clone, Copy)]
pub(crate) enum Benchmark<'a> {
    Workload(&'a Subject),
    Own(&'a OwnModel),
}

/// Rough, for planning.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub flops: f64,
    /// What a worker holds for it.
    pub memory_bytes: u64,
}

impl<'a> Benchmark<'a> {
    /// # Panics
    /// For a user's model, which `train` and `study` refuse as they begin.
    pub fn workload(self) -> &'a Subject {
        match self {
            Self::Workload(subject) => subject,
            Self::Own(own) => unreachable!("{} has no dataset", own.name),
        }
    }

    pub fn case(self, task: &Task, timeout: Option<Duration>) -> Result<Case, RunError> {
        match self {
            Self::Workload(subject) => subject.case(task, timeout),
            Self::Own(own) => own.case(task, timeout),
        }
    }

    /// Without its weights.
    pub fn model(self, task: &Task) -> Result<Model, PlanError> {
        match self {
            Self::Workload(subject) => Ok(subject.model.clone()),
            Self::Own(own) => Ok(own
                .prepare(task)?
                .import()
                .map_err(|cause| PlanError::Unusable(format!("{}: {cause}", own.name)))?
                .model),
        }
    }

    pub fn load(self, task: &Task) -> Result<Load, PlanError> {
        let of_model = |model: &Model| {
            let entry = model.entry(entry_name(task.mode))?;
            Ok(Load {
                flops: model.cost(entry, &dims(task))?.flops,
                memory_bytes: model.memory(entry, &dims(task))?,
            })
        };
        match self {
            Self::Workload(subject) => of_model(&subject.model),
            Self::Own(own) => {
                let prepared = own.prepare(task)?;
                let unimported =
                    Load { flops: prepared.flops(), memory_bytes: 4 * own.weight_bytes() };
                prepared.import().map_or(Ok(unimported), |imported| of_model(&imported.model))
            }
        }
    }

    /// `hash` is that of the batches that are checked.
    pub fn describe_data(self, hash: &str) -> DataInfo {
        match self {
            Self::Workload(subject) => subject.data.describe(hash),
            Self::Own(own) => own.describe_data(hash),
        }
    }

    pub fn warnings(self) -> Vec<String> {
        match self {
            Self::Workload(subject) => subject.warnings(),
            Self::Own(own) => own.warnings.clone(),
        }
    }
}
