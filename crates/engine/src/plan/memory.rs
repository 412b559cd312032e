//! Gives every buffer an address. Buffers that are never needed at the same time share memory, and
//! one that only a single kernel uses is a tile in each thread's scratch.

use super::packing::{Block, pack};
use super::{Access, Filed, Kernel, Place, Schedule, Step, Work};

/// Buffers start on cache lines.
pub const ALIGNMENT: usize = 16;
/// The most inputs that are not copied, so that a call can list them without allocating.
pub const MOST_LENT: usize = 8;
/// The floats of a tile that go into scratch even if that saves no memory.
const SMALL_TILE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Shared by all of a model's plans.
    State,
    Arena,
    /// Only the slices that the thread is working on are there.
    Scratch,
    /// This one of the inputs that are read where the caller has them.
    Lent(usize),
    /// Where other stages write.
    Inbox,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub space: Space,
    pub start: usize,
    /// How far the buffer moves with the index of the loop around it.
    pub per_index: usize,
    pub len: usize,
}

pub(super) struct Buffer {
    pub len: usize,
    pub home: Home,
    /// Whether it should be the same at every call.
    pub is_steady: bool,
    /// Steps, by index.
    pub writers: Vec<usize>,
    pub last_read: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Home {
    State(usize),
    /// Needed between calls too: inputs, constants, outputs and what the prelude made.
    Pinned,
    /// Needed from the first wave that uses it to the last.
    Temporary,
    /// A part of another buffer.
    Within(Place),
    Scratch,
    Lent(usize),
    Filed(Filed),
    Inbox(usize),
}

impl Buffer {
    pub fn new(len: usize, home: Home) -> Self {
        Self { len, home, is_steady: false, writers: Vec::new(), last_read: None }
    }
}

/// An access, and when it happens. Waves and steps are counted through the prelude and the body.
#[derive(Clone, Copy)]
struct Use<'a> {
    access: &'a Access,
    step: &'a Step,
    number: usize,
    kernel: &'a Kernel,
    wave: usize,
    /// The first and the last wave of the loop around the wave.
    looped: Option<[usize; 2]>,
    moves_with_loop: bool,
}

impl Use<'_> {
    /// Whether it is in a kernel, and each of that kernel's tiles has its own part of the buffer.
    fn is_tiled_by(&self, kernel: &Kernel) -> bool {
        std::ptr::eq(self.kernel, kernel) && self.access.slices.is_multiple_of(kernel.grid.rows)
    }
}

/// Gives the addresses, and the floats of the arena and of the buffers in a thread's scratch.
pub(super) fn allocate(
    buffers: &mut [Buffer],
    schedules: [&Schedule; 2],
    threads: usize,
) -> (Vec<Address>, [usize; 2]) {
    let mut uses = uses(buffers, schedules);
    let mut tiles = Vec::new();
    for (id, buffer) in buffers.iter_mut().enumerate() {
        if let Some(len) = tile_len(buffer, &uses[id], threads) {
            buffer.home = Home::Scratch;
            let lifetime = [uses[id][0].number, uses[id][uses[id].len() - 1].number];
            tiles.push(Block { id, len, lifetime });
        }
    }
    reuse_inputs(buffers, &mut uses);

    let (mut starts, mut pinned_len, mut temporaries) = (vec![0; buffers.len()], 0, Vec::new());
    for (id, &Buffer { len, home, .. }) in buffers.iter().enumerate() {
        match home {
            Home::State(start) | Home::Inbox(start) => starts[id] = start,
            Home::Pinned => {
                starts[id] = pinned_len;
                pinned_len += len.next_multiple_of(ALIGNMENT);
            }
            Home::Temporary => {
                temporaries.extend(lifetime(&uses[id]).map(|lifetime| Block { id, len, lifetime }));
            }
            Home::Within(_) | Home::Scratch | Home::Lent(_) | Home::Filed(_) => {}
        }
    }
    let lens = [pack(temporaries, pinned_len, &mut starts), pack(tiles, 0, &mut starts)];

    let address = |id: usize| {
        let root = root(buffers, id);
        let space = match buffers[root.buffer].home {
            Home::State(_) => Space::State,
            Home::Scratch => Space::Scratch,
            Home::Inbox(_) => Space::Inbox,
            Home::Lent(input) => Space::Lent(input),
            _ => Space::Arena,
        };
        let start = starts[root.buffer] + root.offset;
        Address { space, start, per_index: root.per_index, len: buffers[id].len }
    };
    ((0..buffers.len()).map(address).collect(), lens)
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

/// By root, in order.
fn uses<'a>(buffers: &[Buffer], schedules: [&'a Schedule; 2]) -> Vec<Vec<Use<'a>>> {
    let (mut uses, mut wave, mut number) = (vec![Vec::new(); buffers.len()], 0, 0);
    for schedule in schedules {
        for (waves, within) in &schedule.runs {
            let looped = within.map(|_| [wave, wave + waves.len() - 1]);
            for each in &schedule.waves[waves.clone()] {
                for kernel in &schedule.kernels[each.kernels.clone()] {
                    for step in &schedule.steps[kernel.steps.clone()] {
                        for access in step.accesses() {
                            let root = root(buffers, access.place.buffer);
                            let moves_with_loop = root.per_index + access.place.per_index > 0;
                            let found =
                                Use { access, step, number, kernel, wave, looped, moves_with_loop };
                            uses[root.buffer].push(found);
                        }
                        number += 1;
                    }
                }
                wave += 1;
            }
        }
    }
    uses
}

