//! Each layer in terms of primitives.

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::{Binary, DType, Layer, NodeId, Reduction, Unary};

use super::{Lowering, Values, loops, losses, norms, windows};
use crate::graph::{Builder, Element, Op, Value};

/// Far enough below any score that a softmax gives it nothing.
const HIDDEN_SCORE: f64 = -1e30;

impl Lowering<'_> {
    pub(super) fn layer(&self, b: &Builder, id: NodeId, values: &mut Values) -> Vec<Value> {
        let node = self.model.node(id);
        let inputs: Vec<Value> = node.inputs.iter().map(|input| values[input]).collect();
        let ty = self.types[&id][0].clone();
        let shape = ty.shape.clone();
        let output = match &node.layer {
            Layer::Input(name) => {
                self.feed(b, name, (node.outputs[0].dtype, ty), node.outputs[0].batch_axis())
            }
            Layer::Argument => unreachable!("a region is given its arguments"),
            Layer::State(state) => self.state(b, *state),
            Layer::Fill(value) if node.outputs[0].dtype == DType::Bool => {
                b.fill(f64::from(*value != 0.0), ty)
            }
            Layer::Fill(value) => b.fill(*value, ty),
            Layer::Range => cast(b, b.iota(&shape), node.outputs[0].dtype),

            Layer::Linear => linear(b, inputs[0], inputs[1], inputs.get(2).copied()),
            Layer::Conv2d(window) | Layer::ConvTranspose2d(window) => {
                let y = match node.layer {
                    Layer::Conv2d(_) => windows::conv(b, *window, [inputs[0], inputs[1]], &shape),
                    _ => b.op(Op::ConvInputGradient(*window), &inputs[..2], ty),
                };
                inputs.get(2).map_or(y, |&bias| b.add(y, per_channel(b, bias, 4)))
            }
            Layer::MaxPool2d(window) => b.op(Op::MaxPool(*window), &inputs, ty),
            &Layer::AvgPool2d(window) => windows::average_pool(b, inputs[0], window, &shape),
            &Layer::LayerNorm { epsilon } => norms::layer_norm(b, &inputs, epsilon),
            &Layer::LocalResponseNorm(norm) => norms::local_response(b, inputs[0], norm),
            &Layer::BatchNorm { epsilon, momentum } => {
                self.batch_norm(b, node, &inputs, epsilon, momentum)
            }
            &Layer::Embedding { padding } => {
                let (ids, table) = (b.reshape(inputs[0], &[1, b.ty(inputs[0]).len()]), inputs[1]);
                b.reshape(
                    gather(b, b.reshape(table, &b.ty(table).stacked(1).shape), ids, padding),
                    &shape,
                )
            }
            Layer::Recurrent(recurrent) => return loops::recurrent(b, recurrent, &inputs),
            Layer::LstmCell => return loops::lstm_cell(b, &inputs),
            &Layer::Attention { causal, dropout } => {
                self.attention(b, id, &inputs, causal, dropout)
            }
            Layer::Scan(scan) => return self.scan(b, scan, &inputs, values),

            &Layer::Dropout { rate } => self.dropout(b, id, inputs[0], rate),
            Layer::NormalLike => self.normal(b, id, &shape),
            Layer::StochasticDepth { survival, branch } => {
                self.stochastic_depth(b, id, inputs[0], (*survival, branch), values)
            }

            Layer::Unary(op) => unary(b, *op, inputs[0]),
            &Layer::Clip { low, high } => {
                b.binary(Function::AtMost, b.binary(Function::AtLeast, inputs[0], low), high)
            }
            &Layer::LeakyRelu { slope } => b.select(
                b.binary(Function::Greater, inputs[0], 0.0),
                inputs[0],
                b.mul(inputs[0], slope),
            ),
            Layer::Binary(op) => b.call(binary(*op, b.ty(inputs[0]).element), &inputs),
            Layer::Where => b.call(Function::Select, &inputs),
            Layer::Cast(dtype) => cast(b, inputs[0], *dtype),
            Layer::Detach => detach(b, inputs[0]),
            &Layer::Quantise(levels) => b.quantise(inputs[0], levels, inputs.get(1).copied()),
            &Layer::CheapGradient(how) => b.op(Op::CheapGradient(how), &inputs, ty),
            Layer::MatMul => product(b, inputs[0], inputs[1]),
            &Layer::Softmax { axis } => softmax(b, inputs[0], axis),
            &Layer::Maximum { axis } => {
                b.reshape(b.reduce(Reducer::Max, inputs[0], &[axis]), &shape)
            }
            &Layer::ArgMax { axis } => b.reshape(first_maximum(b, inputs[0], axis), &shape),
            Layer::Reduce { reduction, axes } => {
                b.reshape(reduce(b, *reduction, inputs[0], axes), &shape)
            }

            Layer::Reshape(_) => b.reshape(inputs[0], &shape),
            Layer::Permute(order) => b.permute(inputs[0], order),
            &Layer::Slice { axis, start, step, .. } => {
                windows::strided(b, inputs[0], axis, start, step, shape[axis])
            }
            Layer::Expand(_) => b.broadcast(inputs[0], &shape),
            Layer::Pad { widths, value } => widths
                .iter()
                .enumerate()
                .fold(inputs[0], |x, (axis, &widths)| windows::pad(b, x, axis, widths, *value)),
            &Layer::Concat { axis } => b.concat(&inputs, axis),

            &Layer::CrossEntropy { reduction, smoothing } => {
                losses::cross_entropy(b, &inputs, reduction, smoothing)
            }
            Layer::Huber => losses::huber(b, inputs[0], inputs[1]),
            Layer::Ctc => losses::ctc(b, &inputs),
            Layer::BinaryCrossEntropy(reduction) => {
                let losses =
                    b.sub(b.unary(Function::Softplus, inputs[0]), b.mul(inputs[0], inputs[1]));
                reduction.map_or(losses, |reduction| total(b, reduction, losses))
            }
        };
        vec![output]
    }

    fn attention(
        &self,
        b: &Builder,
        id: NodeId,
        inputs: &[Value],
        causal: bool,
        dropout: f64,
    ) -> Value {
        let query = b.mul(inputs[0], (b.shape(inputs[0])[3] as f64).sqrt().recip());
        let mut scores = product(b, query, b.transpose(inputs[1]));
        if let Some(&mask) = inputs.get(3) {
            scores = match self.model.type_of(self.model.node(id).inputs[3]).dtype {
                DType::Bool => b.select(mask, scores, HIDDEN_SCORE),
                _ => b.add(scores, mask),
            };
        }
        if causal {
            let shape = b.shape(scores);
            let places = [b.iota(&shape[3..]), b.iota(&[shape[2], 1])];
            scores = b.select(b.call(Function::IntegerGreater, &places), HIDDEN_SCORE, scores);
        }
        let weights = softmax(b, scores, 3);
        let kept = if dropout > 0.0 { self.dropout(b, id, weights, dropout) } else { weights };
        product(b, kept, inputs[2])
    }
}

