//! The transforms of tiles and filters, a vector of channels at a time.
#![allow(unsafe_code)]
// Indexing by constants is what keeps a tile in registers.
#![allow(clippy::needless_range_loop)]

use pulp::Simd;

use super::points::{POINTS, SCALES, collect, evaluate, of_pixels, scaled_powers};
use super::{PLANES, Winograd};
use crate::conv::{Band, Patches};
use crate::isa::with_simd;
use crate::vector::{LINE, load, load_at, store, store_at};
use crate::{Isa, MatrixMut};

/// A matrix for each point, whose width is whole vectors.
#[derive(Clone, Copy)]
pub struct Planes {
    pub rows: usize,
    pub width: usize,
    /// From one to the next: an odd number of lines, which spreads them over the cache's sets.
    pub plane: usize,
}

impl Planes {
    pub fn new(rows: usize, width: usize) -> Self {
        Self { rows, width, plane: ((rows * width).div_ceil(LINE) | 1) * LINE }
    }

    pub fn matrix<'a>(&self, all: &'a mut [f32], plane: usize) -> MatrixMut<'a> {
        MatrixMut::new(&mut all[plane * self.plane..][..self.rows * self.width], self.width)
    }

    /// A slice that holds a vector at the start of each of `count` planes, from an offset on.
    #[inline(always)]
    fn span<S: Simd>(&self, at: usize, count: usize) -> std::ops::Range<usize> {
        at..at + (count - 1) * self.plane + S::F32_LANES
    }
}

/// Each tile of the canvas, to blocks of `planes.width` channels.
pub fn inputs(
    isa: Isa,
    (tiles, band): (&Patches, &Band),
    canvas: &[f32],
    to: &mut [f32],
    planes: Planes,
) {
    with_simd!(isa, |simd: S,
                     tiles: &'a Patches,
                     band: &'a Band,
                     canvas: &'a [f32],
                     to: &'a mut [f32],
                     planes: Planes| {
        let (line, channels) = (tiles.canvas_row_len(), tiles.channels);
        let reach = (POINTS - 1) * (line + channels) + S::F32_LANES;
        for (tile, corner) in tiles.corners(band).enumerate() {
            for (block, first) in (0..channels).step_by(planes.width).enumerate() {
                for channel in (0..planes.width.min(channels - first)).step_by(S::F32_LANES) {
                    let from = &canvas[corner + first + channel..][..reach];
                    let mut half = [[simd.splat_f32s(0.0); POINTS]; POINTS];
                    for column in 0..POINTS {
                        let mut pixels = half[0];
                        for row in 0..POINTS {
                            // SAFETY: within the reach.
                            pixels[row] =
                                unsafe { load_at::<S>(from, row * line + column * channels) };
                        }
                        let points = of_pixels(simd, pixels);
                        for row in 0..POINTS {
                            half[row][column] = points[row];
                        }
                    }
                    let at = block * PLANES * planes.plane + tile * planes.width + channel;
                    let to = &mut to[planes.span::<S>(at, PLANES)];
                    for row in 0..POINTS {
                        let points = of_pixels(simd, half[row]);
                        for column in 0..POINTS {
                            // SAFETY: within the span.
                            unsafe {
                                store_at::<S>(
                                    to,
                                    (row * POINTS + column) * planes.plane,
                                    points[column],
                                )
                            };
                        }
                    }
                }
            }
        }
    });
}

