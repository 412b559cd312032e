//! Rewrites by algebra. It leaves unused nodes behind.

use std::collections::HashMap;

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;

use super::rewrite;
use crate::graph::{Builder, Graph, Node, Op, Type, Value};

/// The views and reductions so far, by their input and guard.
type Known = HashMap<(Value, Option<Value>), Vec<Value>>;

pub fn simplify(graph: Graph) -> Graph {
    let mut known = Known::new();
    rewrite(graph, |b, _, node| {
        if let Op::Scan(scan) = &mut node.op {
            scan.body = simplify(std::mem::take(&mut scan.body));
            return Some(without_repeated_stacks(b, node));
        }
        let (x, ty) = (&node.inputs, &node.outputs[0]);
        let value = match &node.op {
            Op::Detach => x[0],
            Op::Reduce { reducer: Reducer::Sum, axes } => sum(b, &mut known, x[0], axes),
            Op::Reshape | Op::Permute(_) | Op::Broadcast => view(b, &mut known, &node.op, x[0], ty),
            Op::Slice { .. } | Op::Reduce { .. } => once(b, &mut known, node.op.clone(), x[0], ty),
            &Op::Pointwise(function) => before_broadcasting(b, function, x, ty)?,
            // An outer product is pointwise, and so can be fused.
            Op::MatMul if b.shape(x[0]).last() == Some(&1) => b.mul(x[0], x[1]),
            _ => return None,
        };
        Some(vec![value])
    })
}

fn once(b: &Builder, known: &mut Known, op: Op, x: Value, ty: &Type) -> Value {
    let earlier = known.entry((x, b.guard.get())).or_default();
    let is_same = |value: &Value| b.graph().nodes[value.node].op == op && b.ty(*value) == *ty;
    earlier.iter().copied().find(is_same).unwrap_or_else(|| {
        earlier.push(b.op(op, &[x], ty.clone()));
        earlier[earlier.len() - 1]
    })
}

/// Two views of one kind are one, or none.
fn view(b: &Builder, known: &mut Known, op: &Op, x: Value, ty: &Type) -> Value {
    let (op, x) = match (op, b.maker(x)) {
        (Op::Permute(outer), Some((Op::Permute(inner), of))) => {
            (Op::Permute(outer.iter().map(|&axis| inner[axis]).collect()), of[0])
        }
        (_, Some((inner, of))) if inner == *op => (inner, of[0]),
        _ => (op.clone(), x),
    };
    match &op {
        Op::Permute(order) if order.is_sorted() => x,
        Op::Reshape if b.shape(x) == ty.shape => x,
        _ => once(b, known, op, x, ty),
    }
}

/// A sign, or a factor that is the same for all the terms, comes out of a sum.
fn sum(b: &Builder, known: &mut Known, x: Value, axes: &[usize]) -> Value {
    let common = |factor: Value| {
        b.unbroadcast(factor).filter(|&small| axes.iter().all(|&axis| b.shape(small)[axis] == 1))
    };
    if let Some((Op::Pointwise(function), of)) = b.maker(x) {
        match (function, of.iter().map(|&each| common(each)).collect::<Vec<_>>().as_slice()) {
            (Function::Negate, _) => return b.unary(function, sum(b, known, of[0], axes)),
            (Function::Multiply | Function::Divide, &[_, Some(factor)]) => {
                return b.binary(function, sum(b, known, of[0], axes), factor);
            }
            (Function::Multiply, &[Some(factor), _]) => {
                return b.mul(sum(b, known, of[1], axes), factor);
            }
            _ => {}
        }
    }
    let mut ty = b.ty(x);
    axes.iter().for_each(|&axis| ty.shape[axis] = 1);
    once(b, known, Op::Reduce { reducer: Reducer::Sum, axes: axes.to_vec() }, x, &ty)
}

/// A function of broadcasts is a broadcast of the function.
fn before_broadcasting(b: &Builder, function: Function, x: &[Value], ty: &Type) -> Option<Value> {
    let small = x.iter().map(|&each| b.unbroadcast(each)).collect::<Option<Vec<_>>>()?;
    let is_stretched = |axis: usize| small.iter().all(|&each| b.shape(each)[axis] < ty.shape[axis]);
    (0..ty.shape.len()).any(is_stretched).then(|| b.broadcast(b.call(function, &small), &ty.shape))
}

/// A scan need not stack what it stacks already, nor the steps of one of its own inputs.
fn without_repeated_stacks(b: &Builder, node: &Node) -> Vec<Value> {
    let Op::Scan(scan) = &node.op else { unreachable!("not a scan") };
    let (mut outputs, results) = (b.copy(node.clone()), &scan.body.results);
    for index in scan.carried..results.len() {
        outputs[index] = match scan.body.nodes[results[index].node].op {
            Op::Argument(input)
                if (scan.carried..scan.carried + scan.sequences).contains(&input) =>
            {
                node.inputs[input]
            }
            _ => {
                outputs[(scan.carried..index)
                    .find(|&at| results[at] == results[index])
                    .unwrap_or(index)]
            }
        };
    }
    outputs
}
