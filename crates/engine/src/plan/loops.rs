//! Plans a scan: its body once, with views that move along the sequences.

use super::planner::Planner;
use super::view::{View, row_major};
use super::{Loop, Place};
use crate::graph::{Scan, Type};

/// The loop that is being planned.
pub struct OpenLoop {
    /// Buffers before this one do not change while the loop runs.
    first_buffer: usize,
    /// Steps that are the same for every index, and so move to before the loop.
    hoisted: Vec<usize>,
}

impl Planner {
    pub fn scan(&mut self, scan: &Scan, inputs: &[&View], outputs: &[Type]) -> Vec<View> {
        let first_buffer = self.buffers.len();
        let outputs: Vec<View> = outputs
            .iter()
            .map(|ty| self.temporary(&ty.shape, &row_major(ty.shape.len())))
            .collect();
        let (states, stacks) = outputs.split_at(scan.carried);
        for (state, initial) in states.iter().zip(inputs) {
            self.copy_to(initial, state.place());
        }
        let (sequences, whole) = inputs[scan.carried..].split_at(scan.sequences);
        let steps = sequences.iter().map(|sequence| sequence.at_loop_index());
        let arguments: Vec<View> =
            states.iter().cloned().chain(steps).chain(whole.iter().copied().cloned()).collect();

        let start = self.steps.len();
        self.open_loop = Some(OpenLoop { first_buffer, hoisted: Vec::new() });
        let mut results = self.graph(&scan.body, &arguments);
        for (stack, result) in stacks.iter().zip(results.split_off(scan.carried)) {
            self.store(&result, Place { per_index: result.len(), ..stack.place() }, start);
        }
        self.overwrite(
            states.iter().map(|state| state.place().buffer).zip(results).collect(),
            start,
        );

        let hoisted = self.open_loop.take().map(|open| open.hoisted).unwrap_or_default();
        for (moved, &step) in hoisted.iter().enumerate() {
            self.steps[start + moved..=step].rotate_right(1);
        }
        let steps = start + hoisted.len()..self.steps.len();
        self.loops.push(Loop { steps, length: scan.length, reverse: scan.reverse });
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

    /// Moves the last step to before the loop.
    pub fn hoist_last_step(&mut self) {
        let last = self.steps.len() - 1;
        self.open_loop.iter_mut().for_each(|open| open.hoisted.push(last));
    }
}
