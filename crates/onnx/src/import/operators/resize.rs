//! Resizing, one axis at a time, as weighted sums of neighbours.

use super::shapes::repeated;
use crate::element::Element;
use crate::import::Outcome;
use crate::import::node::{Node, size};
use crate::import::value::Value;

const MAX_TAPS: f64 = 256.0;

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f64,
    /// The part that is cropped, from 0 to 1.
    region: [f64; 2],
}

pub fn resize<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let mapping = node.word(
        "coordinate_transformation_mode",
        if node.opset < 11 { "asymmetric" } else { "half_pixel" },
    )?;
    let (mut x, mut outside) = (node.input(0)?, None::<Value<'g>>);
    for stretch in stretches(node, mapping)? {
        node.graph.spend(stretch.to)?;
        let sources =
            Vec::from_iter((0..stretch.to).map(|place| stretch.source(mapping, place as f64)));
        x = match node.word("mode", "nearest")? {
            _ if stretch.to == stretch.from
                && sources.iter().enumerate().all(|(place, &source)| source == place as f64) =>
            {
                x
            }
            "nearest" => nearest(node, x, stretch, &sources)?,
            mode => blended(node, x, stretch, &sources, mode == "cubic")?,
        };
        if mapping == "tf_crop_and_resize" {
            let is_off = |place: usize| {
                f64::from(!(0.0..=stretch.from as f64 - 1.0).contains(&sources[place]))
            };
            let own = node.graph.table(Element::BOOL, &stretch.along(x), is_off)?;
            outside = Some(outside.map_or(Ok(own), |others| others.or(own))?);
        }
    }
    outside
        .map_or(Ok(x), |outside| outside.not()?.choose(x, node.float("extrapolation_value", 0.0)?))
}

fn stretches(node: &Node<'_, '_>, mapping: &str) -> Outcome<Vec<Stretch>> {
    let x = node.input(0)?;
    let numbers = |at: usize| {
        node.optional(at).filter(|given| given.len() > 0).map(Value::numbers).transpose()
    };
    let axes = node.ints("axes")?.map_or_else(
        || Ok((0..x.rank()).collect()),
        |axes| axes.iter().map(|&axis| x.axis(axis)).collect::<Outcome<Vec<_>>>(),
    )?;
    let (count, from) =
        (axes.len(), Vec::from_iter(axes.iter().map(|&axis| x.shape()[axis] as f64)));
    let scales = node
        .floats("scales")?
        .map_or_else(|| numbers(if node.opset < 11 { 1 } else { 2 }), |scales| Ok(Some(scales)))?;
    let is_cropped = mapping == "tf_crop_and_resize";
    let targets: Vec<(f64, f64)> = match (scales, numbers(3)?) {
        // Runtimes multiply in f32, where 0.7 of 10 is 7.
        (Some(scales), None) if scales.len() == count && !is_cropped => from
            .iter()
            .zip(scales)
            .map(|(&from, scale)| (scale, (from as f32 * scale as f32).into()))
            .collect(),
        (None, Some(sizes)) if sizes.len() == count => {
            let scales = || sizes.iter().zip(&from).map(|(to, from)| to / from);
            let common = match node.word("keep_aspect_ratio_policy", "stretch")? {
                "not_larger" => scales().reduce(f64::min),
                "not_smaller" => scales().reduce(f64::max),
                _ => None,
            };
            common.map_or_else(
                || scales().zip(sizes.clone()).collect(),
                |scale| from.iter().map(|from| (scale, (scale * from).round())).collect(),
            )
        }
        _ => return Err("it needs a size for each axis, or else a scale and no crop".into()),
    };
    let region = if is_cropped {
        numbers(1)?.filter(|region| region.len() == 2 * count).ok_or("it has no region to crop")?
    } else {
        vec![0.0; 2 * count]
    };
    let stretch = |(at, (scale, to)): (usize, (f64, f64))| {
        let is_sound =
            x.len() > 0 && (node.opset > 10 || scale >= 1.0) && !axes[..at].contains(&axes[at]);
        let to = size(to as i64, 1)
            .ok()
            .filter(|_| is_sound)
            .ok_or_else(|| format!("it cannot scale by {scale}"))?;
        Ok(Stretch {
            axis: axes[at],
            from: from[at] as usize,
            to,
            scale,
            region: [region[at], region[at + count]],
        })
    };
    targets.into_iter().enumerate().map(stretch).collect()
}

