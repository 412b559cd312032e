//! A model as a graph of layers, with its state and entry points.
//!
//! Internal to Fathomer: this API may change in any release.
