//! Sums the rows that some ids name as they are looked up, so that the rows are never stored.
//!
//! It leaves unused nodes behind.

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;

use super::rewrite;
use crate::graph::{Builder, Graph, Op, Type, Value};

pub fn bags(graph: Graph) -> Graph {
    rewrite(graph, |b, _, node| {
        let Op::Reduce { reducer: Reducer::Sum, axes } = &node.op else { return None };
        let (terms, shape) = (node.inputs[0], b.shape(node.inputs[0]));
        let &[count, width] = shape.last_chunk().filter(|_| axes[..] == [shape.len() - 2])?;
        let ([table, ids], weights) = match b.maker(terms)? {
            (Op::Pointwise(Function::Multiply), x) => [0, 1].into_iter().find_map(|own| {
                Some((lookup(b, x[own], width)?, shared_by_bags(b, x[1 - own])?))
            })?,
            _ => (lookup(b, terms, width)?, b.fill(1.0, Type::float([count, width]))),
        };
        let bags = b.ty(ids).len() / count;
        let inputs = [table, b.reshape(ids, &[bags, count]), weights];
        Some(vec![
            b.reshape(b.op(Op::Bags, &inputs, Type::float([bags, width])), &node.outputs[0].shape),
        ])
    })
}

/// The one table and the ids, if a value is rows of this width that were looked up.
fn lookup(b: &Builder, value: Value, width: usize) -> Option<[Value; 2]> {
    match b.maker(value)? {
        (Op::Reshape, x) => lookup(b, x[0], width),
        (Op::Gather { .. }, x) if b.shape(x[0])[0] == 1 && b.shape(x[0])[2] == width => {
            Some([x[0], x[1]])
        }
        _ => None,
    }
}

/// A value's last two axes, if it is the same along the others.
fn shared_by_bags(b: &Builder, value: Value) -> Option<Value> {
    let (small, shape) = (b.unbroadcast(value)?, b.shape(value));
    let (own, last) = (b.shape(small), shape.len() - 2);
    let is_shared = own[..last].iter().all(|&size| size == 1);
    is_shared.then(|| b.broadcast(b.reshape(small, &own[last..]), &shape[last..]))
}
