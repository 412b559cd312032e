//! A value under construction, and the layers that need no state.

use std::ops;

use super::Builder;
use crate::{
    Binary, DType, Dim, Layer, LocalResponse, Reduction, Type, Unary, Value, Window, typing,
};

#[derive(Clone, Copy)]
pub struct Var<'b> {
    pub(super) builder: &'b Builder,
    pub(super) value: Value,
}

/// A value, or a number that takes the type of the value beside it.
pub trait Operand<'b> {
    fn beside(self, other: Var<'b>) -> Var<'b>;
}

impl<'b> Operand<'b> for Var<'b> {
    fn beside(self, _: Var<'b>) -> Var<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Var<'b>) -> Var<'b> {
        other.builder.fill(self, Type::new(other.ty().dtype, Vec::new()))
    }
}

impl<'b> Var<'b> {
    pub fn ty(&self) -> Type {
        self.builder.draft.borrow().model.type_of(self.value).clone()
    }

    /// Suggests a variable name to generated code.
    pub fn label(self, label: &str) -> Self {
        if self.value.index == 0 {
            let nodes = &mut self.builder.draft.borrow_mut().model.nodes;
            nodes[self.value.node.0].label = Some(label.to_owned());
        }
        self
    }

    pub fn unary(self, op: Unary) -> Self {
        self.then(Layer::Unary(op), &[])
    }

    pub fn relu(self) -> Self {
        self.unary(Unary::Relu)
    }

    pub fn gelu(self) -> Self {
        self.unary(Unary::Gelu)
    }

    pub fn clip(self, low: f64, high: f64) -> Self {
        self.then(Layer::Clip { low, high }, &[])
    }

    pub fn log(self) -> Self {
        self.unary(Unary::Log)
    }

    pub fn equals(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Equal, other)
    }

    pub fn exceeds(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Greater, other)
    }

    pub fn sigmoid(self) -> Self {
        self.unary(Unary::Sigmoid)
    }

    pub fn tanh(self) -> Self {
        self.unary(Unary::Tanh)
    }

    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    pub fn square(self) -> Self {
        self.unary(Unary::Square)
    }

    pub fn binary(self, op: Binary, other: impl Operand<'b>) -> Self {
        self.then(Layer::Binary(op), &[other.beside(self)])
    }

    /// `if_true` where this is true, and `if_false` elsewhere.
    pub fn choose(self, if_true: Self, if_false: impl Operand<'b>) -> Self {
        self.then(Layer::Where, &[if_true, if_false.beside(if_true)])
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.then(Layer::Cast(dtype), &[])
    }

    pub fn detach(self) -> Self {
        self.then(Layer::Detach, &[])
    }

    pub fn matmul(self, other: Self) -> Self {
        self.then(Layer::MatMul, &[other])
    }

    pub fn softmax(self, axis: usize) -> Self {
        self.then(Layer::Softmax { axis }, &[])
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.then(Layer::Reduce { reduction: Reduction::Sum, axes: axes.to_vec() }, &[])
    }

    pub fn mean(self, axes: &[usize]) -> Self {
        self.then(Layer::Reduce { reduction: Reduction::Mean, axes: axes.to_vec() }, &[])
    }

    pub fn maximum(self, axis: usize) -> Self {
        self.then(Layer::Maximum { axis }, &[])
    }

    pub fn arg_max(self, axis: usize) -> Self {
        self.then(Layer::ArgMax { axis }, &[])
    }

    pub fn local_response_norm(self, norm: LocalResponse) -> Self {
        self.then(Layer::LocalResponseNorm(norm), &[])
    }

    pub fn avg_pool(self, size: usize) -> Self {
        self.then(Layer::AvgPool2d(Window::tiles(size)), &[])
    }

    /// Over square windows that do not overlap.
    pub fn max_pool(self, size: usize) -> Self {
        self.max_pool_over(Window::tiles(size))
    }

    pub fn max_pool_over(self, window: Window) -> Self {
        self.then(Layer::MaxPool2d(window), &[])
    }

    pub fn reshape(self, shape: Vec<Dim>) -> Self {
        self.then(Layer::Reshape(shape), &[])
    }

    /// Merges all axes but the first.
    pub fn flatten(self) -> Self {
        let shape = self.ty().shape;
        let (first, rest) = shape.split_at(shape.len().min(1));
        self.reshape([first, &[Dim::product(rest)]].concat())
    }

    /// Merges the first two axes.
    pub fn merge_rows(self) -> Self {
        let shape = self.ty().shape;
        let (rows, rest) = shape.split_at(shape.len().min(2));
        self.reshape([&[Dim::product(rows)], rest].concat())
    }

    /// Inserts an axis of size one.
    pub fn unsqueeze(self, axis: usize) -> Self {
        let mut shape = self.ty().shape;
        if axis > shape.len() {
            self.builder.fail(None, format!("{} has no place for an axis {axis}", self.ty()));
        }
        shape.insert(axis.min(shape.len()), 1.into());
        self.reshape(shape)
    }

    /// Removes an axis of size one.
    pub fn squeeze(self, axis: usize) -> Self {
        if self.size(axis) != 1 {
            self.builder.fail(None, format!("axis {axis} of {} is not of size 1", self.ty()));
        }
        let kept = self.ty().shape.into_iter().enumerate().filter(|(index, _)| *index != axis);
        self.reshape(kept.map(|(_, dim)| dim).collect())
    }

    pub fn permute(self, order: &[usize]) -> Self {
        self.then(Layer::Permute(order.to_vec()), &[])
    }

    pub fn slice(self, axis: usize, range: ops::Range<usize>) -> Self {
        self.then(Layer::Slice { axis, start: range.start, end: range.end, step: 1 }, &[])
    }

    pub fn concat(self, others: &[Self], axis: usize) -> Self {
        self.then(Layer::Concat { axis }, others)
    }

    pub fn cross_entropy(self, labels: Self, reduction: Reduction) -> Self {
        self.smoothed_cross_entropy(labels, reduction, 0.0)
    }

    pub fn smoothed_cross_entropy(self, labels: Self, reduction: Reduction, share: f64) -> Self {
        self.then(Layer::CrossEntropy { reduction, smoothing: share }, &[labels])
    }

    pub fn huber(self, target: Self) -> Self {
        self.then(Layer::Huber, &[target])
    }

    pub fn ctc(self, lengths: Self, labels: Self, label_lengths: Self) -> Self {
        self.then(Layer::Ctc, &[lengths, labels, label_lengths])
    }

    pub fn binary_cross_entropy(self, targets: Self, reduction: Option<Reduction>) -> Self {
        self.then(Layer::BinaryCrossEntropy(reduction), &[targets])
    }

    /// A layer without a name, on this and other inputs.
    pub fn then(self, layer: Layer, others: &[Self]) -> Self {
        self.builder.apply(layer, None, &[&[self], others].concat())[0]
    }

    /// The size of the last axis, which must be fixed.
    pub fn width(self) -> usize {
        self.size(self.ty().rank().saturating_sub(1))
    }

    /// The size of an axis that must be fixed.
    pub fn size(self, axis: usize) -> usize {
        typing::fixed(&self.ty(), axis).unwrap_or_else(|cause| {
            self.builder.fail(None, cause);
            1
        })
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Var<'b> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl<'b> ops::$trait<Var<'b>> for f64 {
            type Output = Var<'b>;
            fn $method(self, other: Var<'b>) -> Var<'b> {
                self.beside(other).binary(Binary::$op, other)
            }
        }
    )*};
}

arithmetic!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);
