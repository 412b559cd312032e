//! The check and the experiments.
//!
//! Each experiment has a `Plan`, whose `new` refuses all bad input and whose `run` measures.
//!
//! Internal to Fathomer: this API may change in any release.

mod benchmark;
mod case;
mod ceilings;
pub mod check;
mod checkpoint;
pub mod compress;
pub mod conformance;
mod data;
mod download;
mod energy;
mod error;
pub mod export;
mod goal;
pub mod infer;
pub mod kernels;
mod lineup;
pub mod loaders;
mod memory;
mod own;
mod play;
mod predict;
pub mod profile;
mod progress;
mod ranks;
mod recorder;
pub mod run;
pub mod scale;
mod session;
mod source;
pub mod study;
mod subject;
mod sweep;
mod timing;
mod toml;
pub mod train;
pub mod transfers;
mod weights;

pub use case::{Case, CaseError, Definition, Started};
pub use download::relay;
pub use error::{PlanError, RunError};
pub use goal::Target;
pub use lineup::{restate_max_latency, restate_price};
pub use progress::{Event, Progress};
pub use ranks::Hosts;
pub use subject::Subject;
pub use sweep::{Options, Sweep, duration};
