//! The register tile at the heart of every matrix product and convolution.
//!
//! The right operand is a panel, a few vectors wide. The left one is read in place, a broadcast at
//! a time, through any row offsets, so a convolution needs no unrolled copy of its patches.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::isa::with_simd;
use crate::vector::{LINE, load, prefetch, store};
use crate::{Isa, words};

/// With four vectors a row this fills 32 registers, and with two it fills 16.
pub(crate) const TILE_ROWS: usize = 6;
/// Steps along the depth from one prefetch to the next.
const UNROLLED: usize = 4;

/// A block of a row-major matrix. Unlike a slice, it does not claim what lies between its rows, so
/// threads can write blocks that stand side by side.
pub struct MatrixMut<'a> {
    first: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> MatrixMut<'a> {
    pub fn new(elements: &'a mut [f32], columns: usize) -> Self {
        // SAFETY: the rows lie within the borrowed slice.
        unsafe { Self::from_raw(elements.as_mut_ptr(), elements.len() / columns, columns, columns) }
    }

    /// # Safety
    /// For `'a`, the `columns` elements at `first + row * stride` must be valid for each row, and
    /// nothing else may use them.
    pub unsafe fn from_raw(first: *mut f32, rows: usize, columns: usize, stride: usize) -> Self {
        Self { first, rows, columns, stride, borrow: PhantomData }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub(crate) fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_> {
        assert!(rows.start < rows.end && rows.end <= self.rows);
        assert!(columns.start < columns.end && columns.end <= self.columns);
        let first = self.first.wrapping_add(rows.start * self.stride + columns.start);
        // SAFETY: a part of some rows, for as long as this block is borrowed.
        unsafe { MatrixMut::from_raw(first, rows.len(), columns.len(), self.stride) }
    }

    #[inline(always)]
    pub(crate) fn columns(&mut self, columns: Range<usize>) -> MatrixMut<'_> {
        self.block(0..self.rows, columns)
    }

    #[inline(always)]
    pub(crate) fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: one of the rows, for as long as this block is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), self.columns) }
    }

    pub fn fill(&mut self, value: f32) {
        (0..self.rows).for_each(|row| self.row(row).fill(value));
    }
}

/// Where a row of the left operand lies from its start: `runs` runs of `length` elements.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    pub runs: usize,
    pub run_stride: usize,
    pub length: usize,
    pub step: usize,
}

/// Rows are counted through `sizes` as an odometer counts, and start at their reading by `strides`.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub elements: &'a [f32],
    pub sizes: [usize; 3],
    pub strides: [usize; 3],
    pub depth: Depth,
}

impl<'a> Left<'a> {
    #[inline(always)]
    pub fn matrix(
        elements: &'a [f32],
        [rows, length]: [usize; 2],
        [row, step]: [usize; 2],
    ) -> Self {
        let depth = Depth { runs: 1, run_stride: 0, length, step };
        Self { elements, sizes: [1, 1, rows], strides: [0, 0, row], depth }
    }
}

/// A row of whole vectors for each step along the depth.
#[derive(Clone, Copy)]
pub(crate) struct Panel<'a> {
    pub elements: &'a [f32],
    pub stride: usize,
    /// What the next call will read, which is fetched meanwhile.
    pub next: &'a [f32],
    /// From one of its rows to another, if they are not side by side.
    pub next_stride: Option<usize>,
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub fn new(elements: &'a [f32], stride: usize) -> Self {
        // Fetching an address that is not mapped would walk the page tables each time.
        Self { elements, stride, next: &elements[..0], next_stride: None }
    }
}

/// `out = left × panel`, or `+=`.
pub(crate) fn multiply_panel(
    isa: Isa,
    left: Left<'_>,
    panel: Panel<'_>,
    out: MatrixMut<'_>,
    accumulate: bool,
) {
    multiply_words::<1>(isa, left, panel, out, accumulate);
}

/// The same where each element is a word of so many terms. With more than one, `out` gets integers.
pub(crate) fn multiply_words<const TERMS: usize>(
    isa: Isa,
    left: Left<'_>,
    panel: Panel<'_>,
    out: MatrixMut<'_>,
    accumulate: bool,
) {
    let (lanes, depth) = (isa.lanes, left.depth);
    let vectors = out.columns.div_ceil(lanes);
    assert!(depth.runs > 0 && depth.length > 0 && out.rows > 0);
    assert!(
        panel.elements.len() >= (depth.runs * depth.length - 1) * panel.stride + vectors * lanes
    );
    assert_eq!(out.rows, left.sizes.iter().product());
    let last_start: usize = (0..3).map(|at| (left.sizes[at] - 1) * left.strides[at]).sum();
    let reach = (depth.runs - 1) * depth.run_stride + (depth.length - 1) * depth.step;
    assert!(last_start + reach < left.elements.len());
    let product = Product { left, panel, out, accumulate };
    match vectors {
        1 => words::dispatch::<TERMS>(isa, Wide::<1, TERMS>(&product)),
        2 => words::dispatch::<TERMS>(isa, Wide::<2, TERMS>(&product)),
        3 => words::dispatch::<TERMS>(isa, Wide::<3, TERMS>(&product)),
        4 => words::dispatch::<TERMS>(isa, Wide::<4, TERMS>(&product)),
        _ => unreachable!("a panel is four vectors wide at most"),
    }
}

