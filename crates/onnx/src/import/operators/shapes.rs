//! Constants, and the operators that only rearrange.

use crate::data::{Data, MAX_RANK};
use crate::element::Element;
use crate::import::Outcome;
use crate::import::graph::len;
use crate::import::node::{Node, index, size, sizes};
use crate::import::value::{Value, broadcast};

pub fn constant<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let [(name, given)] = node.attributes[..] else { return Err("it needs one value".into()) };
    let graph = node.graph;
    match name {
        "value" => graph.stored(given.tensor.as_ref().ok_or("it has no tensor")?),
        "sparse_value" => graph.sparse(given.sparse.as_ref().ok_or("it has no tensor")?),
        "value_float" => graph.filled(Element::FLOAT, &[], node.float(name, 0.0)?),
        "value_floats" => {
            graph.known(Element::FLOAT, &[given.floats.len()], Data::Floats(given.floats.clone()))
        }
        "value_int" => graph.integers(vec![node.int(name, 0)?])?.reshape(&[]),
        _ => graph.integers(given.ints.clone()),
    }
}

/// A list of sizes that an input holds.
fn listed(input: Value<'_>) -> Outcome<Vec<i64>> {
    if input.len() > MAX_RANK {
        Err(format!("it is given over {MAX_RANK} axes"))
    } else {
        input.integers()
    }
}

pub fn constant_of_shape<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let value = match node.attribute("value").and_then(|value| value.tensor.as_ref()) {
        Some(tensor) => node.graph.stored(tensor)?.reshape(&[])?,
        None => node.graph.filled(Element::FLOAT, &[], 0.0)?,
    };
    value.expand(&sizes(&listed(node.input(0)?)?, 0)?)
}

pub fn range<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (element, start, step) =
        (node.input(0)?.element(), node.input(0)?.number()?, node.input(2)?.number()?);
    if matches!(element, Element::HALF | Element::BFLOAT) || step == 0.0 {
        return Err(format!("it counts in {element} by {step}"));
    }
    let count = ((node.input(1)?.number()? - start) / step).ceil();
    node.graph.table(element, &[count as usize], |at| start + at as f64 * step)
}

pub fn shape<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.input(0)?.shape();
    let rank = shape.len() as i64;
    let [start, end] = [node.int("start", 0)?, node.int("end", rank)?]
        .map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
    node.graph.integers(shape[start..end.max(start)].iter().map(|&size| size as i64).collect())
}

pub fn reshape<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, wanted, keeps_zero) =
        (node.input(0)?, listed(node.input(1)?)?, node.flag("allowzero")?);
    let spelt = |(axis, &given): (usize, &i64)| match given {
        0 if !keeps_zero => {
            x.shape().get(axis).copied().ok_or_else(|| format!("there is no axis {axis} to keep"))
        }
        -1 => Ok(1),
        _ => size(given, 0),
    };
    let mut shape: Vec<usize> = wanted.iter().enumerate().map(spelt).collect::<Outcome<_>>()?;
    if let Some(open) = wanted.iter().position(|&size| size == -1) {
        shape[open] = x.len().checked_div(len(&shape)?).unwrap_or(0);
    }
    x.reshape(&shape)
}

pub fn flatten<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, axis) = (node.input(0)?, node.int("axis", 1)?);
    let (shape, axis) = (x.shape(), if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
    x.reshape(&[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

pub fn squeeze<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, shape) = (node.input(0)?, node.input(0)?.shape());
    let axes: Vec<usize> = match node.operand("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes.iter().map(|&axis| x.axis(axis)).collect::<Outcome<_>>()?,
        None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
    };
    x.reshape(&Vec::from_iter(
        (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]),
    ))
}

pub fn unsqueeze<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, axes) = (
        node.input(0)?,
        node.operand("axes", 1)?
            .filter(|axes| axes.len() <= MAX_RANK)
            .ok_or("it has no sound axes")?,
    );
    let mut places =
        axes.iter().map(|&axis| index(axis, x.rank() + axes.len())).collect::<Outcome<Vec<_>>>()?;
    places.sort_unstable();
    places.into_iter().try_fold(x, |x, axis| x.respan(axis..axis, &[1]))
}

pub fn transpose<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    x.permute(
        &node
            .ints("perm")?
            .map_or_else(|| Ok((0..x.rank()).rev().collect()), |order| sizes(order, 0))?,
    )
}

pub fn split<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let x = node.input(0)?;
    let (axis, parts) = (x.axis(node.int("axis", 0)?)?, node.wanted.len());
    let (whole, each) = (x.shape()[axis], x.shape()[axis].div_ceil(parts));
    let widths = match node.operand("split", 1)? {
        Some(widths) => sizes(&widths, 0)?,
        None if node.opset >= 18 => {
            (0..parts).map(|part| each.min(whole.saturating_sub(part * each))).collect()
        }
        None => vec![each; parts],
    };
    if widths.iter().sum::<usize>() != whole
        || widths.len() != parts
        || node.int("num_outputs", parts as i64)? != parts as i64
    {
        return Err(format!("its parts do not make up {whole}"));
    }
    let starts = widths.iter().scan(0, |end, width| Some(std::mem::replace(end, *end + width)));
    starts.zip(&widths).map(|(start, &width)| x.slice(axis, start, width)).collect()
}

pub fn expand<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    x.expand(&broadcast(&x.shape(), &sizes(&listed(node.input(1)?)?, 0)?)?)
}

/// Each element of an axis, or the whole axis, so many times over.
pub fn repeated(x: Value<'_>, axis: usize, times: usize, is_each: bool) -> Outcome<Value<'_>> {
    let size = x.shape()[axis];
    let apart = x.respan(axis..axis + 1, &if is_each { [size, 1] } else { [1, size] })?;
    let mut shape = apart.shape();
    shape[axis + usize::from(is_each)] = times;
    apart.expand(&shape)?.respan(axis..axis + 2, &[size * times])
}

pub fn tile<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, repeats) = (node.input(0)?, sizes(&listed(node.input(1)?)?, 0)?);
    if repeats.len() != x.rank() {
        return Err("it needs a count for each axis".into());
    }
    repeats.into_iter().enumerate().try_fold(x, |x, (axis, times)| repeated(x, axis, times, false))
}

pub fn depth_to_space<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, block) = (node.input(0)?, size(node.required("blocksize")?, 1)?);
    let [images, channels, rows, columns] = x.sizes()?;
    let left = channels / (block * block);
    let spread = match node.word("mode", "DCR")? {
        "DCR" => x.respan(1..2, &[block, block, left])?.permute(&[0, 3, 4, 1, 5, 2])?,
        _ => x.respan(1..2, &[left, block, block])?.permute(&[0, 1, 4, 2, 5, 3])?,
    };
    spread.reshape(&[images, left, rows * block, columns * block])
}

pub fn space_to_depth<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, block) = (node.input(0)?, size(node.required("blocksize")?, 1)?);
    let [_, channels, rows, columns] = x.sizes()?;
    let blocks = x.respan(2..4, &[rows / block, block, columns / block, block])?;
    blocks.permute(&[0, 3, 5, 1, 2, 4])?.respan(1..4, &[block * block * channels])
}
