//! Winograd's minimal filtering on tiles of 6×6 pixels (Lavin and Gray, 2016).
//!
//! A tile gives 4×4 outputs of a 3×3 filter, or 2×2 of a 5×5 one, for 36 multiplications. Patches
//! here are those tiles. Filters are transformed as they are needed, a block at a time: all of them
//! at once would be four times the memory to read.

mod points;
mod transforms;

use super::{Band, Patches, Share};
use crate::matmul::{Panels, evenly};
use crate::tile::{Left, Panel, multiply_panel};
use crate::vector::LINE;
use crate::{Isa, MatrixMut};
use points::POINTS;
use transforms::Planes;

const PLANES: usize = POINTS * POINTS;
/// The channels of a filter's gradient that are transformed back together.
const GRADIENT_CHANNELS: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    /// A filter's side: 3 or 5.
    pub size: usize,
    /// The rows and columns of the output.
    pub output: [usize; 2],
    /// The most channels in one product.
    pub depth: usize,
    /// The panels that meet a block of tiles while it is in cache.
    pub together: usize,
}

impl Winograd {
    pub fn applies(patches: &Patches) -> bool {
        matches!(patches.size, [3, 3] | [5, 5])
            && patches.stride == [1, 1]
            && patches.spacing == [1, 1]
    }

    /// The tiles that cover a convolution's positions.
    pub fn tiles(patches: &Patches) -> Patches {
        let side = POINTS + 1 - patches.size[0];
        let positions = patches.positions.map(|count| count.div_ceil(side));
        Patches { size: [POINTS; 2], stride: [side; 2], positions, ..*patches }
    }

    fn side(&self) -> usize {
        POINTS + 1 - self.size
    }

    /// The channels in each block of the transformed tiles, and the number of blocks.
    fn blocks(channels: usize, most: usize) -> [usize; 2] {
        let each = channels.div_ceil(channels.div_ceil(most)).next_multiple_of(LINE);
        [each, channels.div_ceil(each)]
    }

    /// Enough for either direction.
    pub fn scratch(&self, tiles: &Patches, band: &Band, panels: &Panels) -> usize {
        let (count, width) = (tiles.count(band), self.together * panels.width());
        let needs = [self.depth, GRADIENT_CHANNELS].map(|most| {
            let [each, blocks] = Self::blocks(tiles.channels, most);
            blocks * PLANES * Planes::new(count, each).plane
        });
        let filters = POINTS * Planes::new(self.depth + LINE, panels.width()).plane * self.together;
        let gradient = PLANES * Planes::new(GRADIENT_CHANNELS, panels.width()).plane;
        tiles.canvas_len(band)
            + needs[0].max(needs[1])
            + PLANES * Planes::new(count, width).plane
            + filters.max(gradient)
    }