/// Turns a panel's integer sums, less their columns' shifts, into floats times their scales.
pub(crate) fn to_floats(isa: Isa, (shifts, scales): (&[i32], &[f32]), out: &mut MatrixMut<'_>) {
    let (shifts, out): (&[f32], _) = (bytemuck::cast_slice(shifts), out.columns(0..out.columns));
    with_simd!(isa, |simd: S, shifts: &'a [f32], scales: &'a [f32], out: MatrixMut<'a>| {
        for at in (0..out.columns).step_by(S::F32_LANES) {
            let (shifts, scales) = (load(simd, &shifts[at..]), load(simd, &scales[at..]));
            for row in 0..out.rows {
                let sums = &mut out.row(row)[at..];
                let floats = words::shifted(simd, load(simd, sums), shifts);
                store(simd, sums, simd.mul_f32s(floats, scales));
            }
        }
    });
}

/// Made only by `multiply_words`, which checks every extent.
struct Product<'a> {
    left: Left<'a>,
    panel: Panel<'a>,
    out: MatrixMut<'a>,
    accumulate: bool,
}

struct Wide<'a, const VECTORS: usize, const TERMS: usize>(&'a Product<'a>);

impl<const VECTORS: usize, const TERMS: usize> WithSimd for Wide<'_, VECTORS, TERMS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        assert!(VECTORS <= 2 || S::REGISTER_COUNT >= 32 || cfg!(feature = "emulated"));
        let Product { left, panel, out, .. } = self.0;
        let (mut reading, mut offset) = ([0; 3], 0);
        let mut ahead = panel.next.as_ptr_range();
        for row in (0..out.rows).step_by(TILE_ROWS) {
            let rows = TILE_ROWS.min(out.rows - row);
            // Spare rows of the last tile read the first row again, and are not stored.
            let mut starts = [left.elements.as_ptr(); TILE_ROWS];
            for start in &mut starts[..rows] {
                *start = start.wrapping_add(offset);
                (reading[2], offset) = (reading[2] + 1, offset + left.strides[2]);
                if reading[2] == left.sizes[2] {
                    reading = match reading[1] + 1 == left.sizes[1] {
                        true => [reading[0] + 1, 0, 0],
                        false => [reading[0], reading[1] + 1, 0],
                    };
                    offset = reading[0] * left.strides[0] + reading[1] * left.strides[1];
                }
            }
            let at = row..row + rows;
            match rows {
                1 => tile::<S, 1, VECTORS, TERMS>(simd, self.0, starts, at, &mut ahead),
                2 => tile::<S, 2, VECTORS, TERMS>(simd, self.0, starts, at, &mut ahead),
                3 | 4 => tile::<S, 4, VECTORS, TERMS>(simd, self.0, starts, at, &mut ahead),
                _ => tile::<S, TILE_ROWS, VECTORS, TERMS>(simd, self.0, starts, at, &mut ahead),
            }
        }
    }
}

// Indexing by constants is what keeps the sums in registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const TERMS: usize>(
    simd: S,
    Product { left, panel, out, accumulate }: &Product<'_>,
    starts: [*const f32; TILE_ROWS],
    rows: Range<usize>,
    ahead: &mut Range<*const f32>,
) {
    let (depth, stride) = (left.depth, panel.stride);
    let corner = out.first.wrapping_add(rows.start * out.stride);
    let lines = (VECTORS * S::F32_LANES).div_ceil(LINE);
    for row in 0..ROWS {
        (0..lines).for_each(|line| prefetch(corner.wrapping_add(row * out.stride + line * LINE)));
    }
    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    let mut right = panel.elements.as_ptr();
    macro_rules! step {
        ($offset:ident) => {
            // SAFETY: the panel holds a row of vectors for each step of each run.
            let vectors = unsafe { right.cast::<[S::f32s; VECTORS]>().read_unaligned() };
            for row in 0..ROWS {
                // SAFETY: the offset is at most the reach that was checked for the last row.
                let left = simd.splat_f32s(unsafe { *starts[row].add($offset) });
                for vector in 0..VECTORS {
                    sums[row][vector] = words::multiply_add::<S, TERMS>(
                        simd,
                        [left, vectors[vector]],
                        sums[row][vector],
                    );
                }
            }
            (right, $offset) = (right.wrapping_add(stride), $offset + depth.step);
        };
    }
    let pace = if ahead.start < ahead.end { panel.next_stride.unwrap_or(lines * LINE) } else { 0 };
    let mut fetched = ahead.start;
    for run in 0..depth.runs {
        let mut offset = run * depth.run_stride;
        for _ in 0..depth.length / UNROLLED {
            (0..lines).for_each(|line| prefetch(fetched.wrapping_add(line * LINE)));
            fetched = fetched.wrapping_add(pace);
            for _ in 0..UNROLLED {
                step!(offset);
            }
        }
        for _ in 0..depth.length % UNROLLED {
            step!(offset);
        }
    }
    *ahead = if fetched < ahead.end { fetched..ahead.end } else { ahead.start..ahead.start };

    let tail = out.columns - (VECTORS - 1) * S::F32_LANES;
    for row in 0..ROWS {
        if row == rows.len() {
            break;
        }
        for vector in 0..VECTORS {
            let len = if vector + 1 < VECTORS { S::F32_LANES } else { tail };
            let offset = row * out.stride + vector * S::F32_LANES;
            // SAFETY: these elements are within one of the block's rows.
            let to = unsafe { std::slice::from_raw_parts_mut(corner.add(offset), len) };
            let sum = sums[row][vector];
            store(
                simd,
                to,
                if *accumulate { words::add::<S, TERMS>(simd, sum, load(simd, to)) } else { sum },
            );
        }
    }
}
