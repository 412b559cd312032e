//! Each tile's access to the memory that a plan runs in.
//!
//! Threads share one allocation, which the borrow checker cannot follow. A tile is held here to its
//! own slices of each buffer. That no element is written while another reference to it lives then
//! rests on three rules of the plan: kernels of one wave share nothing that one of them writes;
//! different tasks of a step write different elements; and a step's writes overlap none of its
//! reads, unless `Step::can_overwrite` allows it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::slice_from_raw_parts_mut;

use fathomer_kernels::MatrixMut;

use super::Tier;
use crate::plan::{Access, MOST_LENT, Plan, Space, Step, Transfer};
use crate::{Exchange, Fabric};

/// The inputs of `Space::Lent`, which no step writes.
pub type Lent<'a> = [&'a [f32]; MOST_LENT];

pub struct Memory<'a> {
    plan: &'a Plan,
    state: *mut [f32],
    arena: *mut [f32],
    lent: Lent<'a>,
    tier: Option<&'a Tier>,
    fabric: Option<&'a dyn Fabric>,
    inbox: *mut [f32],
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: threads reach the floats only through tiles, which keep to the rules above.
unsafe impl Sync for Memory<'_> {}

/// Some rows and parts of a step's grid.
pub struct Tile<'a> {
    pub rows: Range<usize>,
    pub parts: Range<usize>,
    pub buffers: Buffers<'a>,
    pub scratch: &'a mut [f32],
}

/// A step's reads and writes, by their position in it. Elements are counted from their places.
pub struct Buffers<'a> {
    memory: &'a Memory<'a>,
    step: &'a Step,
    rows: Range<usize>,
    /// The thread's scratch for buffers.
    tiles: *mut [f32],
    pub index: usize,
}

/// What a tile may touch of a buffer, and where in that the access's place is, or would be.
#[derive(Clone, Copy)]
struct Window {
    floats: *mut [f32],
    base: isize,
}

#[inline]
fn part(floats: *mut [f32], range: Range<usize>) -> *mut [f32] {
    assert!(range.start <= range.end && range.end <= floats.len());
    slice_from_raw_parts_mut(floats.cast::<f32>().wrapping_add(range.start), range.len())
}

impl Window {
    #[inline]
    fn part(self, elements: Range<usize>) -> *mut [f32] {
        let at = |element: usize| element.wrapping_add_signed(self.base);
        part(self.floats, at(elements.start)..at(elements.end))
    }
}

impl<'a> Memory<'a> {
    pub fn new(
        plan: &'a Plan,
        [state, arena]: [&'a mut [f32]; 2],
        lent: Lent<'a>,
        tier: Option<&'a Tier>,
    ) -> Self {
        Self { plan, state, arena, lent, tier, fabric: None, inbox: &mut [], borrow: PhantomData }
    }

    pub fn joined(self, fabric: Option<&'a dyn Fabric>) -> Self {
        Self { fabric, inbox: fabric.map_or(self.inbox, Fabric::inbox), ..self }
    }

    /// Gives a tile to `work`, unless the step's guard is false. A thread has one at a time.
    #[inline]
    pub(super) fn lend(
        &self,
        step: &Step,
        (rows, parts): (Range<usize>, Range<usize>),
        index: usize,
        thread: usize,
        work: impl FnOnce(Tile<'_>),
    ) {
        let ([own, tiles], start) = (self.plan.scratch_lens, self.plan.len(thread));
        let tiles = part(self.arena, start + own..start + own + tiles);
        let buffers = Buffers { memory: self, step, rows: rows.clone(), tiles, index };
        // SAFETY: an earlier wave wrote it.
        if step.guard.is_some_and(|guard| unsafe { &*buffers.window(&guard).part(0..1) } == [0.0]) {
            return;
        }
        // SAFETY: no buffer lies there, and it is this thread's.
        let scratch = unsafe { &mut *part(self.arena, start..start + own) };
        work(Tile { rows, parts, buffers, scratch });
    }
}

impl<'a> Buffers<'a> {
    #[inline]
    fn window(&self, &Access { place, slices, slice_len }: &Access) -> Window {
        let address = &self.memory.plan.addresses[place.buffer];
        let moved = self.index * place.per_index;
        let range = if slices > 1 {
            // Dividing 64-bit numbers takes several times as long on many processors.
            let each = self.step.grid.rows as u32 / slices as u32;
            let [first, end] =
                [self.rows.start as u32 / each, (self.rows.end as u32).div_ceil(each)];
            moved + first as usize * slice_len..moved + end as usize * slice_len
        } else {
            0..address.len
        };
        assert!(range.end <= address.len);
        let (space, skipped) = match address.space {
            Space::State => (self.memory.state, range.start),
            Space::Arena => (self.memory.arena, range.start),
            Space::Inbox => (self.memory.inbox, range.start),
            Space::Scratch => (self.tiles, 0),
            Space::Lent(at) => (std::ptr::from_ref(self.memory.lent[at]).cast_mut(), range.start),
        };
        let start = address.start + self.index * address.per_index + skipped;
        let base = (place.offset + moved) as isize - range.start as isize;
        Window { floats: part(space, start..start + range.len()), base }
    }

    #[inline]
    pub fn read(&self, read: usize, elements: Range<usize>) -> &'a [f32] {
        // SAFETY: not written meanwhile, by the rules.
        unsafe { &*self.window(&self.step.reads[read]).part(elements) }
    }

    /// All that the tile may read, and where in that the read's place is, or would be.
    #[inline]
    pub fn read_window(&self, read: usize) -> (&'a [f32], isize) {
        let Window { floats, base } = self.window(&self.step.reads[read]);
        // SAFETY: as for `read`. A step that overwrites this uses only `cells`.
        (unsafe { &*floats }, base)
    }

    /// From an element on, as far as the tile may read.
    #[inline]
    pub fn read_from(&self, read: usize, first: usize) -> &'a [f32] {
        let (floats, base) = self.read_window(read);
        &floats[first.wrapping_add_signed(base)..]
    }