    /// Gives the band's transformed tiles, in blocks of `each` channels, and the rest of the scratch.
    fn transformed<'a>(
        isa: Isa,
        (tiles, band): (&Patches, &Band),
        images: &[f32],
        [each, blocks]: [usize; 2],
        scratch: &'a mut [f32],
    ) -> (&'a [f32], Planes, &'a mut [f32]) {
        let planes = Planes::new(tiles.count(band), each);
        let (canvas, scratch) = scratch.split_at_mut(tiles.canvas_len(band));
        let (inputs, rest) = scratch.split_at_mut(blocks * PLANES * planes.plane);
        tiles.paint(images, band, canvas);
        transforms::inputs(isa, (tiles, band), canvas, inputs, planes);
        (inputs, planes, rest)
    }

    /// Writes `[the band's pixels, own filters]` from packed filters.
    pub fn correlate(
        &self,
        isa: Isa,
        Share { patches: tiles, band, panels, own }: Share<'_>,
        [images, filters]: [&[f32]; 2],
        scratch: &mut [f32],
        mut out: MatrixMut<'_>,
    ) {
        let (count, channels) = (tiles.count(&band), tiles.channels);
        let [each, blocks] = Self::blocks(channels, self.depth);
        let (inputs, from, scratch) =
            Self::transformed(isa, (tiles, &band), images, [each, blocks], scratch);
        let row_len = POINTS * Planes::new(each, panels.width()).plane;
        for group in evenly(own.len(), self.together, 1) {
            let group = own.start + group.start..own.start + group.end;
            let sums = Planes::new(count, group.len() * panels.width());
            let (products, rows) = scratch.split_at_mut(PLANES * sums.plane);
            for (block, first) in (0..channels).step_by(each).enumerate() {
                let depth = each.min(channels - first);
                let planes = |index: usize| Planes::new(depth, panels.padded_width(index));
                for row in 0..POINTS {
                    for (index, to) in group.clone().zip(rows.chunks_mut(row_len)) {
                        let all = self.size * self.size * channels;
                        let packed = &filters[panels.packed(index, first..all, all)];
                        let tap_stride = channels * panels.padded_width(index);
                        transforms::filters(
                            isa,
                            self.size,
                            row,
                            (packed, tap_stride),
                            to,
                            planes(index),
                        );
                    }
                    for column in 0..POINTS {
                        let plane = row * POINTS + column;
                        let tiles = &inputs[(block * PLANES + plane) * from.plane..];
                        let left = Left::matrix(tiles, [count, depth], [each, 1]);
                        let next = &tiles[from.plane..tiles.len().min(2 * from.plane)];
                        let mut sum = sums.matrix(products, plane);
                        for (at, index) in group.clone().enumerate() {
                            let right = planes(index);
                            let own = &rows[at * row_len + column * right.plane..];
                            let mut panel = Panel::new(own, right.width);
                            if at == 0 && !next.is_empty() {
                                panel.next = next;
                            }
                            let start = at * panels.width();
                            let to = sum.columns(start..start + right.width);
                            multiply_panel(isa, left, panel, to, block > 0);
                        }
                    }
                }
            }
            let start = (group.start - own.start) * panels.width();
            let width = panels.columns(group).len();
            let to = out.columns(start..start + width);
            transforms::outputs(isa, self, &band, (products, sums), (to, width));
        }
    }

    /// Adds a band's share to the gradient of its own filters. `gradient` is that of the band's
    /// `[pixels, all filters]`, of which there are `filters`.
    pub fn add_filter_gradient(
        &self,
        isa: Isa,
        Share { patches: tiles, band, panels, own }: Share<'_>,
        (images, gradient, filters): (&[f32], &[f32], usize),
        scratch: &mut [f32],
        mut out: MatrixMut<'_>,
    ) {
        let (count, channels) = (tiles.count(&band), tiles.channels);
        let [each, blocks] = Self::blocks(channels, GRADIENT_CHANNELS);
        let (inputs, from, scratch) =
            Self::transformed(isa, (tiles, &band), images, [each, blocks], scratch);
        for index in own.clone() {
            let (columns, width) = (panels.columns(index..index + 1), panels.padded_width(index));
            let spread = Planes::new(count, width);
            let (gradients, products) = scratch.split_at_mut(PLANES * spread.plane);
            let pixels = (&gradient[columns.start..], filters, columns.len());
            transforms::gradients(isa, self, &band, pixels, (gradients, spread));
            for (block, first) in (0..channels).step_by(each).enumerate() {
                let sums = Planes::new(each.min(channels - first), width);
                for plane in 0..PLANES {
                    let tiles = &inputs[(block * PLANES + plane) * from.plane..];
                    let left = Left::matrix(tiles, [sums.rows, count], [1, each]);
                    let mut panel = Panel::new(&gradients[plane * spread.plane..], width);
                    if tiles.len() > from.plane {
                        panel.next = &tiles[from.plane..2 * from.plane];
                    }
                    multiply_panel(isa, left, panel, sums.matrix(products, plane), false);
                }
                let to = out.block(first..out.rows(), panels.within(index, own.start));
                transforms::add_filters(isa, self.size, (products, sums), (to, channels));
            }
        }
    }
}
