//! Takes the steps that no input affects out of a call, so that they run only once.

use std::collections::HashMap;

use super::Step;
use super::memory::{Buffer, Home};
use crate::Passes;

impl Step {
    /// Whether it may run only once, if what it reads stays the same.
    pub(super) fn may_be_steady(&self, passes: Passes) -> bool {
        let is_wanted = if self.work.is_pack() { passes.prepack } else { passes.fold };
        is_wanted && self.guard.is_none() && self.within.is_none() && !self.work.is_transfer()
    }
}

/// Gives those steps, and the rest. What passes from the first to the second is pinned.
pub(super) fn divide(
    steps: Vec<Step>,
    buffers: &mut [Buffer],
    roots: &[usize],
    passes: Passes,
) -> (Vec<Step>, Vec<Step>) {
    let mut writers: HashMap<usize, usize> = HashMap::new();
    for write in steps.iter().flat_map(|step| &step.writes) {
        *writers.entry(roots[write.place.buffer]).or_default() += 1;
    }
    let mut is_steady = Vec::from_iter(
        (0..buffers.len()).map(|id| buffers[id].is_steady && !writers.contains_key(&roots[id])),
    );
    let (prelude, body): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| {
        let is_own =
            |buffer: usize| buffers[buffer].home == Home::Temporary && writers[&buffer] == 1;
        let moves = step.may_be_steady(passes)
            && step.reads.iter().all(|read| is_steady[read.place.buffer])
            && step.writes.iter().all(|write| is_own(write.place.buffer));
        step.writes.iter().for_each(|write| is_steady[write.place.buffer] = moves);
        moves
    });
    for buffer in body.iter().flat_map(Step::uses).map(|read| read.place.buffer) {
        if is_steady[buffer] && buffers[buffer].home == Home::Temporary {
            buffers[buffer].home = Home::Pinned;
        }
    }
    (prelude, body)
}
