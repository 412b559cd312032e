//! Reads a store's shards in ranges, ahead of need and in bounded memory.
//!
//! A request for each sample would wait for the network each time. So an epoch shuffles blocks of
//! samples, and then the samples of each window of blocks.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use super::{Remote, Shard};

const BLOCK_BYTES: u64 = 1 << 20;
/// In blocks.
pub(crate) const WINDOW: usize = 32;
/// Besides those of the batches being made: the window in use, the next, and one that is partly used.
const KEPT: usize = 3 * WINDOW;
/// That one batch starts at once.
const MOST_EXPECTED: usize = 128;

struct Block {
    file: Arc<str>,
    first_row: usize,
    bytes: Range<u64>,
}

type Fetch = Arc<OnceLock<Result<Vec<u8>, String>>>;

pub(super) struct Blocks {
    remote: Arc<dyn Remote>,
    blocks: Vec<Block>,
    rows: usize,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// By epoch and block, the latest used last. Each epoch reads anew, so a small dataset acts as a large one.
    fetches: VecDeque<((u64, usize), Fetch)>,
    /// How many blocks each thread's batch fills.
    needs: HashMap<ThreadId, usize>,
}

impl Blocks {
    pub fn new(remote: Arc<dyn Remote>, shards: &[Shard]) -> Self {
        let (mut blocks, mut row) = (Vec::<Block>::new(), 0);
        for shard in shards {
            let (file, first) = (Arc::<str>::from(&*shard.file), blocks.len());
            for bytes in shard.samples.iter().map(|sample| sample.range()) {
                match blocks[first..].last_mut() {
                    Some(last) if bytes.end - last.bytes.start <= BLOCK_BYTES => {
                        last.bytes.end = bytes.end;
                    }
                    _ => blocks.push(Block { file: file.clone(), first_row: row, bytes }),
                }
                row += 1;
            }
        }
        Self { remote, blocks, rows: row, cache: Mutex::default() }
    }

    pub fn of(&self, row: usize) -> usize {
        self.blocks.partition_point(|block| block.first_row <= row) - 1
    }

    pub fn expect(&self, rows: &[usize], epoch: u64) {
        let filled = (rows.len() * self.blocks.len()).div_ceil(self.rows);
        self.cache().needs.insert(thread::current().id(), filled.min(MOST_EXPECTED));
        let mut seen = BTreeSet::new();
        let blocks = rows.iter().map(|&row| self.of(row)).filter(|&block| seen.insert(block));
        blocks.take(MOST_EXPECTED).for_each(|block| drop(self.fetch(block, epoch)));
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `bytes` are the row's, in its shard.
    pub fn read(&self, row: usize, bytes: Range<u64>, epoch: u64) -> Result<Vec<u8>, String> {
        let block = self.of(row);
        let [start, end] = [bytes.start, bytes.end].map(|at| at - self.blocks[block].bytes.start);
        let fetch = self.fetch(block, epoch);
        Ok(fetch.wait().as_ref()?[start as usize..end as usize].to_vec())
    }

    fn fetch(&self, block: usize, epoch: u64) -> Fetch {
        let Cache { fetches, needs } = &mut *self.cache();
        let known = fetches.iter().rposition(|(key, _)| *key == (epoch, block));
        if let Some((key, fetch)) = known.and_then(|at| fetches.remove(at)) {
            fetches.push_back((key, fetch.clone()));
            return fetch;
        }
        let (fetch, Block { file, bytes, .. }) = (Fetch::default(), &self.blocks[block]);
        let (result, remote, file, bytes) =
            (fetch.clone(), self.remote.clone(), file.clone(), bytes.clone());
        let read = move || _ = result.set(remote.read(&file, Some(bytes)));
        if let Err(cause) = thread::Builder::new().spawn(read) {
            _ = fetch.set(Err(format!("cannot start a thread to read with: {cause}")));
        }
        while fetches.len() >= KEPT + needs.values().sum::<usize>() {
            fetches.pop_front();
        }
        fetches.push_back(((epoch, block), fetch.clone()));
        fetch
    }
}
