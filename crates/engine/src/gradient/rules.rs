//! The derivative of every primitive but the scan.

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::{Cheapening, Levels};

use crate::graph::{Builder, Node, Op, Value};

/// The gradient of one input, from the gradient `g` of the node's output `y`.
pub fn gradient(b: &Builder, node: &Node, y: Value, g: Value, input: usize) -> Option<Value> {
    let x = &node.inputs;
    let ty = b.ty(x[input]);
    Some(match &node.op {
        Op::Pointwise(function) => return pointwise(b, *function, x, y, g, input),
        Op::Quantise(_) => g,
        &Op::CheapGradient(Cheapening::Largest(count)) => b.op(Op::Largest(count), &[g], ty),
        Op::CheapGradient(Cheapening::Rounded) => b.quantise(g, Levels::symmetric(8), None),
        Op::Reshape => b.reshape(g, &ty.shape),
        Op::Permute(order) => unpermute(b, g, order),
        Op::Broadcast => {
            let stretched = |&axis: &usize| ty.shape[axis] != node.outputs[0].shape[axis];
            b.sum(g, &(0..ty.shape.len()).filter(stretched).collect::<Vec<_>>())
        }
        // The caller notes which slice it covers.
        Op::Slice { .. } => g,
        &Op::Concat { axis } => {
            let start = x[..input].iter().map(|&part| b.shape(part)[axis]).sum();
            b.slice(g, axis, start, ty.shape[axis])
        }
        Op::Reduce { reducer: Reducer::Sum, .. } => b.broadcast(g, &ty.shape),
        Op::Reduce { reducer: Reducer::Max, axes } => {
            let wins = b.binary(Function::Equal, x[0], y);
            b.mul(wins, b.div(g, b.sum(wins, axes)))
        }
        Op::MatMul if input == 0 => b.matmul(g, b.transpose(x[1])),
        Op::MatMul => b.matmul(b.transpose(x[0]), g),
        Op::Conv(window) if input == 0 => b.op(Op::ConvInputGradient(*window), &[g, x[1]], ty),
        Op::Conv(window) => b.op(Op::ConvFilterGradient(*window), &[x[0], g], ty),
        Op::ConvInputGradient(window) if input == 0 => b.op(Op::Conv(*window), &[g, x[1]], ty),
        Op::ConvInputGradient(window) => b.op(Op::ConvFilterGradient(*window), &[g, x[0]], ty),
        Op::MaxPool(window) => b.op(Op::MaxPoolGradient(*window), &[x[0], y, g], ty),
        &Op::Gather { ignored } => b.op(Op::ScatterAdd { ignored }, &[g, x[1]], ty),

        Op::Feed(_) | Op::State(_) | Op::Argument(_) | Op::Fill(_) | Op::Iota | Op::Detach => {
            return None;
        }
        Op::Alignments
        | Op::Bags
        | Op::Cheap(..)
        | Op::Largest(_)
        | Op::Moments { .. }
        | Op::Spill(_)
        | Op::Fetch
        | Op::BeginSum(..)
        | Op::AwaitSum(_)
        | Op::Send(_)
        | Op::Receive(_)
        | Op::Fused(_)
        | Op::ConvFilterGradient(_)
        | Op::MaxPoolGradient(_)
        | Op::ScatterAdd { .. }
        | Op::Scan(_) => unreachable!("no layer sends a gradient here through {:?}", node.op),
    })
}

/// The gradient of `x`, from those of its mean and its variance.
pub fn of_moments(b: &Builder, x: Value, mean: Value, g: [Option<Value>; 2]) -> Option<Value> {
    let count = (b.ty(x).len() / b.ty(mean).len()) as f64;
    let shift = g[0].map(|g| b.broadcast(b.div(g, count), &b.shape(x)));
    let spread = g[1].map(|g| {
        let factor = b.mul(g, 2.0 / count);
        b.mul(b.sub(x, mean), factor)
    });
    spread.into_iter().chain(shift).reduce(|sum, share| b.add(sum, share))
}

