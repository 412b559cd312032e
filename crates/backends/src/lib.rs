//! The worker protocol, process supervision and framework environments.
//!
//! Internal to Fathomer: this API may change in any release.

pub mod protocol;
