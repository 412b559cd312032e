//! `fathomer run`: for each task of a sweep, check every contender, then time those that pass.
//!
//! [`Plan::new`] refuses all bad input and says how long the run should take; [`Plan::run`] measures.

mod contest;
mod plan;
mod subject;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::ContenderError;
use fathomer_data::DataError;
use fathomer_model::ModelError;
use fathomer_results::{Mode, Record, StoreError, Task};
use fathomer_zoo::{Choices, ZooError};

pub use plan::Plan;

use crate::CaseError;

/// Every list is a sweep. An empty one takes the default that is noted.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Workloads and suites; `quick`.
    pub what: Vec<String>,
    /// `--on`, the baseline first; `native` and whatever is installed.
    pub contenders: Vec<String>,
    /// Training and inference.
    pub modes: Vec<Mode>,
    /// Each workload's published size.
    pub batches: Vec<usize>,
    /// One for each physical core that affinity and quota allow.
    pub threads: Vec<usize>,
    /// `f32`.
    pub precisions: Vec<String>,
    /// `cpu`.
    pub devices: Vec<String>,
    /// Each combination of `--set` and `--dim`; the workloads' own.
    pub choices: Vec<Choices>,
    /// A safetensors file; without one, weights are drawn from the seed.
    pub weights: Option<PathBuf>,
    /// 0.
    pub seeds: Vec<u64>,
    /// Timed work for each comparison; without one, the sweep shares about a minute.
    pub budget: Option<Duration>,
    /// `--timeout`: how long a worker may take over any one request, in place of the usual deadlines.
    pub timeout: Option<Duration>,
    /// Without it, batches are generated.
    pub data: Option<PathBuf>,
    /// The store's folder.
    pub results: PathBuf,
}

/// Told what a run is doing, and never while a step is being timed.
pub trait Progress {
    fn event(&mut self, event: Event<'_>);
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Task number `index` of [`Plan::tasks`] begins.
    Task {
        index: usize,
        task: &'a Task,
    },
    Checking {
        backend: &'a str,
    },
    /// The check is over, and workers are warming up.
    Starting,
    /// Round number `index`, from 0, begins.
    Round {
        index: usize,
        of: usize,
    },
    /// This record is now in the store.
    Recorded(&'a Record),
}

/// Wrong usage or input, found before anything is measured.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Workload(#[from] ZooError),
    #[error(transparent)]
    Contender(#[from] ContenderError),
    #[error(transparent)]
    Data(#[from] DataError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    WeightsFile(#[from] fathomer_tensor::FileError),
    #[error("the weights in {} do not fit {workload}: {cause}", path.display())]
    Weights { path: PathBuf, workload: &'static str, cause: String },
    #[error("{flag}: {cause}")]
    Option { flag: &'static str, cause: String },
}

/// What stops a sweep. A worker's fault does not: it becomes a record.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Case(#[from] CaseError),
    #[error(transparent)]
    Store(#[from] StoreError),
}
