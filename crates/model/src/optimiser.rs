//! Optimisers. Frameworks differ silently here, so each states its formula.

use serde::{Deserialize, Serialize};

/// A step clips the gradients, adds each group's `weight_decay * w` to them, and applies the method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimiser {
    pub method: Method,
    /// Scales all gradients by `min(1, limit / (norm + 1e-6))`, with the norm taken over them all.
    pub clip_norm: Option<f64>,
    /// The first holds every parameter that was given to no other.
    pub groups: Vec<Group>,
}

/// Parameters that share a learning rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// The recipe's rate. Backends take the rate as an input of each step.
    pub learning_rate: f64,
    pub weight_decay: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// `v = momentum * v + g`, then `w -= rate * v`, or with Nesterov `rate * (g + momentum * v)`.
    Sgd { momentum: f64, nesterov: bool },
    /// `w -= rate * m / (sqrt(v) + epsilon)`, with both moments corrected for bias first.
    Adam { beta1: f64, beta2: f64, epsilon: f64 },
    /// `v = momentum * v + g / (sqrt(s) + epsilon)`, then `w -= rate * v`. `s` is the running mean of
    /// `g²`, which keeps `decay` of itself; centred, it is less the square of the running mean of `g`.
    RmsProp { decay: f64, epsilon: f64, momentum: f64, centred: bool },
}

/// What an optimiser remembers between steps. Every slot starts at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// Momentum's velocity, or Adam's running mean.
    FirstMoment,
    SecondMoment,
    /// Centred RMSprop's running mean.
    MeanGradient,
    /// The number of steps taken: one scalar for all parameters.
    Steps,
    /// The step before's gradient, where updates are stale.
    StaleGradient,
}

impl Slot {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::FirstMoment => "first_moment",
            Self::SecondMoment => "second_moment",
            Self::MeanGradient => "mean_gradient",
            Self::Steps => "steps",
            Self::StaleGradient => "stale_gradient",
        }
    }
}

impl Method {
    pub(crate) fn slots(self) -> Vec<Slot> {
        let velocity = |momentum: f64| (momentum != 0.0).then_some(Slot::FirstMoment).into_iter();
        match self {
            Self::Sgd { momentum, .. } => velocity(momentum).collect(),
            Self::Adam { .. } => vec![Slot::FirstMoment, Slot::SecondMoment, Slot::Steps],
            Self::RmsProp { momentum, centred, .. } => {
                let mean = centred.then_some(Slot::MeanGradient);
                velocity(momentum).chain([Slot::SecondMoment]).chain(mean).collect()
            }
        }
    }
}

impl Optimiser {
    pub fn new(method: Method, learning_rate: f64) -> Self {
        let group = Group { name: "default".to_owned(), learning_rate, weight_decay: 0.0 };
        Self { method, clip_norm: None, groups: vec![group] }
    }

    pub fn sgd(learning_rate: f64, momentum: f64) -> Self {
        Self::new(Method::Sgd { momentum, nesterov: false }, learning_rate)
    }

    pub fn nesterov(learning_rate: f64, momentum: f64) -> Self {
        Self::new(Method::Sgd { momentum, nesterov: true }, learning_rate)
    }

    pub fn adam(learning_rate: f64) -> Self {
        Self::new(Method::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 }, learning_rate)
    }

    pub fn clip_norm(self, limit: f64) -> Self {
        Self { clip_norm: Some(limit), ..self }
    }

    /// Sets the weight decay of the first group.
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.groups[0].weight_decay = decay;
        self
    }
}
