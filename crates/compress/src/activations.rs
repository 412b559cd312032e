//! The ranges of a layer's activations on some data, and the layers that round them.

use std::collections::{BTreeMap, HashMap};

use fathomer_model::{
    Editor, Entry, INFER, Layer, Levels, Model, ModelError, NodeId, Role, Unary, Value,
};
use fathomer_tensor::{Tensor, Tensors};
use serde::{Deserialize, Serialize};

use crate::norms::norm_after;
use crate::prune::floats;
use crate::{Coding, Compressed, Probe, Target, targets};

/// The ends of a range that are tried, each this share of the one before.
const SHRINKING: f32 = 0.93;
const TRIES: i32 = 40;

/// From `low` to `high` steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub step: f32,
    pub low: i32,
    pub high: i32,
}

/// A convolution's output is rounded too, as ONNX Runtime would otherwise do it in floats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounding {
    pub input: Grid,
    pub output: Option<Grid>,
}

/// Values with their counts. A bin is the upper half of a float's bits, so one pass serves any range.
#[derive(Clone, Debug, Default)]
struct Histogram(Vec<(f32, f64)>);

/// By the name of a weight: its layer's input, and a convolution's output.
#[derive(Default)]
pub struct Ranges(BTreeMap<String, Vec<Histogram>>);

impl Grid {
    pub(crate) fn is_sound(&self) -> bool {
        let fits = (-255..=0).contains(&self.low) && (0..=255).contains(&self.high);
        fits && (1..=255).contains(&(self.high - self.low))
            && self.step.is_normal()
            && self.step > 0.0
    }

    fn spanning([least, most]: [f32; 2], bits: u32) -> Self {
        let count = (1 << bits) - 1;
        let step =
            Some((most - least) / count as f32).filter(|step| step.is_normal()).unwrap_or(1.0);
        let low = ((least / step).round() as i32).clamp(-count, 0);
        Self { step, low, high: low + count }
    }
}

impl Histogram {
    fn of(counts: &[u64]) -> Self {
        let middle = |bin: usize| f32::from_bits((bin as u32) << 16 | 0x8000);
        let bins = counts
            .iter()
            .enumerate()
            .filter(|it| *it.1 > 0)
            .map(|(bin, &count)| (middle(bin), count as f64));
        // Zero is on every grid, and nothing can hold an infinity.
        Self(bins.filter(|it| it.0.is_normal()).collect())
    }

    /// The one with the least squared error, from rounding what lies within it and clipping the rest.
    fn grid(&self, bits: u32) -> Grid {
        let error = |ends: [f32; 2]| {
            let Grid { step, low, high } = Grid::spanning(ends, bits);
            let each = |&(value, count): &(f32, f64)| {
                let clipped = f64::from(value - value.clamp(low as f32 * step, high as f32 * step));
                count
                    * (clipped * clipped
                        + (f64::from(step).powi(2) / 12.0).min(f64::from(value).powi(2)))
            };
            self.0.iter().map(each).sum::<f64>()
        };
        let whole = [f32::min, f32::max].map(|outer| self.0.iter().map(|it| it.0).fold(0.0, outer));
        let mut ends = whole;
        for side in [1, 0, 1] {
            let tried = (0..TRIES).map(|times| {
                ends[side] = whole[side] * SHRINKING.powi(times);
                (error(ends), ends)
            });
            ends = tried.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(whole, |best| best.1);
        }
        Grid::spanning(ends, bits)
    }
}

/// Where a convolution's result is rounded: after its batch normalisation and its ReLU, if only they read it.
fn outlet(model: &Model, readers: &[Vec<NodeId>], conv: NodeId) -> NodeId {
    let last = norm_after(model, readers, conv).unwrap_or(conv);
    match readers[last.0][..] {
        [only] if model.node(only).layer == Layer::Unary(Unary::Relu) => only,
        _ => last,
    }
}

