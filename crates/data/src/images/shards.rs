//! Images in tar shards with an index, on a disk or in a store. `docs/data.md` has the format.

mod blocks;
mod pack;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::file::File;
use crate::{DataError, Split};
use blocks::Blocks;
pub(crate) use blocks::WINDOW;
pub use pack::{Packed, Packing, pack, pack_made};

pub const INDEX: &str = "shards.json";
const FORMAT: u32 = 1;
/// Some 25 million samples.
const MAX_INDEX_BYTES: u64 = 1 << 30;
const MAX_SAMPLE_BYTES: u32 = 512 << 20;
/// Further shards are opened for each read, as a process may hold only so many files.
const MAX_OPEN_FILES: usize = 256;
const AGAIN: &str = "copy the shards again, or make them anew with `fathomer data shard`";

/// A folder of files that is reached over a network. An error is a whole sentence, with its remedy.
pub trait Remote: Send + Sync {
    fn address(&self) -> &str;
    /// Exactly these bytes of a file, or else all of it.
    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Vec<u8>, String>;
    /// Each file's bytes, if the store can list them.
    fn sizes(&self) -> Result<Option<BTreeMap<String, u64>>, String>;
}

#[derive(Clone)]
pub enum Shelf {
    Folder(PathBuf),
    Remote(Arc<dyn Remote>),
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    format: u32,
    name: String,
    classes: Vec<String>,
    train: Vec<Shard>,
    #[serde(default)]
    test: Vec<Shard>,
}

#[derive(Serialize, Deserialize)]
struct Shard {
    file: String,
    bytes: u64,
    samples: Vec<Sample>,
}

/// Its offset in the shard, its bytes, their CRC-32, and its label.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Sample(u64, u32, u32, u32);

impl Sample {
    fn range(self) -> Range<u64> {
        self.0..self.0.saturating_add(self.1.into())
    }
}

/// One split.
pub(crate) struct Shards {
    pub name: String,
    pub classes: Vec<String>,
    shelf: Shelf,
    shards: Vec<Shard>,
    /// The first row of each shard.
    starts: Vec<usize>,
    open_files: Vec<OnceLock<fs::File>>,
    blocks: Option<Blocks>,
}

impl Shelf {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            Self::Remote(remote) => remote.address().as_ref(),
        }
    }

    fn index(&self) -> Result<Index, DataError> {
        let path = self.path().join(INDEX);
        let refuse = |cause: String| DataError::invalid(&path, cause, AGAIN);
        let bytes = match self {
            Self::Folder(_) if path.metadata().is_ok_and(|it| it.len() > MAX_INDEX_BYTES) => {
                return Err(refuse("it is larger than 1 GiB".into()));
            }
            Self::Folder(_) => fs::read(&path).map_err(|e| DataError::unreadable(&path, e))?,
            Self::Remote(remote) => remote.read(INDEX, None).map_err(DataError::Remote)?,
        };
        let file = File { path: path.clone(), bytes };
        let text = file.decoded()?;
        let index: Index = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| refuse(format!("it is not an index of shards ({cause})")))?;
        if index.format != FORMAT {
            let cause = format!("it is in format {}", index.format);
            return Err(DataError::invalid(&path, cause, "upgrade Fathomer"));
        }
        let is_sound = |shard: &Shard| {
            let fits = |it: &Sample| {
                it.range().end <= shard.bytes
                    && it.1 <= MAX_SAMPLE_BYTES
                    && (it.3 as usize) < index.classes.len()
            };
            Path::new(&shard.file).file_name().is_some_and(|name| *name == *shard.file)
                && shard.samples.iter().all(fits)
                && shard.samples.is_sorted_by(|a, b| a.range().end <= b.0)
        };
        match index.train.iter().chain(&index.test).find(|shard| !is_sound(shard)) {
            Some(shard) => Err(refuse(format!("what it says of `{}` cannot be so", shard.file))),
            None => Ok(index),
        }
    }

    /// Names and counts the shards that are missing or of another size.
    fn require_whole(&self, shards: &[Shard]) -> Result<(), DataError> {
        let listed = match self {
            Self::Folder(folder) => {
                let size = |file: &str| folder.join(file).metadata().ok().filter(|it| it.is_file());
                let sized = |it: &Shard| Some((it.file.clone(), size(&it.file)?.len()));
                Some(shards.iter().filter_map(sized).collect())
            }
            Self::Remote(remote) => remote.sizes().map_err(DataError::Remote)?,
        };
        let Some(listed) = listed else { return Ok(()) };
        let fault = |Shard { file, bytes, .. }: &Shard| match listed.get(file) {
            None => Some(format!("{file} is missing")),
            Some(size) => (size != bytes).then(|| format!("{file} has {size} bytes, not {bytes}")),
        };
        let faults = Vec::from_iter(shards.iter().filter_map(fault));
        if faults.is_empty() {
            return Ok(());
        }
        let (count, some) = (faults.len(), crate::files::catalogue::some_of(&faults));
        let cause = format!("of its {} shards, {count} cannot be used: {some}", shards.len());
        Err(DataError::invalid(self.path(), cause, AGAIN))
    }
}

