//! The operators of transformers.

use fathomer_model::{Layer, Unary};

use super::Many;
use super::shapes::repeated;
use crate::element::Element;
use crate::import::node::{Node, size};
use crate::import::value::{Operand, Value};
use crate::import::{Outcome, recognise};

/// As `[batch, heads, length, width]`.
fn by_head<'g>(node: &Node<'_, 'g>, x: Value<'g>, heads: &str) -> Outcome<Value<'g>> {
    let Ok([_, _, all]) = x.sizes() else { return x.sizes::<4>().map(|_| x) };
    let heads = size(node.required(heads)?, 1)?;
    x.respan(2..3, &[heads, all / heads])?.moved(2, 1)
}

/// With as many axes as `like`.
fn joined<'g>(x: Value<'g>, like: Value<'g>) -> Outcome<Value<'g>> {
    let [_, heads, _, width] = x.sizes()?;
    if like.rank() == 4 { Ok(x) } else { x.moved(1, 2)?.respan(2..4, &[heads * width]) }
}

pub fn attention<'g>(node: &Node<'_, 'g>) -> Many<'g> {
    let query = by_head(node, node.input(0)?, "q_num_heads")?;
    let with_past = |at: usize| {
        Value::concat(
            &Vec::from_iter(node.optional(at + 3).into_iter().chain([by_head(
                node,
                node.input(at)?,
                "kv_num_heads",
            )?])),
            2,
        )
    };
    let (keys, values, [_, heads, length, width]) = (with_past(1)?, with_past(2)?, query.sizes()?);
    let ([_, shared, seen, _], cap) =
        (keys.sizes::<4>().and(values.sizes::<4>())?, node.float("softcap", 0.0)?);
    let for_each_head = |x| repeated(x, 1, heads / shared.max(1), true);
    let scaled = query
        .matmul(for_each_head(keys)?.transposed()?)?
        .mul(node.float("scale", (width as f64).sqrt().recip())?)?;
    let capped = if cap > 0.0 { scaled.div(cap)?.unary(Unary::Tanh)?.mul(cap)? } else { scaled };
    let masked = masks(node, [length, seen])?.into_iter().try_fold(capped, Value::add)?;
    let weights = masked.then(Layer::Softmax { axis: 3 }, &[])?;
    let shown = [scaled, capped, masked, weights][node.int("qk_matmul_output_mode", 0)? as usize];
    Ok(vec![
        joined(recognise::product(weights, for_each_head(values)?)?, node.input(0)?)?,
        keys,
        values,
        shown,
    ])
}

/// All that is added to the scores.
fn masks<'g>(node: &Node<'_, 'g>, [length, seen]: [usize; 2]) -> Many<'g> {
    let hiding =
        |is_seen: Value<'g>| is_seen.choose(0.0.beside(node.input(0)?)?, f64::NEG_INFINITY);
    let mut masks = Vec::new();
    if let Some(mask) = node.optional(3) {
        let mask = if mask.element() == Element::BOOL { hiding(mask)? } else { mask };
        let lacking =
            if node.opset < 24 { 0 } else { seen.saturating_sub(mask.shape()[mask.axis(-1)?]) };
        masks.push(mask.pad(&[[0, lacking]], f64::NEG_INFINITY)?);
    }
    if node.flag("is_causal")? {
        let past = node.optional(4).map_or(Ok([0; 4]), Value::sizes)?[2];
        masks.push(hiding(node.graph.table(Element::BOOL, &[length, seen], |at| {
            f64::from(at % seen <= at / seen + past)
        })?)?);
    }
    if let Some(lengths) = node.optional(6) {
        let places = node.graph.table(Element::INT64, &[seen], |at| at as f64)?;
        masks.push(hiding(places.is_below(lengths.reshape(&[lengths.len(), 1, 1, 1])?)?)?);
    }
    Ok(masks)
}

pub fn rotary<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = by_head(node, node.input(0)?, "num_heads")?;
    let (width, is_interleaved) = (x.shape()[3], node.flag("interleaved")?);
    let half = Some(size(node.int("rotary_embedding_dim", 0)?, 0)?)
        .filter(|&turned| turned > 0)
        .unwrap_or(width)
        / 2;
    let angles = |at: usize| {
        let all = node.optional(3).map_or(node.input(at), |positions| {
            node.input(at)?.sizes::<2>().and(node.input(at))?.take(0, positions)
        })?;
        all.sizes::<3>().and(all.slice(2, 0, half))?.respan(1..1, &[1])
    };
    let part = |second: usize| {
        if is_interleaved { x.strided(3, second, 2, half) } else { x.slice(3, second * half, half) }
    };
    let (cos, sin, a, b) = (angles(1)?, angles(2)?, part(0)?, part(1)?);
    let turned = [a.mul(cos)?.sub(b.mul(sin)?)?, a.mul(sin)?.add(b.mul(cos)?)?];
    let turned =
        Value::stack(&turned, if is_interleaved { 4 } else { 3 })?.respan(3..5, &[2 * half])?;
    joined(
        Value::concat(&[turned, x.slice(3, 2 * half, width.saturating_sub(2 * half))?], 3)?,
        node.input(0)?,
    )
}
