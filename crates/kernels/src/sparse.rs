//! Products that skip zeros: a weight's, in blocks, or a gradient's, one by one.

use std::ops::Range;

use pulp::Simd;

use crate::conv::{Band, Patches, im2col};
use crate::isa::with_simd;
use crate::matmul::{Matrix, evenly};
use crate::transpose::transpose;
use crate::vector::{load, store};
use crate::{Isa, MatrixMut, from_integer, to_integer};

/// The columns of a right operand that are packed together.
const GROUP: usize = 64;
/// The most rows of a left operand that lie side by side in vectors.
pub const MOST_ROWS: usize = 64;

/// A right operand `[depth, columns]` whose zeros come in blocks of `height` columns: 1, 4 or 16.
///
/// Packed, each run of `height` columns has the number of its blocks that are not zero, their places
/// along the depth, and their values. A group has room for all, so any weights give a right result.
#[derive(Clone, Copy, Debug)]
pub struct Sparse {
    pub isa: Isa,
    pub height: usize,
    pub depth: usize,
    pub columns: usize,
}

/// The places and the values of each run of a packed group.
#[inline(always)]
fn runs(
    mut packed: &[f32],
    height: usize,
    columns: usize,
) -> impl Iterator<Item = (&[f32], &[f32])> {
    (0..columns.div_ceil(height)).map(move |_| {
        let count = to_integer(packed[0]) as usize;
        let (own, rest) = packed[1..].split_at(count * (1 + height));
        packed = rest;
        own.split_at(count)
    })
}

impl Sparse {
    pub fn groups(&self) -> usize {
        self.columns.div_ceil(GROUP)
    }

    pub fn columns(&self, groups: Range<usize>) -> Range<usize> {
        groups.start * GROUP..self.columns.min(groups.end * GROUP)
    }

    pub fn packed(&self, group: usize) -> Range<usize> {
        let len = GROUP / self.height * (1 + self.depth * (1 + self.height));
        group * len..(group + 1) * len
    }

    pub fn pack(&self, right: Matrix<'_>, group: usize, mut packed: &mut [f32]) {
        for first in self.columns(group..group + 1).step_by(self.height) {
            let value = |place: usize, column: usize| match column < self.columns {
                true => right.elements[place * right.row_stride + column * right.column_stride],
                false => 0.0,
            };
            let (own, mut count) = (first..first + self.height, 0);
            for place in
                (0..self.depth).filter(|&place| own.clone().any(|at| value(place, at) != 0.0))
            {
                count += 1;
                packed[count] = from_integer(place as i32);
            }
            packed[0] = from_integer(count as i32);
            let (places, rest) = packed[1..].split_at_mut(count);
            let (values, rest) = rest.split_at_mut(count * self.height);
            for (block, &place) in values.chunks_exact_mut(self.height).zip(&*places) {
                let place = to_integer(place) as usize;
                block.iter_mut().zip(own.clone()).for_each(|(to, at)| *to = value(place, at));
            }
            packed = rest;
        }
    }

    pub fn product_scratch(&self) -> usize {
        (self.depth + 2 * GROUP) * MOST_ROWS
    }

    /// Writes `left × right`, for some groups' columns and as many rows as `out` has.
    pub fn multiply(
        &self,
        left: Matrix<'_>,
        (packed, own): (&[f32], Range<usize>),
        scratch: &mut [f32],
        mut out: MatrixMut<'_>,
    ) {
        let (isa, first) = (self.isa, own.start * GROUP);
        let (sums, rest) = scratch.split_at_mut(GROUP * MOST_ROWS);
        let (upright, turned) = rest.split_at_mut(GROUP * MOST_ROWS);
        let widest = isa.lanes * if isa.registers >= 32 || self.height == 1 { 4 } else { 2 };
        for rows in evenly(out.rows(), widest, isa.lanes) {
            let (count, width) = (rows.len(), rows.len().next_multiple_of(isa.lanes));
            let (left, is_few) = (left.from(rows.start, 0), count <= (self.height / 2).max(1));
            match is_few {
                true => left.copy(isa, [count, self.depth], turned, self.depth),
                false => left.transposed().copy(isa, [self.depth, count], turned, width),
            }
            for group in own.clone() {
                let (columns, packed) =
                    (self.columns(group..group + 1), &packed[self.packed(group)]);
                if is_few {
                    self.along_columns(
                        (packed, columns.len()),
                        &turned[..count * self.depth],
                        upright,
                    );
                } else {
                    self.along_rows((packed, columns.len()), (turned, width), sums);
                    transpose(
                        isa,
                        (sums, width),
                        (upright, GROUP),
                        [columns.len().next_multiple_of(8), count],
                    );
                }
                for (row, from) in rows.clone().zip(upright.chunks(GROUP)) {
                    out.row(row)[columns.start - first..][..columns.len()]
                        .copy_from_slice(&from[..columns.len()]);
                }
            }
        }
    }

