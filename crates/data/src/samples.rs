//! What each kind of source gives the core, which shuffles, buckets, holds out and pads.

use std::any::Any;

use fathomer_tensor::{Tensor, Tensors};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use crate::{DataError, Facts};

/// The sizes of a sample that vary, such as a sentence's and its translation's. One that a source
/// does not use is zero.
pub(crate) type Lengths = [usize; 2];

/// Stands for the epoch of what is not read for training.
pub(crate) const NO_EPOCH: u64 = u64::MAX;

/// The stored samples of a dataset. A scorer reaches them through `Dataset::stored`.
pub(crate) trait Samples: Any + Send + Sync {
    /// At least one.
    fn count(&self) -> usize;

    /// `None`, for every row, where all samples have one shape.
    fn lengths(&self, _row: usize) -> Option<Lengths> {
        None
    }

    /// Rows of one group, such as a patient's images, are held out together. Groups are numbered
    /// from 0, without gaps.
    fn group(&self, row: usize) -> usize {
        row
    }

    /// Rows of one item, such as the windows of a question, lie side by side and are scored as one.
    fn item(&self, row: usize) -> usize {
        row
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError>;

    /// Where reading is slow: the run of rows that is fetched with this one.
    fn block(&self, _row: usize) -> Option<usize> {
        None
    }

    /// Says that these rows will soon be wanted.
    fn expect(&self, _rows: &[usize], _epoch: u64) {}

    /// Gives back a batch, whose memory a later one may use.
    fn recycle(&self, _batch: Tensors) {}

    /// Feeds in these samples, in a form that does not depend on how they were stored.
    fn hash(&self, rows: &[usize], hasher: &mut Sha256);

    fn word_vectors(&self) -> Option<Tensor> {
        None
    }
}

pub(crate) struct Request<'a> {
    /// One for each row of the batch; they may repeat.
    pub rows: &'a [usize],
    /// What to pad to: a multiple of 4 that no row exceeds. `None` asks for the source's fixed
    /// sizes, and is all that a source without lengths gets.
    pub lengths: Option<Lengths>,
    /// `None` in a test batch.
    pub draws: Option<Draws>,
}

/// The randomness of one training batch.
#[derive(Clone, Copy)]
pub(crate) struct Draws {
    pub seed: u64,
    pub step: u64,
    pub epoch: u64,
}

impl Draws {
    /// For the sample at this place in the batch.
    pub fn for_sample(self, place: usize) -> ChaCha8Rng {
        stream("sample", [self.seed, self.step, place as u64])
    }

    /// For what the whole batch shares.
    pub fn for_batch(self) -> ChaCha8Rng {
        stream("batch", [self.seed, self.step, 0])
    }
}

/// Independent draws for each purpose, of at most 8 letters, and each key.
pub(crate) fn stream(purpose: &str, key: [u64; 3]) -> ChaCha8Rng {
    let mut seed = [0; 32];
    seed[..24].copy_from_slice(key.map(u64::to_le_bytes).as_flattened());
    seed[24..24 + purpose.len()].copy_from_slice(purpose.as_bytes());
    ChaCha8Rng::from_seed(seed)
}

/// What a reader or a generator returns.
pub(crate) struct Opened {
    pub name: String,
    pub facts: Facts,
    pub samples: Box<dyn Samples>,
    /// The data has no split of its own, and this is all of it: the core holds a tenth out.
    pub unsplit: bool,
    /// The samples lie by class or by name, so the first few are not like the rest.
    pub is_sorted: bool,
    pub encoding_hash: String,
    /// Whole sentences that count whatever was left out or cut.
    pub notes: Vec<String>,
    /// How many samples are longer than the source's fixed sizes.
    pub cut_when_fixed: usize,
}

impl Opened {
    pub fn new(name: impl Into<String>, facts: Facts, samples: impl Samples) -> Self {
        Self {
            name: name.into(),
            facts,
            samples: Box::new(samples),
            unsplit: false,
            is_sorted: false,
            encoding_hash: String::new(),
            notes: Vec::new(),
            cut_when_fixed: 0,
        }
        .encoding([""; 0])
    }

    pub fn generated(facts: Facts, samples: impl Samples) -> Self {
        Self::new("generated", facts, samples)
    }

    /// Says what ids mean: class names or words, in the order of their ids.
    pub fn encoding(mut self, meanings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut hasher = Sha256::new();
        for meaning in meanings {
            hasher.update(meaning.as_ref());
            hasher.update([0]);
        }
        self.encoding_hash = format!("{:x}", hasher.finalize());
        self
    }
}
