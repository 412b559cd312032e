//! Writes a matrix to NumPy's `.npy` format, some rows at a time.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use fathomer_system::Draft;

use crate::FileError;

/// Room for any shape, and the multiple of 64 that NumPy asks for.
const HEADER_BYTES: usize = 128;
const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";

/// Rows of f32. The file appears only on [`NpyWriter::finish`].
pub struct NpyWriter {
    path: PathBuf,
    draft: Draft,
    width: usize,
    rows: usize,
}

impl NpyWriter {
    pub fn create(path: &Path, width: usize) -> Result<Self, FileError> {
        let begin = || {
            let draft = Draft::of(path)?;
            draft.file().write_all(&header(0, width))?;
            Ok(Self { path: path.to_owned(), draft, width, rows: 0 })
        };
        begin().map_err(|cause: io::Error| FileError::writing(path, cause))
    }

    /// # Panics
    /// If the values are not whole rows.
    pub fn append(&mut self, rows: &[f32]) -> Result<(), FileError> {
        assert_eq!(rows.len() % self.width, 0, "a row has {} values", self.width);
        self.rows += rows.len() / self.width;
        let written = self.draft.file().write_all(bytemuck::cast_slice(rows));
        written.map_err(|cause| FileError::writing(&self.path, cause))
    }

    /// Gives the number of rows.
    pub fn finish(self) -> Result<usize, FileError> {
        let Self { path, draft, width, rows } = self;
        let complete = || {
            draft.file().rewind()?;
            draft.file().write_all(&header(rows, width))?;
            draft.publish()
        };
        complete().map(|()| rows).map_err(|cause| FileError::writing(&path, cause))
    }
}

fn header(rows: usize, width: usize) -> Vec<u8> {
    let length = (HEADER_BYTES - MAGIC_AND_VERSION.len() - 2) as u16;
    let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {width}), }}");
    let mut header = [MAGIC_AND_VERSION, &length.to_le_bytes(), text.as_bytes()].concat();
    header.resize(HEADER_BYTES - 1, b' ');
    header.push(b'\n');
    header
}
