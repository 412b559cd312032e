//! What is asked about one case: the seeded inputs, and the quantities to compare.

use std::borrow::Cow;

use fathomer_backends::Fault;
use fathomer_model::{Dims, Entry, Init, Layer, Model, RandomKind, Role, State};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::compare::{Kind, Quantity};
use super::subject::{Question, loss_key};
use crate::{Case, Definition};

/// Losses drift apart after a few steps even between correct runs.
pub(super) const STEPS: usize = 3;
/// How far a later trial's weights lie from the case's: enough to put other ReLUs on their edge.
const TRIAL_DISTANCE: f32 = 1e-3;

/// The rounding of a model that rounds to levels. Its last bits decide between two levels too
/// seldom for nudges of their size to show what follows, and nudges of this size do.
pub(crate) const LEVEL_FLIPS: f32 = 1e-4;

/// The most that is added to a weight of a uniform tensor.
const ROUGHNESS: f32 = 0.1;

/// The parts of the check whose tolerances are calibrated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// One forward and backward pass.
    Pass,
    /// Steps of the timed code.
    Steps,
}

/// What random numbers are for. Each purpose has streams of its own.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Draws = 1,
    Trial,
    Nudge,
    Gradients,
    Roughness,
}

#[derive(Clone, Copy)]
pub(super) struct Paper<'a> {
    pub model: &'a Model,
    pub entry: &'a Entry,
    pub dims: &'a Dims,
    pub weights: &'a Tensors,
    pub seed: u64,
    /// See [`rounding`].
    pub rounding: f32,
}

/// A nudge of this size moves gradients by about as much as another correct implementation does.
pub(super) fn rounding(precision: &str) -> f32 {
    match precision {
        "bf16" => 1.0 / 256.0,
        "f16" => 1.0 / 2048.0,
        _ => 1e-6,
    }
}

impl<'a> Paper<'a> {
    pub fn of(case: &'a Case) -> Result<Self, Fault> {
        let Definition { model, entry, dims, weights, .. } = case.definition()?;
        let has_levels = model.nodes.iter().any(|node| matches!(node.layer, Layer::Quantise(_)));
        Ok(Self {
            model,
            entry,
            dims,
            weights,
            seed: case.task.seed,
            rounding: rounding(&case.task.precision).max(if has_levels {
                LEVEL_FLIPS
            } else {
                0.0
            }),
        })
    }

    pub fn random(&self, purpose: Purpose, index: usize) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        // The initial weights come from the same seed, on the streams below 2³².
        random.set_stream((purpose as u64) << 32 | index as u64);
        random
    }

    /// In the order in which their gradients are computed.
    pub fn trained(&self) -> impl Iterator<Item = &'a State> + use<'a> {
        let model = self.model;
        model.trained(self.entry).into_iter().rev().map(|id| &model.state[id.0])
    }

    /// Trial 0 is on the case's own weights, roughened. All trials have the same batches and draws.
    pub fn trial(&self, stage: Stage, number: usize) -> Result<Trial<'a>, Fault> {
        let passes = match stage {
            Stage::Pass => 0..1,
            Stage::Steps => 1..1 + STEPS,
        };
        let draws = passes.map(|pass| self.draws_of_pass(pass)).collect::<Result<_, _>>()?;
        let mut weights = self.roughened();
        if number > 0 {
            let random = self.random(Purpose::Trial, number);
            weights = Cow::Owned(self.nudged(&weights, TRIAL_DISTANCE, random));
        }
        Ok(Trial { stage, number, weights, draws, quantities: self.quantities(stage) })
    }

    /// A zero bias or a fresh batch norm does nothing, so code that left it out would agree.
    /// Values only rise, so that a variance stays positive.
    fn roughened(&self) -> Cow<'a, Tensors> {
        let is_uniform = |values: &[f32]| values.iter().all(|value| *value == values[0]);
        let (mut weights, mut random) =
            (Cow::Borrowed(self.weights), self.random(Purpose::Roughness, 0));
        for (name, tensor) in self.weights {
            if tensor.as_f32().is_some_and(is_uniform) && !self.is_constant(name) {
                let values = weights.to_mut().get_mut(name).and_then(Tensor::as_f32_mut);
                for value in values.into_iter().flatten() {
                    *value += ROUGHNESS * random.random::<f32>();
                }
            }
        }
        for state in self.model.state.iter().filter(|state| state.init == Init::Identity) {
            if let Some(filters) = weights.to_mut().get_mut(&state.name) {
                blur_identities(filters, &mut random);
            }
        }
        weights
    }

    fn is_constant(&self, name: &str) -> bool {
        self.model.state.iter().any(|state| state.role == Role::Constant && state.name == name)
    }

    /// The weights, each multiplied by `1 + size · N(0, 1)`.
    pub fn nudged(&self, weights: &Tensors, size: f32, mut random: ChaCha8Rng) -> Tensors {
        let mut nudged = weights.clone();
        let tensors = nudged.iter_mut().filter(|(name, _)| !self.is_constant(name));
        for weight in tensors.filter_map(|(_, tensor)| tensor.as_f32_mut()).flatten() {
            *weight += *weight * size * random.sample::<f32, _>(StandardNormal);
        }
        nudged
    }

    /// The paths of the recurrent layers.
    pub fn recurrent_layers(&self) -> Vec<String> {
        let layers = self.model.named_layers(self.entry).into_iter();
        layers
            .filter(|(_, value)| matches!(self.model.node(value.node).layer, Layer::Recurrent(_)))
            .map(|(path, _)| path)
            .collect()
    }

    fn draws_of_pass(&self, pass: usize) -> Result<Tensors, Fault> {
        let random = &mut self.random(Purpose::Draws, pass);
        let mut draws = Tensors::new();
        for layer in self.model.random_layers(self.entry) {
            let shape = layer.draw.bind(self.dims).map_err(Fault::failed)?;
            let elements = 0..shape.iter().product::<usize>();
            let draw = match layer.kind {
                RandomKind::Dropout { keep } => {
                    Tensor::bool(shape, elements.map(|_| random.random_bool(keep)).collect())
                }
                RandomKind::Normal => {
                    Tensor::f32(shape, elements.map(|_| random.sample(StandardNormal)).collect())
                }
                // Every branch runs in the single pass, so that all gradients are compared.
                RandomKind::Survival { probability } => {
                    Tensor::bool(shape, vec![pass == 0 || random.random_bool(probability)])
                }
            };
            draws.insert(layer.path, draw);
        }
        Ok(draws)
    }

    /// In the order of computing, so that the first to differ is the nearest to the fault.
    pub fn quantities(&self, stage: Stage) -> Vec<Quantity> {
        let named = |kind, prefix: &str, name: &str| Quantity {
            kind,
            name: name.to_owned(),
            key: format!("{prefix}/{name}"),
        };
        let loss = |name, key| Quantity { kind: Kind::Loss, name, key };
        let outputs = |kind| self.entry.outputs.iter().map(move |(o, _)| named(kind, "output", o));
        let states = |role| self.model.state.iter().filter(move |state| state.role == role);
        let buffers = |kind| states(Role::Buffer).map(move |b| named(kind, "buffer", &b.name));
        let trains = self.entry.trains();
        let mut all = Vec::new();
        match stage {
            Stage::Pass => {
                all.extend(outputs(Kind::Output));
                all.extend(trains.then(|| loss("one pass".to_owned(), "loss".to_owned())));
                all.extend(buffers(Kind::Buffer));
                for parameter in self.trained() {
                    let kinds = [Kind::Gradient, Kind::GradientScale];
                    all.extend(kinds.map(|kind| named(kind, "gradient", &parameter.name)));
                }
            }
            Stage::Steps => {
                if trains {
                    all.extend((1..=STEPS).map(|n| loss(format!("step {n}"), loss_key(n))));
                    let parameters = self.trained().chain(states(Role::Frozen));
                    all.extend(parameters.map(|p| named(Kind::SteppedWeight, "weight", &p.name)));
                }
                all.extend(buffers(Kind::SteppedBuffer));
                all.extend(outputs(Kind::SteppedOutput));
            }
        }
        all
    }
}

