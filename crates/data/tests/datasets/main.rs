//! The readers, on small datasets written in their publishers' formats.

mod batches;
mod fixtures;
mod image_files;
mod images;
mod parallel;
mod places;
mod questions;
mod shards;
mod speech;
mod surveys;
mod text;
