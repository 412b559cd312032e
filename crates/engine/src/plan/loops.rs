//! Plans a scan: its body once, with views that move along the sequences.

use super::planner::Planner;
use super::view::{View, row_major};
use super::{Loop, Place};
use crate::graph::{Scan, Type};

/// The loop that is being planned.
#[derive(Clone, Copy)]
pub struct OpenLoop {
    pub rounds: Loop,
    /// Buffers before this one do not change while the loop runs.
    first_buffer: usize,
}

impl Planner<'_> {
    pub fn scan(&mut self, scan: &Scan, inputs: &[&View], outputs: &[Type]) -> Vec<View> {
        let first_buffer = self.buffers.len();
        let outputs: Vec<View> = outputs
            .iter()
            .map(|ty| self.temporary(&ty.shape, &row_major(ty.shape.len())))
            .collect();
        let (states, stacks) = outputs.split_at(scan.carried);
        for (state, initial) in states.iter().zip(inputs) {
            self.copy_to(initial, state.place(), &row_major(state.shape.len()));
            self.buffers[state.place().buffer].is_steady = false;
        }
        let (sequences, whole) = inputs[scan.carried..].split_at(scan.sequences);
        let steps = sequences.iter().map(|sequence| sequence.at_loop_index());
        let arguments: Vec<View> =
            states.iter().cloned().chain(steps).chain(whole.iter().copied().cloned()).collect();

        let start = self.steps.len();
        let rounds = Loop { number: start, length: scan.length, reverse: scan.reverse };
        self.open_loop = Some(OpenLoop { rounds, first_buffer });
        let mut results = self.graph(&scan.body, &arguments);
        for (stack, result) in stacks.iter().zip(results.split_off(scan.carried)) {
            self.store(&result, Place { per_index: result.len(), ..stack.place() }, start);
        }
        self.overwrite(
            states.iter().map(|state| state.place().buffer).zip(results).collect(),
            start,
        );

        self.open_loop = None;
        // Those that are the same for every index were made as if outside the loop.
        self.steps[start..].sort_by_key(|step| step.within.is_some());
        // No single step makes these, so they cannot be moved to where another step's result could.
        for output in &outputs {
            self.buffers[output.place().buffer].writers.clear();
        }
        outputs
    }

    /// Whether a loop is being planned that sees the same elements here at every index.
    pub fn is_loop_invariant(&self, view: &View) -> bool {
        let before = |open: &OpenLoop| view.buffer.is_some_and(|buffer| buffer < open.first_buffer);
        view.per_index == 0 && self.open_loop.as_ref().is_some_and(before)
    }
}
