//! The reference workloads.
//!
//! Internal to Fathomer: this API may change in any release.

mod cheap_training;
mod goal;
pub mod kernels;
mod knob;
mod optimiser;
mod parts;
pub mod probes;
mod schedule;
pub mod specimens;
mod workload;
mod workloads;

pub use goal::{Goal, Length, Lookahead, Play, Views};
pub use knob::{Choices, Knob, KnobKind, Values};
pub use optimiser::COMMON_KNOBS;
pub use parts::images::IMAGENET;
pub use workload::{Pretrained, Recipe, Workload};
pub use workloads::WORKLOADS;

/// The suite that runs when nothing is named.
pub const DEFAULT_SUITE: &str = "quick";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ZooError {
    #[error("there is no workload or suite `{name}`; {remedy}")]
    UnknownName { name: String, remedy: String },
    #[error("no chosen workload takes `{flag} {key}`; {remedy}")]
    UnknownKnob { flag: &'static str, key: String, remedy: String },
    #[error("`{key}` of {workload} cannot be `{value}`; give {allowed}")]
    BadValue { workload: &'static str, key: &'static str, value: String, allowed: String },
}

pub fn suites() -> Vec<&'static str> {
    let mut suites: Vec<_> =
        WORKLOADS.iter().flat_map(|workload| workload.suites).copied().collect();
    suites.sort_unstable();
    suites.dedup();
    suites
}

/// The workloads that some names of workloads and suites stand for, each once, in the order given.
pub fn select(names: &[impl AsRef<str>]) -> Result<Vec<&'static Workload>, ZooError> {
    let mut chosen: Vec<&Workload> = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        let named = |workload: &&Workload| workload.name == name || workload.suites.contains(&name);
        if !WORKLOADS.iter().any(|workload| named(&workload)) {
            let known = WORKLOADS.iter().map(|workload| workload.name).chain(suites());
            let remedy = fathomer_typed::did_you_mean(name, known)
                .unwrap_or("`fathomer list` shows them all".to_owned());
            return Err(ZooError::UnknownName { name: name.to_owned(), remedy });
        }
        for workload in WORKLOADS.iter().filter(named) {
            if chosen.iter().all(|other| other.name != workload.name) {
                chosen.push(workload);
            }
        }
    }
    Ok(chosen)
}
