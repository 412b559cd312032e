//! ONNX files, to and from a model. `docs/onnx.md` says what is supported.
//!
//! Internal to Fathomer: this API may change in any release.

mod data;
mod element;
mod export;
mod file;
mod import;
mod inputs;
mod proto;
mod signature;
#[cfg(test)]
mod tests;

pub use export::{ExportError, Storage, Variant, export};
pub use file::repack::{Initializer, Repacking, Stored, stored_bytes};
pub use file::{FileError, OnnxFile};
pub use import::{Imported, LABELS, Request, Unsupported};
pub use signature::{Binding, Input};
