//! Max pooling of one channels-last image, and its gradient.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::Isa;
use crate::vector::{load, store};

/// Pairs are `[rows, columns]`. Every window holds at least one pixel.
#[derive(Clone, Copy, Debug)]
pub struct Pooling {
    pub image: [usize; 2],
    pub channels: usize,
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub positions: [usize; 2],
}

impl Pooling {
    #[inline(always)]
    fn window(&self, axis: usize, position: usize) -> Range<usize> {
        let start = position * self.stride[axis];
        let end = start + self.size[axis] - self.padding[axis];
        start.saturating_sub(self.padding[axis])..end.min(self.image[axis])
    }

    /// Visits each vector of channels of each window: its elements in the output, its first
    /// channel, and the window's rows and columns.
    #[inline(always)]
    fn windows(&self, lanes: usize, mut visit: impl FnMut(Range<usize>, usize, [Range<usize>; 2])) {
        for row in 0..self.positions[0] {
            for column in 0..self.positions[1] {
                let pixel = (row * self.positions[1] + column) * self.channels;
                for channel in (0..self.channels).step_by(lanes) {
                    let at = pixel + channel..pixel + self.channels.min(channel + lanes);
                    visit(at, channel, [self.window(0, row), self.window(1, column)]);
                }
            }
        }
    }

    #[inline(always)]
    fn element(&self, row: usize, column: usize, channel: usize) -> usize {
        (row * self.image[1] + column) * self.channels + channel
    }
}

/// A NaN in a window is its maximum.
pub fn max_pool(isa: Isa, pooling: &Pooling, image: &[f32], to: &mut [f32]) {
    struct Forward<'a>(&'a Pooling, &'a [f32], &'a mut [f32]);

    impl WithSimd for Forward<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(pooling, image, to) = self;
            pooling.windows(
                S::F32_LANES,
                #[inline(always)]
                |at, channel, [rows, columns]| {
                    let mut best = simd.splat_f32s(f32::NEG_INFINITY);
                    for row in rows {
                        for column in columns.clone() {
                            let first = pooling.element(row, column, channel);
                            let x = load(simd, &image[first..][..at.len()]);
                            let larger = simd.select_f32s(simd.greater_than_f32s(x, best), x, best);
                            best = simd.select_f32s(simd.equal_f32s(x, x), larger, x);
                        }
                    }
                    store(simd, &mut to[at], best);
                },
            );
        }
    }

    isa.arch.dispatch(Forward(pooling, image, to));
}

/// Gives each window's gradient to the first pixel that equals its maximum.
pub fn max_pool_gradient(
    isa: Isa,
    pooling: &Pooling,
    [image, maxima, gradient]: [&[f32]; 3],
    to: &mut [f32],
) {
    struct Backward<'a>(&'a Pooling, [&'a [f32]; 3], &'a mut [f32]);

    impl WithSimd for Backward<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(pooling, [image, maxima, gradient], to) = self;
            let zero = simd.splat_f32s(0.0);
            pooling.windows(
                S::F32_LANES,
                #[inline(always)]
                |at, channel, [rows, columns]| {
                    let best = load(simd, &maxima[at.clone()]);
                    let mut unclaimed = load(simd, &gradient[at.clone()]);
                    for row in rows {
                        for column in columns.clone() {
                            let first = pooling.element(row, column, channel);
                            let x = load(simd, &image[first..][..at.len()]);
                            let is_best = simd.equal_f32s(x, best);
                            let to = &mut to[first..][..at.len()];
                            let share = simd.select_f32s(is_best, unclaimed, zero);
                            let sum = simd.add_f32s(load(simd, to), share);
                            store(simd, to, sum);
                            unclaimed = simd.select_f32s(is_best, zero, unclaimed);
                        }
                    }
                },
            );
        }
    }

    to.fill(0.0);
    isa.arch.dispatch(Backward(pooling, [image, maxima, gradient], to));
}
