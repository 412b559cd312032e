//! The operators that normalise.

use fathomer_model::{Layer, LocalResponse, Reduction, Unary};

use super::Many;
use super::pointwise::{absolute, finite};
use crate::import::Outcome;
use crate::import::node::{Node, size};
use crate::import::value::Value;

fn epsilon(node: &Node<'_, '_>) -> Outcome<f64> {
    finite(node.float("epsilon", 1e-5)?)
}

/// The mean and the biased variance.
fn moments<'g>(x: Value<'g>, axes: &[usize]) -> Outcome<[Value<'g>; 2]> {
    let mean = x.reduce(Reduction::Mean, axes)?;
    Ok([mean, x.sub(mean)?.unary(Unary::Square)?.reduce(Reduction::Mean, axes)?])
}

fn standardised<'g>(
    node: &Node<'_, 'g>,
    x: Value<'g>,
    [mean, variance]: [Value<'g>; 2],
) -> Outcome<Value<'g>> {
    x.sub(mean)?.div(variance.add(epsilon(node)?)?.unary(Unary::Sqrt)?)
}

/// Lines a vector up with the second axis.
fn per_channel<'g>(vector: Value<'g>, x: Value<'g>) -> Outcome<Value<'g>> {
    vector.reshape(&Vec::from_iter(
        (1..x.rank()).map(|axis| if axis == 1 { vector.len() } else { 1 }),
    ))
}

/// By the node's second and third inputs.
fn scaled_and_shifted<'g>(node: &Node<'_, 'g>, x: Value<'g>) -> Outcome<Value<'g>> {
    x.mul(per_channel(node.input(1)?, x)?)?.add(per_channel(node.input(2)?, x)?)
}

pub fn batch<'g>(node: &Node<'_, 'g>) -> Many<'g> {
    let (x, kept) = (node.input(0)?, finite(node.float("momentum", 0.9)?)?);
    let state = [node.input(1)?, node.input(2)?, node.input(3)?, node.input(4)?];
    if node.flag("training_mode")? {
        let own = moments(x, &Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1)))?;
        let moved = |at: usize| {
            state[at + 2].mul(kept)?.add(own[at].reshape(&[own[at].len()])?.mul(1.0 - kept)?)
        };
        return Ok(vec![
            scaled_and_shifted(node, standardised(node, x, own)?)?,
            moved(0)?,
            moved(1)?,
        ]);
    }
    // Before opset 14, further outputs are what says that it trains.
    if node.opset < 14 && node.wanted.len() > 1 {
        return Err("it is in training mode".into());
    }
    Ok(vec![match state.iter().all(|tensor| tensor.is_constant()) {
        true => x.then(
            Layer::BatchNorm {
                epsilon: epsilon(node)?,
                momentum: ((1.0 - kept) * 1e7).round() / 1e7,
            },
            &state,
        )?,
        false => scaled_and_shifted(
            node,
            standardised(node, x, [per_channel(state[2], x)?, per_channel(state[3], x)?])?,
        )?,
    }])
}

pub fn layer<'g>(node: &Node<'_, 'g>) -> Many<'g> {
    let (x, scale) = (node.input(0)?, node.input(1)?);
    let (shape, axis) = (x.shape(), x.axis(node.int("axis", -1)?)?);
    let shift =
        node.optional(2).map_or_else(|| node.graph.filled(x.element(), &shape[axis..], 0.0), Ok)?;
    let (width, own) =
        (shape[axis..].iter().product(), moments(x, &Vec::from_iter(axis..x.rank()))?);
    let y = match [scale, shift].iter().all(|tensor| tensor.shape() == shape[axis..]) {
        true => {
            let state = [scale.reshape(&[width])?, shift.reshape(&[width])?];
            x.respan(axis..x.rank(), &[width])?
                .then(Layer::LayerNorm { epsilon: epsilon(node)? }, &state)?
                .reshape(&shape)?
        }
        false => standardised(node, x, own)?.mul(scale)?.add(shift)?,
    };
    let deviation = own[1].add(epsilon(node)?)?.unary(Unary::Sqrt)?;
    Ok(vec![y, own[0], node.graph.filled(x.element(), &[], 1.0)?.div(deviation)?])
}

pub fn root_mean_square<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let squares = x
        .mul(x)?
        .reduce(Reduction::Mean, &Vec::from_iter(x.axis(node.int("axis", -1)?)?..x.rank()))?;
    x.div(squares.add(epsilon(node)?)?.unary(Unary::Sqrt)?)?.mul(node.input(1)?)
}

pub fn group<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, shape) = (node.input(0)?, node.input(0)?.shape());
    let groups = size(node.int("num_groups", shape[x.axis(1)?] as i64)?, 1)?;
    let grouped =
        x.respan(1..x.rank(), &[groups, shape[1..].iter().product::<usize>() / groups])?;
    let y = standardised(node, grouped, moments(grouped, &[2])?)?;
    // Opset 18 has a scale for each group, and 21 one for each channel.
    if node.operator == "GroupNormalization" && node.opset < 21 {
        scaled_and_shifted(node, y)?.reshape(&shape)
    } else {
        scaled_and_shifted(node, y.reshape(&shape)?)
    }
}

pub fn unit_length<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let axes = &[x.axis(node.int("axis", -1)?)?];
    let length = match node.int("p", 2)? {
        1 => absolute(x)?.reduce(Reduction::Sum, axes)?,
        _ => x.mul(x)?.reduce(Reduction::Sum, axes)?.unary(Unary::Sqrt)?,
    };
    length.equals(0.0)?.choose(length, x.div(length)?)
}

pub fn local_response<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let setting = |name, default| finite(node.float(name, default)?);
    let norm = LocalResponse {
        size: size(node.required("size")?, 1)?,
        alpha: setting("alpha", 1e-4)?,
        beta: setting("beta", 0.75)?,
        offset: setting("bias", 1.0)?,
    };
    node.input(0)?.then(Layer::LocalResponseNorm(norm), &[])
}
