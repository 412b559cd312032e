//! A model's state: parameters, buffers and optimiser slots, and their first values.

use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::{Model, Slot, Zeros};

/// An index into [`Model::state`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StateId(pub usize);

/// One f32 tensor that lasts from step to step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Dotted, as PyTorch would name it: `stages.0.conv1.weight`.
    pub name: String,
    pub shape: Vec<usize>,
    pub role: Role,
    pub init: Init,
    /// A row that starts as zeros whatever `init` says: an embedding's padding.
    pub zero_row: Option<usize>,
    /// The first values have such zeros too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zeros: Option<Zeros>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Trained, at the rate of this one of the optimiser's groups.
    Parameter { group: usize },
    /// A parameter that the optimiser leaves alone.
    Frozen,
    /// Kept up by a layer, as running statistics are.
    Buffer,
    /// A table that nothing changes, such as a mask. The check does not nudge it.
    Constant,
    /// The optimiser's, for one parameter or for all.
    Slot { slot: Slot, parameter: Option<StateId> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Init {
    Constant(f32),
    Normal {
        deviation: f32,
    },
    /// Uniform within ±1/√fan: PyTorch's default for dense, convolutional and recurrent layers.
    FanIn {
        fan: usize,
    },
    /// Uniform within ±√(6 / (fan_in + fan_out)), for a shape of `[out, in, …]`.
    Glorot,
    /// Normal with a variance of 2 / fan, for a shape of `[out, in, …]`.
    He(Fan),
    /// The first `in` filters of `[out, in, rows, columns]` pass a channel each through unchanged;
    /// the others are as [`Init::FanIn`].
    Identity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fan {
    In,
    Out,
}

impl Role {
    /// Whether frameworks keep it apart from their parameters.
    pub fn is_buffer(self) -> bool {
        matches!(self, Self::Buffer | Self::Constant)
    }
}

impl State {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether a weights file holds it: all but the optimiser's slots.
    pub fn is_weight(&self) -> bool {
        !matches!(self.role, Role::Slot { .. })
    }

    fn draw(&self, rng: &mut impl Rng) -> Tensor {
        let count = self.elements();
        let mut uniform =
            |bound: f32| (0..count).map(|_| rng.random_range(-bound..bound)).collect();
        let mut values: Vec<f32> = match self.init {
            Init::Constant(value) => vec![value; count],
            Init::FanIn { fan } => uniform((fan as f32).sqrt().recip()),
            Init::Glorot => {
                let fans: usize = self.shape.iter().take(2).map(|size| count / size).sum();
                uniform((6.0 / fans.max(1) as f32).sqrt())
            }
            Init::Identity => {
                let (channels, filter) = (self.shape[1], count / self.shape[0]);
                let mut values: Vec<f32> = uniform((filter as f32).sqrt().recip());
                let centre = self.shape[2] / 2 * self.shape[3] + self.shape[3] / 2;
                for (channel, taps) in values.chunks_mut(filter).take(channels).enumerate() {
                    taps.fill(0.0);
                    taps[channel * filter / channels + centre] = 1.0;
                }
                values
            }
            Init::He(fan) => {
                let fan = count / self.shape[usize::from(fan == Fan::Out)];
                normal(rng, count, (2.0 / fan as f32).sqrt())
            }
            Init::Normal { deviation } => normal(rng, count, deviation),
        };
        if let Some(row) = self.zero_row {
            let width = count / self.shape[0];
            values[row * width..][..width].fill(0.0);
        }
        if let Some(Zeros { height, density }) = self.zeros {
            let inputs = count / self.shape[0];
            for rows in values.chunks_mut(height * inputs) {
                for at in (0..inputs).filter(|_| rng.random::<f32>() >= density) {
                    rows[at..].iter_mut().step_by(inputs).for_each(|value| *value = 0.0);
                }
            }
        }
        Tensor::f32(self.shape.clone(), values)
    }
}

fn normal(rng: &mut impl Rng, count: usize, deviation: f32) -> Vec<f32> {
    (0..count).map(|_| deviation * rng.sample::<f32, _>(StandardNormal)).collect()
}

impl Model {
    /// Counts frozen parameters too, tied ones once, and no copies such as a target network's.
    pub fn parameter_count(&self) -> usize {
        let assignments = || self.entries.iter().flat_map(|entry| &entry.assignments);
        let counts = |&(index, state): &(usize, &State)| match state.role {
            Role::Parameter { .. } => true,
            Role::Frozen => assignments().all(|(target, _)| target.0 != index),
            Role::Buffer | Role::Constant | Role::Slot { .. } => false,
        };
        self.state.iter().enumerate().filter(counts).map(|(_, state)| state.elements()).sum()
    }

    /// The first values of parameters and buffers: the same for a seed on every machine.
    pub fn initial_weights(&self, seed: u64) -> Tensors {
        let weights = self.state.iter().enumerate().filter(|(_, state)| state.is_weight());
        weights
            .map(|(index, state)| {
                let mut rng = ChaCha8Rng::seed_from_u64(seed);
                rng.set_stream(index as u64);
                (state.name.clone(), state.draw(&mut rng))
            })
            .collect()
    }
}
