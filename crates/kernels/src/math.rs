//! Elementary functions without branches or calls, so that loops over them vectorise. They spell out
//! which multiply-adds are fused, and so give the same bits on every instruction set.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, PI, SQRT_2};

/// ln 2 in two parts, the first with so few bits that its multiples are exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

/// Adding this rounds a small float to a whole number, and leaves that number in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// Coefficients come lowest power first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}

/// Gives `(n, e^r - 1)` for `x = n ln 2 + r`, by Taylor's series on `|r| ≤ ln 2 / 2`.
#[inline(always)]
fn reduce_exp(x: f32) -> (i32, f32) {
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    let tail = polynomial(r, [1. / 2., 1. / 6., 1. / 24., 1. / 120., 1. / 720., 1. / 5040.]);
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, (r * r).mul_add(tail, r))
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (n, fraction) = reduce_exp(x.clamp(-104.0, 89.0));
    // In two halves, so that overflow and underflow happen in the multiplication.
    (1.0 + fraction) * power_of_two(n >> 1) * power_of_two(n.wrapping_sub(n >> 1))
}

#[inline(always)]
pub fn exp_minus_one(x: f32) -> f32 {
    let (n, fraction) = reduce_exp(x.clamp(-80.0, 89.0));
    let half_scale = power_of_two(n.wrapping_sub(1));
    2.0 * (half_scale * fraction + (half_scale - 0.5))
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let e = exp_minus_one(-2.0 * x.abs());
    (-e / (2.0 + e)).copysign(x)
}

/// Takes denormals for zero.
#[inline(always)]
pub fn log(x: f32) -> f32 {
    // x = 2^n m, with m within a factor √2 of one; then ln m = 2 artanh((m - 1) / (m + 1)).
    let n = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let m = f32::from_bits(x.to_bits().wrapping_sub((n as u32) << 23));
    let s = (m - 1.0) / (m + 1.0);
    let series = s * polynomial(s * s, [2., 2. / 3., 2. / 5., 2. / 7., 2. / 9.]);
    let finite = n as f32 * LN_2[0] + (n as f32 * LN_2[1] + series);
    let small = if x < 0.0 { f32::NAN } else { f32::NEG_INFINITY };
    let normal = if x < f32::INFINITY { finite } else { x };
    if x < f32::MIN_POSITIVE { small } else { normal }
}

/// `ln(1 + e^x)`.
#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    let small = exp(-x.abs());
    let sum = 1.0 + small;
    // The last term gives back what rounding the sum lost.
    relu(x) + log(sum) + (small - (sum - 1.0)) / sum
}

/// The standard normal distribution function, to within 2·10⁻⁷: Abramowitz and Stegun's 7.1.26.
#[inline(always)]
pub fn normal_cdf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs());
    let series =
        polynomial(t, [0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]);
    let tail = 0.5 * t * series * exp(-0.5 * x * x);
    if x < 0.0 { tail } else { 1.0 - tail }
}

/// Near zero by its own series, where the distribution function would lose its digits.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let series = FRAC_2_SQRT_PI
        * x
        * polynomial(x * x, [1., -1. / 3., 1. / 10., -1. / 42., 1. / 216., -1. / 1320.]);
    if x.abs() < 0.5 { series } else { 2.0 * normal_cdf(SQRT_2 * x) - 1.0 }
}

/// Keeps a NaN, so that divergence shows in the loss.
#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// `cos(2π turns)`, for turns from 0 to 1.
#[inline(always)]
pub fn cos_turns(turns: f32) -> f32 {
    let x = 2.0 * PI * ((turns - 0.5).abs() - 0.25);
    x * polynomial(x * x, [1., -1. / 6., 1. / 120., -1. / 5040., 1. / 362_880., -1. / 39_916_800.])
}
