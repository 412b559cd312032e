//! Fetches state that lives in the slower tier when it is needed, and spills its new value.
//!
//! A large matrix goes a segment of rows at a time. Its products are cut to match, and the pointwise
//! work that follows a product is done in each segment, as is the optimiser's update.

use std::collections::HashMap;
use std::ops::Range;

use fathomer_model::StateId;

use crate::graph::{Builder, Graph, Node, Op, Origin, Phase, Program, Sink, Value};

/// Which state is in the slower tier, and the elements of a segment.
#[derive(Clone, Copy)]
pub struct Streamed<'a> {
    pub states: &'a [bool],
    pub segment_len: usize,
}

/// An axis, and how much of it a segment has.
#[derive(Clone, Copy, PartialEq)]
struct Cut {
    axis: usize,
    each: usize,
}

struct Segmenter<'a> {
    graph: &'a Graph,
    filed: Streamed<'a>,
    b: Builder,
    /// By node. One that has a cut is built only when it is wanted, and in segments if it can be.
    cuts: Vec<Option<Cut>>,
    /// The new graph's values: whole or from a start. Each phase fetches state for itself.
    made: HashMap<(Value, Option<usize>, Option<Phase>), Value>,
}

pub fn segment(Program { graph, sinks, inbox }: &Program, filed: Streamed<'_>) -> Program {
    let mut all =
        Segmenter { graph, filed, b: Builder::default(), cuts: Vec::new(), made: HashMap::new() };
    for (id, node) in graph.nodes.iter().enumerate() {
        all.cuts.push(all.cut(node));
        if all.cuts[id].is_none() && all.state_of(Value::of(id)).is_none() {
            all.whole(Value::of(id), node.origin.phase);
        }
    }

    let (mut new_sinks, mut results) = (Vec::new(), Vec::new());
    for (sink, &result) in sinks.iter().zip(&graph.results) {
        let (origin, shape) = (graph.nodes[result.node].origin, &graph.type_of(result).shape);
        let (&Sink::State(id), true) =
            (sink, matches!(sink, Sink::State(id) if filed.states[id.0]))
        else {
            new_sinks.push(sink.clone());
            results.push(all.whole(result, origin.phase));
            continue;
        };
        let pieces = match all.by_rows(shape) {
            Some(cut) => {
                Vec::from_iter(ranges(cut, shape).map(|rows| (rows.start, Some((cut, rows)))))
            }
            None => vec![(0, None)],
        };
        for (first, rows) in pieces {
            let piece = match rows {
                Some((cut, rows)) => all.piece(result, cut, rows, origin.phase),
                None => all.whole(result, origin.phase),
            };
            let (op, outputs) = (Op::Spill(Some((id, first))), vec![all.b.ty(piece)]);
            results.extend(all.b.copy(Node {
                op,
                inputs: vec![piece],
                outputs,
                guard: None,
                origin,
            }));
            new_sinks.push(Sink::Rows(id, first));
        }
    }
    Program { graph: all.b.finish(results), sinks: new_sinks, inbox: *inbox }
}

fn ranges(Cut { axis, each }: Cut, shape: &[usize]) -> impl Iterator<Item = Range<usize>> + use<> {
    let size = shape[axis];
    (0..size).step_by(each).map(move |start| start..size.min(start + each))
}

