//! Calibrations, kept between runs. Any trouble with the cache only costs a recomputation.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Raise this when a change to the check makes stored calibrations wrong.
const METHOD: u32 = 2;
const CHECKSUM_BYTES: usize = 32;

pub(super) struct Cache {
    folder: Option<PathBuf>,
    identity: String,
}

impl Cache {
    /// `identity` spells out all that the case's calibrations depend on.
    pub fn new(user_cache: Option<&Path>, identity: String) -> Self {
        Self { folder: user_cache.map(|folder| folder.join("calibrations")), identity }
    }

    /// The `count` numbers stored for a part of the check, or else those computed now.
    pub fn get_or_compute<E>(
        &self,
        part: &str,
        count: usize,
        compute: impl FnOnce() -> Result<Vec<f64>, E>,
    ) -> Result<Vec<f64>, E> {
        let Some(folder) = &self.folder else { return compute() };
        let key = format!("{METHOD} {} {} {part}", env!("CARGO_PKG_VERSION"), self.identity);
        let path = folder.join(format!("{:x}", Sha256::digest(&key)));
        if let Some(numbers) = read(&path, &key, count) {
            return Ok(numbers);
        }
        let numbers = compute()?;
        write(folder, &path, &key, &numbers).ok();
        Ok(numbers)
    }
}

fn checksum(key: &str, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Sha256::new_with_prefix(key).chain_update(payload).finalize().into()
}

fn read(path: &Path, key: &str, count: usize) -> Option<Vec<f64>> {
    let mut bytes = vec![0; CHECKSUM_BYTES + count * size_of::<f64>()];
    std::fs::File::open(path).ok()?.read_exact(&mut bytes).ok()?;
    let (stored, payload) = bytes.split_at(CHECKSUM_BYTES);
    let numbers = payload.as_chunks().0.iter().map(|&number| f64::from_le_bytes(number));
    (stored == checksum(key, payload)).then(|| numbers.collect())
}

/// Need not be atomic, as a torn entry fails its checksum.
fn write(folder: &Path, path: &Path, key: &str, numbers: &[f64]) -> io::Result<()> {
    let payload: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    std::fs::create_dir_all(folder)?;
    std::fs::write(path, [&checksum(key, &payload)[..], &payload].concat())
}
