//! The transforms along one axis: polynomials at the points 0, ±A, ±B and infinity.

use pulp::Simd;

pub const POINTS: usize = 6;

/// These lose fewer digits than the usual 1 and 2, and their powers are exact.
const A: f32 = 0.625;
const B: f32 = 1.5;
const A2: f32 = A * A;
const B2: f32 = B * B;

/// One over the product of each point's distances to the other finite ones.
pub const SCALES: [f32; POINTS] = {
    let (a, b) = (1.0 / (2.0 * A2 * (A2 - B2)), 1.0 / (2.0 * B2 * (B2 - A2)));
    [1.0 / (A2 * B2), a, a, b, b, 1.0]
};

/// What each of `size` coefficients gives to a point's value, with the point's scale.
pub fn scaled_powers(point: usize, size: usize) -> [f32; POINTS] {
    std::array::from_fn(|power| match [0.0, A, -A, B, -B].get(point) {
        Some(x) => SCALES[point] * x.powi(power as i32),
        None => f32::from(power + 1 == size),
    })
}

#[inline(always)]
fn plus<S: Simd>(simd: S, sum: S::f32s, factor: f32, x: S::f32s) -> S::f32s {
    simd.mul_add_e_f32s(simd.splat_f32s(factor), x, sum)
}

/// Of six pixels in a line: the transpose of interpolation.
#[inline(always)]
pub fn of_pixels<S: Simd>(simd: S, d: [S::f32s; POINTS]) -> [S::f32s; POINTS] {
    let (even_a, odd_a) = (plus(simd, d[4], -B2, d[2]), plus(simd, d[3], -B2, d[1]));
    let (even_b, odd_b) = (plus(simd, d[4], -A2, d[2]), plus(simd, d[3], -A2, d[1]));
    [
        plus(simd, plus(simd, d[4], -(A2 + B2), d[2]), A2 * B2, d[0]),
        plus(simd, even_a, A, odd_a),
        plus(simd, even_a, -A, odd_a),
        plus(simd, even_b, B, odd_b),
        plus(simd, even_b, -B, odd_b),
        plus(simd, plus(simd, d[5], -(A2 + B2), d[3]), A2 * B2, d[1]),
    ]
}

/// The values of a polynomial of two to five coefficients.
#[inline(always)]
pub fn evaluate<S: Simd, const N: usize>(simd: S, c: [S::f32s; N]) -> [S::f32s; POINTS] {
    let mut values = [c[0]; POINTS];
    for (at, x) in [(1, A), (3, B)] {
        let mut halves = [c[0], c[1]];
        for (power, &coefficient) in c.iter().enumerate().skip(2) {
            let factor = if power < 4 { x * x } else { x * x * x * x };
            halves[power % 2] = plus(simd, halves[power % 2], factor, coefficient);
        }
        values[at] = plus(simd, halves[0], x, halves[1]);
        values[at + 1] = plus(simd, halves[0], -x, halves[1]);
    }
    values[POINTS - 1] = c[N - 1];
    values
}

/// The transpose of [`evaluate`].
#[inline(always)]
pub fn collect<S: Simd, const N: usize>(simd: S, v: [S::f32s; POINTS]) -> [S::f32s; N] {
    let sums = [simd.add_f32s(v[1], v[2]), simd.add_f32s(v[3], v[4])];
    let differences = [simd.sub_f32s(v[1], v[2]), simd.sub_f32s(v[3], v[4])];
    let mut c = [simd.add_f32s(simd.add_f32s(v[0], sums[0]), sums[1]); N];
    let (mut a, mut b) = (1.0, 1.0);
    for (power, c) in c.iter_mut().enumerate().skip(1) {
        (a, b) = (a * A, b * B);
        let [of_a, of_b] = if power % 2 == 0 { sums } else { differences };
        let first = match power + 1 == N {
            true => plus(simd, v[POINTS - 1], a, of_a),
            false => simd.mul_f32s(simd.splat_f32s(a), of_a),
        };
        *c = plus(simd, first, b, of_b);
    }
    c
}
