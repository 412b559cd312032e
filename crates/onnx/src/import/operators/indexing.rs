//! Operators that choose elements by their places.

use crate::element::Element;
use crate::import::Outcome;
use crate::import::fold::strides;
use crate::import::graph::len;
use crate::import::node::{Node, index, size};
use crate::import::value::Value;

pub fn slice<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (starts, ends) = node
        .operand("starts", 1)?
        .zip(node.operand("ends", 2)?)
        .ok_or("it lacks its starts or ends")?;
    let axes = node.operand("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = node.operand("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len()) || steps.contains(&0) {
        return Err("its starts, ends, axes and steps do not fit".into());
    }
    (0..starts.len()).try_fold(node.input(0)?, |x, at| {
        let (axis, step) = (x.axis(axes[at])?, steps[at].unsigned_abs() as usize);
        let size = x.shape()[axis] as i64;
        let [start, end] =
            [starts[at], ends[at]].map(|bound| if bound < 0 { bound + size } else { bound });
        let count = |span: i64| (span.max(0) as usize).div_ceil(step);
        if steps[at] > 0 || size == 0 {
            let start = start.clamp(0, size);
            return x.strided(axis, start as usize, step, count(end.clamp(0, size) - start));
        }
        let start = start.clamp(0, size - 1);
        let count = count(start - end.clamp(-1, size - 1));
        node.graph.spend(count)?;
        x.take_known(axis, (0..count).map(|taken| start as usize - taken * step).collect())
    })
}

pub fn pad<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (mut x, pads, mode) = (
        node.input(0)?,
        node.operand("pads", 1)?.ok_or("it has no pads")?,
        node.word("mode", "constant")?,
    );
    let axes = node.operand("axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    if pads.len() != 2 * axes.len() {
        return Err("it needs two pads for each axis".into());
    }
    let mut widths = vec![[0, 0]; x.rank()];
    for (at, &axis) in axes.iter().enumerate() {
        let (axis, given) = (x.axis(axis)?, [pads[at], pads[at + axes.len()]]);
        let [before, after] = [
            size(given[0].saturating_neg().max(0), 0)?,
            size(given[1].saturating_neg().max(0), 0)?,
        ];
        let kept = x.shape()[axis]
            .checked_sub(before + after)
            .filter(|&kept| kept > 0)
            .ok_or("it cuts an axis to nothing")?;
        (x, widths[axis]) =
            (x.slice(axis, before, kept)?, [size(given[0].max(0), 0)?, size(given[1].max(0), 0)?]);
    }
    if mode == "constant" {
        return x.pad(
            &widths,
            node.optional(2)
                .filter(|value| value.len() > 0)
                .map_or(node.float("value", 0.0), Value::number)?,
        );
    }
    widths.into_iter().enumerate().try_fold(x, |x, (axis, [before, after])| {
        let size = x.shape()[axis] as i64;
        let period = (2 * size - 2).max(1);
        let source = |place: i64| match mode {
            "edge" => place.min(size - 1).max(0),
            "wrap" => place.rem_euclid(size.max(1)),
            _ => place.rem_euclid(period).min(period - place.rem_euclid(period)),
        };
        node.graph.spend(before + size as usize + after)?;
        x.take_known(
            axis,
            (-(before as i64)..size + after as i64).map(|place| source(place) as usize).collect(),
        )
    })
}

