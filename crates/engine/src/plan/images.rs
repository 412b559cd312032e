//! Convolution and pooling. Their images lie channels-last, whatever they came as.

use fathomer_kernels::conv::{Band, Patches};
use fathomer_kernels::matmul::Panels;
use fathomer_kernels::pool::Pooling;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::Window;

use super::Work;
use super::matmul::MULTIPLY_ADDS_A_COST;
use super::planner::Planner;
use super::view::{CHANNELS_LAST, View, row_major};

/// About the positions in a band: enough to repay reading the filters, few enough to stay in cache.
const BAND_POSITIONS: usize = 512;

/// Divides a batch's positions into bands.
#[derive(Clone, Copy)]
pub struct Bands {
    images: usize,
    rows: usize,
    images_each: usize,
    rows_each: usize,
}

impl Bands {
    fn new(images: usize, [rows, columns]: [usize; 2], threads: usize) -> Self {
        let rows_each =
            (BAND_POSITIONS / columns).min((images * rows).div_ceil(2 * threads)).max(1);
        let rows_each_even = rows.div_ceil(rows.div_ceil(rows_each));
        Self { images, rows, images_each: (rows_each / rows).max(1), rows_each: rows_each_even }
    }

    pub fn count(&self) -> usize {
        self.images.div_ceil(self.images_each) * self.rows.div_ceil(self.rows_each)
    }

    pub fn get(&self, index: usize) -> Band {
        let across = self.rows.div_ceil(self.rows_each);
        let (image, row) = (index / across * self.images_each, index % across * self.rows_each);
        Band {
            images: image..self.images.min(image + self.images_each),
            rows: row..self.rows.min(row + self.rows_each),
        }
    }
}

/// A unit is a band.
pub struct Correlate {
    pub patches: Patches,
    pub bands: Bands,
    pub panels: Panels,
    pub filters: usize,
}

/// A unit is one of `parts` partial sums, over a share of the forward convolution's bands.
pub struct FilterGradient {
    pub forward: Correlate,
    pub parts: usize,
}

fn extent(shape: &[usize]) -> [usize; 2] {
    [shape[2], shape[3]]
}

fn forward_patches(window: &Window, images: &[usize], output: &[usize]) -> Patches {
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

fn pooling(window: &Window, images: &[usize], output: &[usize]) -> Pooling {
    let Window { size, stride, padding, .. } = *window;
    Pooling {
        image: extent(images),
        channels: images[1],
        size,
        stride,
        padding,
        positions: extent(output),
    }
}

impl Planner {
    pub fn conv(
        &mut self,
        window: &Window,
        images: &View,
        filters: &View,
        shape: &[usize],
    ) -> View {
        let patches = forward_patches(window, &images.shape, shape);
        self.correlate(patches, images, &filters.permuted(&[2, 3, 1, 0]), shape)
    }

    /// Correlates the gradient, spread out by the stride, with the filters turned half round.
    pub fn conv_input_gradient(
        &mut self,
        window: &Window,
        gradient: &View,
        filters: &View,
        shape: &[usize],
    ) -> View {
        let patches = Patches {
            origin: [0, 1]
                .map(|axis| window.size[axis] as isize - 1 - window.padding[axis] as isize),
            spacing: window.stride,
            stride: [1, 1],
            ..forward_patches(window, &gradient.shape, shape)
        };
        self.correlate(
            patches,
            gradient,
            &filters.reversed(2).reversed(3).permuted(&[2, 3, 0, 1]),
            shape,
        )
    }

    /// `filters` are `[rows, columns, channels, filters]`.
    fn correlate(
        &mut self,
        patches: Patches,
        images: &View,
        filters: &View,
        shape: &[usize],
    ) -> View {
        let images = self.dense(images, &CHANNELS_LAST);
        let matrix = self.row_major(filters).reshaped(&[patches.depth(), shape[1]]);
        let packed = self.pack(&matrix.expect("a row-major tensor takes any shape"));
        let out = self.temporary(shape, &CHANNELS_LAST);
        let (work, cost) = self.banded(patches, shape);
        let units = work.bands.count();
        self.step(
            Work::Correlate(work),
            vec![images.place(), packed],
            vec![out.place()],
            (units, cost),
        );
        out
    }

    pub fn conv_filter_gradient(
        &mut self,
        window: &Window,
        images: &View,
        gradient: &View,
    ) -> View {
        let reads = [images, gradient].map(|view| self.dense(view, &CHANNELS_LAST).place());
        let patches = forward_patches(window, &images.shape, &gradient.shape);
        let (forward, cost) = self.banded(patches, &gradient.shape);
        // Spare parts let threads share unevenly, which is worth their memory only for small filters.
        let spare =
            if self.threads > 1 && patches.depth() * forward.filters < 1 << 17 { 4 } else { 1 };
        let parts = forward.bands.count().min(spare * self.threads);
        let shape = [parts, window.size[0], window.size[1], patches.channels, forward.filters];
        let partial = self.temporary(&shape, &row_major(5));
        let work = Work::FilterGradient(FilterGradient { forward, parts });
        self.step(work, reads.to_vec(), vec![partial.place()], (parts, cost));
        let sum = self.reduce(Reducer::Sum, &partial, &[0]).reshaped(&shape[1..]);
        sum.expect("dropping an axis of size one is free").permuted(&[3, 2, 0, 1])
    }

    fn banded(&mut self, patches: Patches, output: &[usize]) -> (Correlate, usize) {
        let bands = Bands::new(output[0], patches.positions, self.threads);
        self.need_scratch(patches.scratch(&bands.get(0)));
        let cost = output.iter().product::<usize>() * patches.depth() / MULTIPLY_ADDS_A_COST;
        (
            Correlate {
                patches,
                bands,
                panels: Panels::new(self.isa, output[1]),
                filters: output[1],
            },
            cost,
        )
    }

    pub fn max_pool(&mut self, window: &Window, images: &View, shape: &[usize]) -> View {
        self.per_image(Work::MaxPool(pooling(window, &images.shape, shape)), &[images], shape)
    }

    pub fn max_pool_gradient(&mut self, window: &Window, inputs: &[&View]) -> View {
        let work = Work::MaxPoolGradient(pooling(window, &inputs[0].shape, &inputs[1].shape));
        self.per_image(work, inputs, &inputs[0].shape)
    }

    fn per_image(&mut self, work: Work, inputs: &[&View], shape: &[usize]) -> View {
        let reads = inputs.iter().map(|view| self.dense(view, &CHANNELS_LAST).place()).collect();
        let out = self.temporary(shape, &CHANNELS_LAST);
        self.step(work, reads, vec![out.place()], (shape[0], 4 * inputs[0].len()));
        out
    }
}
