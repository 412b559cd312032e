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
mod files;
mod games;
mod generated;
mod images;
mod layout;
mod metric;
mod order;
mod parallel;
mod prefetch;
mod reviews;
mod samples;
mod score;
mod source;
mod speech;
mod squad;
mod survey;
mod text;

pub use collection::has_room_for_a_dataset;
pub use dataset::{Dataset, PaddedBatch, Pass, Shapes, Split};
pub use error::DataError;
pub use images::{Encoding, Packed, Packing, Remote, Shelf, Stage, pack, pack_made};
pub use metric::Metric;
pub use prefetch::prefetch;
pub use score::Scorer;
pub use source::*;
pub use survey::{Kind, Survey, survey};
pub use text::sentences;
