//! The check, on PyTorch: it catches faults planted in the exported source, and only those.

mod correct;
mod planted;

use std::path::PathBuf;

fn python() -> PathBuf {
    let python = std::env::var_os("FATHOMER_PYTHON");
    python.expect("set FATHOMER_PYTHON to a Python with PyTorch").into()
}
