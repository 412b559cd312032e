//! The check and the experiments.
//!
//! Internal to Fathomer: this API may change in any release.
