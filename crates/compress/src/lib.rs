//! Prunes and quantises a model, and stores the result. `docs/compression.md` gives the methods.
//!
//! Internal to Fathomer: this API may change in any release.
//!
//! Nothing here runs a model. What needs data asks a [`Probe`].

mod activations;
mod channels;
mod cheap_training;
mod compressed;
mod file;
mod layers;
mod norms;
mod prune;
mod quantise;
mod recipe;
mod retraining;
mod schedule;
pub mod search;
mod treatment;

pub use activations::{Grid, Ranges, Rounding};
pub use cheap_training::CheapTraining;
pub use compressed::{Compressed, Probe};
pub use file::{KEY, identity, trained_on};
pub use layers::{Target, targets};
pub use quantise::Coding;
pub use recipe::{Recipe, Refusal, Treatments};
pub use schedule::{Change, Schedule, Stage};
pub use treatment::{Criterion, Format, Shape, Treatment, share};
