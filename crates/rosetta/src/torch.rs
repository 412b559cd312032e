//! PyTorch.

use fathomer_model::Model;

use crate::{Export, ExportError};

pub fn export(model: &Model) -> Result<Export, ExportError> {
    let cause = "the PyTorch emitter has not been written".to_owned();
    Err(ExportError::Unsupported { place: model.name.clone(), cause })
}
