//! Gives products whose operands are rounded or mostly zero to kernels that gain from that, and
//! writes the remaining roundings as pointwise functions. It leaves unused nodes behind.

use fathomer_kernels::integer::MOST_DEPTH;
use fathomer_kernels::pointwise::Function;
use fathomer_model::{Model, Window, Zeros};

use super::rewrite;
use crate::Passes;
use crate::graph::{Builder, Graph, Node, Op, Saving, Value};

/// The greatest [`Zeros::cost`] that pays: in a product, and in a convolution, whose patches must
/// then be unrolled and cannot use Winograd's algorithm. 8-bit kernels lower both.
const MOST_COSTS: [f32; 2] = [0.5, 0.15];
const INTEGER_GAIN: f32 = 2.5;
/// Of a product's left operand: with fewer, a sparse kernel's vectors are partly empty.
const FULL_ROWS: usize = 16;
/// A gradient's zeros are skipped one by one.
const MOST_KEPT_SHARE: f64 = 0.4;

struct Cheapener<'a> {
    graph: &'a Graph,
    model: &'a Model,
    /// Which state the graph's results overwrite. It is likely to lose its zeros.
    assigned: &'a [bool],
    passes: Passes,
}

pub fn applies(graph: &Graph, model: &Model) -> bool {
    graph.nodes.iter().any(|node| match &node.op {
        Op::Scan(scan) => applies(&scan.body, model),
        Op::State(id) => model.state[id.0].zeros.is_some(),
        op => matches!(op, Op::Quantise(_) | Op::CheapGradient(_)),
    })
}

pub fn cheapen(graph: &Graph, (model, assigned): (&Model, &[bool]), passes: Passes) -> Graph {
    let all = Cheapener { graph, model, assigned, passes };
    // A rounding that other work needs too is read in place of what it rounds, which may then go.
    let mut is_needed = vec![false; graph.nodes.len()];
    graph.results.iter().for_each(|&result| is_needed[graph.source(result).node] = true);
    for node in graph.nodes.iter().filter(|node| !node.op.is_view()) {
        if !matches!(all.saving(node), Some(Saving::Integers(_))) {
            node.inputs.iter().for_each(|&input| is_needed[graph.source(input).node] = true);
        }
    }
    // By node: a rounding's new values, of what products should read and of its steps.
    let mut roundings = std::collections::HashMap::new();
    rewrite(graph.clone(), |b, id, node| {
        let (old, window) =
            (&graph.nodes[id], if let Op::Conv(window) = node.op { Some(window) } else { None });
        let value = match &mut node.op {
            Op::Scan(scan) => {
                let plain = Passes { int8: false, sparse: false, ..passes };
                scan.body = cheapen(&scan.body, (model, assigned), plain);
                return None;
            }
            Op::CheapGradient(_) => node.inputs[0],
            &mut Op::Quantise(levels) => {
                let (x, steps) = (node.inputs[0], node.inputs[1]);
                let rounded = round(b, x, steps, levels);
                roundings.insert(id, [if is_needed[id] { rounded } else { x }, steps]);
                rounded
            }
            _ => {
                let (saving, mut inputs) = (all.saving(old)?, node.inputs.clone());
                if let Saving::Integers(_) = saving {
                    let [left, right] =
                        [0, 1].map(|at| roundings[&graph.source(old.inputs[at]).node]);
                    let columns = node.outputs[0].shape[1];
                    inputs = vec![
                        all.viewed(b, old.inputs[0], left[0]),
                        all.viewed(b, old.inputs[1], right[0]),
                        b.reshape(left[1], &[1]),
                        b.broadcast(b.reshape(right[1], &[b.ty(right[1]).len()]), &[columns]),
                    ];
                }
                b.op(Op::Cheap(window, saving), &inputs, node.outputs[0].clone())
            }
        };
        Some(vec![value])
    })
}

/// As the integer kernels round, so that the two agree to the last level.
fn round(b: &Builder, x: Value, steps: Value, [low, high]: [i32; 2]) -> Value {
    let levels = b.binary(Function::AtLeast, b.mul(x, b.div(1.0, steps)), f64::from(low));
    b.mul(b.unary(Function::Round, b.binary(Function::AtMost, levels, f64::from(high))), steps)
}

