//! Rows of ids: padding, hashing and imitating them.

use fathomer_tensor::Tensor;
use rand::Rng;
use sha2::{Digest, Sha256};

/// `[rows, length]`, with each row cut at its end or padded with `padding`.
pub(crate) fn padded<Row: IntoIterator<Item = u32>>(
    rows: impl IntoIterator<Item = Row>,
    length: usize,
    padding: i64,
) -> Tensor {
    let mut ids = Vec::new();
    for row in rows {
        ids.extend(row.into_iter().map(i64::from).chain(std::iter::repeat(padding)).take(length));
    }
    Tensor::i64([ids.len() / length, length], ids)
}

/// One number for each row.
pub(crate) fn numbers(rows: impl IntoIterator<Item = usize>) -> Tensor {
    let numbers: Vec<_> = rows.into_iter().map(|number| number as i64).collect();
    Tensor::i64([numbers.len()], numbers)
}

/// Feeds in the length too, so that where a row ends matters.
pub(crate) fn hash_ids(ids: &[u32], hasher: &mut Sha256) {
    let bytes: Vec<_> = ids.iter().map(|id| id.to_le_bytes()).collect();
    hasher.update((ids.len() as u64).to_le_bytes());
    hasher.update(bytes.as_flattened());
}

/// By Zipf's law: `k`, below `count`, has the probability `ln((k + 2) / (k + 1)) / ln(count + 1)`.
pub(crate) fn zipf(count: usize, random: &mut impl Rng) -> u32 {
    let drawn = (count as f64 + 1.0).powf(random.random()) as usize;
    (drawn.clamp(1, count) - 1) as u32
}
