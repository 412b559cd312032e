//! The memory that a plan runs in, and each task's access to it.
//!
//! Threads share one allocation, which the borrow checker cannot follow. Bounds are checked here.
//! That no element is written while another reference to it lives rests on two rules of the plan:
//! a step's writes overlap none of its reads, unless `Step::can_overwrite` allows it; and different
//! units of a step write different elements.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::slice;

use fathomer_kernels::MatrixMut;

use super::Pool;
use crate::EngineError;
use crate::plan::{ALIGNMENT, Place, Plan, Space, Step};

/// Floats that start as zeros, on a cache line.
pub struct Arena {
    floats: Vec<f32>,
    range: Range<usize>,
}

impl Arena {
    pub fn new(len: usize) -> Result<Self, EngineError> {
        let floats: Vec<f32> = bytemuck::try_zeroed_vec(len + ALIGNMENT)
            .map_err(|()| EngineError::OutOfMemory(len.saturating_mul(size_of::<f32>())))?;
        let start = floats.as_ptr().align_offset(ALIGNMENT * size_of::<f32>());
        Ok(Self { floats, range: start..start + len })
    }
}

impl Deref for Arena {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.floats[self.range.clone()]
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.floats[self.range.clone()]
    }
}

/// A thread's scratch, which lies after the buffers.
pub fn scratch(plan: &Plan, thread: usize) -> Range<usize> {
    let each = plan.scratch_len.next_multiple_of(ALIGNMENT);
    plan.arena_len + thread * each..plan.arena_len + (thread + 1) * each
}

pub struct Memory<'a> {
    plan: &'a Plan,
    state: *mut [f32],
    arena: *mut [f32],
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: threads reach the floats only through tasks, which keep to the rules above.
unsafe impl Sync for Memory<'_> {}

impl<'a> Memory<'a> {
    pub fn new(plan: &'a Plan, state: &'a mut [f32], arena: &'a mut [f32]) -> Self {
        Self { plan, state, arena, borrow: PhantomData }
    }

    /// Runs each of a step's tasks once, unless its guard is false, at an index of the loop.
    pub fn run(
        &self,
        pool: &mut Pool,
        step: &Step,
        index: usize,
        work: impl Fn(Task<'_>, Range<usize>) + Sync,
    ) -> bool {
        // SAFETY: the element is in bounds, and no task is running.
        if step.guard.is_some_and(|guard| unsafe { *self.locate(guard, index, 0..1) } == 0.0) {
            return false;
        }
        pool.run(step.split.tasks, &|task, thread| {
            let range = scratch(self.plan, thread);
            // SAFETY: it is in bounds, no buffer lies there, and a thread runs one task at a time.
            let scratch =
                unsafe { slice::from_raw_parts_mut(part(self.arena, range.clone()), range.len()) };
            work(
                Task { buffers: Buffers { memory: self, step, index }, scratch },
                step.split.units_of(task),
            );
        });
        true
    }

    /// The first of some elements counted from a place, which must all be in its buffer.
    #[inline]
    fn locate(&self, place: Place, index: usize, elements: Range<usize>) -> *mut f32 {
        let address = &self.plan.addresses[place.buffer];
        let offset = place.offset + index * place.per_index;
        assert!(elements.start <= elements.end && offset + elements.end <= address.len);
        let start = address.start + index * address.per_index + offset;
        let space = if address.space == Space::State { self.state } else { self.arena };
        part(space, start + elements.start..start + elements.end)
    }
}

#[inline]
fn part(space: *mut [f32], range: Range<usize>) -> *mut f32 {
    assert!(range.end <= space.len());
    space.cast::<f32>().wrapping_add(range.start)
}

pub struct Task<'a> {
    pub buffers: Buffers<'a>,
    pub scratch: &'a mut [f32],
}

/// A step's reads and writes, by their position in it.
pub struct Buffers<'a> {
    memory: &'a Memory<'a>,
    step: &'a Step,
    pub index: usize,
}

impl<'a> Buffers<'a> {
    /// Some elements of a read. If the step overwrites it, they must be the task's own, and be let
    /// go before it writes.
    #[inline]
    pub fn read(&self, read: usize, elements: Range<usize>) -> &'a [f32] {
        let first = self.memory.locate(self.step.reads[read], self.index, elements.clone());
        // SAFETY: in bounds, and not written meanwhile by the first rule.
        unsafe { slice::from_raw_parts(first, elements.len()) }
    }

    /// The whole buffer of a read, and the read's offset in it.
    #[inline]
    pub fn read_buffer(&self, read: usize) -> (&'a [f32], usize) {
        let place = self.step.reads[read];
        let len = self.memory.plan.addresses[place.buffer].len;
        let first = self.memory.locate(Place::start(place.buffer), self.index, 0..len);
        // SAFETY: in bounds, and not written meanwhile by the first rule.
        (unsafe { slice::from_raw_parts(first, len) }, place.offset + self.index * place.per_index)
    }

    /// A read, to the end of its buffer.
    pub fn read_all(&self, read: usize) -> &'a [f32] {
        let (buffer, offset) = self.read_buffer(read);
        &buffer[offset..]
    }

    #[inline]
    pub fn write(&mut self, write: usize, elements: Range<usize>) -> &mut [f32] {
        let first = self.memory.locate(self.step.writes[write], self.index, elements.clone());
        // SAFETY: in bounds; the task's own by the second rule; and it holds one write at a time.
        unsafe { slice::from_raw_parts_mut(first, elements.len()) }
    }

    /// A block of the first write, which is a matrix of this width.
    pub fn write_block(
        &mut self,
        width: usize,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> MatrixMut<'_> {
        let elements = rows.start * width + columns.start..(rows.end - 1) * width + columns.end;
        let first = self.memory.locate(self.step.writes[0], self.index, elements);
        // SAFETY: as for `write`.
        unsafe { MatrixMut::from_raw(first, rows.len(), columns.len(), width) }
    }
}