impl Cheapener<'_> {
    fn source(&self, value: Value) -> &Node {
        &self.graph.nodes[self.graph.source(value).node]
    }

    /// Takes `new` through the views that lead to `old` from its source.
    fn viewed(&self, b: &Builder, old: Value, new: Value) -> Value {
        let node = &self.graph.nodes[old.node];
        match node.op {
            Op::Quantise(_) => new,
            Op::CheapGradient(_) => self.viewed(b, node.inputs[0], new),
            _ => b.op(
                node.op.clone(),
                &[self.viewed(b, node.inputs[0], new)],
                node.outputs[0].clone(),
            ),
        }
    }

    /// Which axis of its source an axis of a view is, if it is one.
    fn source_axis(&self, value: Value, axis: usize) -> Option<usize> {
        let node = &self.graph.nodes[value.node];
        match &node.op {
            Op::Permute(order) => self.source_axis(node.inputs[0], order[axis]),
            op => (!op.is_view()).then_some(axis),
        }
    }

    /// Of an operand that is rounded to one step, or to one for each place of an axis.
    fn levels(&self, operand: Value, axis: Option<usize>) -> Option<[i32; 2]> {
        let node = self.source(operand);
        let Op::Quantise(levels) = node.op else { return None };
        let steps = self.graph.type_of(node.inputs[1]);
        let own = axis.and_then(|axis| self.source_axis(operand, axis));
        (steps.len() == own.map_or(1, |axis| steps.shape[axis])).then_some(levels)
    }

    /// Of a weight whose outputs lie along this axis.
    fn zeros(&self, weight: Value, axis: usize) -> Option<Zeros> {
        let node = self.source(weight);
        let stored = if let Op::Quantise(_) = node.op {
            &self.graph.nodes[node.inputs[0].node]
        } else {
            node
        };
        let Op::State(id) = stored.op else { return None };
        let is_steady = !self.assigned[id.0] && self.source_axis(weight, axis) == Some(0);
        self.model.state[id.0].zeros.filter(|_| is_steady && self.passes.sparse)
    }

    fn kept_share(&self, gradient: Value) -> Option<f64> {
        let node = self.source(gradient);
        match node.op {
            Op::Largest(count) => Some(count as f64 / *node.outputs[0].shape.last()? as f64),
            _ => None,
        }
    }

    fn saving(&self, node: &Node) -> Option<Saving> {
        let &[left, right] = &node.inputs[..] else { return None };
        let shape = |value: Value| &self.graph.type_of(value).shape;
        let (axis, has_patches) = match node.op {
            Op::MatMul if shape(left).len() == 2 => (1, false),
            Op::Conv(window) if shape(left)[1] == shape(right)[1] => {
                (0, window != Window::tiles(1))
            }
            _ => return None,
        };
        if self.passes.sparse
            && axis == 1
            && self.kept_share(left).is_some_and(|it| it <= MOST_KEPT_SHARE)
        {
            return Some(Saving::ZeroTerms);
        }
        let depth = self.graph.type_of(right).len() / shape(right)[axis];
        let levels = self.levels(left, None).zip(self.levels(right, Some(axis))).filter(
            |&([low, high], right)| {
                let fits =
                    low <= 0 && high >= 0 && high - low < 256 && right[0] >= -128 && right[1] < 128;
                fits && depth <= MOST_DEPTH && self.passes.int8
            },
        );
        let most_cost = MOST_COSTS[usize::from(has_patches)]
            / if levels.is_some() { INTEGER_GAIN } else { 1.0 };
        let rows = if axis == 1 { shape(left)[0] } else { FULL_ROWS };
        let pays = |zeros: &Zeros| zeros.cost() * idling(rows, zeros.height) <= most_cost;
        let zeros = self.zeros(right, axis).filter(pays);
        zeros
            .map(Saving::ZeroWeights)
            .or(levels.map(|(left, right)| Saving::Integers([left, right])))
    }
}

/// What multiplies [`Zeros::cost`] in a product of so many rows, as measured.
fn idling(rows: usize, height: usize) -> f32 {
    let empty = (FULL_ROWS as f32 / rows as f32).min(5.0);
    match (rows, height) {
        (1, 16) => 1.0,
        (1, _) => 3.0,
        (_, 16) => (empty / 2.0).max(1.0),
        _ => empty.max(1.0),
    }
}
