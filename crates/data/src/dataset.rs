//! A dataset in memory, and its batches.

use std::path::Path;

use fathomer_tensor::{Tensor, Tensors};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use crate::{DataError, Facts, Source, Split, babi, cifar, generated, imdb, mnist};

/// The most word ids in one column: 1 GiB.
const MAX_IDS: usize = 1 << 28;

/// One split of a dataset. It has at least one sample.
pub struct Dataset {
    name: String,
    facts: Facts,
    real: bool,
    columns: Vec<Column>,
}

/// A batch of an in-order pass. Rows from `real_rows` on repeat the last sample.
#[derive(Clone, Debug, PartialEq)]
pub struct PaddedBatch {
    pub tensors: Tensors,
    pub real_rows: usize,
}

impl Dataset {
    /// Reads a split from the dataset's folder or archive, or from a folder of datasets.
    pub fn open(source: &Source, path: &Path, split: Split) -> Result<Self, DataError> {
        source.validate()?;
        match *source {
            Source::Cifar10 => cifar::open(path, split),
            Source::Mnist => mnist::open(path, split),
            Source::Imdb { vocabulary, words } => imdb::open(path, split, vocabulary, words),
            Source::Babi { task, memories } => babi::open(path, split, task, memories),
        }
    }

    /// Seeded samples with the shapes and ranges of the real ones, for a valid source.
    pub fn generated(source: &Source, seed: u64) -> Self {
        let columns = generated::columns(source, seed);
        Self { name: "generated".to_owned(), facts: source.usual_facts(), real: false, columns }
    }

    pub(crate) fn real(name: impl Into<String>, facts: Facts, columns: Vec<Column>) -> Self {
        Self { name: name.into(), facts, real: true, columns }
    }

    /// Such as `cifar10`, `fashion-mnist`, `babi-qa1` or `generated`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn facts(&self) -> Facts {
        self.facts
    }

    pub fn is_real(&self) -> bool {
        self.real
    }

    pub fn samples(&self) -> usize {
        self.columns[0].rows()
    }

    /// SHA-256, in hexadecimal, of the samples as a model sees them, however they were stored.
    /// It reads every sample.
    pub fn hash(&self) -> String {
        let mut hasher = Sha256::new();
        for column in &self.columns {
            hasher.update(format!("{} {} {:?}\n", column.name, column.rows(), column.row_shape));
            match &column.values {
                Values::Pixels(pixels) => hasher.update(pixels),
                Values::Ids(ids) => ids.chunks(4096).for_each(|ids| {
                    hasher.update(ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>());
                }),
            }
        }
        format!("{:x}", hasher.finalize())
    }

    /// Endless full batches. Each epoch has its own order and drops its partial batch; a batch
    /// larger than the dataset spans several epochs.
    pub fn shuffled(&self, batch: usize, seed: u64) -> impl Iterator<Item = Tensors> + '_ {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut pending = Vec::new();
        std::iter::repeat_with(move || {
            if pending.len() < batch {
                pending.clear();
            }
            while pending.len() < batch {
                let start = pending.len();
                pending.extend(0..self.samples());
                pending[start..].shuffle(&mut random);
            }
            self.gather(&pending.split_off(pending.len() - batch))
        })
    }

    /// Every sample once, in the publisher's order.
    ///
    /// # Panics
    /// If `batch` is zero.
    pub fn in_order(&self, batch: usize) -> impl Iterator<Item = PaddedBatch> + '_ {
        let samples = self.samples();
        (0..samples).step_by(batch).map(move |start| {
            let rows: Vec<_> = (start..start + batch).map(|row| row.min(samples - 1)).collect();
            PaddedBatch { tensors: self.gather(&rows), real_rows: batch.min(samples - start) }
        })
    }

    fn gather(&self, rows: &[usize]) -> Tensors {
        self.columns.iter().map(|column| (column.name.to_owned(), column.gather(rows))).collect()
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dataset({}, {} samples)", self.name, self.samples())
    }
}

/// One tensor of a batch, for every sample, stored compactly.
pub(crate) struct Column {
    name: &'static str,
    row_shape: Vec<usize>,
    values: Values,
}

enum Values {
    Pixels(Vec<u8>),
    Ids(Vec<u32>),
}

impl Column {
    pub fn ids(name: &'static str, row_shape: &[usize], ids: Vec<u32>) -> Self {
        Self { name, row_shape: row_shape.to_vec(), values: Values::Ids(ids) }
    }

    pub fn labelled_images(shape: [usize; 3], pixels: Vec<u8>, labels: &[u8]) -> Vec<Self> {
        vec![
            Self { name: "images", row_shape: shape.to_vec(), values: Values::Pixels(pixels) },
            Self::ids("labels", &[], labels.iter().map(|&label| label.into()).collect()),
        ]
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

    fn rows(&self) -> usize {
        match &self.values {
            Values::Pixels(pixels) => pixels.len() / self.width(),
            Values::Ids(ids) => ids.len() / self.width(),
        }
    }

    fn gather(&self, rows: &[usize]) -> Tensor {
        let shape = [&[rows.len()], &self.row_shape[..]].concat();
        let spans = rows.iter().map(|row| row * self.width()..(row + 1) * self.width());
        match &self.values {
            Values::Pixels(pixels) => {
                let pixels = spans.flat_map(|span| &pixels[span]);
                Tensor::f32(shape, pixels.map(|&pixel| f32::from(pixel) / 255.0).collect())
            }
            Values::Ids(ids) => {
                Tensor::i64(shape, spans.flat_map(|span| &ids[span]).map(|&id| id.into()).collect())
            }
        }
    }
}
