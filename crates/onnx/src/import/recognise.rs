//! Finds the layers that exporters write out in parts, so that each framework gets its fused call.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use fathomer_model::{Binary, Layer, Reduction, Unary};

use super::Outcome;
use super::node::shortest;
use super::value::{Operand, Value, broadcast};
use crate::element::Element;

/// Exporters round their constants, but never by this much.
const ROUNDING: f64 = 2e-6;
/// Adding any real score to this leaves it as it is.
const HIDDEN: f64 = -1e30;

/// The layer that a sum, product or quotient completes, or else that value itself.
pub fn arithmetic(value: Value<'_>) -> Value<'_> {
    let found = || {
        biased(value)
            .or_else(|| normalised(value))
            .or_else(|| affine(value))
            .or_else(|| activation(value))
    };
    let is_possible = value.element() == Element::FLOAT && !value.is_constant();
    is_possible
        .then(found)
        .flatten()
        .filter(|layer| layer.shape() == value.shape())
        .unwrap_or(value)
}

fn operands(value: Value<'_>, function: Binary) -> Option<[Value<'_>; 2]> {
    (value.node().layer() == Some(&Layer::Binary(function)))
        .then(|| [value.input(0), value.input(1)])
}

/// In both orders.
fn either(value: Value<'_>, function: Binary) -> impl Iterator<Item = [Value<'_>; 2]> {
    operands(value, function).into_iter().flat_map(|[a, b]| [[a, b], [b, a]])
}

fn argument(value: Value<'_>, function: Unary) -> Option<Value<'_>> {
    (value.node().layer() == Some(&Layer::Unary(function))).then(|| value.input(0))
}

fn scalar(value: Value<'_>) -> Option<f64> {
    (value.len() == 1).then(|| value.uniform())?
}

fn is_near(number: Option<f64>, wanted: f64) -> bool {
    number.is_some_and(|number| (number / wanted - 1.0).abs() < ROUNDING)
}

/// What is multiplied or divided by a number, and the factor.
fn scaled(value: Value<'_>) -> Option<(Value<'_>, f64)> {
    let quotient = operands(value, Binary::Divide)
        .and_then(|[x, divisor]| Some((x, scalar(divisor)?.recip())));
    let found = either(value, Binary::Multiply)
        .find_map(|[x, factor]| Some((x, scalar(factor)?)))
        .or(quotient);
    found.filter(|(x, _)| x.shape() == value.shape())
}

fn times(value: Value<'_>, factor: f64) -> Option<Value<'_>> {
    scaled(value).filter(|&(_, found)| is_near(Some(found), factor)).map(|(x, _)| x)
}

/// As a vector, if it has one value for each place of the other's last axis.
fn along_last<'g>(vector: Value<'g>, other: Value<'g>) -> Option<Value<'g>> {
    let width = *other.shape().last()?;
    (vector.is_constant() && vector.len() == width && vector.shape().last() == Some(&width))
        .then(|| vector.reshape(&[width]).ok())?
}

fn biased(value: Value<'_>) -> Option<Value<'_>> {
    either(value, Binary::Add).find_map(|[product, bias]| {
        let node = product.node();
        let is_bare =
            node.layer() == Some(&Layer::Linear) && node.inputs.len() == 2 && !node.is_shared.get();
        let bias = along_last(bias, product).filter(|_| is_bare)?;
        under(product, || product.input(0).then(Layer::Linear, &[product.input(1), bias]))
    })
}

/// Makes a layer with the path of one of its parts.
fn under<'g>(part: Value<'g>, make: impl FnOnce() -> Outcome<Value<'g>>) -> Option<Value<'g>> {
    let outer = part.graph.path.replace(part.node().path.clone());
    let made = make().ok();
    part.graph.path.replace(outer);
    made
}

/// What a value is the mean of, over the last axis.
fn averaged(value: Value<'_>) -> Option<Value<'_>> {
    let reduced = matches!(value.node().layer()?, Layer::Reshape(_)).then(|| value.input(0))?;
    let x = reduced.node().layer().map(|_| reduced.input(0))?;
    let last = vec![x.axis(-1).ok()?];
    let is_kept = value.shape() == x.kept(&last);
    (is_kept
        && reduced.node().layer()
            == Some(&Layer::Reduce { reduction: Reduction::Mean, axes: last }))
    .then_some(x)
}

fn normalised(value: Value<'_>) -> Option<Value<'_>> {
    let by_inverse = either(value, Binary::Multiply).find_map(|[centred, inverse]| {
        operands(inverse, Binary::Divide)
            .filter(|&[one, _]| scalar(one) == Some(1.0))
            .map(|[_, deviation]| [centred, deviation])
    });
    let [centred, deviation] = operands(value, Binary::Divide).or(by_inverse)?;
    let [x, mean] = operands(centred, Binary::Subtract)?;
    let (variance, epsilon) = either(argument(deviation, Unary::Sqrt)?, Binary::Add)
        .find_map(|[variance, epsilon]| Some((variance, scalar(epsilon)?)))?;
    (averaged(mean)? == x && argument(averaged(variance)?, Unary::Square)? == centred)
        .then_some(())?;
    let filled = |number| x.graph.filled(Element::FLOAT, &x.shape()[x.rank() - 1..], number).ok();
    x.then(Layer::LayerNorm { epsilon: shortest(epsilon) }, &[filled(1.0)?, filled(0.0)?]).ok()
}

/// A layer norm takes in the scale and the shift that follow it.
fn affine(value: Value<'_>) -> Option<Value<'_>> {
    [(Binary::Multiply, true), (Binary::Add, false)].into_iter().find_map(|(function, is_scale)| {
        either(value, function).find_map(|[norm, vector]| {
            let node = norm.node();
            let layer = node.layer().filter(|layer| {
                matches!(layer, Layer::LayerNorm { .. }) && !node.is_shared.get()
            })?;
            let is_free = norm.input(2).uniform() == Some(0.0)
                && (!is_scale || norm.input(1).uniform() == Some(1.0));
            let vector = along_last(vector, norm).filter(|_| is_free)?;
            let state = if is_scale { [vector, norm.input(2)] } else { [norm.input(1), vector] };
            under(norm, || norm.input(0).then(layer.clone(), &state))
        })
    })
}

fn activation(value: Value<'_>) -> Option<Value<'_>> {
    either(value, Binary::Multiply).find_map(|[a, b]| {
        let mut gates =
            [(Unary::Sigmoid, Unary::Silu), (Unary::HardSigmoid, Unary::HardSwish)].into_iter();
        let gated =
            gates.find(|&(gate, _)| argument(b, gate) == Some(a)).map(|(_, whole)| (a, whole));
        let mut orders =
            either(a, Binary::Multiply).flat_map(|[c, d]| [[b, c, d], [c, b, d], [c, d, b]]);
        let (x, function) = gated.or_else(|| orders.find_map(gelu))?;
        x.unary(function).ok()
    })
}

fn gelu([x, half, gate]: [Value<'_>; 3]) -> Option<(Value<'_>, Unary)> {
    let [curve, _] = either(gate, Binary::Add)
        .find(|&[_, one]| scalar(one) == Some(1.0) && scalar(half) == Some(0.5))?;
    if let Some(inner) = argument(curve, Unary::Erf) {
        return (times(inner, FRAC_1_SQRT_2)? == x).then_some((x, Unary::Gelu));
    }
    let is_cube = |cube| {
        either(cube, Binary::Multiply)
            .any(|[square, last]| last == x && argument(square, Unary::Square) == Some(x))
    };
    let mut terms = either(times(argument(curve, Unary::Tanh)?, FRAC_2_PI.sqrt())?, Binary::Add);
    terms
        .any(|[first, second]| first == x && times(second, 0.044_715).is_some_and(is_cube))
        .then_some((x, Unary::GeluTanh))
}

/// The product of two values, as attention if that is what it completes.
pub fn product<'g>(left: Value<'g>, right: Value<'g>) -> Outcome<Value<'g>> {
    let plain = left.matmul(right)?;
    Ok(attention(left, right).filter(|found| found.shape() == plain.shape()).unwrap_or(plain))
}

fn attention<'g>(weights: Value<'g>, values: Value<'g>) -> Option<Value<'g>> {
    // PyTorch gives zeros to a query that sees no key, and those are the only rows that are not numbers.
    let is_guarded = weights.node().layer() == Some(&Layer::Where)
        && scalar(weights.input(1)) == Some(0.0)
        && weights.input(0).node().layer() == Some(&Layer::Where)
        && [0, 1].into_iter().all(|at| {
            operands(weights.input(0).input(0), Binary::Equal)
                .is_some_and(|both| both[at] == weights.input(2))
        })
        && [1, 2].map(|at| scalar(weights.input(0).input(at))) == [Some(0.0), Some(1.0)];
    let softmax = if is_guarded { weights.input(2) } else { weights };
    let is_last =
        softmax.node().layer() == Some(&Layer::Softmax { axis: softmax.rank().checked_sub(1)? });
    if !is_last
        || weights.node().is_shared.get()
        || !(3..=4).contains(&softmax.rank())
        || values.rank() != softmax.rank()
    {
        return None;
    }
    let (product, scale, mask) = scores(softmax.input(0), 0)?;
    let unscaled = |value| scaled(value).unwrap_or((value, 1.0));
    let [(query, own), (keys, others)] = [0, 1].map(|at| unscaled(product.input(at)));
    let factor = scale * own * others * (*query.shape().last()? as f64).sqrt();
    let make = || {
        let query = if is_near(Some(factor), 1.0) { query } else { query.mul(factor)? };
        let mut others = vec![untransposed(keys)?.with_rank(4)?, values.with_rank(4)?];
        others.extend(mask.map(|mask| mask.with_rank(4)).transpose()?);
        let attended =
            query.with_rank(4)?.then(Layer::Attention { causal: false, dropout: 0.0 }, &others)?;
        let attended = attended.reshape(&attended.shape()[4 - softmax.rank()..])?;
        if is_guarded { attended.equals(attended)?.choose(attended, 0.0) } else { Ok(attended) }
    };
    make().ok()
}

/// As a product of two matrices, its factor, and what is added to that.
fn scores<'g>(value: Value<'g>, depth: usize) -> Option<(Value<'g>, f64, Option<Value<'g>>)> {
    let node = value.node();
    if depth > 4 || node.is_shared.get() {
        return None;
    }
    // `mask` is given what is added already.
    let masked = |inner: Value<'g>, mask: &dyn Fn(Option<Value<'g>>) -> Outcome<Value<'g>>| {
        let (product, scale, earlier) = scores(inner, depth + 1)?;
        let mask = mask(earlier).ok()?;
        (broadcast(&mask.shape(), &product.shape()).ok()? == product.shape()).then_some((
            product,
            scale,
            Some(mask),
        ))
    };
    match node.layer()? {
        Layer::MatMul => Some((value, 1.0, None)),
        Layer::Binary(Binary::Add) => either(value, Binary::Add).find_map(|[inner, mask]| {
            masked(inner, &|earlier| earlier.map_or(Ok(mask), |earlier| earlier.add(mask)))
        }),
        Layer::Where => [(1, 2), (2, 1)].into_iter().find_map(|(kept, hidden)| {
            let low = value.input(hidden).uniform().filter(|&low| low <= HIDDEN)?;
            masked(value.input(kept), &|earlier| {
                let (seen, low) =
                    (earlier.map_or_else(|| 0.0.beside(value), Ok)?, low.beside(value)?);
                if kept == 1 {
                    value.input(0).choose(seen, low)
                } else {
                    value.input(0).choose(low, seen)
                }
            })
        }),
        _ => {
            let (inner, factor) = scaled(value)?;
            let (product, scale, mask) = scores(inner, depth + 1)?;
            Some((product, scale * factor, mask.map(|mask| mask.mul(factor)).transpose().ok()?))
        }
    }
}

/// PyTorch transposes keys as a stack of matrices, between two reshapes.
fn untransposed(keys: Value<'_>) -> Outcome<Value<'_>> {
    let plain = keys.transposed()?;
    let is_stack = matches!(keys.node().layer(), Some(Layer::Reshape(_)))
        && keys.input(0).node().layer() == Some(&Layer::Permute(vec![0, 2, 1]));
    if is_stack && keys.shape().ends_with(&keys.input(0).shape()[1..]) {
        keys.input(0).input(0).reshape(&plain.shape())
    } else {
        Ok(plain)
    }
}
