//! The reference workloads.
//!
//! Internal to Fathomer: this API may change in any release.
