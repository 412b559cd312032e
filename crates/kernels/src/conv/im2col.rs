//! Plain matrix products over a copy of the patches, one to a row.
//!
//! The input's gradient goes the other way: each patch's is added to the pixels under it, so a
//! stride costs no product with zeros.

use super::{Band, PASS, Patches, Share};
use crate::isa::with_simd;
use crate::matmul::{Blocking, Matrix, Panels, Right, evenly};
use crate::tile::{Left, Panel, multiply_panel};
use crate::vector::{LINE, copy};
use crate::{Isa, MatrixMut};

/// An odd number of lines, which spreads the rows over the cache's sets.
fn row_stride(patches: &Patches) -> usize {
    (patches.depth().div_ceil(LINE) | 1) * LINE
}

fn blocking(panels: &Panels, rows: usize) -> Blocking {
    Blocking { panels: *panels, rows, depth: PASS / panels.width(), packs_left: false }
}

pub fn scratch(patches: &Patches, band: &Band) -> usize {
    PASS + patches.canvas_len(band) + patches.count(band) * row_stride(patches)
}

/// Gives the rest of the scratch, and the matrix of patches.
pub(crate) fn unroll<'a>(
    isa: Isa,
    patches: &Patches,
    (images, band): (&[f32], &Band),
    scratch: &'a mut [f32],
) -> (&'a mut [f32], Matrix<'a>) {
    let (rest, scratch) = scratch.split_at_mut(PASS);
    let (canvas, unrolled) = scratch.split_at_mut(patches.canvas_len(band));
    patches.paint(images, band, canvas);
    let rows = &mut *unrolled;
    with_simd!(isa, |simd: S,
                     patches: &'a Patches,
                     band: &'a Band,
                     canvas: &'a [f32],
                     rows: &'a mut [f32]| {
        let (line, length) = (patches.canvas_row_len(), patches.size[1] * patches.channels);
        for (corner, row) in patches.corners(band).zip(rows.chunks_exact_mut(row_stride(patches))) {
            for run in 0..patches.size[0] {
                let from = &canvas[corner + run * line..][..length];
                copy(simd, from, &mut row[run * length..][..length]);
            }
        }
    });
    (rest, Matrix::row_major(unrolled, row_stride(patches)))
}

/// As [`super::direct::correlate`].
pub fn correlate(
    isa: Isa,
    Share { patches, band, panels, own }: Share<'_>,
    [images, filters]: [&[f32]; 2],
    scratch: &mut [f32],
    out: MatrixMut<'_>,
) {
    let (rest, unrolled) = unroll(isa, patches, (images, &band), scratch);
    let operands = (unrolled, Right::Packed(filters));
    blocking(panels, out.rows()).multiply(isa, operands, (patches.depth(), own), rest, out);
}

/// As [`super::direct::add_filter_gradient`].
pub fn add_filter_gradient(
    isa: Isa,
    Share { patches, band, panels, own }: Share<'_>,
    (images, gradient): (&[f32], Matrix<'_>),
    scratch: &mut [f32],
    mut out: MatrixMut<'_>,
) {
    let (packed, unrolled) = unroll(isa, patches, (images, &band), scratch);
    for pass in evenly(patches.count(&band), PASS / panels.width(), 4) {
        let (elements, shape) = (unrolled.from(pass.start, 0).elements, [out.rows(), pass.len()]);
        let left = Left::matrix(elements, shape, [1, unrolled.row_stride]);
        for index in own.clone() {
            panels.pack(isa, gradient.from(pass.start, 0), index, pass.len(), packed);
            let panel = Panel::new(packed, panels.padded_width(index));
            multiply_panel(isa, left, panel, out.columns(panels.within(index, own.start)), true);
        }
    }
}

/// Adds a band's share to the gradient of its images. The patches are the forward convolution's,
/// `gradient` is of the band's `[positions, filters]`, and the packed filters are transposed.
pub fn add_input_gradient(
    isa: Isa,
    Share { patches, band, panels, own }: Share<'_>,
    (gradient, filters, count): (&[f32], &[f32], usize),
    scratch: &mut [f32],
    images: &mut [f32],
) {
    let (rest, scratch) = scratch.split_at_mut(PASS);
    let (rows, stride) = (patches.count(&band), row_stride(patches));
    let unrolled = &mut scratch[..rows * stride];
    let operands = (Matrix::row_major(gradient, count), Right::Packed(filters));
    let out = MatrixMut::new(unrolled, stride);
    blocking(panels, rows).multiply(isa, operands, (count, own), rest, out);

    let mut rows = unrolled.chunks_exact(stride);
    let [_, width] = patches.size;
    let (channels, length) = (patches.channels, width * patches.channels);
    isa.vectorise(
        #[inline(always)]
        || {
            for image in images.chunks_exact_mut(patches.image_len()).take(band.images) {
                for down in band.rows.clone() {
                    for (across, row) in (0..patches.positions[1]).zip(&mut rows) {
                        let left = (across * patches.stride[1]) as isize - patches.origin[1];
                        let [first, end] = [-left, patches.image[1] as isize - left]
                            .map(|tap| tap.clamp(0, width as isize) as usize);
                        for run in (0..patches.size[0]).filter(|_| first < end) {
                            let line =
                                (down * patches.stride[0] + run) as isize - patches.origin[0];
                            if !(0..patches.image[0] as isize).contains(&line) {
                                continue;
                            }
                            let pixel = line * patches.image[1] as isize + left + first as isize;
                            let from = &row[run * length..][first * channels..end * channels];
                            let to = &mut image[pixel as usize * channels..][..from.len()];
                            to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
                        }
                    }
                }
            }
        },
    );
}
