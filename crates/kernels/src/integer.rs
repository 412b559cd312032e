//! Products and convolutions in 8-bit integers, with exact 32-bit sums.
//!
//! Operands and results are floats. The left operand is rounded on its way into the scratch, and
//! the right one when it is packed. A *word* is the 32 bits that a lane multiplies at once: four
//! bytes with VNNI, and otherwise two 16-bit integers, as multiplying bytes could then saturate.

use std::ops::Range;

use crate::conv::{Band, Patches};
use crate::math::ROUNDER;
use crate::matmul::{Matrix, Panels, evenly};
use crate::tile::{Depth, Left, multiply_words};
use crate::vector::LINE;
use crate::{Isa, MatrixMut, from_integer, to_integer};

/// Sums of so many products fit 32 bits.
pub const MOST_DEPTH: usize = 1 << 16;
/// The words of a panel that one pass works on: what stays in the nearest cache.
const PASS: usize = 96 * 64;
/// The rows of a left operand that are rounded together, and the depth that is transposed at once.
const ROWS: usize = 96;
const STRETCH: usize = 128;

/// The sizes of a product, and the least and the greatest level of each operand. The left one's span
/// at most 256 and include zero; the right one's fit a signed byte.
#[derive(Clone, Copy, Debug)]
pub struct Integers {
    isa: Isa,
    pub panels: Panels,
    /// The depth is `taps` runs of `channels`, each padded to whole words.
    taps: usize,
    channels: usize,
    levels: [[i32; 2]; 2],
}

/// An integer in the low bits.
#[inline(always)]
fn level(x: f32, inverse: f32, [low, high]: [f32; 2]) -> u32 {
    let x = x * inverse;
    let x = if x > low { x } else { low };
    (if x < high { x } else { high } + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits())
}

impl Integers {
    pub fn new(isa: Isa, [taps, channels, columns]: [usize; 3], levels: [[i32; 2]; 2]) -> Self {
        Self { isa, panels: Panels::new(isa, columns), taps, channels, levels }
    }

    fn terms(&self) -> usize {
        if self.isa.has_vnni() { 4 } else { 2 }
    }

    /// What is added to the left operand's levels, as VNNI wants those unsigned.
    fn offset(&self) -> i32 {
        if self.isa.has_vnni() { -self.levels[0][0] } else { 0 }
    }

    fn words(&self) -> usize {
        self.channels.div_ceil(self.terms())
    }

    /// A panel's rows: its words, then each column's sum of levels, then its step.
    fn height(&self) -> usize {
        self.taps * self.words() + 2
    }

    /// Where some panels lie among all.
    pub fn packed(&self, panel: usize) -> Range<usize> {
        self.panels.packed(panel, 0..self.height(), self.height())
    }

    pub fn packing_scratch(&self) -> usize {
        STRETCH * self.panels.width()
    }

