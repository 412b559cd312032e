//! The gradient of a scan is a scan the other way, whose body is the gradient of the body.
//!
//! It carries the gradients of the state, and running sums for the values that every step saw.
//! What it needs of the forward steps, the forward scan is made to stack.

use std::collections::{HashMap, HashSet};

use fathomer_kernels::reduce::Reducer;

use super::gradients;
use crate::graph::{Builder, Element, Graph, Node, Op, Scan, ScanInputs, Value};

pub fn backward(
    b: &Builder,
    id: usize,
    node: &Node,
    scan: &Scan,
    incoming: &[Option<Value>],
    wanted: &[bool],
) -> Vec<Option<Value>> {
    let first_whole = scan.carried + scan.sequences;
    let is_float = |input: usize| b.ty(node.inputs[input]).element == Element::Float;
    let states: Vec<usize> = (0..scan.carried).filter(|&input| is_float(input)).collect();
    let sequences: Vec<usize> =
        (scan.carried..first_whole).filter(|&input| wanted[input]).collect();
    let wholes: Vec<usize> = (first_whole..wanted.len()).filter(|&input| wanted[input]).collect();
    let zeros = |input: usize| b.fill(0.0, b.ty(node.inputs[input]));

    // One step, forward and backward. Its further arguments are the backward scan's own inputs.
    let step = Builder::extending(scan.body.clone());
    step.origin.set(b.origin.get());
    let mut given = Given::default();
    let mut seeds = Vec::new();
    for &state in &states {
        let seed = step.op(Op::Argument(usize::MAX), &[], b.ty(node.inputs[state]));
        given.initial.push((seed, incoming[state].unwrap_or_else(|| zeros(state))));
        seeds.push((scan.body.results[state], seed));
    }
    for (&result, &stacked) in scan.body.results.iter().zip(incoming).skip(scan.carried) {
        let Some(stacked) = stacked else { continue };
        let seed = step.op(Op::Argument(usize::MAX), &[], step.ty(result));
        given.sequences.push((seed, stacked));
        seeds.push((result, seed));
    }
    let inputs = [&states[..], &wholes, &sequences].concat();
    let arguments: Vec<Value> = inputs.iter().map(|&input| argument(&scan.body, input)).collect();
    let found = gradients(&step, &seeds, &arguments).into_iter().zip(&arguments);
    let mut results: Vec<Value> =
        found.map(|(found, &of)| found.unwrap_or_else(|| step.fill(0.0, step.ty(of)))).collect();
    step.origin.set(b.origin.get());
    let mut stacked = results.split_off(states.len() + wholes.len());
    let (mut summed, mut deferred) = (Vec::new(), Vec::new());
    for (result, &input) in results.split_off(states.len()).into_iter().zip(&wholes) {
        if let Some(terms) = summed_over_rows(&step, result) {
            deferred.push((input, terms.len()));
            stacked.extend(terms);
        } else {
            let sum = step.op(Op::Argument(usize::MAX), &[], step.ty(result));
            given.initial.push((sum, zeros(input)));
            results.push(step.add(sum, result));
            summed.push(input);
        }
    }
    let step = step.finish([results, stacked].concat());

    let copied = given.cut(b, &step, id, node, scan);
    let outputs = given.scan(b, &step, &copied, scan);
    let mut gradients = vec![None; wanted.len()];
    let direct = [states, summed, sequences].concat();
    for (&input, &output) in direct.iter().zip(&outputs).filter(|&(&input, _)| wanted[input]) {
        gradients[input] = Some(output);
    }
    let rows = |steps: Value| {
        let shape = b.shape(steps);
        b.reshape(steps, &[shape[0] * shape[1], shape[2]])
    };
    let mut stacks = outputs[direct.len()..].iter().map(|&steps| rows(steps));
    for (input, count) in deferred {
        gradients[input] = Some(match stacks.by_ref().take(count).collect::<Vec<_>>()[..] {
            [left, right] => b.matmul(b.transpose(left), right),
            ref terms => b.reshape(b.sum(terms[0], &[0]), &b.shape(node.inputs[input])),
        });
    }
    gradients
}

