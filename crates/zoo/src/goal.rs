//! How a workload is trained, and what it should reach.

use fathomer_data::Metric;

use crate::schedule;

/// Wherever it appears, `progress` is the share of [`Goal::length`] that is done, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub metric: Metric,
    pub target: Option<f64>,
    pub length: Length,
    /// How many times the model is scored, at even intervals, the last at the end.
    pub evaluations: u64,
    /// What multiplies the learning rate of a parameter group, by its name and the progress.
    pub schedule: fn(&str, f64) -> f64,
    pub lookahead: Option<Lookahead>,
    pub views: Views,
    /// For a model that makes its own data by playing.
    pub play: Option<Play>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Epochs(f64),
    /// Rows of training batches, however large the dataset is.
    Samples(u64),
}

/// Every few steps, a slow copy of the weights keeps a share of itself, takes the rest from the
/// model's, and replaces them. At the end, the model's become the slow copy.
#[derive(Clone, Copy, Debug)]
pub struct Lookahead {
    pub every: u64,
    /// The share, by progress.
    pub keep: fn(f64) -> f64,
}

/// The versions of a test image whose logits are averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Views {
    One,
    /// The image, weighing a half, and the image moved a pixel up and left, and down and right,
    /// with its edge reflected; each of them also mirrored.
    MirroredAndShifted,
}

/// Q-learning from a replay memory. `infer` gives the `values` of `states`.
#[derive(Clone, Copy, Debug)]
pub struct Play {
    /// Transitions remembered.
    pub replay: usize,
    /// Random actions before the first training step.
    pub warm_up: usize,
    pub actions_a_step: usize,
    /// Training steps between copies to the target network, which is also copied before the first.
    pub sync_every: u64,
    /// The chance of a random action, by progress.
    pub exploration: fn(f64) -> f64,
    pub test_exploration: f64,
    pub test_episodes: usize,
}

impl Goal {
    /// At a constant rate.
    pub(crate) const fn new(
        metric: Metric,
        target: Option<f64>,
        length: Length,
        evaluations: u64,
    ) -> Self {
        let schedule = schedule::constant;
        Self {
            metric,
            target,
            length,
            evaluations,
            schedule,
            lookahead: None,
            views: Views::One,
            play: None,
        }
    }

    pub(crate) const fn scheduled(self, schedule: fn(&str, f64) -> f64) -> Self {
        Self { schedule, ..self }
    }
}

impl Length {
    /// For a training split of this size.
    pub fn samples(self, dataset: usize) -> u64 {
        match self {
            Self::Epochs(epochs) => (epochs * dataset as f64).round() as u64,
            Self::Samples(samples) => samples,
        }
    }
}
