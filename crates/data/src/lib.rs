//! Dataset readers and batches.
//!
//! Internal to Fathomer: this API may change in any release.

mod archive;
mod babi;
mod cifar;
mod dataset;
mod error;
mod file;
mod generated;
mod imdb;
mod layout;
mod mnist;

use std::ops::RangeInclusive;

pub use dataset::{Dataset, PaddedBatch};
pub use error::DataError;

/// A kind of dataset, with the settings that shape its batches.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// `images` f32 `[batch, 3, 32, 32]` in 0..=1; `labels` i64 `[batch]`.
    Cifar10,
    /// MNIST or Fashion-MNIST: `images` f32 `[batch, 1, 28, 28]` in 0..=1; `labels` i64 `[batch]`.
    Mnist,
    /// `tokens` i64 `[batch, words]`, each below `vocabulary`; `labels` i64 `[batch]`.
    Imdb { vocabulary: usize, words: usize },
    /// `story` i64 `[batch, memories, words]`, most recent sentence first; `question` i64
    /// `[batch, words]`; `answer` i64 `[batch]`. Id 0 pads.
    Babi { task: u8, memories: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Train,
    Test,
}

/// What a model must know of its data. A field that does not apply is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// How many values a label can take. A bAbI answer can be any word id.
    pub classes: usize,
    /// How many word ids there are, padding included.
    pub vocabulary: usize,
    /// The padded length of a sentence or a review.
    pub words: usize,
}

impl Source {
    /// The facts of this source's generated data.
    pub fn usual_facts(&self) -> Facts {
        match *self {
            Self::Cifar10 | Self::Mnist => Facts { classes: 10, ..Facts::default() },
            Self::Imdb { vocabulary, words } => Facts { classes: 2, vocabulary, words },
            Self::Babi { .. } => Facts { classes: 20, vocabulary: 20, words: 6 },
        }
    }

    /// What generated data leaves out of the settings, if anything.
    pub fn generated_caveat(&self) -> Option<String> {
        match *self {
            Self::Babi { task: task @ 2.., .. } => Some(format!(
                "without --data, the sizes are those of bAbI's task 1, not task {task}"
            )),
            _ => None,
        }
    }

    /// Refuses settings that no dataset can have.
    pub fn validate(&self) -> Result<(), DataError> {
        let within = |name, value, range: RangeInclusive<usize>| match range.contains(&value) {
            true => Ok(()),
            false => Err(DataError::Setting { name, value, range }),
        };
        match *self {
            Self::Cifar10 | Self::Mnist => Ok(()),
            Self::Imdb { vocabulary, words } => {
                within("vocabulary", vocabulary, 5..=10_000_000)?;
                within("words", words, 1..=10_000)
            }
            Self::Babi { task, memories } => {
                within("task", task.into(), 1..=20)?;
                within("memories", memories, 1..=1_000)
            }
        }
    }
}
