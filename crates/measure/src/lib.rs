//! The check and the experiments.
//!
//! Internal to Fathomer: this API may change in any release.

mod case;
pub mod check;
pub mod run;
mod timing;

pub use case::{Case, CaseError, Started};
