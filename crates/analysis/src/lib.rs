//! Statistics of measurements, as pure functions.
//!
//! Internal to Fathomer: this API may change in any release.
