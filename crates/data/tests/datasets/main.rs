//! The readers, on small datasets written in their publishers' formats.

mod batches;
mod fixtures;
mod images;
mod places;
mod text;