/// A filter that copies its input hides a kernel that is flipped. It also hands equal pixels to a
/// max-pool as ties, which rounding breaks but no nudge does, as a nudge leaves zeros alone.
fn blur_identities(filters: &mut Tensor, random: &mut ChaCha8Rng) {
    let taps: usize = filters.shape()[1..].iter().product();
    let deviation = ROUGHNESS / (taps as f32).sqrt();
    for filter in filters.as_f32_mut().into_iter().flat_map(|values| values.chunks_mut(taps)) {
        if filter.iter().filter(|tap| **tap != 0.0).eq([&1.0]) {
            for tap in filter {
                *tap += deviation * random.sample::<f32, _>(StandardNormal);
            }
        }
    }
}

/// A stage, from one set of weights.
pub(super) struct Trial<'a> {
    pub stage: Stage,
    number: usize,
    pub weights: Cow<'a, Tensors>,
    /// One set for each pass.
    pub draws: Vec<Tensors>,
    pub quantities: Vec<Quantity>,
}

impl Trial<'_> {
    pub fn id(&self) -> (Stage, usize) {
        (self.stage, self.number)
    }

    pub fn question(&self) -> Question<'_> {
        self.question_from(self.changed_weights())
    }

    /// The single pass, with the output of each named layer.
    pub fn question_of_layers(&self) -> Question<'_> {
        Question::Pass { weights: self.changed_weights(), draws: &self.draws[0], layers: true }
    }

    fn changed_weights(&self) -> Option<&Tensors> {
        matches!(self.weights, Cow::Owned(_)).then_some(&self.weights)
    }

    pub fn question_from<'q>(&'q self, weights: Option<&'q Tensors>) -> Question<'q> {
        match self.stage {
            Stage::Pass => Question::Pass { weights, draws: &self.draws[0], layers: false },
            Stage::Steps => Question::Steps { weights, draws: &self.draws },
        }
    }
}

#[test]
fn only_an_identity_is_blurred_and_only_a_little() {
    let (identity, pruned) = ([0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.7, 0.0]);
    let mut filters = Tensor::f32([2, 1, 2, 2], [identity, pruned].concat());
    blur_identities(&mut filters, &mut ChaCha8Rng::seed_from_u64(0));
    let (blurred, kept) = filters.as_f32().unwrap().split_at(4);
    assert!(blurred.iter().zip(identity).all(|(new, old)| *new != old && (new - old).abs() < 0.2));
    assert_eq!(kept, pruned);
}
