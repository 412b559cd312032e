//! Dense convolutions and their gradients. Their images lie channels-last, whatever they came as.

use std::ops::Range;

use fathomer_kernels::conv::winograd::Winograd;
use fathomer_kernels::conv::{Band, Patches, direct, im2col};
use fathomer_kernels::matmul::Panels;
use fathomer_model::Window;

use super::images::extent;
use super::matmul::{MOST_SUMS, MULTIPLY_ADDS_A_COST};
use super::planner::Planner;
use super::view::{CHANNELS_LAST, View, row_major};
use super::{Access, Grid, Method, Tactic, Work};
use crate::graph::Op;

/// Rows, columns, channels, filters: as a gradient is made, and as filters are packed from.
pub const FILTER_ORDER: [usize; 4] = [2, 3, 1, 0];

#[derive(Clone, Copy)]
pub enum Algorithm {
    Direct,
    Im2col,
    Winograd(Winograd),
}

pub struct Conv {
    pub algorithm: Algorithm,
    /// For Winograd's algorithm, its tiles.
    pub patches: Patches,
    pub panels: Panels,
    pub images: usize,
    pub filters: usize,
    /// The elements of a filter.
    pub depth: usize,
    /// Of a filter's gradient.
    pub sums: usize,
    output: [usize; 2],
    /// The most rows of patches in a band, which may be of several images.
    band_rows: usize,
}

impl Conv {
    /// Cuts rows of patches, counted through the batch, into bands. Gives each one's first image,
    /// and its pixels of the output.
    pub fn bands(
        &self,
        mut rows: Range<usize>,
    ) -> impl Iterator<Item = (usize, Band, Range<usize>)> {
        let (height, side) = (self.patches.positions[0], self.side());
        let evenly = |len: usize, most: usize| len.div_ceil(len.div_ceil(most));
        std::iter::from_fn(move || {
            let (image, row) = (rows.clone().next()? / height, rows.start % height);
            let band = if row == 0 && rows.len().min(self.band_rows) >= height {
                Band {
                    images: evenly(rows.len() / height, self.band_rows / height),
                    rows: 0..height,
                }
            } else {
                Band {
                    images: 1,
                    rows: row..row + evenly(rows.len().min(height - row), self.band_rows),
                }
            };
            rows.start += band.images * band.rows.len();
            let pixel = |image: usize, row: usize| {
                (image * self.output[0] + self.output[0].min(row * side)) * self.output[1]
            };
            let pixels = pixel(image, row)..pixel(image + band.images - 1, band.rows.end);
            Some((image, band, pixels))
        })
    }

    /// The rows of output that a row of patches gives.
    fn side(&self) -> usize {
        if let Algorithm::Winograd(_) = self.algorithm { self.patches.stride[0] } else { 1 }
    }

    pub fn rows(&self) -> usize {
        self.images * self.patches.positions[0]
    }

    pub(super) fn largest_band(&self) -> Band {
        let height = self.patches.positions[0];
        Band { images: (self.band_rows / height).max(1), rows: 0..height.min(self.band_rows) }
    }

    fn scratch(&self) -> usize {
        let band = self.largest_band();
        match self.algorithm {
            Algorithm::Direct => direct::scratch(&self.patches, &band),
            Algorithm::Im2col => im2col::scratch(&self.patches, &band),
            Algorithm::Winograd(winograd) => winograd.scratch(&self.patches, &band, &self.panels),
        }
    }

    fn cost(&self) -> usize {
        let saving = if let Algorithm::Winograd(_) = self.algorithm { 2 } else { 1 };
        let pixels = self.images * self.output[0] * self.output[1];
        pixels * self.filters * self.depth / (saving * MULTIPLY_ADDS_A_COST)
    }
}

pub(super) fn forward_patches(window: &Window, images: &[usize], output: &[usize]) -> Patches {
    Patches {
        image: extent(images),
        channels: images[1],
        origin: window.padding.map(|padding| padding as isize),
        spacing: [1, 1],
        size: window.size,
        stride: window.stride,
        positions: extent(output),
    }
}

/// Whether it is only a matrix product of the pixels.
pub(super) fn is_pointwise(window: &Window) -> bool {
    (window.size, window.stride, window.padding) == ([1, 1], [1, 1], [0, 0])
}

fn reshaped(dense: &View, shape: &[usize]) -> View {
    dense.reshaped(shape).expect("a dense tensor takes any shape")
}

/// A row for each pixel.
pub(super) fn pixels(images: &View) -> View {
    reshaped(&images.permuted(&CHANNELS_LAST), &[images.len() / images.shape[1], images.shape[1]])
}

