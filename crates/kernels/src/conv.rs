//! Convolutions of channels-last images, as matrix products over patches that are read in place.

use std::ops::Range;

use crate::matmul::{Matrix, PANEL_SCRATCH, Panels};
use crate::tile::{Depth, multiply_panel};
use crate::{Isa, MatrixMut};

/// How patches lie over an image. Pairs are `[rows, columns]`.
///
/// The image is painted on a canvas of zeros, and patches are taken from that. A convolution puts
/// it `padding` from the corner; the gradient of its input spreads it out by the stride.
#[derive(Clone, Copy, Debug)]
pub struct Patches {
    pub image: [usize; 2],
    pub channels: usize,
    /// Where the first pixel falls. Pixels off the canvas are dropped.
    pub origin: [isize; 2],
    /// From one pixel to the next on the canvas.
    pub spacing: [usize; 2],
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub positions: [usize; 2],
}

/// A tile of work: some rows of positions in one image, or all of them in several.
#[derive(Clone, Debug)]
pub struct Band {
    pub images: Range<usize>,
    pub rows: Range<usize>,
}

impl Patches {
    /// The elements of a patch: by row, then column, then channel.
    pub fn depth(&self) -> usize {
        self.size[0] * self.size[1] * self.channels
    }

    pub fn image_len(&self) -> usize {
        self.image[0] * self.image[1] * self.channels
    }

    /// A band's positions, counted through all images.
    pub fn positions_of(&self, band: &Band) -> Range<usize> {
        let row = |image: usize, row: usize| (image * self.positions[0] + row) * self.positions[1];
        row(band.images.start, band.rows.start)..row(band.images.end - 1, band.rows.end)
    }

    /// The floats of scratch that a band needs.
    pub fn scratch(&self, band: &Band) -> usize {
        PANEL_SCRATCH + band.images.len() * self.canvas_rows(band) * self.canvas_row_len()
    }

    fn canvas_rows(&self, band: &Band) -> usize {
        (band.rows.len() - 1) * self.stride[0] + self.size[0]
    }

    fn canvas_row_len(&self) -> usize {
        ((self.positions[1] - 1) * self.stride[1] + self.size[1]) * self.channels
    }

    /// Which pixel along an axis falls on a place of the canvas.
    fn pixel_at(&self, axis: usize, place: usize) -> Option<usize> {
        let distance = usize::try_from(place as isize - self.origin[axis]).ok()?;
        let pixel = distance / self.spacing[axis];
        (distance % self.spacing[axis] == 0 && pixel < self.image[axis]).then_some(pixel)
    }

    fn paint(&self, images: &[f32], band: &Band, canvas: &mut [f32]) {
        let (channels, row_len) = (self.channels, self.image[1] * self.channels);
        let mut lines = canvas.chunks_exact_mut(self.canvas_row_len());
        for image in band.images.clone() {
            let top = band.rows.start * self.stride[0];
            for (place, line) in (top..top + self.canvas_rows(band)).zip(&mut lines) {
                let Some(row) = self.pixel_at(0, place) else {
                    line.fill(0.0);
                    continue;
                };
                let row = &images[image * self.image_len() + row * row_len..][..row_len];
                if let (1, Ok(margin)) = (self.spacing[1], usize::try_from(self.origin[1])) {
                    let (before, rest) = line.split_at_mut(line.len().min(margin * channels));
                    let (inside, after) = rest.split_at_mut(rest.len().min(row_len));
                    before.fill(0.0);
                    inside.copy_from_slice(&row[..inside.len()]);
                    after.fill(0.0);
                } else {
                    for (place, spot) in line.chunks_exact_mut(channels).enumerate() {
                        match self.pixel_at(1, place) {
                            Some(pixel) => {
                                spot.copy_from_slice(&row[pixel * channels..][..channels])
                            }
                            None => spot.fill(0.0),
                        }
                    }
                }
            }
        }
    }
}

/// Counts through `sizes` as an odometer does, giving each reading's offset by `strides`.
fn offsets(sizes: [usize; 3], strides: [usize; 3]) -> impl Iterator<Item = usize> {
    let mut at = [0; 3];
    std::iter::repeat_with(move || {
        let offset = at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
        at[2] += 1;
        if at[2] == sizes[2] {
            at = if at[1] + 1 == sizes[1] { [at[0] + 1, 0, 0] } else { [at[0], at[1] + 1, 0] };
        }
        offset
    })
}

/// Writes `[the band's positions, filters]` from packed filters of `[patch depth, filters]`.
pub fn correlate(
    isa: Isa,
    patches: &Patches,
    (images, band): (&[f32], &Band),
    (panels, filters): (&Panels, &[f32]),
    scratch: &mut [f32],
    mut out: MatrixMut<'_>,
) {
    patches.paint(images, band, scratch);
    let line = patches.canvas_row_len();
    let sizes = [band.images.len(), band.rows.len(), patches.positions[1]];
    let strides = [
        patches.canvas_rows(band) * line,
        patches.stride[0] * line,
        patches.stride[1] * patches.channels,
    ];
    let length = patches.size[1] * patches.channels;
    let depth = Depth { runs: patches.size[0], run_stride: line, length, step: 1 };
    for panel in 0..panels.count() {
        let packed = &filters[panels.packed(panel, patches.depth())];
        let block = out.columns(panels.columns(panel));
        multiply_panel(isa, scratch, offsets(sizes, strides), depth, packed, block, false);
    }
}

/// Adds a band's share of the filters' gradient, `[patch depth, filters]`, to `out`. `gradient` is
/// that of the band's `[positions, filters]`.
pub fn add_filter_gradient(
    isa: Isa,
    patches: &Patches,
    (images, band): (&[f32], &Band),
    (panels, gradient): (&Panels, Matrix<'_>),
    scratch: &mut [f32],
    mut out: MatrixMut<'_>,
) {
    let (packed, canvas) = scratch.split_at_mut(PANEL_SCRATCH);
    patches.paint(images, band, canvas);
    let (line, across) = (patches.canvas_row_len(), patches.positions[1]);
    let (run_stride, step) = (patches.stride[0] * line, patches.stride[1] * patches.channels);
    let elements = [1, patches.size[0], patches.size[1] * patches.channels];
    for panel in 0..panels.count() {
        let rows_a_pass = (panels.pass_depth() / across).max(1);
        for image in 0..band.images.len() {
            for row in (0..band.rows.len()).step_by(rows_a_pass) {
                let runs = rows_a_pass.min(band.rows.len() - row);
                // One pass, unless a single row of positions is more than the scratch holds.
                for pass in panels.passes(across) {
                    let first = (image * band.rows.len() + row) * across + pass.start;
                    let runs_depth = Depth { runs, run_stride, length: pass.len(), step };
                    panels.pack(isa, gradient.from(first, 0), panel, runs * pass.len(), packed);
                    let corner = image * patches.canvas_rows(band) * line + row * run_stride;
                    let left = &canvas[corner + pass.start * step..];
                    let block = out.columns(panels.columns(panel));
                    multiply_panel(
                        isa,
                        left,
                        offsets(elements, [0, line, 1]),
                        runs_depth,
                        packed,
                        block,
                        true,
                    );
                }
            }
        }
    }
}