    /// For few rows: a vector is a block. It writes `[rows, GROUP]`.
    fn along_columns(&self, (packed, columns): (&[f32], usize), left: &[f32], out: &mut [f32]) {
        self.isa.vectorise(
            #[inline(always)]
            || {
                for (at, run) in runs(packed, self.height, columns).enumerate() {
                    for (row, out) in left.chunks_exact(self.depth).zip(out.chunks_mut(GROUP)) {
                        let out = &mut out[at * self.height..][..self.height];
                        match self.height {
                            1 => out.copy_from_slice(&weighted::<1>(run, row)),
                            4 => out.copy_from_slice(&weighted::<4>(run, row)),
                            _ => out.copy_from_slice(&weighted::<16>(run, row)),
                        }
                    }
                }
            },
        );
    }

    /// For many: a vector is of rows. `turned` is `[depth, width]`, and it writes `[columns, width]`.
    fn along_rows(
        &self,
        (packed, columns): (&[f32], usize),
        (turned, width): (&[f32], usize),
        out: &mut [f32],
    ) {
        let height = self.height;
        with_simd!(self.isa, |simd: S,
                              packed: &'a [f32],
                              turned: &'a [f32],
                              out: &'a mut [f32],
                              height: usize,
                              columns: usize,
                              width: usize| {
            let mut outs = out.chunks_exact_mut(height.min(4) * width);
            for (places, values) in runs(packed, height, columns) {
                for (first, out) in (0..height).step_by(4).zip(&mut outs) {
                    let run = (places, values.get(first..).unwrap_or_default(), height);
                    match (height, width / S::F32_LANES) {
                        (1, 1) => tile::<S, 1, 1>(simd, run, turned, out),
                        (1, 2) => tile::<S, 1, 2>(simd, run, turned, out),
                        (1, 3) => tile::<S, 1, 3>(simd, run, turned, out),
                        (1, _) => tile::<S, 1, 4>(simd, run, turned, out),
                        (_, 1) => tile::<S, 4, 1>(simd, run, turned, out),
                        (_, 2) => tile::<S, 4, 2>(simd, run, turned, out),
                        (_, 3) => tile::<S, 4, 3>(simd, run, turned, out),
                        _ => tile::<S, 4, 4>(simd, run, turned, out),
                    }
                }
            }
        });
    }

    pub fn correlation_scratch(&self, patches: &Patches, band: &Band) -> usize {
        self.product_scratch() + im2col::scratch(patches, band)
    }

    /// Writes `[the band's positions, own filters]` of a forward convolution.
    pub fn correlate(
        &self,
        (patches, band): (&Patches, &Band),
        images: &[f32],
        right: (&[f32], Range<usize>),
        scratch: &mut [f32],
        out: MatrixMut<'_>,
    ) {
        let (own, rest) = scratch.split_at_mut(self.product_scratch());
        self.multiply(im2col::unroll(self.isa, patches, (images, band), rest).1, right, own, out);
    }
}

/// The sum of a run's blocks, each times its element of the row.
#[inline(always)]
fn weighted<const HEIGHT: usize>((places, values): (&[f32], &[f32]), row: &[f32]) -> [f32; HEIGHT] {
    // Several sums, so that none waits for the addition before.
    let (mut sums, blocks) = ([[0.0; HEIGHT]; 4], values.as_chunks::<HEIGHT>().0);
    let add = |sum: &mut [f32; HEIGHT], place: f32, block: &[f32; HEIGHT]| {
        let x = row[to_integer(place) as usize];
        *sum = std::array::from_fn(|at| sum[at] + x * block[at]);
    };
    let ((places, last_places), (blocks, last_blocks)) =
        (places.as_chunks::<4>(), blocks.as_chunks::<4>());
    for (places, blocks) in places.iter().zip(blocks) {
        for (at, sum) in sums.iter_mut().enumerate() {
            add(sum, places[at], &blocks[at]);
        }
    }
    for (&place, block) in last_places.iter().zip(last_blocks) {
        add(&mut sums[0], place, block);
    }
    std::array::from_fn(|at| sums[0][at] + sums[1][at] + (sums[2][at] + sums[3][at]))
}

/// `out[i] = Σ values[term * stride + i] × rows[places[term]]`, where rows are `VECTORS` wide.
#[inline(always)]
fn tile<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
    simd: S,
    (places, values, stride): (&[f32], &[f32], usize),
    rows: &[f32],
    out: &mut [f32],
) {
    let run = (places, values, stride);
    let sums = sums::<S, HEIGHT, VECTORS>(simd, run, (rows, VECTORS * S::F32_LANES));
    out.copy_from_slice(bytemuck::cast_slice(sums.as_flattened()));
}