    /// Packs a panel of `right`, whose columns have these steps.
    pub fn pack(
        &self,
        (right, steps): (Matrix<'_>, &[f32]),
        panel: usize,
        scratch: &mut [f32],
        packed: &mut [f32],
    ) {
        let (columns, width) =
            (self.panels.columns(panel..panel + 1), self.panels.padded_width(panel));
        let (words, closing) = packed.split_at_mut((self.height() - 2) * width);
        closing.fill(0.0);
        let (sums, own_steps) = closing.split_at_mut(width);
        own_steps[..columns.len()].copy_from_slice(&steps[columns.clone()]);
        let mut inverses = [0.0; 64];
        inverses.iter_mut().zip(&steps[columns.clone()]).for_each(|(to, step)| *to = step.recip());

        let (terms, limits) = (self.terms(), self.levels[1].map(|it| it as f32));
        let (bits, mut words) = (32 / terms, words.chunks_exact_mut(width));
        scratch[..STRETCH * width].fill(0.0);
        for tap in 0..self.taps {
            for rows in evenly(self.channels, STRETCH, terms) {
                let from = right.from(tap * self.channels + rows.start, columns.start);
                from.copy(self.isa, [rows.len(), columns.len()], scratch, width);
                self.isa.vectorise(
                    #[inline(always)]
                    || {
                        for (rows, words) in
                            scratch[..rows.len() * width].chunks(terms * width).zip(&mut words)
                        {
                            words.fill(0.0);
                            for (term, row) in rows.chunks_exact(width).enumerate() {
                                let each =
                                    words.iter_mut().zip(&mut *sums).zip(row.iter().zip(&inverses));
                                for ((word, sum), (&x, &inverse)) in each {
                                    let level = level(x, inverse, limits);
                                    let placed = (level & u32::MAX >> (32 - bits)) << (bits * term);
                                    *word = f32::from_bits(word.to_bits() | placed);
                                    *sum = f32::from_bits(sum.to_bits().wrapping_add(level));
                                }
                            }
                        }
                    },
                );
            }
        }
    }

    /// Rounds floats into words, from the first on.
    fn round(&self, from: &[f32], step: f32, to: &mut [f32]) {
        let (inverse, limits, offset) =
            (step.recip(), self.levels[0].map(|it| it as f32), self.offset() as u32);
        self.isa.vectorise(
            #[inline(always)]
            || match self.terms() {
                4 => {
                    for (to, &x) in bytemuck::cast_slice_mut::<_, u8>(to).iter_mut().zip(from) {
                        *to = level(x, inverse, limits).wrapping_add(offset) as u8;
                    }
                }
                _ => {
                    for (to, &x) in bytemuck::cast_slice_mut::<_, u16>(to).iter_mut().zip(from) {
                        *to = level(x, inverse, limits) as u16;
                    }
                }
            },
        );
    }

    /// An odd number of lines, which spreads the rows over the cache's sets.
    fn row_stride(&self) -> usize {
        (self.words().div_ceil(LINE) | 1) * LINE
    }

    pub fn product_scratch(&self) -> usize {
        ROWS * (self.row_stride() + STRETCH)
    }

    /// Writes `left × right`, for some panels' columns and as many rows as `out` has.
    pub fn multiply(
        &self,
        (left, step): (Matrix<'_>, f32),
        (packed, own): (&[f32], Range<usize>),
        scratch: &mut [f32],
        mut out: MatrixMut<'_>,
    ) {
        let ((upright, words), stride) = (scratch.split_at_mut(ROWS * STRETCH), self.row_stride());
        for rows in evenly(out.rows(), ROWS, crate::matmul::ROW_GRAIN) {
            let most = if left.column_stride == 1 { self.channels } else { STRETCH };
            for part in evenly(self.channels, most, self.terms()) {
                let mut from = left.from(rows.start, part.start);
                if left.column_stride != 1 {
                    from.copy(self.isa, [rows.len(), part.len()], upright, STRETCH);
                    from = Matrix::row_major(upright, STRETCH);
                }
                for row in 0..rows.len() {
                    let to = &mut words[row * stride + part.start / self.terms()..];
                    self.round(&from.from(row, 0).elements[..part.len()], step, to);
                }
            }
            let left = Left::matrix(words, [rows.len(), self.words()], [stride, 1]);
            let columns = 0..self.panels.columns(own.clone()).len();
            self.sum((left, step), (packed, own.clone()), out.block(rows, columns));
        }
    }

    fn in_words(&self, patches: &Patches) -> Patches {
        Patches { channels: self.words(), ..*patches }
    }

    pub fn correlation_scratch(&self, patches: &Patches, band: &Band) -> usize {
        patches.image[1] * self.words() + self.in_words(patches).canvas_len(band)
    }

    /// Writes `[the band's positions, own filters]` of a forward convolution.
    pub fn correlate(
        &self,
        (patches, band): (&Patches, &Band),
        (images, step): (&[f32], f32),
        right: (&[f32], Range<usize>),
        scratch: &mut [f32],
        out: MatrixMut<'_>,
    ) {
        let (words, row_len) = (self.in_words(patches), patches.image[1] * self.channels);
        let (unpadded, canvas) = scratch.split_at_mut(patches.image[1] * words.channels);
        let (line_len, zero) =
            (words.canvas_row_len(), from_integer(self.offset().wrapping_mul(0x0101_0101)));
        let (margin, mut lines) =
            (patches.origin[1] as usize * words.channels, canvas.chunks_exact_mut(line_len));
        for image in 0..band.images {
            let top = band.rows.start * patches.stride[0];
            for (place, line) in (top..top + patches.canvas_rows(band)).zip(&mut lines) {
                let Some(row) = patches.pixel_at(0, place) else {
                    line.fill(zero);
                    continue;
                };
                let (before, rest) = line.split_at_mut(margin.min(line_len));
                let (inside, after) = rest.split_at_mut(rest.len().min(unpadded.len()));
                before.fill(zero);
                after.fill(zero);
                let row = &images[image * patches.image_len() + row * row_len..][..row_len];
                if self.channels.is_multiple_of(self.terms()) {
                    self.round(row, step, inside);
                    continue;
                }
                // What pads a pixel meets weights of zero, so it may be the next pixel's first channels.
                self.round(row, step, unpadded);
                let (bytes, each) =
                    (bytemuck::cast_slice::<_, u8>(unpadded), self.channels * 4 / self.terms());
                for (pixel, to) in inside.chunks_exact_mut(words.channels).enumerate() {
                    for (to, from) in to.iter_mut().zip(bytes[pixel * each..].as_chunks().0) {
                        *to = f32::from_ne_bytes(*from);
                    }
                }
            }
        }
        let length = patches.size[1] * words.channels;
        let left = Left {
            elements: canvas,
            sizes: [band.images, band.rows.len(), patches.positions[1]],
            strides: words.canvas_strides(band),
            depth: Depth { runs: patches.size[0], run_stride: line_len, length, step: 1 },
        };
        self.sum((left, step), right, out);
    }

    fn sum(
        &self,
        (left, step): (Left<'_>, f32),
        (packed, own): (&[f32], Range<usize>),
        mut out: MatrixMut<'_>,
    ) {
        let (Depth { length, run_stride, .. }, height) = (left.depth, self.height());
        let (most, offset) = (PASS / self.panels.width(), self.offset());
        for index in own.clone() {
            let columns = self.panels.within(index, own.start);
            for runs in evenly(left.depth.runs, (most / length).max(1), 1) {
                for part in evenly(length, most, 4) {
                    let depth = Depth { runs: runs.len(), length: part.len(), ..left.depth };
                    let elements = &left.elements[runs.start * run_stride + part.start..];
                    let rows = runs.start * length + part.start..(runs.end - 1) * length + part.end;
                    let mut panel = self.panels.of(packed, index, rows.clone(), height);
                    // A panel's passes follow one another in memory, and so do panels.
                    let rest = &packed[self.panels.packed(index, rows.clone(), height).end..];
                    panel.next = &rest[..rest.len().min(PASS)];
                    let (left, out) =
                        (Left { elements, depth, ..left }, out.columns(columns.clone()));
                    match self.terms() {
                        4 => multiply_words::<4>(self.isa, left, panel, out, rows.start > 0),
                        _ => multiply_words::<2>(self.isa, left, panel, out, rows.start > 0),
                    }
                }
            }
            let closing = &packed[self.panels.packed(index, height - 2..height, height)];
            let (sums, steps) = closing.split_at(closing.len() / 2);
            let (mut shifts, mut scales, mut out) = ([0; 64], [0.0; 64], out.columns(columns));
            for (at, (&sum, own_step)) in sums.iter().zip(steps).enumerate() {
                (shifts[at], scales[at]) = (to_integer(sum).wrapping_mul(offset), step * own_step);
            }
            crate::tile::to_floats(self.isa, (&shifts, &scales), &mut out);
        }
    }
}
