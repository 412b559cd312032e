//! The built-in compiling engine.
//!
//! Internal to Fathomer: this API may change in any release.
