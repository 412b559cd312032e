//! The built-in compiling engine.
//!
//! Internal to Fathomer: this API may change in any release.
//!
//! | Stage | Module | Makes |
//! |---|---|---|
//! | lower | `lower`, `gradient` | a graph of primitives for a whole step: forward, backward, update |
//! | optimise | `passes`, in `compile`'s order | another such graph |
//! | plan | `plan`, `tune` | layouts, kernel calls and a place in memory for every tensor |
//! | run | `execute` | results, on a pool of threads and without allocating |

mod compile;
mod engine;
mod execute;
mod gradient;
mod graph;
mod lower;
mod operations;
mod passes;
mod plan;
mod ports;
mod store;
mod team;
#[cfg(test)]
mod tests;
mod tune;

use std::path::PathBuf;

use fathomer_model::{Dims, Model, ModelError, Optimiser};

pub use engine::{Compiled, Engine, Watched};
pub use execute::Copying;
pub use fathomer_kernels::Isa;
pub use graph::Phase;
pub use operations::{Class, Operand, Operation, Reuse, operations};
pub use passes::Passes;
pub use plan::{Method, Tactic, Tactics};
pub use team::{Edge, Exchange, Fabric, Inbox, Team, Unplugged};

#[derive(Clone, Debug)]
pub struct Options {
    pub threads: usize,
    pub isa: Isa,
    pub passes: Passes,
    /// With the count of calls so far, this decides every random draw.
    pub seed: u64,
    /// The algorithm of every convolution that it can do.
    pub conv: Option<Method>,
    pub budget: Option<Budget>,
    /// Whether any request will. If not, the optimiser's state takes no memory.
    pub trains: bool,
    pub team: Team,
}

/// The most memory for the state and a step's tensors, and where the rest may wait.
#[derive(Clone, Debug)]
pub struct Budget {
    pub bytes: usize,
    pub folder: PathBuf,
}

impl Options {
    /// With every pass but tuning, so that the same work gives the same bits.
    pub fn untuned(threads: usize, seed: u64) -> Self {
        let passes = Passes { tune: false, ..Passes::ALL };
        let (isa, team) = (Isa::best(), Team::ALONE);
        Self { threads, isa, passes, seed, conv: None, budget: None, trains: true, team }
    }

    fn target(&self, model: &Model) -> plan::Target {
        let Self { isa, threads, passes, conv, trains, .. } = *self;
        let is_adaptive = |it: &Optimiser| !matches!(it.method, fathomer_model::Method::Sgd { .. });
        let keeps_zeros = trains && model.optimiser.as_ref().is_some_and(is_adaptive);
        plan::Target { isa, threads, passes, conv, keeps_zeros }
    }

    /// The budget, in floats.
    fn room(&self) -> Option<usize> {
        self.budget.as_ref().map(|budget| budget.bytes / size_of::<f32>())
    }
}

/// What to compile.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub entry: String,
    pub dims: Dims,
    pub purpose: Purpose,
    /// Takes each random layer's draw from the input of its path, in place of drawing it.
    pub supplied_draws: bool,
}

/// Each variant's comment names its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The entry point itself: `output/NAME`, and `loss` if it trains.
    Step,
    /// The same without the optimiser: also `gradient/PARAMETER`, and on request `layer/PATH`.
    Inspect { layers: bool },
    /// The optimiser alone, on gradients that are inputs named by parameter. No outputs.
    Update,
    /// The random layers' draws: `draw/PATH`.
    Draw,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the tensor `{0}` is needed but was not given")]
    Missing(String),
    #[error("the tensor `{name}` is {found}, but {expected} is needed")]
    WrongType { name: String, found: String, expected: String },
    #[error("the input `{0}` holds an integer that does not fit 32 bits")]
    WideInteger(String),
    #[error("an id or label of {id} is outside the {rows} rows or classes of `{place}`")]
    OutOfRange { id: i32, rows: usize, place: String },
    #[error("the optimiser has no parameter group `{0}`")]
    NoGroup(String),
    #[error("a tensor of shape {0:?} has 2^31 elements or more; choose a smaller batch")]
    TooLarge(Vec<usize>),
    #[error("{} MB of memory are not to be had; choose a smaller batch", .0 / 1_000_000)]
    OutOfMemory(usize),
    #[error("the step does not fit; raise `memory` to {}MB, or choose a smaller batch", .0.div_ceil(1_000_000))]
    OverBudget(usize),
    #[error("its method cannot do `{0}`; delete that entry to tune it again")]
    WrongMethod(String),
    #[error("cannot keep tensors in {}: {cause}; name another folder with `spill`", folder.display())]
    Spill { folder: PathBuf, cause: String },
    #[error("a batch of {batch} does not divide into {parts} parts; change `micro` or the batch")]
    Uneven { batch: usize, parts: usize },
    #[error("cannot start a thread: {0}")]
    Thread(String),
}
