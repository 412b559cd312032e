//! The worker protocol, process supervision and framework environments.
//!
//! Internal to Fathomer: this API may change in any release.

mod cargo;
pub mod channel;
mod contender;
mod discovery;
mod edited;
mod host;
mod install;
mod loaders;
pub mod native;
mod options;
mod program;
pub mod protocol;
mod python;
pub mod ranks;
mod remote;
mod scratch;
mod system;
mod worker;

pub use cargo::Sources;
pub use contender::{Contender, tuning_variables, unknown_device, unknown_precision};
pub use discovery::{BackendStatus, Backends, ContenderError};
pub use edited::Edited;
pub use host::Host;
pub use install::InstallError;
pub use options::size;
pub use program::{Heard, Program};
pub use remote::{Relay, remote_shelf};
pub use scratch::Scratch;
pub use system::{Counters, Meters, Probe, TreeUsage, cached_share, celsius};
pub use worker::{Fault, FaultKind, Limits, Worker};
