//! Each layer in terms of primitives.

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::{Binary, DType, Layer, Node, NodeId, Reduction, Region, Unary};

use super::{Lowering, Values, loops};
use crate::graph::{Builder, Element, Feed, Op, Type, Value};

impl Lowering<'_> {
    pub(super) fn layer(&self, b: &Builder, id: NodeId, values: &mut Values) -> Vec<Value> {
        let node = self.model.node(id);
        let inputs: Vec<Value> = node.inputs.iter().map(|input| values[input]).collect();
        let ty = self.types[&id][0].clone();
        let shape = ty.shape.clone();
        let output = match &node.layer {
            Layer::Input(name) => {
                let feed = Feed::Tensor { name: name.clone(), dtype: node.outputs[0].dtype };
                b.op(Op::Feed(feed), &[], ty)
            }
            Layer::Argument => unreachable!("a region is given its arguments"),
            Layer::State(state) => self.state(b, *state),
            Layer::Fill(value) if node.outputs[0].dtype == DType::Bool => {
                b.fill(f64::from(*value != 0.0), ty)
            }
            Layer::Fill(value) => b.fill(*value, ty),
            Layer::Range => cast(b, b.iota(&shape), node.outputs[0].dtype),

            Layer::Linear => linear(b, inputs[0], inputs[1], inputs.get(2).copied()),
            Layer::Conv2d(window) => {
                let y = b.op(Op::Conv(*window), &inputs[..2], ty);
                inputs.get(2).map_or(y, |&bias| b.add(y, per_channel(b, bias, 4)))
            }
            Layer::MaxPool2d(window) => b.op(Op::MaxPool(*window), &inputs, ty),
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
            Layer::Scan(scan) => return self.scan(b, scan, &inputs, values),

            Layer::Dropout { rate } if self.entry.trains() => {
                let keep = self.chance(b, id, 1.0 - rate, &shape, DType::F32);
                b.select(keep, b.mul(inputs[0], 1.0 / (1.0 - rate)), 0.0)
            }
            Layer::Dropout { .. } => inputs[0],
            Layer::NormalLike => {
                let draw = self.random(b, id, Function::Normal, &shape, DType::F32);
                self.draws.borrow_mut().push((node.path(), DType::F32, draw));
                draw
            }
            Layer::StochasticDepth { survival, branch } => {
                self.stochastic_depth(b, id, inputs[0], (*survival, branch), values)
            }

            Layer::Unary(op) => unary(b, *op, inputs[0]),
            Layer::Binary(op) => b.call(binary(*op, b.ty(inputs[0]).element), &inputs),
            Layer::Where => b.call(Function::Select, &inputs),
            Layer::Cast(dtype) => cast(b, inputs[0], *dtype),
            Layer::Detach => b.op(Op::Detach, &inputs, ty),
            Layer::MatMul => b.reshape(b.matmul(stack(b, inputs[0]), stack(b, inputs[1])), &shape),
            &Layer::Softmax { axis } => {
                let powers = b.unary(Function::Exp, below_maximum(b, inputs[0], axis));
                b.div(powers, b.sum(powers, &[axis]))
            }
            Layer::Reduce { reduction, axes } => {
                b.reshape(reduce(b, *reduction, inputs[0], axes), &shape)
            }

            Layer::Reshape(_) => b.reshape(inputs[0], &shape),
            Layer::Permute(order) => b.permute(inputs[0], order),
            &Layer::Slice { axis, start, end } => b.slice(inputs[0], axis, start, end - start),
            &Layer::Concat { axis } => b.concat(&inputs, axis),

            &Layer::CrossEntropy(reduction) => {
                total(b, reduction, cross_entropy(b, inputs[0], inputs[1]))
            }
            Layer::BinaryCrossEntropy(reduction) => {
                let losses =
                    b.sub(b.unary(Function::Softplus, inputs[0]), b.mul(inputs[0], inputs[1]));
                reduction.map_or(losses, |reduction| total(b, reduction, losses))
            }
        };
        vec![output]
    }

    /// A layer's own draw, or the one supplied for it.
    fn random(
        &self,
        b: &Builder,
        id: NodeId,
        function: Function,
        shape: &[usize],
        supplied: DType,
    ) -> Value {
        if self.supplied_draws {
            let feed = Feed::Tensor { name: self.model.node(id).path(), dtype: supplied };
            return b.op(Op::Feed(feed), &[], Type::float(shape));
        }
        let key = b.op(Op::Feed(Feed::Key { stream: id.0 as u64 }), &[], Type::integer([]));
        b.call(function, &[b.iota(shape), key])
    }

    /// Truth values that hold with some probability.
    fn chance(
        &self,
        b: &Builder,
        id: NodeId,
        probability: f64,
        shape: &[usize],
        reported: DType,
    ) -> Value {
        let mut draw = self.random(b, id, Function::Uniform, shape, DType::Bool);
        if !self.supplied_draws {
            draw = b.binary(Function::Greater, probability, draw);
        }
        self.draws.borrow_mut().push((self.model.node(id).path(), reported, draw));
        draw
    }

    fn stochastic_depth(
        &self,
        b: &Builder,
        id: NodeId,
        shortcut: Value,
        (survival, branch): (f64, &Region),
        values: &mut Values,
    ) -> Value {
        let origin = b.origin.get();
        let survives = self.entry.trains().then(|| self.chance(b, id, survival, &[], DType::Bool));
        let sum = b.guarded(survives, || {
            self.nodes(b, &branch.nodes, values);
            b.origin.set(origin);
            let residual = values[&branch.results[0]];
            b.add(shortcut, survives.map_or(residual, |_| b.div(residual, survival)))
        });
        survives.map_or(sum, |survives| b.select(survives, sum, shortcut))
    }

    fn batch_norm(
        &self,
        b: &Builder,
        node: &Node,
        inputs: &[Value],
        epsilon: f64,
        momentum: f64,
    ) -> Value {
        let (x, shape) = (inputs[0], b.shape(inputs[0]));
        let [scale, shift, mean, variance] =
            [1, 2, 3, 4].map(|at| per_channel(b, inputs[at], shape.len()));
        let (centred, variance) = if self.entry.trains() {
            let axes: Vec<usize> = (0..shape.len()).filter(|&axis| axis != 1).collect();
            let mean = b.mean(x, &axes);
            let centred = b.sub(x, mean);
            let variance = b.mean(b.mul(centred, centred), &axes);
            let count = (b.ty(x).len() / shape[1]) as f64;
            for (at, batch) in [(3, mean), (4, b.mul(variance, count / (count - 1.0)))] {
                let moved = b.blend(inputs[at], b.reshape(batch, &shape[1..2]), momentum);
                let if_run = |guard| b.guarded(None, || b.select(guard, moved, inputs[at]));
                if let Some(state) = self.model.state_of(node.inputs[at]) {
                    self.assign(state, b.guard.get().map_or(moved, if_run));
                }
            }
            (centred, variance)
        } else {
            (b.sub(x, mean), variance)
        };
        let factor = b.div(scale, b.unary(Function::Sqrt, b.add(variance, epsilon)));
        b.add(b.mul(centred, factor), shift)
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
fn per_channel(b: &Builder, vector: Value, rank: usize) -> Value {
    let mut shape = vec![1; rank];
    shape[1] = b.ty(vector).len();
    b.reshape(vector, &shape)
}

/// Merges the leading axes of some matrices into one.
fn stack(b: &Builder, x: Value) -> Value {
    let shape = b.shape(x);
    let (leading, matrix) = shape.split_at(shape.len() - 2);
    if leading.is_empty() {
        x
    } else {
        b.reshape(x, &[leading.iter().product(), matrix[0], matrix[1]])
    }
}

fn gather(b: &Builder, tables: Value, ids: Value, ignored: Option<usize>) -> Value {
    let shape = [b.shape(ids), vec![b.shape(tables)[2]]].concat();
    b.op(Op::Gather { ignored }, &[tables, ids], Type::float(shape))
}

/// A shift that keeps powers finite. It changes no softmax, so it needs no gradient.
fn below_maximum(b: &Builder, x: Value, axis: usize) -> Value {
    b.sub(x, b.reduce(Reducer::Max, b.op(Op::Detach, &[x], b.ty(x)), &[axis]))
}

fn cross_entropy(b: &Builder, logits: Value, labels: Value) -> Value {
    let shifted = below_maximum(b, logits, 1);
    let (rows, classes) = (b.shape(logits)[0], b.shape(logits)[1]);
    let right =
        gather(b, b.reshape(shifted, &[rows, classes, 1]), b.reshape(labels, &[rows, 1]), None);
    let all = b.unary(Function::Log, b.sum(b.unary(Function::Exp, shifted), &[1]));
    b.sub(all, b.reshape(right, &[rows, 1]))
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
        Unary::Square => return b.mul(x, x),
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
        Binary::Divide => return Function::Divide,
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
