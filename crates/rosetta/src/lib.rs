//! Writes a model as the source code that a user of a framework would write.
//!
//! Internal to Fathomer: this API may change in any release.

mod inputs;
mod names;
mod outline;
mod python;
mod reshaping;
mod torch;

use std::str::FromStr;

use fathomer_model::Model;

/// An exported program starts from the weights in a file of this name, if one lies beside it.
pub const WEIGHTS_FILE: &str = "weights.safetensors";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    Torch,
}

impl FromStr for Framework {
    type Err = ExportError;

    fn from_str(name: &str) -> Result<Self, ExportError> {
        match name {
            "torch" => Ok(Self::Torch),
            _ => Err(ExportError::UnknownFramework(name.to_owned())),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// A plain file name, with no folder.
    pub name: String,
    pub text: String,
}

/// A small standalone project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    /// The model: the file that a worker checks and times.
    pub source: File,
    /// What else it takes to run the source by hand.
    pub others: Vec<File>,
}

impl Export {
    pub fn files(&self) -> impl Iterator<Item = &File> {
        std::iter::once(&self.source).chain(&self.others)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExportError {
    #[error("there is no exporter for `{0}`; choose from: torch")]
    UnknownFramework(String),
    #[error("cannot export `{place}`: {cause}")]
    Unsupported { place: String, cause: String },
}

pub fn export(model: &Model, framework: Framework) -> Result<Export, ExportError> {
    match framework {
        Framework::Torch => torch::export(model),
    }
}

impl ExportError {
    fn at(model: &Model, node: fathomer_model::NodeId, cause: impl Into<String>) -> Self {
        let path = model.node(node).path();
        let place = if path.is_empty() { model.name.clone() } else { path };
        Self::Unsupported { place, cause: cause.into() }
    }
}
