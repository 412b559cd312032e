//! When a model is compressed by how much, and how it is retrained in between.

use std::ops::Range;

use crate::Treatments;

const MAX_STEPS: usize = 1000;
const USUAL_STEPS: usize = 10;
/// Of the pruning's samples, the share in which the degree still rises.
const RAMP: f64 = 0.6;
/// The share of all samples that quantising gets after pruning, and its first learning rate.
const QUANTISING: f64 = 0.2;
const QUANTISING_RATE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    /// Of retraining. With none, all is done at once.
    pub epochs: f64,
    pub steps: usize,
    /// Whether pruned weights go on learning while the degree rises, and so may come back.
    pub is_straight_through: bool,
    /// Multiplies the model's learning rates.
    pub rate_factor: f64,
}

/// Each with how far it has come, up to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Prune { share: f64, is_straight_through: bool },
    Quantise { share: f64 },
}

/// A change, and the retraining that follows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub change: Change,
    pub batches: Range<u64>,
    /// What multiplies the learning rates at its start and at its end.
    rates: [f64; 2],
}

impl Default for Schedule {
    fn default() -> Self {
        Self { epochs: 0.0, steps: USUAL_STEPS, is_straight_through: false, rate_factor: 1.0 }
    }
}

impl Stage {
    pub fn rate(&self, batch: u64) -> f64 {
        let done =
            (batch - self.batches.start) as f64 / (self.batches.end - self.batches.start) as f64;
        self.rates[0] + done * (self.rates[1] - self.rates[0])
    }
}

impl Schedule {
    pub const KEYS: [&str; 4] = ["epochs", "steps", "gradients", "rate_factor"];

    /// The error is a remedy. The key must be one of [`Self::KEYS`].
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let value = value.trim().to_lowercase().replace('_', "-");
        let number = |range: std::ops::RangeInclusive<f64>| {
            value.parse().ok().filter(|it| range.contains(it))
        };
        match (key, &*value) {
            ("epochs", _) => {
                self.epochs = number(0.0..=1e4).ok_or("give a number from 0 to 10,000")?
            }
            ("steps", _) => {
                let steps = value.parse().ok().filter(|steps| (1..=MAX_STEPS).contains(steps));
                self.steps = steps.ok_or("give a whole number from 1 to 1,000")?;
            }
            ("gradients", "masked" | "straight-through") => {
                self.is_straight_through = value != "masked"
            }
            ("gradients", _) => return Err("give masked or straight-through"),
            _ => {
                self.rate_factor =
                    number(1e-9..=1e6).ok_or("give a positive number, such as 0.1")?
            }
        }
        Ok(())
    }

    /// The keys and values that give it, of those that matter and are not the defaults.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let all = [
            Some(("epochs", self.epochs.to_string())),
            (self.steps != USUAL_STEPS).then(|| ("steps", self.steps.to_string())),
            self.is_straight_through.then(|| ("gradients", "straight-through".to_owned())),
            (self.rate_factor != 1.0).then(|| ("rate_factor", self.rate_factor.to_string())),
        ];
        all.into_iter().flatten().filter(|_| self.epochs > 0.0).collect()
    }

    /// Without the steps, or the retraining, that these treatments leave nothing to do for.
    pub fn within(self, treatments: &Treatments) -> Self {
        match (treatments.any(|it| it.prune > 0.0), treatments.bit_steps()) {
            (true, _) => self,
            (false, 0) => Self::default(),
            (false, most) => {
                Self { steps: self.steps.min(most), is_straight_through: false, ..self }
            }
        }
    }

    /// For so many batches in all. `bit_steps` is how many widths the weights pass through, if they are quantised.
    pub fn stages(&self, batches: u64, prunes: bool, bit_steps: usize) -> Vec<Stage> {
        let steps = if batches == 0 { 1 } else { self.steps };
        let at = |share: f64| (share * batches as f64).round() as u64;
        let pruned = match (prunes, bit_steps) {
            (false, _) => 0.0,
            (true, 0) => 1.0,
            _ => 1.0 - QUANTISING,
        };
        let mut stages = Vec::new();
        let mut add = |change, [from, to]: [f64; 2], rates: [f64; 2]| {
            stages.push(Stage {
                change,
                batches: at(from)..at(to),
                rates: rates.map(|it| it * self.rate_factor),
            });
        };
        if prunes {
            for step in 0..steps {
                let [from, to] = [step, step + 1].map(|step| step as f64 / steps as f64);
                // Zhu and Gupta's cubic: quickly while there is much to spare, and then slowly.
                let (share, is_straight_through) =
                    (1.0 - (1.0 - to).powi(3), self.is_straight_through && batches > 0);
                add(
                    Change::Prune { share, is_straight_through },
                    [from, to].map(|it| it * RAMP * pruned),
                    [1.0; 2],
                );
            }
            if batches > 0 {
                add(
                    Change::Prune { share: 1.0, is_straight_through: false },
                    [RAMP * pruned, pruned],
                    [1.0, 0.0],
                );
            }
        }
        let steps = steps.min(bit_steps);
        for step in 0..steps {
            let span = [step, step + 1].map(|step| step as f64 / steps as f64);
            let rates = span.map(|done| QUANTISING_RATE * (1.0 - done));
            add(
                Change::Quantise { share: span[1] },
                span.map(|done| pruned + done * (1.0 - pruned)),
                rates,
            );
        }
        stages
    }
}
