//! A value of the graph, and the plain operations that operators are written in.

use std::rc::Rc;

use fathomer_model::{Binary, DType, Dim, Layer, Reduction, Type, Unary};

use super::Outcome;
use super::graph::{Graph, Id, Node, len};
use crate::element::Element;

#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub graph: &'g Graph,
    pub id: Id,
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A value, or a number that takes the type of the value beside it.
pub trait Operand<'g>: Copy {
    fn beside(self, other: Value<'g>) -> Outcome<Value<'g>>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn beside(self, _: Value<'g>) -> Outcome<Value<'g>> {
        Ok(self)
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Value<'g>) -> Outcome<Value<'g>> {
        other.graph.filled(other.element(), &[], self)
    }
}

fn dims(shape: &[usize]) -> Vec<Dim> {
    shape.iter().map(|&size| size.into()).collect()
}

pub fn broadcast(a: &[usize], b: &[usize]) -> Outcome<Vec<usize>> {
    let size =
        |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |at| shape[at]);
    let common = |back: usize| match (size(a, back), size(b, back)) {
        (1, other) | (other, 1) => Ok(other),
        (own, other) if own == other => Ok(own),
        _ => Err(format!("{a:?} does not broadcast against {b:?}")),
    };
    (1..=a.len().max(b.len())).rev().map(common).collect()
}

impl<'g> Value<'g> {
    pub fn node(self) -> Rc<Node> {
        self.graph.node(self.id)
    }

    pub fn shape(self) -> Vec<usize> {
        self.node().shape.clone()
    }

    /// The shape, which must have so many axes.
    pub fn sizes<const N: usize>(self) -> Outcome<[usize; N]> {
        self.shape()
            .try_into()
            .map_err(|shape| format!("it is given {shape:?} in place of {N} axes"))
    }

    pub fn rank(self) -> usize {
        self.node().shape.len()
    }

    pub fn len(self) -> usize {
        self.node().shape.iter().product()
    }

    pub fn element(self) -> Element {
        self.node().element
    }

    pub fn ty(self) -> Type {
        self.node().ty()
    }

    pub fn is_float(self) -> bool {
        self.element().is_float()
    }

    pub fn is_constant(self) -> bool {
        self.node().is_constant
    }

    pub fn input(self, at: usize) -> Self {
        self.graph.value(self.node().inputs[at])
    }

    /// Where its line of first inputs begins.
    pub fn origin(mut self) -> Self {
        while !self.node().inputs.is_empty() {
            self = self.input(0);
        }
        self
    }

    /// Whether it is a constant that is unpacked from 8-bit integers.
    pub fn is_of_bytes(self) -> bool {
        self.is_constant() && self.origin().element().integer().is_some_and(|(bits, _)| bits == 8)
    }

    /// One of its axes, which counts from the end if it is negative.
    pub fn axis(self, axis: i64) -> Outcome<usize> {
        super::node::index(axis, self.rank())
    }

    pub fn then(self, layer: Layer, others: &[Self]) -> Outcome<Self> {
        self.graph.layer(layer, &[&[self], others].concat(), None)
    }

    pub fn unary(self, function: Unary) -> Outcome<Self> {
        self.then(Layer::Unary(function), &[])
    }

    pub fn binary(self, function: Binary, other: impl Operand<'g>) -> Outcome<Self> {
        let result = self.then(Layer::Binary(function), &[other.beside(self)?])?;
        if result.element() == Element::BOOL { Ok(result) } else { result.wrapped() }
    }

    pub fn add(self, other: impl Operand<'g>) -> Outcome<Self> {
        self.binary(Binary::Add, other)
    }

    pub fn sub(self, other: impl Operand<'g>) -> Outcome<Self> {
        self.binary(Binary::Subtract, other)
    }

    pub fn mul(self, other: impl Operand<'g>) -> Outcome<Self> {
        match other.beside(self)? {
            other if other == self && self.is_float() => self.unary(Unary::Square),
            other => self.binary(Binary::Multiply, other),
        }
    }

    pub fn div(self, other: impl Operand<'g>) -> Outcome<Self> {
        self.binary(Binary::Divide, other)
    }

    /// It is left alone if the factor is one.
    pub fn scaled(self, factor: f64) -> Outcome<Self> {
        if factor == 1.0 { Ok(self) } else { self.mul(factor) }
    }

    pub fn negated(self) -> Outcome<Self> {
        if self.is_float() { self.unary(Unary::Negate) } else { 0.0.beside(self)?.sub(self) }
    }

    pub fn exceeds(self, other: impl Operand<'g>) -> Outcome<Self> {
        self.binary(Binary::Greater, other)
    }

    pub fn is_below(self, other: impl Operand<'g>) -> Outcome<Self> {
        other.beside(self)?.exceeds(self)
    }

    pub fn equals(self, other: impl Operand<'g>) -> Outcome<Self> {
        let number = |value: Self| {
            if value.element() == Element::BOOL { value.cast(Element::INT64) } else { Ok(value) }
        };
        number(self)?.binary(Binary::Equal, number(other.beside(self)?)?)
    }

    pub fn choose(self, if_true: Self, if_false: impl Operand<'g>) -> Outcome<Self> {
        self.then(Layer::Where, &[if_true, if_false.beside(if_true)?])
    }

    pub fn not(self) -> Outcome<Self> {
        self.choose(0.0.beside(self)?, 1.0)
    }

    pub fn and(self, other: Self) -> Outcome<Self> {
        self.choose(other, 0.0)
    }

    pub fn or(self, other: Self) -> Outcome<Self> {
        self.choose(1.0.beside(other)?, other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Outcome<Self> {
        self.is_below(other)?.choose(other.beside(self)?, self)
    }

    pub fn min(self, other: impl Operand<'g>) -> Outcome<Self> {
        self.exceeds(other)?.choose(other.beside(self)?, self)
    }

    /// The remainder of integers, with the sign of the divisor.
    pub fn modulo(self, divisor: impl Operand<'g>) -> Outcome<Self> {
        let divisor = divisor.beside(self)?;
        let rest = self.sub(self.div(divisor)?.mul(divisor)?)?;
        let is_opposed = divisor.is_below(0.0)?.choose(rest.exceeds(0.0)?, rest.is_below(0.0)?)?;
        is_opposed.choose(rest.add(divisor)?, rest)
    }

    pub fn cast(self, to: Element) -> Outcome<Self> {
        if self.element() == to { Ok(self) } else { self.retyped(to)?.wrapped() }
    }

    fn retyped(self, to: Element) -> Outcome<Self> {
        self.graph.layer(
            Layer::Cast(to.dtype().ok_or_else(|| format!("it computes in {to}"))?),
            &[self],
            Some(to),
        )
    }

    /// The model's integers are of one width, so those of 8 and 16 bits are made to overflow.
    fn wrapped(self) -> Outcome<Self> {
        match self.element().integer() {
            Some((bits @ ..=16, is_signed)) if !self.is_constant() => {
                let (all, least) = (
                    f64::from(1 << bits),
                    if is_signed { -f64::from(1 << (bits - 1)) } else { 0.0 },
                );
                self.retyped(Element::INT64)?
                    .sub(least)?
                    .modulo(all)?
                    .add(least)?
                    .retyped(self.element())
            }
            _ => Ok(self),
        }
    }

    /// Takes integers and bools through floats, which hold them exactly up to 2²⁴.
    pub fn as_floats(self, compute: impl FnOnce(Self) -> Outcome<Self>) -> Outcome<Self> {
        let floats = if self.node().is_folded { Element::DOUBLE } else { Element::FLOAT };
        if self.is_float() {
            compute(self)
        } else {
            compute(self.cast(floats)?)?.cast(self.element())
        }
    }

    pub fn reshape(self, shape: &[usize]) -> Outcome<Self> {
        len(shape)?;
        match self.node().layer() {
            _ if self.shape() == shape => Ok(self),
            Some(Layer::Reshape(_)) => self.input(0).reshape(shape),
            _ => self.then(Layer::Reshape(dims(shape)), &[]),
        }
    }

    /// Puts these sizes in the place of some axes.
    pub fn respan(self, axes: std::ops::Range<usize>, sizes: &[usize]) -> Outcome<Self> {
        let shape = self.shape();
        let (before, after) = shape
            .get(..axes.start)
            .zip(shape.get(axes.end..))
            .ok_or_else(|| format!("{shape:?} has too few axes"))?;
        self.reshape(&[before, sizes, after].concat())
    }

    /// Adds axes of size one in front.
    pub fn with_rank(self, rank: usize) -> Outcome<Self> {
        self.respan(0..0, &vec![1; rank.saturating_sub(self.rank())])
    }

    pub fn permute(self, order: &[usize]) -> Outcome<Self> {
        let permuted = self.then(Layer::Permute(order.to_vec()), &[])?;
        match self.node().layer() {
            _ if order.is_sorted() => Ok(self),
            Some(Layer::Permute(first)) => {
                self.input(0).permute(&Vec::from_iter(order.iter().map(|&axis| first[axis])))
            }
            _ => Ok(permuted),
        }
    }

    /// Moves one axis, and keeps the order of the others.
    pub fn moved(self, from: usize, to: usize) -> Outcome<Self> {
        let mut order = Vec::from_iter((0..self.rank()).filter(|&axis| axis != from));
        order.insert(to.min(order.len()), from);
        self.permute(&order)
    }

    /// Swaps the last two axes.
    pub fn transposed(self) -> Outcome<Self> {
        self.moved(self.axis(-1)?, self.axis(-2)?)
    }

    /// `count` elements, `step` apart.
    pub fn strided(self, axis: usize, start: usize, step: usize, count: usize) -> Outcome<Self> {
        let mut shape = self.shape();
        let (size, step) =
            (*shape.get(axis).ok_or("it is given too few axes")?, if count > 1 { step } else { 1 });
        if count == 0 {
            shape[axis] = 0;
            return self.graph.table(self.element(), &shape, |_| 0.0);
        }
        let end = start + (count - 1) * step + 1;
        let end = if end <= size && end + step > size { size } else { end };
        if (start, end, step) == (0, size, 1) {
            Ok(self)
        } else {
            self.then(Layer::Slice { axis, start, end, step }, &[])
        }
    }

    pub fn slice(self, axis: usize, start: usize, count: usize) -> Outcome<Self> {
        self.strided(axis, start, 1, count)
    }

    /// One place along an axis, which is dropped.
    pub fn at(self, axis: usize, place: usize) -> Outcome<Self> {
        self.slice(axis, place, 1)?.respan(axis..axis + 1, &[])
    }

    pub fn concat(parts: &[Self], axis: usize) -> Outcome<Self> {
        let filled = Vec::from_iter(parts.iter().copied().filter(|part| part.len() > 0));
        match if filled.is_empty() { parts } else { &filled } {
            [] => Err("it has nothing to join".into()),
            [only] => Ok(*only),
            [first, others @ ..] => first.then(Layer::Concat { axis }, others),
        }
    }

    /// Joins along a new axis.
    pub fn stack(parts: &[Self], axis: usize) -> Outcome<Self> {
        Self::concat(
            &parts.iter().map(|part| part.respan(axis..axis, &[1])).collect::<Outcome<Vec<_>>>()?,
            axis,
        )
    }

    pub fn expand(self, shape: &[usize]) -> Outcome<Self> {
        len(shape)?;
        let ranked = self.with_rank(shape.len())?;
        match self.node().layer() {
            _ if ranked.shape() == shape => Ok(ranked),
            Some(Layer::Expand(_)) if broadcast(&self.shape(), shape)? == shape => {
                self.input(0).expand(shape)
            }
            _ => ranked.then(Layer::Expand(dims(shape)), &[]),
        }
    }

    /// `widths` are for the last axes.
    pub fn pad(self, widths: &[[usize; 2]], value: f64) -> Outcome<Self> {
        if widths.iter().all(|widths| *widths == [0, 0]) {
            return Ok(self);
        }
        let widths = [&vec![[0, 0]; self.rank().saturating_sub(widths.len())], widths].concat();
        self.then(Layer::Pad { widths, value }, &[])
    }

    /// The places along an axis that `indices`, none of them negative, name.
    pub fn take(self, axis: usize, indices: Self) -> Outcome<Self> {
        let (shape, count) = (self.shape(), indices.rank());
        let others = [&shape[..axis], &shape[axis + 1..]].concat();
        let table = self.moved(axis, 0)?.reshape(&[shape[axis], others.iter().product()])?;
        let rows =
            indices.cast(Element::INT64)?.then(Layer::Embedding { padding: None }, &[table])?;
        let order = (count..count + axis).chain(0..count).chain(count + axis..count + others.len());
        rows.respan(count..count + 1, &others)?.permute(&Vec::from_iter(order))
    }

    /// The same, as a slice where the places are evenly spaced.
    pub fn take_known(self, axis: usize, places: Vec<usize>) -> Outcome<Self> {
        let (start, step) = match places[..] {
            [first, second, ..] => (first, second.saturating_sub(first).max(1)),
            _ => (places.first().copied().unwrap_or(0), 1),
        };
        if places.iter().enumerate().all(|(at, &place)| place == start + at * step) {
            return self.strided(axis, start, step, places.len());
        }
        self.take(
            axis,
            self.graph.integers(places.into_iter().map(|place| place as i64).collect())?,
        )
    }

    pub fn reversed(self, axis: usize) -> Outcome<Self> {
        self.graph.spend(self.shape()[axis])?;
        self.take_known(axis, (0..self.shape()[axis]).rev().collect())
    }

    /// The axes, which are sorted, stay with size one.
    pub fn reduce(self, reduction: Reduction, axes: &[usize]) -> Outcome<Self> {
        if axes.is_empty() {
            Ok(self)
        } else {
            self.then(Layer::Reduce { reduction, axes: axes.to_vec() }, &[])?
                .reshape(&self.kept(axes))
        }
    }

    pub fn maximum(self, axes: &[usize]) -> Outcome<Self> {
        axes.iter()
            .rev()
            .try_fold(self, |x, &axis| x.then(Layer::Maximum { axis }, &[]))?
            .reshape(&self.kept(axes))
    }

    /// Its shape with these axes of size one.
    pub fn kept(self, axes: &[usize]) -> Vec<usize> {
        self.shape()
            .into_iter()
            .enumerate()
            .map(|(axis, size)| if axes.contains(&axis) { 1 } else { size })
            .collect()
    }

    /// NumPy's product.
    pub fn matmul(self, other: Self) -> Outcome<Self> {
        if self.ty().dtype != DType::F32 {
            return Err(format!("it multiplies matrices of {}", self.element()));
        }
        match (self.rank(), other.rank()) {
            (0, _) | (_, 0) => Err("it is given a single number".into()),
            (_, 1) => self.matmul(other.respan(1..1, &[1])?).and_then(|it| it.at(it.rank() - 1, 0)),
            (_, 2) if other.is_constant() || self.rank() > 2 => {
                self.then(Layer::Linear, &[other.transposed()?])
            }
            (1, _) => self.with_rank(2)?.matmul(other).and_then(|it| it.at(it.rank() - 2, 0)),
            (own, others) => {
                let (a, b) = (self.shape(), other.shape());
                let stack = broadcast(&a[..own - 2], &b[..others - 2])?;
                let other = other.expand(&[&stack, &b[others - 2..]].concat())?;
                self.expand(&[&stack, &a[own - 2..]].concat())?.then(Layer::MatMul, &[other])
            }
        }
    }
}
