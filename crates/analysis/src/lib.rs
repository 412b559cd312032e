//! Statistics of measurements, as pure functions. This Rust API is internal.

mod comparison;
mod interval;
pub mod profile;
mod quantile;
pub mod similarity;
mod speedup;
mod summary;

pub use comparison::{Comparison, comparisons, lineups};
pub use interval::{Interval, t_interval_95};
pub use quantile::{median, quantile};
pub use speedup::{SAME_WITHIN, Speedup, Verdict, speedup};
pub use summary::{at_target, median_over_rounds, round_median_ms, summarise, turn_median_ms};
