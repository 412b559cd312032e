//! Dataset readers and batches.
//!
//! Internal to Fathomer: this API may change in any release.