    /// Of a read, or counting on from those of a write, which may be the same elements. `None` for
    /// what is lent, and so must not even be writable.
    #[inline]
    pub fn cells(&self, access: usize, elements: Range<usize>) -> Option<&'a [Cell<f32>]> {
        let Step { reads, writes, .. } = self.step;
        let access = reads.get(access).unwrap_or_else(|| &writes[access - reads.len()]);
        if let Space::Lent(_) = self.memory.plan.addresses[access.place.buffer].space {
            return None;
        }
        // SAFETY: cells may alias. Other threads write none of these, and only a write's are written.
        Some(unsafe { &*(self.window(access).part(elements) as *const [Cell<f32>]) })
    }

    #[inline]
    pub fn write(&mut self, write: usize, elements: Range<usize>) -> &mut [f32] {
        // SAFETY: the task's own by the rules, and it holds one write at a time.
        unsafe { &mut *self.window(&self.step.writes[write]).part(elements) }
    }

    /// The same elements of the first two writes.
    pub fn write_both(&mut self, elements: Range<usize>) -> [&mut [f32]; 2] {
        // SAFETY: as for `write`; they are different buffers.
        [0, 1].map(|write| unsafe {
            &mut *self.window(&self.step.writes[write]).part(elements.clone())
        })
    }

    /// A block of the first write, which is a matrix of this width.
    pub fn write_block(
        &mut self,
        width: usize,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> MatrixMut<'_> {
        let elements = rows.start * width + columns.start..(rows.end - 1) * width + columns.end;
        let first = self.window(&self.step.writes[0]).part(elements).cast();
        // SAFETY: as for `write`.
        unsafe { MatrixMut::from_raw(first, rows.len(), columns.len(), width) }
    }

    fn tier(&self) -> &Tier {
        self.memory.tier.expect("only a plan with a budget has transfers")
    }

    pub fn start(&self, Transfer { filed, len }: Transfer) {
        let is_spill = self.step.writes.is_empty();
        let access = if is_spill { &self.step.reads[0] } else { &self.step.writes[0] };
        // SAFETY: a later step of this call waits for it, and claims the buffer as this one does.
        unsafe { self.tier().start(filed, self.window(access).part(0..len), is_spill) }
    }

    pub fn exchange(&self, exchange: Exchange) {
        let fabric = self.memory.fabric.expect("an engine in a team has joined its fabric");
        let whole = |access: &Access| self.window(access).part(0..access.len());
        // SAFETY: a later step of this call waits for it, and claims the buffer as this one does.
        unsafe { fabric.exchange(exchange, self.step.accesses().next().map_or(&mut [], whole)) }
    }

    pub fn wait(&self, count: usize) {
        self.tier().wait(count);
    }
}
