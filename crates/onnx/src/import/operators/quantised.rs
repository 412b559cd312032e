//! Rounding to 8-bit integers and back. A pair of the two becomes one layer, which an engine can multiply in integers.

use fathomer_model::{Layer, Levels, Unary};

use crate::element::Element;
use crate::import::Outcome;
use crate::import::node::Node;
use crate::import::value::Value;

/// A node's scale or zero point: as one number or a vector, and lined up with its input.
fn lined_up<'g>(node: &Node<'_, 'g>, value: Value<'g>) -> Outcome<[Value<'g>; 2]> {
    if value.len() == 1 {
        return Ok([value.reshape(&[])?; 2]);
    }
    let x = node.input(0)?;
    let axis = x.axis(node.int("axis", 1)?)?;
    if value.shape() != [x.shape()[axis]] {
        return Err(format!("{:?} scales do not fit {:?}", value.shape(), x.shape()));
    }
    Ok([value, value.respan(1..1, &vec![1; x.rank() - axis - 1])?])
}

/// The zero point, if all channels have the same.
fn zero_point(node: &Node<'_, '_>) -> Outcome<Option<i32>> {
    let all = node.optional(2).map(Value::integers).transpose()?.unwrap_or_default();
    let first = all.first().copied().unwrap_or(0);
    Ok(all.iter().all(|&other| other == first).then_some(first as i32))
}

fn levels(node: &Node<'_, '_>, element: Element, zero: i32) -> Outcome<Levels> {
    let least = match element.integer() {
        Some((8, is_signed)) => {
            if is_signed {
                -128
            } else {
                0
            }
        }
        _ => return Err(format!("it rounds to {element}")),
    };
    let axis =
        if node.input(1)?.len() == 1 { 0 } else { node.input(0)?.axis(node.int("axis", 1)?)? };
    Ok(Levels { low: least - zero, high: (least + 255).saturating_sub(zero), axis })
}

pub fn quantise<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let named = Some(Element(node.int("output_dtype", 0)? as i32)).filter(|it| it.0 != 0);
    let element = node.optional(2).map(Value::element).or(named).unwrap_or(Element::UINT8);
    levels(node, element, 0)?;
    let ([steps, by], zero) = (
        lined_up(node, node.input(1)?)?,
        zero_point(node)?.ok_or("its channels differ in their zero points")?,
    );
    let rounded = node.input(0)?.then(Layer::Quantise(levels(node, element, zero)?), &[steps])?;
    let integers =
        rounded.div(by)?.add(f64::from(zero) + 0.5)?.unary(Unary::Floor)?.cast(element)?;
    node.graph.rounded.borrow_mut().insert(integers.id, rounded.id);
    Ok(integers)
}

pub fn dequantise<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, [steps, by]) = (node.input(0)?, lined_up(node, node.input(1)?)?);
    if x.element().integer().is_none() || steps.element() != Element::FLOAT {
        return Err(format!("it turns {} into {}", x.element(), steps.element()));
    }
    let zero = zero_point(node)?;
    let layer = zero.and_then(|zero| levels(node, x.element(), zero).ok()).map(Layer::Quantise);
    let known = node.graph.rounded.borrow().get(&x.id).map(|&id| node.graph.value(id));
    if let Some(rounded) = known.filter(|it| it.node().layer() == layer.as_ref()) {
        let own = rounded.input(1);
        if own == steps
            || own.is_constant() && steps.is_constant() && own.numbers()? == steps.numbers()?
        {
            return Ok(rounded);
        }
    }
    let mut floats = x.cast(Element::FLOAT)?;
    if zero != Some(0) {
        floats = floats.sub(lined_up(node, node.input(2)?)?[1].cast(Element::FLOAT)?)?;
    }
    let floats = floats.mul(by)?;
    // Rounding a weight again changes nothing, but tells that it lies on these levels.
    match layer.filter(|_| {
        x.is_constant() && steps.is_constant() && x.rank() > 1 && x.element() == Element::INT8
    }) {
        Some(layer) if steps.numbers()?.iter().all(|&step| (step as f32).is_normal()) => {
            floats.then(layer, &[steps])
        }
        _ => Ok(floats),
    }
}