/// One row of points of the packed filters of `planes.rows` channels.
pub fn filters(
    isa: Isa,
    size: usize,
    row: usize,
    (from, tap_stride): (&[f32], usize),
    to: &mut [f32],
    planes: Planes,
) {
    #[inline(always)]
    fn sized<S: Simd, const SIZE: usize>(
        simd: S,
        row: usize,
        (from, tap_stride): (&[f32], usize),
        to: &mut [f32],
        planes: Planes,
    ) {
        let (factors, len) = (scaled_powers(row, SIZE), planes.rows * planes.width);
        let from = &from[..(SIZE * SIZE - 1) * tap_stride + len];
        let to = &mut to[..(POINTS - 1) * planes.plane + len];
        for at in (0..len / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
            let mut line = [simd.splat_f32s(0.0); SIZE];
            for down in 0..SIZE {
                for across in 0..SIZE {
                    // SAFETY: the last tap's vectors end with the slice.
                    let tap =
                        unsafe { load_at::<S>(from, (down * SIZE + across) * tap_stride + at) };
                    line[across] =
                        simd.mul_add_e_f32s(simd.splat_f32s(factors[down]), tap, line[across]);
                }
            }
            let points = evaluate(simd, line);
            for column in 0..POINTS {
                let scaled = simd.mul_f32s(points[column], simd.splat_f32s(SCALES[column]));
                // SAFETY: the last plane's vectors end with the slice.
                unsafe { store_at::<S>(to, column * planes.plane + at, scaled) };
            }
        }
    }
    with_simd!(isa, |simd: S,
                     size: usize,
                     row: usize,
                     from: &'a [f32],
                     tap_stride: usize,
                     to: &'a mut [f32],
                     planes: Planes| {
        match size {
            3 => sized::<S, 3>(simd, row, (from, tap_stride), to, planes),
            _ => sized::<S, 5>(simd, row, (from, tap_stride), to, planes),
        }
    });
}

/// For each of a band's tiles: its first pixel among the band's, and how many of its rows and
/// columns are within the output.
#[inline(always)]
fn pixels(winograd: &Winograd, band: &Band) -> impl Iterator<Item = (usize, [usize; 2])> + use<> {
    let (side, [height, width], rows) = (winograd.side(), winograd.output, band.rows.clone());
    (0..band.images * rows.len()).flat_map(move |at| {
        let (image, row) = (at / rows.len(), at % rows.len());
        let (first, down) =
            ((image * height + row * side) * width, height - (rows.start + row) * side);
        (0..width).step_by(side).map(move |column| (first + column, [down, width - column]))
    })
}

/// From the 36 values at the starts of some planes, each with its points' scales if asked.
#[inline(always)]
fn collected<S: Simd, const N: usize>(
    simd: S,
    (from, planes): (&[f32], Planes),
    at: usize,
    is_scaled: bool,
) -> [[S::f32s; N]; N] {
    let from = &from[planes.span::<S>(at, PLANES)];
    let mut half = [[simd.splat_f32s(0.0); POINTS]; N];
    for column in 0..POINTS {
        let mut points = half[0];
        for row in 0..POINTS {
            // SAFETY: within the span.
            points[row] = unsafe { load_at::<S>(from, (row * POINTS + column) * planes.plane) };
            if is_scaled {
                points[row] =
                    simd.mul_f32s(points[row], simd.splat_f32s(SCALES[row] * SCALES[column]));
            }
        }
        let line = collect::<S, N>(simd, points);
        for row in 0..N {
            half[row][column] = line[row];
        }
    }
    let mut all = [[half[0][0]; N]; N];
    for row in 0..N {
        all[row] = collect(simd, half[row]);
    }
    all
}

