//! The worker protocol, process supervision and framework environments.
//!
//! Internal to Fathomer: this API may change in any release.

mod cargo;
pub mod channel;
mod contender;
mod discovery;
mod edited;
mod errand;
mod install;
mod loaders;
mod meters;
pub mod native;
mod options;
mod program;
pub mod protocol;
mod python;
pub mod ranks;
mod relay;
mod remote;
mod scratch;
mod status;
mod variables;
mod worker;

pub use cargo::Sources;
pub use contender::{Contender, DEVICES, PRECISIONS, unknown_device, unknown_precision};
pub use discovery::{Backends, ContenderError};
pub use edited::Edited;
pub use fathomer_system::Host;
pub use install::InstallError;
pub use meters::Meters;
pub use options::size;
pub use program::{Heard, Program};
pub use relay::Relay;
pub use remote::remote_shelf;
pub use scratch::Scratch;
pub use status::BackendStatus;
pub use variables::tuning_variables;
pub use worker::{Fault, FaultKind, Limits, Worker, unconfined};