/// The floats of a tile of a buffer, if nothing more of it need ever exist.
fn tile_len(buffer: &Buffer, uses: &[Use<'_>], threads: usize) -> Option<usize> {
    let kernel = uses.first()?.kernel;
    let is_private = buffer.home == Home::Temporary
        && kernel.steps.len() > 1
        && uses.iter().all(|it| it.is_tiled_by(kernel) && !it.moves_with_loop);
    let len = buffer.len / kernel.grid.rows * kernel.tile;
    (is_private && len <= SMALL_TILE.max(buffer.len / (2 * threads))).then_some(len)
}

/// What enters or leaves a loop must outlast all its rounds.
fn lifetime(uses: &[Use<'_>]) -> Option<[usize; 2]> {
    let (first, last) = (uses.first()?, uses.last()?);
    if first.looped == last.looped && !uses.iter().any(|it| it.moves_with_loop) {
        return Some([first.wave, last.wave]);
    }
    Some([first.looped.map_or(first.wave, |it| it[0]), last.looped.map_or(last.wave, |it| it[1])])
}

/// Lets pointwise work write over an input that nothing needs afterwards, which is still in cache.
fn reuse_inputs(buffers: &mut [Buffer], uses: &mut [Vec<Use<'_>>]) {
    let mut made =
        Vec::from_iter((0..buffers.len()).filter_map(|id| Some((*uses[id].first()?, id))));
    made.sort_by_key(|(first, _)| first.number);
    for (Use { step, number, kernel, wave, .. }, id) in made {
        let len = buffers[id].len;
        let is_whole = matches!(step.work, Work::Map(_)) && step.grid.rows == len;
        if buffers[id].home != Home::Temporary || !is_whole || step.within.is_some() {
            continue;
        }
        let is_spent = |root: usize| {
            let mut latest = uses[root].iter().rev().take_while(|it| it.wave >= wave);
            // A write of this step is another of its results, which has taken the buffer already.
            let is_done = |it: &Use<'_>| match it.number == number {
                true => !step.writes.iter().any(|write| std::ptr::eq(write, it.access)),
                false => it.number < number && it.is_tiled_by(kernel),
            };
            buffers[root].home == Home::Temporary
                && buffers[root].len == len
                && latest.all(|it| {
                    is_done(it)
                        && (it.number < number || step.can_overwrite(it.access.place.buffer))
                })
        };
        let mut roots = step.reads.iter().map(|read| root(buffers, read.place.buffer).buffer);
        if let Some(spent) = roots.find(|&root| is_spent(root)) {
            buffers[id].home = Home::Within(Place::start(spent));
            let later = std::mem::take(&mut uses[id]);
            uses[spent].extend(later);
        }
    }
}