impl Stretch {
    /// The shape of a vector that lies along the axis.
    fn along(&self, x: Value<'_>) -> Vec<usize> {
        (self.axis..x.rank()).map(|axis| if axis == self.axis { self.to } else { 1 }).collect()
    }

    /// Where a place of the output lies in the input.
    fn source(&self, mapping: &str, place: f64) -> f64 {
        let (from, scale, [start, end]) = (self.from as f64, self.scale, self.region);
        let (unrounded, centred) = (scale * from, (place + 0.5) / scale - 0.5);
        match mapping {
            "asymmetric" => place / scale,
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "align_corners" => place * (from - 1.0) / (unrounded - 1.0),
            "half_pixel_symmetric" => centred + from / 2.0 * (1.0 - self.to as f64 / unrounded),
            "tf_crop_and_resize" if self.to == 1 => f64::midpoint(start, end) * (from - 1.0),
            "tf_crop_and_resize" => {
                (from - 1.0) * (start + place * (end - start) / (self.to as f64 - 1.0))
            }
            _ => centred,
        }
    }

    fn within(&self, place: f64) -> usize {
        (place as usize).min(self.from - 1)
    }
}

fn nearest<'g>(
    node: &Node<'_, 'g>,
    x: Value<'g>,
    stretch: Stretch,
    sources: &[f64],
) -> Outcome<Value<'g>> {
    let round: fn(f64) -> f64 = match node
        .word("nearest_mode", if node.opset < 11 { "floor" } else { "round_prefer_floor" })?
    {
        "floor" => f64::floor,
        "ceil" => f64::ceil,
        "round_prefer_ceil" => |source| (source + 0.5).floor(),
        _ => |source| (source - 0.5).ceil(),
    };
    // In f32, so that what should be a tie is one.
    let places =
        Vec::from_iter(sources.iter().map(|&source| stretch.within(round((source as f32).into()))));
    let times = stretch.to / stretch.from;
    match stretch.to == times * stretch.from
        && places.iter().enumerate().all(|(at, &place)| place == at / times)
    {
        true => repeated(x, stretch.axis, times, true),
        false => x.take_known(stretch.axis, places),
    }
}

fn blended<'g>(
    node: &Node<'_, 'g>,
    x: Value<'g>,
    stretch: Stretch,
    sources: &[f64],
    is_cubic: bool,
) -> Outcome<Value<'g>> {
    let (a, excludes) = (node.float("cubic_coeff_a", -0.75)?, node.flag("exclude_outside")?);
    let narrowing = if node.flag("antialias")? { stretch.scale.min(1.0) } else { 1.0 };
    let filter = |distance: f64| match (distance * narrowing).abs() {
        d if !is_cubic => (1.0 - d).max(0.0),
        d @ ..=1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        d @ ..2.0 => a * (((d - 5.0) * d + 8.0) * d - 4.0),
        _ => 0.0,
    };
    let radius = (if is_cubic { 2.0 } else { 1.0 } / narrowing).ceil();
    if !x.is_float() || 2.0 * radius > MAX_TAPS {
        return Err(format!("it blends {}, over {} neighbours", x.element(), 2.0 * radius));
    }
    let taps = 0..2 * radius as usize;
    node.graph.spend(taps.len() * sources.len())?;
    let neighbour = |source: f64, tap: usize| source.floor() + 1.0 - radius + tap as f64;
    let weight = |source: f64, tap: usize| {
        let place = neighbour(source, tap);
        if excludes && !(0.0..stretch.from as f64).contains(&place) {
            0.0
        } else {
            filter(place - source)
        }
    };
    let totals = Vec::from_iter(
        sources.iter().map(|&source| taps.clone().map(|tap| weight(source, tap)).sum::<f64>()),
    );
    let term = |tap: usize| {
        let weights = node
            .graph
            .table(x.element(), &stretch.along(x), |at| weight(sources[at], tap) / totals[at])?;
        x.take_known(
            stretch.axis,
            sources.iter().map(|&source| stretch.within(neighbour(source, tap))).collect(),
        )?
        .mul(weights)
    };
    taps.clone().skip(1).try_fold(term(0)?, |sum, tap| sum.add(term(tap)?))
}
