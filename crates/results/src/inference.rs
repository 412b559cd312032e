//! The raw findings of `infer`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inference {
    /// How many were scored; of a game, episodes.
    pub samples: u64,
    /// The record's metric and its companions, by name.
    pub scores: BTreeMap<String, f64>,
    /// The worker's time for each batch, in order; in a game, for each move.
    pub latency_ns: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}
