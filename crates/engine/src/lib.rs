//! The built-in compiling engine.
//!
//! Internal to Fathomer: this API may change in any release.
//!
//! | Stage | Module | Makes |
//! |---|---|---|
//! | lower | `lower`, `gradient` | a graph of primitives for a whole step: forward, backward, update |
//! | optimise | `passes` | another such graph |
//! | plan | `plan` | layouts, kernel calls and a place in memory for every tensor |
//! | run | `execute` | results, on a pool of threads and without allocating |

mod engine;
mod execute;
mod gradient;
mod graph;
mod lower;
mod operations;
mod passes;
mod plan;
#[cfg(test)]
mod tests;

use fathomer_model::{Dims, ModelError};

pub use engine::{Compiled, Engine};
pub use fathomer_kernels::Isa;
pub use graph::Phase;
pub use operations::{Class, Operand, Operation, Reuse, operations};
pub use passes::Passes;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub threads: usize,
    pub isa: Isa,
    pub passes: Passes,
    /// With the count of calls so far, this decides every random draw.
    pub seed: u64,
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
    #[error("cannot start a thread: {0}")]
    Thread(String),
}
