//! Samples that are rows of ids, all of one shape.

use std::path::Path;

use fathomer_tensor::{Tensor, Tensors};
use sha2::{Digest, Sha256};

use crate::DataError;
use crate::samples::{Request, Samples};

/// The most word ids in one column: 1 GiB.
const MAX_IDS: usize = 1 << 28;

/// One tensor of a batch, for every sample, stored compactly.
pub(crate) struct Column {
    name: &'static str,
    row_shape: Vec<usize>,
    ids: Vec<u32>,
}

impl Column {
    pub fn ids(name: &'static str, row_shape: &[usize], ids: Vec<u32>) -> Self {
        Self { name, row_shape: row_shape.to_vec(), ids }
    }

    /// Refuses, before it is allocated, a column of ids that padding would make too large.
    pub fn check_size(path: &Path, rows: usize, row_ids: usize) -> Result<(), DataError> {
        if rows.saturating_mul(row_ids) <= MAX_IDS {
            return Ok(());
        }
        let cause = format!("{rows} samples of {row_ids} words pass the limit of {MAX_IDS} words");
        Err(DataError::invalid(path, cause, "use fewer samples, words or memories"))
    }

    fn width(&self) -> usize {
        self.row_shape.iter().product()
    }

    fn row(&self, row: usize) -> &[u32] {
        &self.ids[row * self.width()..][..self.width()]
    }

    fn gather(&self, rows: &[usize]) -> Tensor {
        let ids = rows.iter().flat_map(|&row| self.row(row)).map(|&id| id.into());
        Tensor::i64([&[rows.len()], &self.row_shape[..]].concat(), ids.collect())
    }
}

impl Samples for Vec<Column> {
    fn count(&self) -> usize {
        self[0].ids.len() / self[0].width()
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        Ok(self
            .iter()
            .map(|column| (column.name.to_owned(), column.gather(request.rows)))
            .collect())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        for column in self {
            hasher.update(format!("{} {} {:?}\n", column.name, rows.len(), column.row_shape));
            for &row in rows {
                let bytes: Vec<_> = column.row(row).iter().map(|id| id.to_le_bytes()).collect();
                hasher.update(bytes.as_flattened());
            }
        }
    }
}