impl Segmenter<'_> {
    /// The filed state that a value is, or is a view of.
    fn state_of(&self, value: Value) -> Option<StateId> {
        match self.graph.nodes[self.graph.source(value).node].op {
            Op::State(id) if self.filed.states[id.0] => Some(id),
            _ => None,
        }
    }

    fn by_rows(&self, shape: &[usize]) -> Option<Cut> {
        let &[rows, width] = shape else { return None };
        let each = (self.filed.segment_len / width).max(1);
        (rows > each).then_some(Cut { axis: 0, each })
    }

    fn cut(&self, node: &Node) -> Option<Cut> {
        let shape = &node.outputs[0].shape;
        // What another phase or branch has made is wanted whole, so that it is made in its own time.
        let of = |at: usize| {
            let (input, maker) = (node.inputs[at], &self.graph.nodes[node.inputs[at].node]);
            let is_alike = maker.guard == node.guard && maker.origin.phase == node.origin.phase;
            self.cuts[input.node].filter(|_| is_alike || self.state_of(input).is_some())
        };
        match &node.op {
            Op::State(id) if self.filed.states[id.0] => self.by_rows(shape),
            Op::Permute(order) => {
                let cut = of(0)?;
                Some(Cut { axis: order.iter().position(|&axis| axis == cut.axis)?, ..cut })
            }
            Op::Reshape => {
                let (cut, before) = (of(0)?, &self.graph.type_of(node.inputs[0]).shape);
                let stays_last = cut.axis + 1 == before.len() && shape.last() == before.last();
                stays_last.then(|| Cut { axis: shape.len() - 1, ..cut })
            }
            Op::MatMul if shape.len() == 2 && self.state_of(node.inputs[1]).is_some() => {
                of(1).filter(|cut| cut.axis == 1)
            }
            // A weight's gradient, whose factors are far smaller.
            Op::MatMul if node.origin.phase == Phase::Backward => {
                let factors = node.inputs.iter().map(|&input| self.graph.type_of(input).len());
                self.by_rows(shape).filter(|_| factors.sum::<usize>() < node.outputs[0].len())
            }
            Op::Pointwise(_) if node.origin.phase == Phase::Update => self.by_rows(shape),
            Op::Pointwise(_) => (0..node.inputs.len()).find_map(of),
            _ => None,
        }
    }

    fn key(
        &self,
        value: Value,
        start: Option<usize>,
        phase: Phase,
    ) -> (Value, Option<usize>, Option<Phase>) {
        (value, start, self.state_of(value).map(|_| phase))
    }

    /// A node like one of the old graph, whose inputs are being built for `phase`.
    fn like(&mut self, node: &Node, inputs: Vec<Value>, phase: Phase) -> Node {
        let guard = node.guard.map(|guard| self.whole(guard, phase));
        let node = Node { inputs, guard, ..node.clone() };
        self.b.imitate(&node);
        node
    }

    fn fetch(&self, node: &Node, rows: Option<Range<usize>>, phase: Phase) -> Value {
        self.b.guard.set(None);
        self.b.origin.set(Origin { phase, ..node.origin });
        let state = self.b.op(node.op.clone(), &[], node.outputs[0].clone());
        let part = rows.map_or(state, |rows| self.b.slice(state, 0, rows.start, rows.len()));
        self.b.op(Op::Fetch, &[part], self.b.ty(part))
    }

    fn whole(&mut self, value: Value, phase: Phase) -> Value {
        if let Some(&known) = self.made.get(&self.key(value, None, phase)) {
            return known;
        }
        let (node, is_state) = (&self.graph.nodes[value.node], self.state_of(value).is_some());
        let (own, shape) =
            (if is_state { phase } else { node.origin.phase }, &node.outputs[0].shape);
        let along_depth = (node.op == Op::MatMul && shape.len() == 2)
            .then(|| self.state_of(node.inputs[1]).and(self.cuts[node.inputs[1].node]))
            .flatten();
        let outputs = match (self.cuts[value.node], along_depth) {
            _ if is_state && node.inputs.is_empty() => vec![self.fetch(node, None, phase)],
            (Some(cut), _) if !is_state && (node.op != Op::MatMul || along_depth.is_some()) => {
                let pieces = Vec::from_iter(
                    ranges(cut, shape).map(|part| self.piece(value, cut, part, own)),
                );
                self.like(node, Vec::new(), own);
                vec![self.b.concat(&pieces, cut.axis)]
            }
            (None, Some(cut)) => vec![self.sum_of_products(node, cut)],
            _ => {
                let inputs = node.inputs.iter().map(|&input| self.whole(input, own)).collect();
                let node = self.like(node, inputs, own);
                self.b.copy(node)
            }
        };
        for (index, &output) in outputs.iter().enumerate() {
            self.made.insert(self.key(Value { index, ..value }, None, phase), output);
        }
        outputs[value.index]
    }

    /// A product whose right operand is cut along the depth.
    fn sum_of_products(&mut self, node: &Node, cut: Cut) -> Value {
        let (phase, mut sum) = (node.origin.phase, None);
        let left = self.whole(node.inputs[0], phase);
        for rows in ranges(cut, &self.graph.type_of(node.inputs[1]).shape) {
            let right = self.piece(node.inputs[1], cut, rows.clone(), phase);
            self.like(node, Vec::new(), phase);
            let product = self.b.matmul(self.b.slice(left, 1, rows.start, rows.len()), right);
            sum = Some(sum.map_or(product, |sum| self.b.add(sum, product)));
        }
        sum.expect("a cut has segments")
    }

    fn piece(&mut self, value: Value, cut: Cut, part: Range<usize>, phase: Phase) -> Value {
        let node = &self.graph.nodes[value.node];
        if self.cuts[value.node] != Some(cut) {
            let whole = self.whole(value, phase);
            self.b.imitate(&self.b.graph().nodes[whole.node]);
            // So that it moves with its user, and does not hold an update back.
            self.b.origin.set(Origin { phase, ..node.origin });
            return self.b.slice(whole, cut.axis, part.start, part.len());
        }
        let key = self.key(value, Some(part.start), phase);
        if let Some(&known) = self.made.get(&key) {
            return known;
        }
        let own = if self.state_of(value).is_some() { phase } else { node.origin.phase };
        let input = |(at, &input): (usize, &Value)| match node.op {
            Op::MatMul if at != cut.axis => self.whole(input, own),
            Op::Permute(_) | Op::Reshape => {
                let inner = self.cuts[input.node].expect("a view has its input's cut");
                self.piece(input, inner, part.clone(), own)
            }
            _ => self.piece(input, cut, part.clone(), own),
        };
        let inputs = Vec::from_iter(node.inputs.iter().enumerate().map(input));
        let made = if inputs.is_empty() {
            self.fetch(node, Some(part), phase)
        } else {
            let mut piece = self.like(node, inputs, own);
            piece.outputs[0].shape[cut.axis] = part.len();
            self.b.copy(piece)[0]
        };
        self.made.insert(key, made);
        made
    }
}
