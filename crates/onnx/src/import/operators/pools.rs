//! Pooling. What the model's layers cannot do is put together from each tap's slice.

use fathomer_model::{Layer, Reduction};

use super::Many;
use super::windows::{Slide, as_image, slides, window};
use crate::element::Element;
use crate::import::Outcome;
use crate::import::fold::strides;
use crate::import::graph::len;
use crate::import::node::Node;
use crate::import::value::Value;

const MAX_TAPS: usize = 4096;

fn is_plain(slides: &[Slide]) -> bool {
    slides.len() <= 2 && slides.iter().all(|slide| slide.dilation == 1)
}

fn pooled<'g>(
    x: Value<'g>,
    slides: &[Slide],
    layer: fn(fathomer_model::Window) -> Layer,
    padding: f64,
) -> Outcome<Value<'g>> {
    as_image(x, slides, |x, slides| {
        let (x, window) = window(x, slides, |slide| 2 * slide.pads[0] <= slide.size, padding)?;
        x.then(layer(window), &[])
    })
}

/// What each tap of the window sees, in row-major order.
fn taps<'g>(x: Value<'g>, slides: &[Slide], padding: f64) -> Many<'g> {
    if len(&Vec::from_iter(slides.iter().map(|slide| slide.size)))? > MAX_TAPS {
        return Err(format!("its window has over {MAX_TAPS} taps"));
    }
    let padded = x.pad(&Vec::from_iter(slides.iter().map(Slide::reach)), padding)?;
    slides.iter().enumerate().try_fold(vec![padded], |seen, (at, slide)| {
        let along = |x: Value<'g>| {
            (0..slide.size).map(move |tap| {
                x.strided(at + 2, tap * slide.dilation, slide.stride, slide.positions)
            })
        };
        seen.into_iter().flat_map(along).collect()
    })
}

pub fn maximum<'g>(node: &Node<'_, 'g>) -> Many<'g> {
    let (x, shape) = (node.input(0)?, node.input(0)?.shape());
    let (slides, floats) =
        (slides(node, x, None)?, if x.is_float() { x } else { x.cast(Element::FLOAT)? });
    if is_plain(&slides) && !node.wants(1) {
        return Ok(vec![
            pooled(floats, &slides, Layer::MaxPool2d, f64::NEG_INFINITY)?.cast(x.element())?,
        ]);
    }
    let (own, plane, is_by_column) =
        (strides(&shape), strides(&shape)[1], node.flag("storage_order")?);
    let by_column = |flat: usize| {
        (2..shape.len())
            .rev()
            .fold(0, |place, axis| place * shape[axis] + flat / own[axis] % shape[axis])
    };
    let number = |flat: usize| if is_by_column { flat / plane * plane + by_column(flat) } else { flat } as f64;
    let seen = taps(floats, &slides, f64::NEG_INFINITY)?;
    let places = if node.wants(1) {
        taps(node.graph.table(Element::INT64, &shape, number)?, &slides, -1.0)?
    } else {
        seen.clone()
    };
    let (best, place) = seen.iter().zip(&places).skip(1).try_fold(
        (seen[0], places[0]),
        |(best, place), (&next, &other)| {
            Outcome::Ok((best.max(next)?, best.is_below(next)?.choose(other, place)?))
        },
    )?;
    Ok(vec![best.cast(x.element())?, place])
}

pub fn average<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, counts_padding) = (node.input(0)?, node.flag("count_include_pad")?);
    let slides = slides(node, x, None)?;
    let mean = match is_plain(&slides) {
        true => pooled(x, &slides, Layer::AvgPool2d, 0.0)?,
        false => {
            let seen = taps(x, &slides, 0.0)?;
            seen[1..].iter().try_fold(seen[0], |sum, &next| sum.add(next))?.div(seen.len() as f64)?
        }
    };
    // That divides by all taps, of which some may not count.
    let share = |slide: &Slide, position: usize| {
        let [before, after] = slide.pads;
        let [from, to] = if counts_padding {
            [0, before + slide.extent + after]
        } else {
            [before, before + slide.extent]
        };
        let below = |place: usize| {
            place.saturating_sub(position * slide.stride).div_ceil(slide.dilation).min(slide.size)
        };
        (below(to) - below(from)) as f64 / slide.size as f64
    };
    let (shape, steps) = (&mean.shape()[2..], strides(&mean.shape()[2..]));
    let factor = |flat: usize| {
        (0..shape.len())
            .map(|at| share(&slides[at], flat / steps[at] % shape[at]))
            .product::<f64>()
            .recip()
    };
    let factors = node.graph.table(mean.element(), shape, factor)?;
    factors.uniform().map_or_else(|| mean.mul(factors), |factor| mean.scaled(factor))
}

pub fn global<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let axes = Vec::from_iter(2..x.rank());
    if node.operator == "GlobalMaxPool" {
        x.maximum(&axes)
    } else {
        x.reduce(Reduction::Mean, &axes)
    }
}
