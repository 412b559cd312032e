//! Merges the scales and shifts that follow a convolution or a product into its weights and one
//! bias, where no input affects any of them: batch normalisation in inference, above all.
//!
//! The new weights are ordinary nodes, which the plan computes only once. It leaves unused nodes.

use std::collections::HashMap;

use fathomer_kernels::pointwise::Function::{Add, Divide, Multiply, Negate, Subtract};

use super::rewrite;
use crate::graph::{Graph, Op, Value};

/// A value as a product, in the new graph, plus a number for each of its channels.
#[derive(Clone, Copy)]
struct Affine {
    product: Value,
    shift: Option<Value>,
}

/// `assigned` says which state the graph's results overwrite.
pub fn fold(graph: &Graph, assigned: &[bool]) -> Graph {
    let (mut is_steady, mut uses) = (Vec::new(), vec![0; graph.nodes.len()]);
    graph.results.iter().for_each(|result| uses[result.node] += 1);
    for node in &graph.nodes {
        node.uses().for_each(|used| uses[used.node] += 1);
        is_steady.push(match node.op {
            Op::State(id) => !assigned[id.0],
            Op::Feed(_) | Op::Scan(_) | Op::Receive(_) => false,
            _ => node.uses().all(|used| is_steady[used.node]),
        });
    }

    let mut affine: HashMap<usize, Affine> = HashMap::new();
    rewrite(graph.clone(), |b, id, node| {
        let (old, shape) = (&graph.nodes[id].inputs, node.outputs[0].shape.clone());
        let is_product = matches!((&node.op, shape.len()), (Op::Conv(_), _) | (Op::MatMul, 2));
        if is_product && is_steady[old[1].node] && node.guard.is_none() {
            let product = b.copy(node.clone())[0];
            affine.insert(id, Affine { product, shift: None });
            return Some(vec![product]);
        }
        let Op::Pointwise(function @ (Add | Subtract | Multiply | Divide)) = node.op else {
            return None;
        };
        let own = usize::from(matches!(function, Add | Multiply) && is_steady[old[0].node]);
        let Affine { mut product, shift } = *affine.get(&old[own].node)?;
        let by = b.unbroadcast(node.inputs[1 - own])?;
        let is_by_channel = b.ty(by).len() == b.shape(by)[1];
        if !is_by_channel
            || !is_steady[old[1 - own].node]
            || uses[old[own].node] > 1
            || node.guard.is_some()
        {
            return None;
        }
        let shift = match (function, shift) {
            (_, Some(shift)) => Some(b.binary(function, shift, by)),
            (Add, None) => Some(by),
            (Subtract, None) => Some(b.unary(Negate, by)),
            _ => None,
        };
        if matches!(function, Multiply | Divide) {
            let mut scaled = b.graph().nodes[product.node].clone();
            let by = if scaled.op == Op::MatMul { by } else { b.swap_axes(by, 0, 1) };
            scaled.inputs[1] = b.binary(function, scaled.inputs[1], by);
            product = b.copy(scaled)[0];
        }
        affine.insert(id, Affine { product, shift });
        Some(vec![shift.map_or(product, |shift| b.add(product, shift))])
    })
}
