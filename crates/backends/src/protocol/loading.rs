//! The messages of a worker that is a data loader.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Time;

/// What such a worker's hello lists among its jobs.
pub const LOADER: &str = "loader";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoaderJob {
    /// The shards that are to be converted. A sample's id is its place in their `train`.
    pub source: PathBuf,
    /// The loader's own copy.
    pub folder: PathBuf,
    /// Where the same files lie, if they are to be read from a store.
    pub remote: Option<Location>,
    pub samples: usize,
    /// The height and width of images that are not compressed.
    pub raw: Option<[usize; 2]>,
    pub transform: Transform,
    /// The only labels to give.
    pub classes: Option<Vec<u32>>,
    pub batch: usize,
    pub workers: usize,
    pub rank: usize,
    pub ranks: usize,
    /// The most workers of all ranks in any task on this copy.
    pub readers: usize,
    pub seed: u64,
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// `s3://BUCKET/FOLDER`, or a web address.
    pub address: String,
    pub endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transform {
    pub side: usize,
    /// Images that have the side already move by up to this many pixels. The others get a resized crop.
    pub shift: Option<usize>,
    /// That crop's ranges, as torchvision's `scale` and `ratio`.
    pub area: [f64; 2],
    pub aspect: [f64; 2],
    /// The chance of mirroring.
    pub flip: f64,
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

/// Takes batches, through one epoch after another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Take {
    #[serde(flatten)]
    pub time: Time,
    /// Slept after each, in place of a step.
    pub pause_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    pub samples: u64,
    /// For each batch.
    pub wait_seconds: Vec<f64>,
    pub paused_seconds: f64,
    /// The samples in each epoch that ended.
    pub epochs: Vec<u64>,
}

/// Writes `ids` and `labels` of batches, until there are so many samples or the epoch has `ended`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Show {
    pub samples: usize,
    /// Also `images`, channels first.
    pub pixels: bool,
    pub out: PathBuf,
}

/// On one thread: the time to read a sample, to decode it, and to decode and transform it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    pub seconds: Option<[f64; 3]>,
}

impl Transform {
    /// The same code, with nothing left to chance: no crop fits, so it falls back on the whole image.
    pub fn steady(self) -> Self {
        Self {
            shift: self.shift.map(|_| 0),
            area: [4.0; 2],
            aspect: [1e-4, 1e4],
            flip: 0.0,
            ..self
        }
    }
}
