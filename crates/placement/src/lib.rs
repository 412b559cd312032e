//! Predicts a step's time on many ranks, and chooses where its layers go. All are pure functions.
//!
//! Internal to Fathomer: this API may change in any release.

mod replay;
mod search;

use fathomer_results::{Device, Link};

pub use search::candidates;

/// The layers from one place where a stage can begin to the next.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub name: String,
    /// Seconds, for each of the work's sizes.
    pub forward_s: Vec<f64>,
    pub backward_s: Vec<f64>,
    /// Adding one part's gradients to the others'.
    pub accumulate_s: f64,
    pub update_s: f64,
    pub gradient_bytes: f64,
    /// Weights, and what the optimiser remembers.
    pub state_bytes: f64,
    /// Of a sample, for the backward pass.
    pub kept_bytes: f64,
    /// What crosses a cut at its start, either way: for each sample, and for any number of them.
    pub crossing_bytes: [f64; 2],
}

/// A training step, as it was measured on one rank.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// The numbers of samples that were timed, in rising order.
    pub sizes: Vec<usize>,
    pub segments: Vec<Segment>,
    pub bucket_bytes: f64,
}

pub struct Cluster<'a> {
    /// Each kind has an equal run of the ranks.
    pub devices: &'a [Device],
    pub link: &'a Link,
    /// Whether the ranks' own processors move the bytes, so that no computing overlaps that.
    pub copies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub replicas: usize,
    /// The segments at which each stage but the first begins.
    pub cuts: Vec<usize>,
    pub micro: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub step_s: f64,
    /// Of the fullest rank.
    pub memory_bytes: f64,
    /// What the stages lack in all.
    pub excess_bytes: f64,
}

impl Work {
    /// On a machine whose steps take so many times as long.
    pub fn slowed(mut self, factor: f64) -> Self {
        for it in &mut self.segments {
            let passes = it.forward_s.iter_mut().chain(&mut it.backward_s);
            passes.chain([&mut it.accumulate_s, &mut it.update_s]).for_each(|time| *time *= factor);
        }
        self
    }

    /// Between two sizes on a straight line, and beyond the largest in proportion.
    pub fn seconds(&self, by_size: &[f64], samples: usize) -> f64 {
        match self.sizes.partition_point(|&size| size < samples) {
            0 => by_size[0],
            at if at == self.sizes.len() => {
                by_size[at - 1] * samples as f64 / self.sizes[at - 1] as f64
            }
            at => {
                let along = (samples - self.sizes[at - 1]) as f64
                    / (self.sizes[at] - self.sizes[at - 1]) as f64;
                by_size[at - 1] + along * (by_size[at] - by_size[at - 1])
            }
        }
    }
}