/// Indices that count from the end, as those that count from the start.
fn from_start(indices: Value<'_>, size: usize) -> Outcome<Value<'_>> {
    let indices = indices.cast(Element::INT64)?;
    indices.is_below(0.0)?.choose(indices.add(size as f64)?, indices)
}

pub fn gather<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let axis = x.axis(node.int("axis", 0)?)?;
    let (size, is_table) = (x.shape()[axis], x.node().is_weight && x.rank() == 2 && axis == 0);
    if !indices.is_constant() {
        // An embedding fails on a negative id, so it is spared the arithmetic.
        return x.take(axis, if is_table { indices } else { from_start(indices, size)? });
    }
    if indices.is_of_bytes() && indices.origin().element() == Element::UINT8 && x.is_constant() {
        return x.take(axis, indices);
    }
    let places = indices
        .integers()?
        .into_iter()
        .map(|given| index(given, size))
        .collect::<Outcome<Vec<_>>>()?;
    if is_table {
        x.take(0, from_start(indices, size)?)
    } else {
        x.take_known(axis, places)?.respan(axis..axis + 1, &indices.shape())
    }
}

pub fn gather_elements<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let (axis, from, shape) = (x.axis(node.int("axis", 0)?)?, x.shape(), indices.shape());
    if shape.len() != from.len()
        || (0..shape.len()).any(|other| other != axis && shape[other] > from[other])
    {
        return Err(format!("the indices {shape:?} do not fit {from:?}"));
    }
    let (steps, own) = (strides(&from), strides(&shape));
    let first = |flat: usize| {
        (0..shape.len())
            .filter(|&at| at != axis)
            .map(|at| flat / own[at] % shape[at] * steps[at])
            .sum::<usize>() as f64
    };
    let places = from_start(indices, from[axis])?
        .scaled(steps[axis] as f64)?
        .add(node.graph.table(Element::INT64, &shape, first)?)?;
    x.reshape(&[x.len()])?.take(0, places)
}

/// The data as rows, and the row that each tuple of indices names.
fn rows<'g>(x: Value<'g>, indices: Value<'g>, batch_axes: usize) -> Outcome<[Value<'g>; 2]> {
    let (from, last) = (x.shape(), indices.axis(-1)?);
    let (shape, used) = (indices.shape(), batch_axes + indices.shape()[last]);
    if used > from.len() || batch_axes > last || from[..batch_axes] != shape[..batch_axes] {
        return Err(format!("the indices {shape:?} do not fit {from:?}"));
    }
    let mut places = x
        .graph
        .table(Element::INT64, &indices.kept(&Vec::from_iter(batch_axes..last))[..last], |at| {
            at as f64
        })?
        .expand(&shape[..last])?;
    for (axis, &size) in from.iter().enumerate().take(used).skip(batch_axes) {
        places = places
            .mul(size as f64)?
            .add(from_start(indices.at(last, axis - batch_axes)?, size)?)?;
    }
    Ok([x.respan(0..used, &[len(&from[..used])?])?, places])
}

pub fn gather_slices<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let [rows, places] =
        rows(node.input(0)?, node.input(1)?, size(node.int("batch_dims", 0)?, 0)?)?;
    rows.take(0, places)
}

/// The indices must be known, as they are where code assigns to a slice.
pub fn scatter_slices<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let [rows, places] = rows(x, node.input(1)?, 0)?;
    let (mut shape, places) = (rows.shape(), places.integers()?);
    let count = std::mem::replace(&mut shape[0], places.len());
    node.graph.spend(count)?;
    let mut sources = Vec::from_iter(0..count);
    for (update, &place) in places.iter().enumerate() {
        sources[index(place, count)?] = count + update;
    }
    let both = [rows, node.input(2)?.reshape(&shape)?];
    Value::concat(&both, 0)?.take_known(0, sources)?.reshape(&x.shape())
}

pub fn triangle<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, diagonal, is_upper) = (
        node.input(0)?,
        node.optional(1).map_or(Ok(0.0), Value::number)?,
        node.int("upper", 1)? != 0,
    );
    let shape = &x.shape()[x.axis(-2)?..];
    let is_kept = |flat: usize| {
        let above = (flat % shape[1]) as f64 - (flat / shape[1]) as f64;
        f64::from(if is_upper { above >= diagonal } else { above <= diagonal })
    };
    node.graph.table(Element::BOOL, shape, is_kept)?.choose(x, 0.0)
}
