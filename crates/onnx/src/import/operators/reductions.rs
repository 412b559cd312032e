//! Operators along axes.

use fathomer_model::{Layer, Reduction, Unary};

use super::pointwise::absolute;
use crate::element::Element;
use crate::import::Outcome;
use crate::import::node::Node;
use crate::import::value::{Operand, Value};

pub fn reduce<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let mut axes: Vec<usize> = match node.operand("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes.iter().map(|&axis| x.axis(axis)).collect::<Outcome<_>>()?,
        None if node.flag("noop_with_empty_axes")? => Vec::new(),
        None => (0..x.rank()).collect(),
    };
    axes.sort_unstable();
    axes.dedup();
    let reduced = match &node.operator["Reduce".len()..] {
        kind if x.len() == 0 => node.graph.filled(x.element(), &x.kept(&axes), of_nothing(kind))?,
        "Prod" => axes.iter().try_fold(x, |x, &axis| product(x, axis))?,
        kind => x.as_floats(|x| of_floats(kind, x, &axes))?,
    };
    let left = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape()[axis]);
    if node.int("keepdims", 1)? != 0 { Ok(reduced) } else { reduced.reshape(&Vec::from_iter(left)) }
}

fn of_nothing(kind: &str) -> f64 {
    match kind {
        "Prod" => 1.0,
        "Min" => f64::INFINITY,
        "Max" | "LogSum" | "LogSumExp" => f64::NEG_INFINITY,
        "Mean" => f64::NAN,
        _ => 0.0,
    }
}

fn of_floats<'g>(kind: &str, x: Value<'g>, axes: &[usize]) -> Outcome<Value<'g>> {
    let sum = |x: Value<'g>| x.reduce(Reduction::Sum, axes);
    match kind {
        "Mean" => x.reduce(Reduction::Mean, axes),
        "Max" => x.maximum(axes),
        "Min" => x.negated()?.maximum(axes)?.negated(),
        "L1" => sum(absolute(x)?),
        "L2" => sum(x.mul(x)?)?.unary(Unary::Sqrt),
        "SumSquare" => sum(x.mul(x)?),
        "LogSum" => sum(x)?.unary(Unary::Log),
        "LogSumExp" => log_sum_exp(x, axes),
        _ => sum(x),
    }
}

fn log_sum_exp<'g>(x: Value<'g>, axes: &[usize]) -> Outcome<Value<'g>> {
    let most =
        x.maximum(axes)?.then(Layer::Clip { low: f32::MIN.into(), high: f32::MAX.into() }, &[])?;
    x.sub(most)?.unary(Unary::Exp)?.reduce(Reduction::Sum, axes)?.unary(Unary::Log)?.add(most)
}

/// Multiplies the halves of an axis until one place is left.
fn product(mut x: Value<'_>, axis: usize) -> Outcome<Value<'_>> {
    while let size @ 2.. = x.shape()[axis] {
        let paired = x.slice(axis, 0, size / 2)?.mul(x.slice(axis, size / 2, size / 2)?)?;
        x = Value::concat(&[paired, x.slice(axis, size - 1, size % 2)?], axis)?;
    }
    Ok(x)
}

pub fn place_of_extreme<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let (axis, x) =
        (x.axis(node.int("axis", 0)?)?, if x.is_float() { x } else { x.cast(Element::FLOAT)? });
    let x = if node.operator == "ArgMin" { x.negated()? } else { x };
    let place = match node.flag("select_last_index")? {
        true => {
            let from_end = x.reversed(axis)?.then(Layer::ArgMax { axis }, &[])?;
            (x.shape()[axis] as f64 - 1.0).beside(from_end)?.sub(from_end)?
        }
        false => x.then(Layer::ArgMax { axis }, &[])?,
    };
    if node.int("keepdims", 1)? != 0 { place.reshape(&x.kept(&[axis])) } else { Ok(place) }
}

/// Each round adds the sums so far, moved twice as far as in the round before.
pub fn cumulative_sum<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let (axis, is_reversed) = (x.axis(node.input(1)?.number()? as i64)?, node.flag("reverse")?);
    let size = x.shape()[axis];
    let moved = |x: Value<'g>, by: usize| {
        let mut widths = vec![[0, 0]; x.rank()];
        widths[axis][usize::from(is_reversed)] = by;
        x.pad(&widths, 0.0)?.slice(axis, if is_reversed { by } else { 0 }, size)
    };
    let first = if node.flag("exclusive")? { moved(x, 1)? } else { x };
    (0..)
        .map(|round| 1 << round)
        .take_while(|&by| by < size)
        .try_fold(first, |sums, by| sums.add(moved(sums, by)?))
}

pub fn softmax<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let (shape, axis) =
        (x.shape(), x.axis(node.int("axis", if node.opset < 13 { 1 } else { -1 })?)?);
    // Before opset 13, it is over that axis and all after it.
    let rows = if node.opset < 13 {
        x.respan(axis..x.rank(), &[shape[axis..].iter().product()])?
    } else {
        x
    };
    if node.operator == "Softmax" {
        rows.then(Layer::Softmax { axis }, &[])?
    } else {
        rows.sub(log_sum_exp(rows, &[axis])?)?
    }
    .reshape(&shape)
}
