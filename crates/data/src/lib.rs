//! Dataset readers, batches and metrics.
//!
//! Internal to Fathomer: this API may change in any release.

mod archive;
mod babi;
mod collection;
mod columns;
mod dataset;
mod error;
mod file;
mod generated;
mod images;
mod imdb;
mod layout;
mod metric;
mod order;
mod prefetch;
mod samples;
mod source;
mod survey;

pub use dataset::{Dataset, PaddedBatch, Shapes, Split};
pub use error::DataError;
pub use metric::Metric;
pub use prefetch::prefetch;
pub use source::*;
pub use survey::{Kind, Survey, survey};
