//! The ways to do a product or a convolution, among which the tuner chooses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::memory::Home;
use super::planner::{Planner, Target};
use super::view::View;
use super::{Plan, StateLayout};
use crate::Passes;
use crate::graph::Op;

/// By the key of a problem.
pub type Tactics = BTreeMap<String, Tactic>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Direct,
    Im2col,
    Winograd,
    /// A product by register tiles.
    Tiles,
    /// The same of the transposes, which packs the other operand.
    Transposed,
    Dots,
}

/// Any sizes give a right result. Those that a method has no use for are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tactic {
    pub method: Method,
    /// The rows, positions or Winograd tiles that are worked on together.
    pub tile: u16,
    /// The most terms that are summed in one pass.
    pub depth: u16,
    /// The partial sums that threads make apart.
    pub sums: u16,
    /// Whether the left operand is copied, and the right one packed by a step of its own.
    pub packs: [bool; 2],
}

/// A node to plan, apart from its graph.
#[derive(Clone)]
pub struct Problem {
    pub key: String,
    /// The likeliest first.
    pub candidates: Vec<Tactic>,
    /// The one that was known, and followed.
    pub followed: Option<Tactic>,
    pub multiply_adds: usize,
    op: Op,
    inputs: [View; 2],
    shape: Vec<usize>,
    /// Whether the second input is the same from call to call, or from round to round.
    has_steady_weights: bool,
}

impl Planner<'_> {
    /// The known tactic for a node, or else the first candidate. Images lie channels-last.
    pub fn choose(
        &mut self,
        op: Op,
        (inputs, shape): ([&View; 2], &[usize]),
        multiply_adds: usize,
        all: impl IntoIterator<Item = Tactic>,
    ) -> Tactic {
        let mut candidates = Vec::new();
        for tactic in all {
            if !candidates.contains(&tactic) {
                candidates.push(tactic);
            }
        }
        let mut methods = Vec::from_iter(candidates.iter().map(|tactic| tactic.method));
        methods.sort_unstable();
        methods.dedup();
        let has_steady_weights = self.packs_once(inputs[1]);
        let name = match &op {
            Op::Conv(window) => ("conv", Some(window)),
            Op::ConvInputGradient(window) => ("conv_input_gradient", Some(window)),
            Op::ConvFilterGradient(window) => ("conv_filter_gradient", Some(window)),
            _ => ("matmul", None),
        };
        let [left, right] = inputs.map(|view| match name.1 {
            Some(_) => format!("{:?}", view.shape),
            None => {
                let steps = view
                    .shape
                    .iter()
                    .zip(&view.strides)
                    .map(|(&size, &by)| if size > 1 { by } else { 0 });
                format!("{:?}/{:?}", view.shape, Vec::from_iter(steps))
            }
        });
        let window = name.1.map(|it| format!(" {:?} {:?} {:?}", it.size, it.stride, it.padding));
        let key = format!(
            "{} {left} {right} {shape:?}{}{} {methods:?} {} x{}",
            name.0,
            window.unwrap_or_default(),
            if has_steady_weights { " steady" } else { "" },
            self.target.isa.name(),
            self.target.threads,
        );
        let key = key.replace(", ", ",").to_lowercase();
        let known = self.tactics.get(&key).filter(|tactic| methods.contains(&tactic.method));
        let tactic = known.copied().unwrap_or(candidates[0]);
        let (inputs, shape) = (inputs.map(View::clone), shape.to_vec());
        let problem = Problem {
            key,
            candidates,
            followed: known.copied(),
            multiply_adds,
            op,
            inputs,
            shape,
            has_steady_weights,
        };
        self.problems.entry(problem.key.clone()).or_insert(problem);
        let Tactic { tile, depth, sums, .. } = tactic;
        Tactic {
            tile: tile.clamp(1, 4096),
            depth: depth.clamp(4, 4096),
            sums: sums.max(1),
            ..tactic
        }
    }

    /// Whether packing it costs nothing in the long run.
    pub fn packs_once(&self, view: &View) -> bool {
        let is_steady = view.buffer.is_some_and(|buffer| self.buffers[buffer].is_steady);
        is_steady && self.target.passes.prepack && self.guard.is_none()
            || self.is_loop_invariant(view)
    }
}

impl Problem {
    /// The problem alone, on inputs that hold anything.
    pub fn plan(&self, target: &Target, tactic: Tactic) -> Plan {
        let target =
            Target { passes: Passes { prepack: true, fold: false, ..target.passes }, ..*target };
        let (layout, tactics) =
            (StateLayout::default(), Tactics::from([(self.key.clone(), tactic)]));
        let mut planner = Planner::new(&target, &layout, &tactics, &[]);
        let inputs = self.inputs.each_ref().map(|view| {
            let reach =
                view.shape.iter().zip(&view.strides).map(|(size, &by)| (size - 1) * by as usize);
            let buffer = Some(planner.buffer(reach.sum::<usize>() + 1, Home::Pinned));
            View { buffer, offset: 0, per_index: 0, ..view.clone() }
        });
        planner.buffers[1].is_steady = self.has_steady_weights;
        let result = planner.product(&self.op, inputs.each_ref(), &self.shape);
        planner.buffers[result.place().buffer].home = Home::Pinned;
        planner.finish(Vec::new(), Vec::new())
    }
}