// Indexing by constants is what keeps the sums in registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn sums<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
    simd: S,
    (places, values, stride): (&[f32], &[f32], usize),
    (rows, row_stride): (&[f32], usize),
) -> [[S::f32s; VECTORS]; HEIGHT] {
    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; HEIGHT];
    for (term, &place) in places.iter().enumerate() {
        let row = &rows[place.to_bits() as usize * row_stride..][..VECTORS * S::F32_LANES];
        let block = &values[term * stride..][..HEIGHT];
        for vector in 0..VECTORS {
            let x = load(simd, &row[vector * S::F32_LANES..]);
            for at in 0..HEIGHT {
                sums[at][vector] =
                    simd.mul_add_e_f32s(simd.splat_f32s(block[at]), x, sums[at][vector]);
            }
        }
    }
    sums
}

/// The rows of a sparse left operand whose terms are listed together.
const LISTED_ROWS: usize = 32;

pub fn skipping_scratch(depth: usize) -> usize {
    2 * LISTED_ROWS * depth
}

/// Writes `left × right` from those elements of `left` that are not zero. `right` is `[depth, columns]`, row-major.
pub fn multiply_skipping(
    isa: Isa,
    (left, right): (Matrix<'_>, &[f32]),
    [depth, columns]: [usize; 2],
    scratch: &mut [f32],
    mut out: MatrixMut<'_>,
) {
    const VECTORS: usize = 8;
    let (places, values) = scratch[..skipping_scratch(depth)].split_at_mut(LISTED_ROWS * depth);
    for rows in evenly(out.rows(), LISTED_ROWS, 8) {
        left.from(rows.start, 0).copy(isa, [rows.len(), depth], values, depth);
        let (mut counts, lists) =
            ([0; LISTED_ROWS], places.chunks_mut(depth).zip(values.chunks_mut(depth)));
        for (count, (places, values)) in counts[..rows.len()].iter_mut().zip(lists) {
            for place in 0..depth {
                (places[*count], values[*count]) = (from_integer(place as i32), values[place]);
                *count += usize::from(values[place] != 0.0);
            }
        }
        let (places, values, counts) = (&*places, &*values, &counts[..rows.len()]);
        let out = out.block(rows, 0..columns);
        with_simd!(isa, |simd: S,
                         places: &'a [f32],
                         values: &'a [f32],
                         counts: &'a [usize],
                         right: &'a [f32],
                         depth: usize,
                         columns: usize,
                         out: MatrixMut<'a>| {
            let strip = VECTORS * S::F32_LANES;
            for start in (0..columns).step_by(if columns < strip { S::F32_LANES } else { strip }) {
                for (row, &count) in counts.iter().enumerate() {
                    let run = (&places[row * depth..][..count], &values[row * depth..][..count], 1);
                    if let Some(last) = columns.checked_sub(strip) {
                        // The last strip overlaps the one before, which is cheaper than a narrow one.
                        let start = start.min(last);
                        let [sums] = sums::<S, 1, VECTORS>(simd, run, (&right[start..], columns));
                        out.row(row)[start..][..strip].copy_from_slice(bytemuck::cast_slice(&sums));
                        continue;
                    }
                    let mut sum = simd.splat_f32s(0.0);
                    for (place, &value) in run.0.iter().zip(run.1) {
                        let terms = &right[place.to_bits() as usize * columns..][start..columns];
                        sum = simd.mul_add_e_f32s(simd.splat_f32s(value), load(simd, terms), sum);
                    }
                    store(simd, &mut out.row(row)[start..], sum);
                }
            }
        });
    }
}

/// Copies a row, with zeros for the elements that are smaller in magnitude than `count` others.
pub fn keep_largest(isa: Isa, count: usize, row: &[f32], out: &mut [f32]) {
    isa.vectorise(
        #[inline(always)]
        || {
            // The bits of a magnitude are in its order, so the limit is found by halving their range.
            let magnitude = |x: &f32| (x.to_bits() & i32::MAX as u32) as i32;
            let mut limit = 0;
            for bit in (0..31).rev() {
                let tried = limit | 1 << bit;
                let reach =
                    row.iter().map(|x| u32::from(magnitude(x) >= tried)).sum::<u32>() as usize;
                limit = if reach >= count { tried } else { limit };
                if reach == count {
                    break;
                }
            }
            for (out, x) in out.iter_mut().zip(row) {
                *out = if magnitude(x) >= limit { *x } else { 0.0 };
            }
        },
    );
}
