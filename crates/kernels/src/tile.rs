//! The register tile at the heart of every matrix product and convolution.
//!
//! The right operand is packed. The left one is read in place, a broadcast at a time, through any
//! row offsets, so a convolution needs no unrolled copy of its patches.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::Isa;
use crate::vector::{load, store};

/// With four vectors a row this fills 32 registers, and with two it fills 16.
pub(crate) const TILE_ROWS: usize = 6;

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

    pub(crate) fn columns(&mut self, range: Range<usize>) -> MatrixMut<'_> {
        assert!(range.start < range.end && range.end <= self.columns);
        // SAFETY: a part of each row, for as long as this block is borrowed.
        unsafe {
            MatrixMut::from_raw(self.first.add(range.start), self.rows, range.len(), self.stride)
        }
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

/// `out = left × panel`, or `+=`. Row `i` of the left operand starts at the `i`th of `row_starts`.
/// The panel has `out`'s columns, padded to whole vectors.
pub(crate) fn multiply_panel(
    isa: Isa,
    left: &[f32],
    mut row_starts: impl Iterator<Item = usize>,
    depth: Depth,
    panel: &[f32],
    out: MatrixMut<'_>,
    accumulate: bool,
) {
    let (lanes, _) = isa.vectors();
    let vectors = out.columns.div_ceil(lanes);
    assert!(depth.runs > 0 && depth.length > 0);
    assert!(panel.len() >= depth.runs * depth.length * vectors * lanes);
    let reach = (depth.runs - 1) * depth.run_stride + (depth.length - 1) * depth.step;
    for row in (0..out.rows).step_by(TILE_ROWS) {
        let rows = TILE_ROWS.min(out.rows - row);
        // Spare rows of the last tile read the start of `left`, and are not stored.
        let mut starts = [left.as_ptr(); TILE_ROWS];
        for start in &mut starts[..rows] {
            let offset = row_starts.next().expect("a start for each row");
            *start = left[offset..=offset + reach].as_ptr();
        }
        let tile = Tile {
            starts,
            depth,
            panel: panel.as_ptr(),
            out: out.first.wrapping_add(row * out.stride),
            out_stride: out.stride,
            rows,
            columns: out.columns,
            accumulate,
        };
        match vectors {
            1 => tile.run::<1>(isa),
            2 => tile.run::<2>(isa),
            3 => tile.run::<3>(isa),
            4 => tile.run::<4>(isa),
            _ => unreachable!("a panel is four vectors wide at most"),
        }
    }
}

/// Made only by `multiply_panel`, which checks every pointer's extent.
struct Tile {
    starts: [*const f32; TILE_ROWS],
    depth: Depth,
    panel: *const f32,
    out: *mut f32,
    out_stride: usize,
    rows: usize,
    columns: usize,
    accumulate: bool,
}

impl Tile {
    fn run<const VECTORS: usize>(&self, isa: Isa) {
        match self.rows {
            1 => isa.arch.dispatch(Sized::<1, VECTORS>(self)),
            2 => isa.arch.dispatch(Sized::<2, VECTORS>(self)),
            3 | 4 => isa.arch.dispatch(Sized::<4, VECTORS>(self)),
            _ => isa.arch.dispatch(Sized::<TILE_ROWS, VECTORS>(self)),
        }
    }
}

struct Sized<'a, const ROWS: usize, const VECTORS: usize>(&'a Tile);

impl<const ROWS: usize, const VECTORS: usize> WithSimd for Sized<'_, ROWS, VECTORS> {
    type Output = ();

    // Indexing by constants is what keeps the sums in registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let &Tile { starts, depth, panel, out, out_stride, rows, columns, accumulate } = self.0;
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        let mut panel = panel.cast::<[S::f32s; VECTORS]>();
        for run in 0..depth.runs {
            let mut offset = run * depth.run_stride;
            for _ in 0..depth.length {
                // SAFETY: the panel holds a row of vectors for each step of each run.
                let right = unsafe { panel.read_unaligned() };
                for row in 0..ROWS {
                    // SAFETY: `offset` is at most the reach that was checked for this row.
                    let left = simd.splat_f32s(unsafe { *starts[row].add(offset) });
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            simd.mul_add_e_f32s(left, right[vector], sums[row][vector]);
                    }
                }
                panel = panel.wrapping_add(1);
                offset += depth.step;
            }
        }

        let tail = columns - (VECTORS - 1) * S::F32_LANES;
        for row in 0..ROWS {
            if row == rows {
                break;
            }
            for vector in 0..VECTORS {
                let len = if vector + 1 < VECTORS { S::F32_LANES } else { tail };
                let offset = row * out_stride + vector * S::F32_LANES;
                // SAFETY: these elements are within one of the block's rows.
                let to = unsafe { std::slice::from_raw_parts_mut(out.add(offset), len) };
                let sum = sums[row][vector];
                store(simd, to, if accumulate { simd.add_f32s(sum, load(simd, to)) } else { sum });
            }
        }
    }
}
