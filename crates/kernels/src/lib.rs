//! Single-threaded SIMD loops, chosen at run time.
//!
//! Internal to Fathomer: this API may change in any release.