/// A tensor less its mean is cheaper to work out again than to keep, as the gradient of the
/// variance needs the tensor itself.
fn again(b: &Builder, value: Value) -> Value {
    let is_mean = |of: Value| {
        let graph = b.graph();
        matches!(graph.nodes[graph.source(of).node].op, Op::Moments { .. })
    };
    match b.maker(value) {
        Some((Op::Pointwise(Function::Subtract), x)) if is_mean(x[1]) => b.sub(x[0], x[1]),
        _ => value,
    }
}

fn pointwise(
    b: &Builder,
    function: Function,
    x: &[Value],
    y: Value,
    g: Value,
    input: usize,
) -> Option<Value> {
    use Function::*;
    Some(match (function, input) {
        (Relu, _) => b.select(y, g, 0.0),
        (Sigmoid, _) => b.mul(g, b.mul(y, b.sub(1.0, y))),
        (Tanh, _) => b.mul(g, b.sub(1.0, b.mul(y, y))),
        (Exp, _) => b.mul(g, y),
        (ExpMinusOne, _) => b.mul(g, b.add(y, 1.0)),
        (Log, _) => b.div(g, x[0]),
        (Softplus, _) => b.mul(g, b.unary(Sigmoid, x[0])),
        (NormalCdf, _) => {
            let density = b.unary(Exp, b.mul(b.mul(x[0], x[0]), -0.5));
            b.mul(g, b.mul(density, std::f64::consts::TAU.sqrt().recip()))
        }
        (AtLeast | AtMost, 0) => b.select(b.binary(Equal, y, x[1]), 0.0, g),
        (AtLeast | AtMost, _) => b.select(b.binary(Equal, y, x[1]), g, 0.0),
        (Erf, _) => b.mul(
            g,
            b.mul(b.unary(Exp, b.mul(b.mul(x[0], x[0]), -1.0)), std::f64::consts::FRAC_2_SQRT_PI),
        ),
        (Sin, _) => b.mul(g, b.unary(Cos, x[0])),
        (Cos, _) => b.unary(Negate, b.mul(g, b.unary(Sin, x[0]))),
        (Power, 0) => b.mul(g, b.mul(x[1], b.binary(Power, x[0], b.sub(x[1], 1.0)))),
        (Power, _) => b.select(y, b.mul(g, b.mul(y, b.unary(Log, x[0]))), 0.0),
        (Sqrt, _) => b.div(g, b.mul(2.0, y)),
        (Add, _) | (Subtract, 0) => g,
        (Negate | Subtract, _) => b.unary(Negate, g),
        (Multiply, _) => b.mul(g, again(b, x[1 - input])),
        (Divide, 0) => b.div(g, x[1]),
        (Divide, _) => b.unary(Negate, b.mul(b.div(g, x[1]), y)),
        (Select, 1) => b.select(x[0], g, 0.0),
        (Select, 2) => b.select(x[0], 0.0, g),
        (Select | Floor | Round | Equal | Greater | ToFloat | ToInteger | Uniform | Normal, _) => {
            return None;
        }
        (
            IntegerAdd | IntegerSubtract | IntegerMultiply | IntegerDivide | IntegerEqual
            | IntegerGreater,
            _,
        ) => {
            return None;
        }
    })
}

fn unpermute(b: &Builder, g: Value, order: &[usize]) -> Value {
    let made_by = b.graph().nodes[g.node].clone();
    if made_by.op == Op::MatMul && matches!(order, [1, 0] | [0, 2, 1]) {
        // (AB)ᵀ as BᵀAᵀ: a weight's gradient then lies in memory as the weight does.
        return b.matmul(b.transpose(made_by.inputs[1]), b.transpose(made_by.inputs[0]));
    }
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    b.permute(g, &inverse)
}
