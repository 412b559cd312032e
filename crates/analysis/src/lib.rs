//! Statistics of measurements, as pure functions. This Rust API is internal.

mod comparison;
pub mod compression;
mod difference;
pub mod effects;
mod interval;
pub mod leaderboard;
pub mod loading;
pub mod profile;
mod quantile;
pub mod queries;
pub mod recommendation;
pub mod regression;
pub mod repeats;
pub mod scaling;
pub mod similarity;
mod speedup;
mod summary;
mod to_quality;

pub use comparison::{Comparison, comparisons, lineups};
pub use interval::{Interval, t_interval_95};
pub use quantile::{median, quantile};
pub use speedup::{SAME_WITHIN, Speedup, Verdict, speedup};
pub use summary::{median_over_rounds, round_median_ms, summarise, turn_median_ms};
pub use to_quality::at_target;