/// Each tile's sums, to the first `width` columns of the band's pixels.
pub fn outputs(
    isa: Isa,
    winograd: &Winograd,
    band: &Band,
    sums: (&[f32], Planes),
    (out, width): (MatrixMut<'_>, usize),
) {
    #[inline(always)]
    fn sized<S: Simd, const SIDE: usize>(
        simd: S,
        (winograd, band): (&Winograd, &Band),
        sums: (&[f32], Planes),
        (mut out, width): (MatrixMut<'_>, usize),
    ) {
        for (tile, (first, [rows, columns])) in pixels(winograd, band).enumerate() {
            for filter in (0..width).step_by(S::F32_LANES) {
                let tile = collected::<S, SIDE>(simd, sums, tile * sums.1.width + filter, false);
                for row in 0..SIDE.min(rows) {
                    for column in 0..SIDE.min(columns) {
                        let to = out.row(first + row * winograd.output[1] + column);
                        store(simd, &mut to[filter..], tile[row][column]);
                    }
                }
            }
        }
    }
    with_simd!(isa, |simd: S,
                     winograd: &'a Winograd,
                     band: &'a Band,
                     sums: (&'a [f32], Planes),
                     out: MatrixMut<'a>,
                     width: usize| {
        match winograd.side() {
            4 => sized::<S, 4>(simd, (winograd, band), sums, (out, width)),
            _ => sized::<S, 2>(simd, (winograd, band), sums, (out, width)),
        }
    });
}

/// The transpose of [`outputs`], from `width` columns of pixels that are `stride` apart.
pub fn gradients(
    isa: Isa,
    winograd: &Winograd,
    band: &Band,
    from: (&[f32], usize, usize),
    (to, planes): (&mut [f32], Planes),
) {
    #[inline(always)]
    fn sized<S: Simd, const SIDE: usize>(
        simd: S,
        (winograd, band): (&Winograd, &Band),
        (from, stride, width): (&[f32], usize, usize),
        (to, planes): (&mut [f32], Planes),
    ) {
        for (tile, (first, [rows, columns])) in pixels(winograd, band).enumerate() {
            for filter in (0..width).step_by(S::F32_LANES) {
                let mut half = [[simd.splat_f32s(0.0); SIDE]; POINTS];
                for column in 0..SIDE.min(columns) {
                    let mut line = [simd.splat_f32s(0.0); SIDE];
                    for row in 0..SIDE {
                        if row < rows {
                            let pixel = first + row * winograd.output[1] + column;
                            line[row] =
                                load(simd, &from[pixel * stride + filter..pixel * stride + width]);
                        }
                    }
                    let points = evaluate(simd, line);
                    for row in 0..POINTS {
                        half[row][column] = points[row];
                    }
                }
                let to = &mut to[planes.span::<S>(tile * planes.width + filter, PLANES)];
                for row in 0..POINTS {
                    let points = evaluate(simd, half[row]);
                    for column in 0..POINTS {
                        // SAFETY: within the span.
                        unsafe {
                            store_at::<S>(
                                to,
                                (row * POINTS + column) * planes.plane,
                                points[column],
                            )
                        };
                    }
                }
            }
        }
    }
    with_simd!(isa, |simd: S,
                     winograd: &'a Winograd,
                     band: &'a Band,
                     from: (&'a [f32], usize, usize),
                     to: &'a mut [f32],
                     planes: Planes| {
        match winograd.side() {
            4 => sized::<S, 4>(simd, (winograd, band), from, (to, planes)),
            _ => sized::<S, 2>(simd, (winograd, band), from, (to, planes)),
        }
    });
}

/// The transpose of [`filters`], added to rows that are `channels` apart from tap to tap.
pub fn add_filters(
    isa: Isa,
    size: usize,
    sums: (&[f32], Planes),
    (out, channels): (MatrixMut<'_>, usize),
) {
    #[inline(always)]
    fn sized<S: Simd, const SIZE: usize>(
        simd: S,
        sums: (&[f32], Planes),
        (mut out, channels): (MatrixMut<'_>, usize),
    ) {
        for channel in 0..sums.1.rows {
            for filter in (0..sums.1.width).step_by(S::F32_LANES) {
                let taps = collected::<S, SIZE>(simd, sums, channel * sums.1.width + filter, true);
                for tap in 0..SIZE * SIZE {
                    let to = &mut out.row(tap * channels + channel)[filter..];
                    store(simd, to, simd.add_f32s(load(simd, to), taps[tap / SIZE][tap % SIZE]));
                }
            }
        }
    }
    with_simd!(isa, |simd: S,
                     size: usize,
                     sums: (&'a [f32], Planes),
                     out: MatrixMut<'a>,
                     channels: usize| {
        match size {
            3 => sized::<S, 3>(simd, sums, (out, channels)),
            _ => sized::<S, 5>(simd, sums, (out, channels)),
        }
    });
}
