//! Convolutions of channels-last images, by three algorithms.
//!
//! Filters are a matrix of `[patch depth, filters]`. Each call does a band of positions for some of
//! its panels, from images that begin with the band's first.

pub mod direct;
pub mod im2col;
pub mod winograd;

use std::ops::Range;

use crate::matmul::Panels;
use crate::vector::LINE;

/// The floats of a panel that one pass works on: what stays in the nearest cache.
const PASS: usize = 96 * 64;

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
    pub images: usize,
    pub rows: Range<usize>,
}

/// What a call works on.
#[derive(Clone)]
pub struct Share<'a> {
    pub patches: &'a Patches,
    pub band: Band,
    pub panels: &'a Panels,
    /// Those whose columns it writes.
    pub own: Range<usize>,
}

impl Patches {
    /// The elements of a patch: by row, then column, then channel.
    pub fn depth(&self) -> usize {
        self.size[0] * self.size[1] * self.channels
    }

    pub fn image_len(&self) -> usize {
        self.image[0] * self.image[1] * self.channels
    }

    /// The number of a band's positions.
    pub fn count(&self, band: &Band) -> usize {
        band.images * band.rows.len() * self.positions[1]
    }

    /// With room to read a whole vector from the last channel.
    pub(crate) fn canvas_len(&self, band: &Band) -> usize {
        (band.images * self.canvas_rows(band) * self.canvas_row_len() + LINE).next_multiple_of(LINE)
    }

    /// The strides from patch to patch on the canvas: by image, row and column.
    pub(crate) fn canvas_strides(&self, band: &Band) -> [usize; 3] {
        let line = self.canvas_row_len();
        [self.canvas_rows(band) * line, self.stride[0] * line, self.stride[1] * self.channels]
    }

    /// Where each of a band's patches begins on its canvas.
    #[inline(always)]
    fn corners(&self, band: &Band) -> impl Iterator<Item = usize> + use<> {
        let ([image, down, across], rows, columns) =
            (self.canvas_strides(band), band.rows.len(), self.positions[1]);
        (0..band.images * rows).flat_map(move |row| {
            let start = row / rows * image + row % rows * down;
            (0..columns).map(move |column| start + column * across)
        })
    }

    pub(crate) fn canvas_rows(&self, band: &Band) -> usize {
        (band.rows.len() - 1) * self.stride[0] + self.size[0]
    }

    pub(crate) fn canvas_row_len(&self) -> usize {
        ((self.positions[1] - 1) * self.stride[1] + self.size[1]) * self.channels
    }

    /// Which pixel along an axis falls on a place of the canvas.
    pub(crate) fn pixel_at(&self, axis: usize, place: usize) -> Option<usize> {
        let distance = usize::try_from(place as isize - self.origin[axis]).ok()?;
        let pixel = distance / self.spacing[axis];
        (distance % self.spacing[axis] == 0 && pixel < self.image[axis]).then_some(pixel)
    }

    fn paint(&self, images: &[f32], band: &Band, canvas: &mut [f32]) {
        let (channels, row_len) = (self.channels, self.image[1] * self.channels);
        let mut lines = canvas.chunks_exact_mut(self.canvas_row_len());
        for image in 0..band.images {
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