impl Ranges {
    /// Of those of some weights' layers that take part in inference.
    pub fn of<P: Probe>(
        of: &Compressed,
        is_wanted: impl Fn(&Target) -> bool,
        probe: &mut P,
    ) -> Result<Self, P::Error> {
        let (model, readers) = (&of.model, of.model.readers());
        let needed = model.nodes_of(model.entry(INFER)?);
        let mut taps = BTreeMap::<String, Vec<Value>>::new();
        for target in targets(model).into_iter().filter(is_wanted) {
            let Some(id) = target.product.filter(|id| needed.binary_search(id).is_ok()) else {
                continue;
            };
            let node = model.node(id);
            let output = (node.layer != Layer::Linear)
                .then(|| Value { node: outlet(model, &readers, id), index: 0 });
            taps.insert(target.weight, [node.inputs[0]].into_iter().chain(output).collect());
        }
        let name = |value: &Value| format!("{}.{}", value.node.0, value.index);
        let outputs =
            BTreeMap::from_iter(taps.values().flatten().map(|value| (name(value), *value)));
        let mut counts = HashMap::<String, Vec<u64>>::new();
        if !outputs.is_empty() {
            let entry = Entry {
                name: INFER.to_owned(),
                outputs: outputs.into_iter().collect(),
                loss: None,
                assignments: Vec::new(),
            };
            probe.watch(
                &Model { entries: vec![entry], ..model.clone() },
                &of.weights,
                &mut |outputs| {
                    for (name, tensor) in outputs {
                        let bins = counts.entry(name.clone()).or_insert_with(|| vec![0; 1 << 16]);
                        // Zeros are many, and counting into one bin again and again is slow.
                        floats(tensor)
                            .iter()
                            .filter(|&&it| it != 0.0)
                            .for_each(|it| bins[it.to_bits() as usize >> 16] += 1);
                    }
                },
            )?;
        }
        let histogram = |value: &Value| {
            counts.get(&name(value)).map(|it| Histogram::of(it)).unwrap_or_default()
        };
        Ok(Self(
            taps.into_iter()
                .map(|(weight, values)| (weight, values.iter().map(histogram).collect()))
                .collect(),
        ))
    }

    pub(crate) fn rounding(&self, weight: &str, bits: u32) -> Option<Rounding> {
        let both = self.0.get(weight)?;
        Some(Rounding {
            input: both[0].grid(bits),
            output: both.get(1).map(|output| output.grid(bits)),
        })
    }
}

/// Adds a layer that rounds a weight to its uniform levels, and the steps to the weights.
pub(crate) fn round_weight(
    editor: &mut Editor,
    (weight, name): (Value, &str),
    coding: &Coding,
    weights: &mut Tensors,
) -> Value {
    let Coding::Uniform { bits, steps } = coding else { return weight };
    let (name, shape) =
        (format!("{name}.steps"), if steps.len() == 1 { Vec::new() } else { vec![steps.len()] });
    weights.insert(name.clone(), Tensor::f32(&*shape, steps.clone()));
    let steps = editor.state(name, &shape, Role::Constant);
    editor.add(Layer::Quantise(Levels::symmetric(*bits)), &[weight, steps])
}

/// With layers that round the activations. `weigh` gets each piece of state, and gives what is used in its place.
pub(crate) fn rounded(
    Compressed { model, roundings, .. }: &Compressed,
    mut weigh: impl FnMut(&mut Editor, Value, &str) -> Value,
) -> Result<Model, ModelError> {
    let (readers, mut inputs, mut outputs) = (model.readers(), HashMap::new(), HashMap::new());
    for target in targets(model) {
        if let Some((id, rounding)) = target.product.zip(roundings.get(&target.weight)) {
            inputs.insert(id, rounding.input);
            outputs.extend(rounding.output.map(|grid| (outlet(model, &readers, id), grid)));
        }
    }
    let mut made = Vec::<(Value, Grid, Value)>::new();
    let mut round = |editor: &mut Editor, value: Value, grid: Grid| {
        let known =
            made.iter().find(|it| (it.0 == value || it.2 == value) && it.1 == grid).map(|it| it.2);
        known.unwrap_or_else(|| {
            let (step, levels) = (
                editor.number(grid.step.into()),
                Levels { low: grid.low, high: grid.high, axis: 0 },
            );
            made.push((value, grid, editor.add(Layer::Quantise(levels), &[value, step])));
            made[made.len() - 1].2
        })
    };
    model.edited(|editor, id, mut node| {
        if let Some(&grid) = inputs.get(&id) {
            node.inputs[0] = round(editor, node.inputs[0], grid);
        }
        let mut values = editor.keep(node);
        if let Layer::State(state) = model.node(id).layer {
            values[0] = weigh(editor, values[0], &model.state[state.0].name);
        } else if let Some(&grid) = outputs.get(&id) {
            values[0] = round(editor, values[0], grid);
        }
        values
    })
}
