//! Packs blocks that are needed at different times into little memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::ALIGNMENT;

pub struct Block {
    pub id: usize,
    pub len: usize,
    /// The first and the last time at which it is needed.
    pub lifetime: [usize; 2],
}

#[derive(Default)]
struct Gaps {
    by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
    end: usize,
}

impl Gaps {
    fn remove(&mut self, start: usize) -> usize {
        let len = self.by_start.remove(&start).unwrap_or(0);
        self.by_len.remove(&(len, start));
        len
    }

    /// The start of the gap that ends here, which is taken out, or else this place itself.
    fn absorb_before(&mut self, place: usize) -> usize {
        match self.by_start.range(..place).next_back() {
            Some((&start, &len)) if start + len == place => place - self.remove(start),
            _ => place,
        }
    }

    fn free(&mut self, start: usize, len: usize) {
        let end = start + len + self.remove(start + len);
        let start = self.absorb_before(start);
        self.by_start.insert(start, end - start);
        self.by_len.insert((end - start, start));
    }

    /// From the smallest gap that is large enough, or else from the end.
    fn take(&mut self, len: usize) -> usize {
        let Some(&(room, start)) = self.by_len.range((len, 0)..).next() else {
            let start = self.absorb_before(self.end);
            self.end = start + len;
            return start;
        };
        self.remove(start);
        if room > len {
            self.free(start + len, room - len);
        }
        start
    }
}

/// Gives each block its start, from `base` on, and returns the end of them all.
pub fn pack(mut blocks: Vec<Block>, base: usize, starts: &mut [usize]) -> usize {
    blocks.sort_unstable_by_key(|block| (block.lifetime[0], Reverse(block.len), block.id));
    let (mut gaps, mut live) = (Gaps { end: base, ..Gaps::default() }, BinaryHeap::new());
    for Block { id, len, lifetime: [first, last] } in blocks {
        while let Some(&Reverse((until, start, len))) = live.peek()
            && until < first
        {
            gaps.free(start, len);
            live.pop();
        }
        let len = len.max(1).next_multiple_of(ALIGNMENT);
        starts[id] = gaps.take(len);
        live.push(Reverse((last, starts[id], len)));
    }
    gaps.end
}
