//! Reads what people type, the same way wherever they type it.
//!
//! Internal to Fathomer: this API may change in any release.

mod names;
mod percent;
mod text;

pub use names::did_you_mean;
pub use percent::{fraction_of_percent, percent};
pub use text::{NotText, decode, plain_lines};