/// `[taps, channels, filters]`.
fn taps(filters: &View) -> View {
    let shape = &filters.shape;
    reshaped(&filters.permuted(&FILTER_ORDER), &[shape[2] * shape[3], shape[1], shape[0]])
}

pub(super) fn as_matrix(filters: &View) -> View {
    reshaped(&taps(filters), &[filters.len() / filters.shape[0], filters.shape[0]])
}

impl Planner<'_> {
    pub fn conv(
        &mut self,
        window: &Window,
        [images, filters]: [&View; 2],
        shape: &[usize],
    ) -> View {
        let (images, filters) =
            (self.dense(images, &CHANNELS_LAST), self.dense(filters, &FILTER_ORDER));
        if is_pointwise(window) {
            return self.mix_channels(&images, &as_matrix(&filters), shape);
        }
        let patches = forward_patches(window, &images.shape, shape);
        let tactic =
            self.conv_tactic(Op::Conv(*window), ([&images, &filters], shape), &patches, shape);
        let packed = self.pack(&as_matrix(&filters), false);
        self.correlate(self.banded(tactic, patches, shape), &images, packed, shape)
    }

    /// Correlates the gradient, spread out by the stride, with the filters turned half round; or
    /// else adds each patch's gradient to the pixels under it.
    pub fn conv_input_gradient(
        &mut self,
        window: &Window,
        [gradient, filters]: [&View; 2],
        shape: &[usize],
    ) -> View {
        let gradient = self.dense(gradient, &CHANNELS_LAST);
        let filters = self.dense(filters, &FILTER_ORDER);
        let transposed = as_matrix(&filters).permuted(&[1, 0]);
        if is_pointwise(window) {
            return self.mix_channels(&gradient, &transposed, shape);
        }
        let patches = Patches {
            origin: [0, 1]
                .map(|axis| window.size[axis] as isize - 1 - window.padding[axis] as isize),
            spacing: window.stride,
            stride: [1, 1],
            ..forward_patches(window, &gradient.shape, shape)
        };
        let op = Op::ConvInputGradient(*window);
        let tactic = self.conv_tactic(op, ([&gradient, &filters], shape), &patches, shape);
        if tactic.method != Method::Im2col {
            let packed = self.pack(&taps(&filters).permuted(&[0, 2, 1]), true);
            return self.correlate(self.banded(tactic, patches, shape), &gradient, packed, shape);
        }
        let forward =
            self.banded(tactic, forward_patches(window, shape, &gradient.shape), &gradient.shape);
        let conv = Conv { panels: Panels::new(self.target.isa, forward.depth), ..forward };
        let (packed, out) = (self.pack(&transposed, false), self.temporary(shape, &CHANNELS_LAST));
        let tile_rows = (conv.band_rows / conv.patches.positions[0]).max(1);
        let grid = Grid { tile_rows, ..Grid::of_rows(conv.images, conv.cost()) };
        self.need_scratch(conv.scratch());
        let reads = vec![self.by_image(&gradient), packed];
        self.step(Work::SpreadGradient(conv), reads, vec![self.by_image(&out)], grid);
        out
    }

    pub fn conv_filter_gradient(
        &mut self,
        window: &Window,
        inputs: [&View; 2],
        shape: &[usize],
    ) -> View {
        let [images, gradient] = inputs.map(|view| self.dense(view, &CHANNELS_LAST));
        let stored = FILTER_ORDER.map(|axis| shape[axis]);
        let sum = if is_pointwise(window) {
            self.matmul(&pixels(&images).permuted(&[1, 0]), &pixels(&gradient), &stored[2..])
        } else {
            let (op, output) = (Op::ConvFilterGradient(*window), &gradient.shape);
            let patches = forward_patches(window, &images.shape, output);
            let tactic = self.conv_tactic(op, ([&images, &gradient], shape), &patches, output);
            let conv = self.banded(tactic, patches, output);
            let count = conv.sums;
            let sums = self.temporary(&[&[count], &stored[..]].concat(), &row_major(5));
            let grid = Grid { parts: conv.panels.count(), ..Grid::of_rows(count, conv.cost()) };
            self.need_scratch(conv.scratch());
            let reads = vec![self.whole(&images), self.whole(&gradient)];
            let writes = vec![self.sliced(&sums, &row_major(5), count)];
            self.step(Work::FilterGradient(conv), reads, writes, grid);
            self.add_up(&sums)
        };
        reshaped(&sum, &stored).permuted(&[3, 2, 0, 1])
    }

    fn mix_channels(&mut self, images: &View, weights: &View, shape: &[usize]) -> View {
        let pixels = pixels(images);
        let product = self.matmul(&pixels, weights, &[pixels.shape[0], shape[1]]);
        View::dense(product.buffer, shape, &CHANNELS_LAST)
    }

    /// `output` is the shape that the patches give.
    fn conv_tactic(
        &mut self,
        op: Op,
        node: ([&View; 2], &[usize]),
        patches: &Patches,
        output: &[usize],
    ) -> Tactic {
        let (threads, filter_len) = (self.target.threads, patches.depth() * output[1]);
        let is_of_filters = matches!(op, Op::ConvFilterGradient(_));
        let pixels = output[0] * output[2] * output[3];
        // Spare sums let threads share unevenly, which is worth their memory only for small filters.
        let sums = match filter_len {
            _ if !is_of_filters || threads == 1 => 1,
            ..20_000 => 4 * threads,
            len if len < 500 * pixels.min(1000) => threads,
            _ => 1,
        };
        let sums = sums.min(MOST_SUMS) as u16;
        let with = |method, tile| Tactic { method, tile, depth: 64, sums, packs: [false; 2] };

        let mut all =
            vec![with(Method::Direct, 256), with(Method::Im2col, 96), with(Method::Direct, 768)];
        // A spread gradient is mostly zeros, and short runs of a patch starve the register tile.
        let is_thin =
            patches.size[1] * patches.channels < 12 || is_of_filters && patches.positions[1] < 8;
        if patches.spacing != [1, 1] || is_thin {
            all.swap(0, 1);
        }
        let may_round = matches!(op, Op::Conv(_)) || !self.target.keeps_zeros;
        if Winograd::applies(patches) && self.target.passes.winograd && may_round {
            let tiles: [u16; 3] = if is_of_filters { [96, 48, 192] } else { [48, 24, 96] };
            let own = tiles.map(|tile| with(Method::Winograd, tile));
            let pays = patches.channels.min(output[1]) >= 16 && pixels >= 144;
            let at = if pays { 0 } else { all.len() };
            all.splice(at..at, own);
            all.extend(
                (!is_of_filters && patches.channels > 64)
                    .then_some(Tactic { depth: 128, ..own[0] }),
            );
        }
        if all.iter().any(|tactic| Some(tactic.method) == self.target.conv) {
            all.retain(|tactic| Some(tactic.method) == self.target.conv);
        }
        if is_of_filters && threads > 1 {
            all.push(Tactic {
                sums: if sums == 1 { threads.min(MOST_SUMS) as u16 } else { 1 },
                ..all[0]
            });
        }
        self.choose(op, node, pixels * filter_len, all)
    }

    pub(super) fn banded(&self, tactic: Tactic, patches: Patches, output: &[usize]) -> Conv {
        let (panels, depth) = (Panels::new(self.target.isa, output[1]), patches.depth());
        let (algorithm, patches) = match tactic.method {
            Method::Winograd => {
                let winograd = Winograd {
                    size: patches.size[0],
                    output: extent(output),
                    depth: usize::from(tactic.depth).min(patches.channels),
                    together: (64 / panels.width()).clamp(1, panels.count()),
                };
                (Algorithm::Winograd(winograd), Winograd::tiles(&patches))
            }
            Method::Im2col => (Algorithm::Im2col, patches),
            _ => (Algorithm::Direct, patches),
        };
        let [height, width] = patches.positions;
        let band_rows = usize::from(tactic.tile).div_ceil(width).min(output[0] * height);
        let (images, filters) = (output[0], output[1]);
        let sums = usize::from(tactic.sums).min(images * height).min(MOST_SUMS);
        Conv {
            algorithm,
            patches,
            panels,
            images,
            filters,
            depth,
            sums,
            output: extent(output),
            band_rows,
        }
    }

    /// Also gives the slices into which its output can be cut.
    pub(super) fn grid_of(&self, conv: &Conv) -> (Grid, usize) {
        let height = conv.patches.positions[0];
        let is_batch = conv.images >= 4 * self.target.threads;
        let grid = Grid {
            rows: conv.rows(),
            parts: conv.panels.count(),
            tile_rows: if conv.band_rows > height {
                conv.band_rows / height * height
            } else {
                conv.band_rows
            },
            grain: if is_batch { height } else { 1 },
            cost: conv.cost(),
        };
        (
            grid,
            if height * conv.side() == conv.output[0] && !is_batch {
                grid.rows
            } else {
                conv.images
            },
        )
    }

    fn correlate(&mut self, conv: Conv, images: &View, packed: Access, shape: &[usize]) -> View {
        let (out, (grid, slices)) = (self.temporary(shape, &CHANNELS_LAST), self.grid_of(&conv));
        self.need_scratch(conv.scratch());
        let writes = vec![self.sliced(&out, &CHANNELS_LAST, slices)];
        self.step(Work::Correlate(conv), vec![self.by_image(images), packed], writes, grid);
        out
    }
}