pub(super) fn linear(b: &Builder, x: Value, weight: Value, bias: Option<Value>) -> Value {
    let mut shape = b.shape(x);
    let last = shape.len() - 1;
    let rows = b.reshape(x, &[shape[..last].iter().product(), shape[last]]);
    shape[last] = b.shape(weight)[0];
    let y = b.reshape(b.matmul(rows, b.transpose(weight)), &shape);
    bias.map_or(y, |bias| b.add(y, bias))
}

pub(super) fn total(b: &Builder, reduction: Reduction, x: Value) -> Value {
    b.reshape(reduce(b, reduction, x, &Vec::from_iter(0..b.shape(x).len())), &[])
}

fn reduce(b: &Builder, reduction: Reduction, x: Value, axes: &[usize]) -> Value {
    match reduction {
        Reduction::Sum => b.sum(x, axes),
        Reduction::Mean => b.mean(x, axes),
    }
}

/// Lines a vector up with the second axis of a tensor of this rank.
pub(super) fn per_channel(b: &Builder, vector: Value, rank: usize) -> Value {
    let mut shape = vec![1; rank];
    shape[1] = b.ty(vector).len();
    b.reshape(vector, &shape)
}

/// Of stacks of matrices with any leading axes.
fn product(b: &Builder, left: Value, right: Value) -> Value {
    let stack = |x: Value| match b.shape(x)[..] {
        [_, _] => x,
        [ref leading @ .., rows, columns] => {
            b.reshape(x, &[leading.iter().product(), rows, columns])
        }
        _ => unreachable!("typing demands matrices"),
    };
    let mut shape = b.shape(left);
    let last = shape.len() - 1;
    shape[last] = b.shape(right)[last];
    b.reshape(b.matmul(stack(left), stack(right)), &shape)
}

