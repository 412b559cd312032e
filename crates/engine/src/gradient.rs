//! Reverse-mode differentiation: appends the backward pass to a graph, as ordinary nodes.

mod rules;
mod scan;

use std::collections::HashMap;

use fathomer_kernels::pointwise::Function;

use crate::graph::{Builder, Element, Node, Op, Origin, Phase, Value};

/// What one use of a value adds to its gradient.
#[derive(Clone, Copy)]
struct Share {
    gradient: Value,
    /// The axis and start of the slice that it covers, if it does not cover the whole value.
    slice: Option<(usize, usize)>,
}

/// Given some values' gradients, finds those of `sources`: `None` where a source has no effect.
pub fn gradients(b: &Builder, seeds: &[(Value, Value)], sources: &[Value]) -> Vec<Option<Value>> {
    let active = active_nodes(b, sources);
    let is_active = |value: Value| active[value.node] && b.ty(value).element == Element::Float;
    let mut shares: HashMap<Value, Vec<Share>> = HashMap::new();
    for &(value, gradient) in seeds.iter().filter(|(value, _)| is_active(*value)) {
        shares.entry(value).or_default().push(Share { gradient, slice: None });
    }

    let mut found = HashMap::new();
    for id in (0..active.len()).rev().filter(|&id| active[id]) {
        let node = b.graph().nodes[id].clone();
        b.origin.set(Origin { phase: Phase::Backward, ..node.origin });
        b.guard.set(node.guard);
        let outputs = (0..node.outputs.len()).map(|index| Value { node: id, index });
        let incoming: Vec<_> = outputs.map(|value| sum(b, value, shares.remove(&value)?)).collect();
        if node.inputs.is_empty() {
            found.insert(id, incoming[0]);
        } else if incoming.iter().any(Option::is_some) {
            let wanted: Vec<bool> = node.inputs.iter().map(|&input| is_active(input)).collect();
            for (&input, share) in
                node.inputs.iter().zip(shares_of(b, id, &node, &incoming, &wanted))
            {
                shares
                    .entry(input)
                    .or_default()
                    .extend(share.map(|share| leave_guard(b, share, input)));
            }
        }
    }
    b.guard.set(None);
    sources.iter().map(|source| found.get(&source.node).copied().flatten()).collect()
}

/// Which nodes vary with the sources.
fn active_nodes(b: &Builder, sources: &[Value]) -> Vec<bool> {
    let graph = b.graph();
    let mut active = vec![false; graph.nodes.len()];
    sources.iter().for_each(|source| active[source.node] = true);
    for (id, node) in graph.nodes.iter().enumerate() {
        let inputs = match node.op {
            Op::Detach | Op::Pointwise(Function::Equal | Function::Greater) => &[],
            Op::Pointwise(Function::Select) => &node.inputs[1..],
            _ => &node.inputs[..],
        };
        let varies =
            |&input: &Value| active[input.node] && graph.type_of(input).element == Element::Float;
        active[id] |= inputs.iter().any(varies);
    }
    active
}

fn shares_of(
    b: &Builder,
    id: usize,
    node: &Node,
    incoming: &[Option<Value>],
    wanted: &[bool],
) -> Vec<Option<Share>> {
    let gradients = match (&node.op, incoming) {
        (Op::Scan(body), _) => scan::backward(b, id, node, body, incoming, wanted),
        (Op::Moments { .. }, &[of_mean, of_variance]) => {
            vec![rules::of_moments(b, node.inputs[0], Value::of(id), [of_mean, of_variance])]
        }
        (_, &[Some(gradient)]) => {
            let output = Value { node: id, index: 0 };
            let of_input = |input: usize| {
                wanted[input].then(|| rules::gradient(b, node, output, gradient, input))?
            };
            (0..wanted.len()).map(of_input).collect()
        }
        _ => {
            unreachable!("gradients are taken before fusion, so no other node has several outputs")
        }
    };
    let slice = match node.op {
        Op::Slice { axis, start } => Some((axis, start)),
        _ => None,
    };
    gradients.into_iter().map(|gradient| Some(Share { gradient: gradient?, slice })).collect()
}

/// A branch that was skipped gives zeros to the values that it would have used.
fn leave_guard(b: &Builder, share: Share, input: Value) -> Share {
    let outside = b.graph().nodes[input.node].guard;
    match b.guard.get().filter(|&guard| Some(guard) != outside) {
        Some(guard) => {
            Share { gradient: b.guarded(outside, || b.select(guard, share.gradient, 0.0)), ..share }
        }
        None => share,
    }
}

/// Adds up a value's shares. Slices that lie side by side, as a cell's gates do, are joined instead
/// of each being padded to the whole.
fn sum(b: &Builder, of: Value, mut shares: Vec<Share>) -> Option<Value> {
    let ty = b.ty(of);
    let zeros = |axis: usize, size: usize| {
        let mut gap = ty.clone();
        gap.shape[axis] = size;
        (size > 0).then(|| b.fill(0.0, gap))
    };
    shares.sort_by_key(|share| share.slice);
    let mut shares = shares.into_iter().peekable();
    let mut total = None;
    while let Some(&Share { gradient, slice }) = shares.peek() {
        let whole = if let Some((axis, _)) = slice {
            let (mut parts, mut end) = (Vec::new(), 0);
            while let Some(&Share { gradient, slice: Some((along, start)) }) = shares.peek()
                && along == axis
                && start >= end
            {
                parts.extend(zeros(axis, start - end).into_iter().chain([gradient]));
                end = start + b.shape(gradient)[axis];
                shares.next();
            }
            parts.extend(zeros(axis, ty.shape[axis] - end));
            b.concat(&parts, axis)
        } else {
            shares.next();
            gradient
        };
        total = Some(total.map_or(whole, |total| b.add(total, whole)));
    }
    total
}
