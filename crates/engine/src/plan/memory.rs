//! Gives every buffer an address. Buffers that are never needed at the same time share memory.

use std::collections::BTreeMap;
use std::ops::Range;

use fathomer_model::Model;

use super::{Loop, Place, Step, Work};

/// Buffers start on cache lines.
pub const ALIGNMENT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Shared by all of a model's plans.
    State,
    Arena,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub space: Space,
    pub start: usize,
    /// How far the buffer moves with the index of the loop around it.
    pub per_index: usize,
    pub len: usize,
}

/// Where each piece of a model's state lies, row-major, in the state's space.
pub struct StateLayout {
    pub ranges: Vec<Range<usize>>,
}

impl StateLayout {
    pub fn new(model: &Model) -> Self {
        let ranges = model.state.iter().scan(0, |end: &mut usize, state| {
            let start = end.next_multiple_of(ALIGNMENT);
            *end = start + state.elements();
            Some(start..*end)
        });
        Self { ranges: ranges.collect() }
    }

    pub fn len(&self) -> usize {
        self.ranges.last().map_or(0, |range| range.end)
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.ranges.iter().map(|range| Buffer::new(range.len(), Home::State(range.start)))
    }
}

pub(super) struct Buffer {
    pub len: usize,
    pub home: Home,
    /// Steps, by index.
    pub writers: Vec<usize>,
    pub last_read: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Home {
    State(usize),
    /// Needed between calls too: inputs, constants and outputs.
    Pinned,
    /// Needed from the first step that uses it to the last.
    Temporary,
    /// A part of another buffer.
    Within(Place),
}

impl Buffer {
    pub fn new(len: usize, home: Home) -> Self {
        Self { len, home, writers: Vec::new(), last_read: None }
    }
}

/// The first and last step that need a buffer.
type Lifetime = Option<[usize; 2]>;

/// Gives the addresses, and the length of the arena.
pub(super) fn allocate(
    buffers: &mut [Buffer],
    steps: &[Step],
    loops: &[Loop],
) -> (Vec<Address>, usize) {
    let mut lifetimes = lifetimes(buffers, steps, loops);
    reuse_inputs(buffers, steps, &mut lifetimes);

    let mut starts = vec![0; buffers.len()];
    let mut pinned_len = 0;
    let mut temporaries = Vec::new();
    for (id, buffer) in buffers.iter().enumerate() {
        match (buffer.home, lifetimes[id]) {
            (Home::State(start), _) => starts[id] = start,
            (Home::Pinned, _) => {
                starts[id] = pinned_len;
                pinned_len += buffer.len.next_multiple_of(ALIGNMENT);
            }
            (Home::Temporary, Some(lifetime)) => temporaries.push((lifetime, id)),
            (Home::Temporary | Home::Within(_), _) => {}
        }
    }
    temporaries.sort_unstable();

    // By start: each live buffer's end and last step.
    let mut live: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
    let mut arena_len = pinned_len;
    for ([first, last], id) in temporaries {
        live.retain(|_, &mut (_, until)| until >= first);
        let len = buffers[id].len.next_multiple_of(ALIGNMENT);
        starts[id] = tightest_gap(&live, pinned_len, len);
        live.insert(starts[id], (starts[id] + len, last));
        arena_len = arena_len.max(starts[id] + len);
    }

    let address = |id: usize| {
        let root = root(buffers, id);
        let space = if matches!(buffers[root.buffer].home, Home::State(_)) {
            Space::State
        } else {
            Space::Arena
        };
        Address {
            space,
            start: starts[root.buffer] + root.offset,
            per_index: root.per_index,
            len: buffers[id].len,
        }
    };
    ((0..buffers.len()).map(address).collect(), arena_len)
}

/// The start of the smallest gap that holds `len`, or else the end of the last live buffer.
fn tightest_gap(live: &BTreeMap<usize, (usize, usize)>, mut end: usize, len: usize) -> usize {
    let gaps = live
        .iter()
        .map(|(&start, &(next_end, _))| (start - end, std::mem::replace(&mut end, next_end)));
    let tightest = gaps.filter(|&(size, _)| size >= len).min();
    tightest.map_or(end, |(_, start)| start)
}

/// Where a buffer starts within the outermost buffer that holds it.
pub(super) fn root(buffers: &[Buffer], id: usize) -> Place {
    let mut at = Place::start(id);
    while let Home::Within(outer) = buffers[at.buffer].home {
        at = Place {
            offset: at.offset + outer.offset,
            per_index: at.per_index + outer.per_index,
            ..outer
        };
    }
    at
}

fn lifetimes(buffers: &[Buffer], steps: &[Step], loops: &[Loop]) -> Vec<Lifetime> {
    let mut lifetimes: Vec<Lifetime> = vec![None; buffers.len()];
    let mut spans_loop = vec![false; buffers.len()];
    for (index, step) in steps.iter().enumerate() {
        for place in step.reads.iter().chain(&step.writes).chain(&step.guard) {
            let root = root(buffers, place.buffer);
            lifetimes[root.buffer].get_or_insert([index; 2])[1] = index;
            spans_loop[root.buffer] |= root.per_index + place.per_index > 0;
        }
    }
    let mut loop_at = vec![None; steps.len()];
    loops.iter().for_each(|each| loop_at[each.steps.clone()].fill(Some(&each.steps)));
    for (lifetime, spans_loop) in lifetimes.iter_mut().zip(spans_loop) {
        // What enters or leaves a loop must outlast all its rounds.
        if let Some([first, last]) = lifetime
            && (spans_loop || loop_at[*first] != loop_at[*last])
        {
            *first = loop_at[*first].map_or(*first, |steps| steps.start);
            *last = loop_at[*last].map_or(*last, |steps| steps.end);
        }
    }
    lifetimes
}

/// Lets pointwise work write over an input that nothing needs afterwards, which is still in cache.
fn reuse_inputs(buffers: &mut [Buffer], steps: &[Step], lifetimes: &mut [Lifetime]) {
    for (index, step) in steps.iter().enumerate() {
        for write in &step.writes {
            let Some([first, last]) = lifetimes[write.buffer] else { continue };
            let len = buffers[write.buffer].len;
            let is_whole = matches!(&step.work, Work::Map(map) if map.len == len);
            if first != index || buffers[write.buffer].home != Home::Temporary || !is_whole {
                continue;
            }
            let spent = step
                .reads
                .iter()
                .map(|read| (read.buffer, root(buffers, read.buffer).buffer))
                .find(|&(read, root)| {
                    let is_spent = lifetimes[root].is_some_and(|[_, last]| last == index);
                    is_spent
                        && buffers[root].home == Home::Temporary
                        && buffers[root].len == len
                        && step.can_overwrite(read)
                });
            if let Some((_, root)) = spent {
                buffers[write.buffer].home = Home::Within(Place::start(root));
                // Past this step at least, so that no other write takes it too.
                lifetimes[root] = lifetimes[root].map(|[first, _]| [first, last.max(index + 1)]);
            }
        }
    }
}
