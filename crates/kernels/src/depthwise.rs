//! Convolution of each channel of a channels-last image with a filter of its own, and its gradients.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::Isa;
use crate::vector::{load, store};

/// Pairs are `[rows, columns]`. Filters are `[rows, columns, channels]`.
#[derive(Clone, Copy, Debug)]
pub struct Depthwise {
    pub image: [usize; 2],
    pub channels: usize,
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
    pub positions: [usize; 2],
}

impl Depthwise {
    /// The taps of the window at a position that fall on the image.
    #[inline(always)]
    fn taps(&self, axis: usize, position: usize) -> Range<usize> {
        let (start, padding) = (position * self.stride[axis], self.padding[axis]);
        let reaching = |place: usize| place.saturating_sub(start).div_ceil(self.dilation[axis]);
        reaching(padding)..reaching(padding + self.image[axis]).min(self.size[axis])
    }

    /// The first elements of a tap's pixel and of its weights.
    #[inline(always)]
    fn under(&self, position: [usize; 2], tap: [usize; 2]) -> [usize; 2] {
        let along = |axis: usize| {
            position[axis] * self.stride[axis] + tap[axis] * self.dilation[axis]
                - self.padding[axis]
        };
        [
            (along(0) * self.image[1] + along(1)) * self.channels,
            (tap[0] * self.size[1] + tap[1]) * self.channels,
        ]
    }

    /// Visits the first elements of each position, with those of each pixel and weight that it sums.
    #[inline(always)]
    fn products(&self, mut visit: impl FnMut(usize, [usize; 2])) {
        for row in 0..self.positions[0] {
            for column in 0..self.positions[1] {
                let (out, across) =
                    ((row * self.positions[1] + column) * self.channels, self.taps(1, column));
                for down in self.taps(0, row) {
                    for right in across.clone() {
                        visit(out, self.under([row, column], [down, right]));
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_product(&self, a: &[f32], b: &[f32], to: &mut [f32]) {
        for ((to, a), b) in to[..self.channels].iter_mut().zip(a).zip(b) {
            *to += a * b;
        }
    }
}

/// Writes one row of positions.
pub fn correlate(
    isa: Isa,
    shape: &Depthwise,
    [image, filters]: [&[f32]; 2],
    row: usize,
    to: &mut [f32],
) {
    struct Row<'a>(&'a Depthwise, [&'a [f32]; 2], usize, &'a mut [f32]);
    impl WithSimd for Row<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(shape, [image, filters], row, to) = self;
            let (rows, step) = (shape.taps(0, row), shape.dilation[1] * shape.channels);
            for (column, to) in to.chunks_exact_mut(shape.channels).enumerate() {
                let across = shape.taps(1, column);
                for (vector, to) in to.chunks_mut(S::F32_LANES).enumerate() {
                    let (channel, mut sum) = (vector * S::F32_LANES, simd.splat_f32s(0.0));
                    for down in rows.clone().filter(|_| !across.is_empty()) {
                        let [pixel, weight] = shape.under([row, column], [down, across.start]);
                        for tap in 0..across.len() {
                            let x = load(simd, &image[pixel + tap * step + channel..][..to.len()]);
                            let w = load(
                                simd,
                                &filters[weight + tap * shape.channels + channel..][..to.len()],
                            );
                            sum = simd.mul_add_e_f32s(x, w, sum);
                        }
                    }
                    store(simd, to, sum);
                }
            }
        }
    }
    isa.arch.dispatch(Row(shape, [image, filters], row, to));
}

/// Of one image.
pub fn input_gradient(
    isa: Isa,
    shape: &Depthwise,
    [gradient, filters]: [&[f32]; 2],
    to: &mut [f32],
) {
    to.fill(0.0);
    isa.vectorise(
        #[inline(always)]
        || {
            shape.products(
                #[inline(always)]
                |out, [pixel, weight]| {
                    shape.add_product(&gradient[out..], &filters[weight..], &mut to[pixel..])
                },
            )
        },
    );
}

/// One image's share.
pub fn filter_gradient(
    isa: Isa,
    shape: &Depthwise,
    [image, gradient]: [&[f32]; 2],
    to: &mut [f32],
) {
    to.fill(0.0);
    isa.vectorise(
        #[inline(always)]
        || {
            shape.products(
                #[inline(always)]
                |out, [pixel, weight]| {
                    shape.add_product(&gradient[out..], &image[pixel..], &mut to[weight..])
                },
            )
        },
    );
}