impl Shards {
    pub fn open(shelf: Shelf, split: Split) -> Result<Self, DataError> {
        let Index { name, classes, train, test, .. } = shelf.index()?;
        let is_train = split == Split::Train || split == Split::Scored && test.is_empty();
        let shards = if is_train { train } else { test };
        shelf.require_whole(&shards)?;
        let mut starts = vec![0];
        shards.iter().for_each(|shard| starts.push(starts[starts.len() - 1] + shard.samples.len()));
        let blocks = match &shelf {
            Shelf::Folder(_) => None,
            Shelf::Remote(remote) => Some(Blocks::new(remote.clone(), &shards)),
        };
        let open_files = shards.iter().take(MAX_OPEN_FILES).map(|_| OnceLock::new()).collect();
        Ok(Self { name, classes, shelf, shards, starts, open_files, blocks })
    }

    pub fn labels(&self) -> impl Iterator<Item = u32> {
        self.shards.iter().flat_map(|shard| &shard.samples).map(|sample| sample.3)
    }

    /// What stands for a sample's content, without reading it.
    pub fn checksum(&self, row: usize) -> u32 {
        self.locate(row).1.2
    }

    /// The run of rows that is fetched with this one, in a store.
    pub fn block(&self, row: usize) -> Option<usize> {
        Some(self.blocks.as_ref()?.of(row))
    }

    /// Starts to fetch these rows, in a store.
    pub fn expect(&self, rows: &[usize], epoch: u64) {
        self.blocks.iter().for_each(|blocks| blocks.expect(rows, epoch));
    }

    pub fn read(&self, row: usize, epoch: u64) -> Result<File, DataError> {
        let (shard, sample) = self.locate(row);
        let path = self.shelf.path().join(&self.shards[shard].file);
        let bytes = match &self.blocks {
            Some(blocks) => blocks.read(row, sample.range(), epoch).map_err(DataError::Remote)?,
            None => {
                self.read_at(shard, &path, sample).map_err(|e| DataError::unreadable(&path, e))?
            }
        };
        if crc32fast::hash(&bytes) != sample.2 {
            let cause = format!("the image at byte {} is damaged", sample.0);
            return Err(DataError::invalid(&path, cause, AGAIN));
        }
        Ok(File { path, bytes })
    }

    fn locate(&self, row: usize) -> (usize, Sample) {
        let shard = self.starts.partition_point(|&start| start <= row) - 1;
        (shard, self.shards[shard].samples[row - self.starts[shard]])
    }

    fn read_at(&self, shard: usize, path: &Path, sample: Sample) -> std::io::Result<Vec<u8>> {
        let (mut bytes, once) = (vec![0; sample.1 as usize], OnceLock::new());
        let kept = self.open_files.get(shard).unwrap_or(&once);
        let file = match kept.get() {
            Some(file) => file,
            None => fs::File::open(path).map(|file| kept.get_or_init(|| file))?,
        };
        file.read_exact_at(&mut bytes, sample.0).map(|()| bytes)
    }
}