/// If a step's share of a gradient is `AᵀB`, gives `A` and `B`; if the sum of `A`'s rows, `A`.
/// One product or sum over all the steps' rows then follows the loop, whose rows stay independent.
fn summed_over_rows(step: &Builder, share: Value) -> Option<Vec<Value>> {
    let (op, inputs) = step.maker(share)?;
    let is_of_matrices = inputs.first().is_some_and(|&first| step.shape(first).len() == 2);
    match op {
        Op::MatMul if is_of_matrices => Some(vec![step.transpose(inputs[0]), inputs[1]]),
        Op::Reduce { reducer: Reducer::Sum, axes } if is_of_matrices && axes == [0] => Some(inputs),
        Op::Reshape => summed_over_rows(step, inputs[0]).filter(|terms| terms.len() == 1),
        _ => None,
    }
}

fn argument(body: &Graph, input: usize) -> Value {
    let node = body.nodes.iter().position(|node| node.op == Op::Argument(input));
    Value {
        node: node.expect("a body has an argument for each input until it is pruned"),
        index: 0,
    }
}

/// The backward scan's inputs: for each, a value of the step and what supplies it from outside.
#[derive(Default)]
struct Given {
    initial: Vec<(Value, Value)>,
    sequences: Vec<(Value, Value)>,
    whole: Vec<(Value, Value)>,
}

impl Given {
    /// Cuts the backward half from a step. Makes inputs of the forward values that it uses, and
    /// gives the nodes that it must hold, in order.
    fn cut(
        &mut self,
        b: &Builder,
        step: &Graph,
        id: usize,
        node: &Node,
        scan: &Scan,
    ) -> Vec<usize> {
        let mut needed: HashSet<Value> = step.results.iter().copied().collect();
        let mut copied = Vec::new();
        for (index, inner) in step.nodes.iter().enumerate().rev() {
            let outputs = (0..inner.outputs.len()).map(|at| Value { node: index, index: at });
            let is_forward = index < scan.body.nodes.len();
            for value in Vec::from_iter(outputs.filter(|value| needed.contains(value))) {
                match inner.op {
                    Op::Argument(_) if !is_forward => {}
                    Op::Argument(input) if input >= scan.carried + scan.sequences => {
                        self.whole.push((value, node.inputs[input]));
                    }
                    Op::Argument(input) if input >= scan.carried => {
                        self.sequences.push((value, node.inputs[input]))
                    }
                    // A view is free to take again, and may be of something that needs no stacking.
                    _ if is_forward && !inner.op.is_view() => {
                        self.sequences.push((value, b.stack_from(id, value)))
                    }
                    _ => {
                        needed.extend(&inner.inputs);
                        copied.push(index);
                    }
                }
            }
        }
        copied.reverse();
        copied
    }

    fn scan(&self, b: &Builder, step: &Graph, copied: &[usize], forward: &Scan) -> Vec<Value> {
        let groups = [&self.initial, &self.sequences, &self.whole];
        let [initial, sequences, whole] =
            groups.map(|group| group.iter().map(|pair| pair.1).collect::<Vec<_>>());
        let over = ScanInputs {
            initial: &initial,
            sequences: &sequences,
            whole: &whole,
            reverse: !forward.reverse,
        };
        b.scan(forward.length, over, |body, arguments| {
            let inside = groups.into_iter().flatten().map(|pair| pair.0);
            let mut renamed: HashMap<Value, Value> =
                inside.zip(arguments.iter().copied()).collect();
            for &index in copied {
                let Node { op, inputs, outputs, origin, .. } =
                    step.nodes[index].renamed(|value| renamed[&value]);
                body.origin.set(origin);
                renamed.insert(Value { node: index, index: 0 }, body.push(op, &inputs, outputs)[0]);
            }
            step.results.iter().map(|result| renamed[result]).collect()
        })
    }
}