fn first_maximum(b: &Builder, x: Value, axis: usize) -> Value {
    let mut along = vec![1; b.shape(x).len()];
    along[axis] = b.shape(x)[axis];
    let last = (along[axis] - 1) as f64;
    let countdown = b.sub(last, b.unary(Function::ToFloat, b.iota(&along)));
    let wins = b.binary(Function::Equal, x, b.reduce(Reducer::Max, x, &[axis]));
    let first = b.reduce(Reducer::Max, b.mul(wins, countdown), &[axis]);
    b.unary(Function::ToInteger, b.sub(last, first))
}

pub(super) fn detach(b: &Builder, x: Value) -> Value {
    b.op(Op::Detach, &[x], b.ty(x))
}

pub(super) fn gather(b: &Builder, tables: Value, ids: Value, ignored: Option<usize>) -> Value {
    let shape = [b.shape(ids), vec![b.shape(tables)[2]]].concat();
    b.op(Op::Gather { ignored }, &[tables, ids], b.ty(tables).with_shape(shape))
}

/// A shift that keeps powers finite. It changes no softmax, so it needs no gradient.
pub(super) fn below_maximum(b: &Builder, x: Value, axis: usize) -> Value {
    b.sub(x, b.reduce(Reducer::Max, detach(b, x), &[axis]))
}

fn softmax(b: &Builder, x: Value, axis: usize) -> Value {
    let powers = b.unary(Function::Exp, below_maximum(b, x, axis));
    b.div(powers, b.sum(powers, &[axis]))
}

fn unary(b: &Builder, op: Unary, x: Value) -> Value {
    let function = match op {
        Unary::Relu => Function::Relu,
        Unary::Sigmoid => Function::Sigmoid,
        Unary::Tanh => Function::Tanh,
        Unary::Exp => Function::Exp,
        Unary::Log => Function::Log,
        Unary::Sqrt => Function::Sqrt,
        Unary::Negate => Function::Negate,
        Unary::Erf => Function::Erf,
        Unary::Sin => Function::Sin,
        Unary::Cos => Function::Cos,
        Unary::Floor => Function::Floor,
        Unary::Softplus => Function::Softplus,
        Unary::Abs => {
            return b.add(
                b.unary(Function::Relu, x),
                b.unary(Function::Relu, b.unary(Function::Negate, x)),
            );
        }
        Unary::Silu => return b.mul(x, b.unary(Function::Sigmoid, x)),
        Unary::HardSigmoid => {
            return b.binary(
                Function::AtMost,
                b.unary(Function::Relu, b.add(b.mul(x, 1.0 / 6.0), 0.5)),
                1.0,
            );
        }
        Unary::HardSwish => return b.mul(x, unary(b, Unary::HardSigmoid, x)),
        Unary::Square => return b.mul(x, x),
        Unary::Gelu => return b.mul(x, b.unary(Function::NormalCdf, x)),
        // (1 + tanh u) / 2 is the sigmoid of 2u.
        Unary::GeluTanh => {
            let scale = 2.0 * std::f64::consts::FRAC_2_PI.sqrt();
            let twice = b.mul(x, b.add(scale, b.mul(0.044_715 * scale, b.mul(x, x))));
            return b.mul(x, b.unary(Function::Sigmoid, twice));
        }
    };
    b.unary(function, x)
}

fn binary(op: Binary, element: Element) -> Function {
    let (float, integer) = match op {
        Binary::Add => (Function::Add, Function::IntegerAdd),
        Binary::Subtract => (Function::Subtract, Function::IntegerSubtract),
        Binary::Multiply => (Function::Multiply, Function::IntegerMultiply),
        Binary::Equal => (Function::Equal, Function::IntegerEqual),
        Binary::Greater => (Function::Greater, Function::IntegerGreater),
        Binary::Divide => (Function::Divide, Function::IntegerDivide),
        Binary::Power => return Function::Power,
    };
    if element == Element::Float { float } else { integer }
}

fn cast(b: &Builder, x: Value, to: DType) -> Value {
    match (b.ty(x).element, to) {
        (Element::Float, DType::F32) | (Element::Integer, DType::I64) => x,
        (Element::Float, DType::I64) => b.unary(Function::ToInteger, x),
        (Element::Integer, DType::F32) => b.unary(Function::ToFloat, x),
        (_, DType::Bool) => b.select(cast(b, x, DType::F32), 1.0, 0.0),
    }
}
