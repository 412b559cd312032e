//! The versioned record and its store.
//!
//! Internal to Fathomer: this API may change in any release.
