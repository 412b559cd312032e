//! Writes a model as source code for a framework.
//!
//! Internal to Fathomer: this API may change in any release.
