//! A plan: the kernel calls of one program, in order, with every tensor's place in memory fixed.

mod account;
mod depthwise;
mod images;
mod loops;
mod map;
mod matmul;
mod memory;
mod planner;
mod rows;
mod view;

use std::ops::Range;

use fathomer_kernels::depthwise::Depthwise;
use fathomer_model::DType;

pub use account::{Account, Role};
pub use images::{Correlate, FilterGradient};
pub use map::{CHUNK, Instruction, Map, Source, Stream};
pub use matmul::{MatMul, Pack, Strides};
pub use memory::{ALIGNMENT, Address, Space, StateLayout};
pub use planner::plan;
pub use rows::{Alignments, Lookup, Reduce};

use crate::graph::{Feed, Origin};

pub struct Plan {
    pub steps: Vec<Step>,
    pub loops: Vec<Loop>,
    /// By buffer.
    pub addresses: Vec<Address>,
    /// By buffer: the outermost one that holds it.
    pub roots: Vec<usize>,
    /// The floats that all buffers but the state need.
    pub arena_len: usize,
    /// The floats of scratch that each thread needs.
    pub scratch_len: usize,
    pub constants: Vec<(Place, f32)>,
    pub feeds: Vec<(Feed, Port)>,
    pub outputs: Vec<(String, DType, Port)>,
}

impl Plan {
    /// Each call's step and its round of a loop, in the order in which they run.
    pub fn order(&self) -> Vec<(usize, usize)> {
        let (mut order, mut next) = (Vec::new(), 0);
        for each in &self.loops {
            order.extend((next..each.steps.start).map(|step| (step, 0)));
            order.extend(
                (0..each.length)
                    .flat_map(|round| each.steps.clone().map(move |step| (step, round))),
            );
            next = each.steps.end;
        }
        order.extend((next..self.steps.len()).map(|step| (step, 0)));
        order
    }
}

/// A row-major tensor that the caller writes or reads.
pub struct Port {
    pub place: Place,
    pub shape: Vec<usize>,
}

/// Some steps, run once for each index. Loops do not nest.
pub struct Loop {
    pub steps: Range<usize>,
    pub length: usize,
    pub reverse: bool,
}

/// An element of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub buffer: usize,
    pub offset: usize,
    /// How far it moves with the index of the loop around it.
    pub per_index: usize,
}

impl Place {
    pub fn start(buffer: usize) -> Self {
        Self { buffer, offset: 0, per_index: 0 }
    }
}

/// Work that all threads share, and finish before the next step starts.
pub struct Step {
    pub work: Work,
    pub reads: Vec<Place>,
    pub writes: Vec<Place>,
    pub split: Split,
    pub guard: Option<Place>,
    pub origin: Origin,
    pub account: Account,
}

/// Different units of a step's work write different elements.
pub enum Work {
    Map(Map),
    Reduce(Reduce),
    Pack(Pack),
    MatMul(MatMul),
    Correlate(Correlate),
    FilterGradient(FilterGradient),
    /// A unit is a row of positions.
    Depthwise(Depthwise),
    /// A unit is an image, here and in the next three.
    DepthwiseInputGradient(Depthwise),
    DepthwiseFilterGradient(Depthwise),
    MaxPool(fathomer_kernels::pool::Pooling),
    MaxPoolGradient(fathomer_kernels::pool::Pooling),
    /// A unit is an id.
    Gather(Lookup),
    /// A unit is a row of the table.
    ScatterAdd(Lookup),
    /// A unit is a row of the batch.
    Alignments(Alignments),
}

/// Units of work, divided evenly into tasks.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub units: usize,
    pub tasks: usize,
}

impl Split {
    /// Handing a task to another thread pays from about this many vector operations' elements.
    const LEAST_COST: usize = 24_000;
    /// More tasks than threads, so that a thread that is held up leaves its share to the others.
    const TASKS_A_THREAD: usize = 8;

    /// `cost` counts elements times the simple operations on each.
    pub fn new(units: usize, cost: usize, threads: usize) -> Self {
        let most = if threads == 1 { 1 } else { threads * Self::TASKS_A_THREAD };
        let tasks = (cost / Self::LEAST_COST).clamp(1, most);
        Self {
            units,
            tasks: units.min(if tasks > threads { tasks / threads * threads } else { tasks }),
        }
    }

    pub fn units_of(&self, task: usize) -> Range<usize> {
        self.units * task / self.tasks..self.units * (task + 1) / self.tasks
    }
}
