//! Counter-based random numbers. A draw is a function of a key and an element's index alone, so it
//! is the same for any order of work, any number of threads, and when it is computed again.

use crate::math;

/// The key of one layer's draws at one step.
pub fn key(seed: u64, step: u64, stream: u64) -> i32 {
    let mixed = [seed, step, stream].into_iter().fold(0_u64, |state, word| {
        // SplitMix64's output function (Steele, Lea and Flood, 2014).
        let z = (state ^ word).wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    });
    (mixed >> 32) as i32
}

/// MurmurHash3's finaliser.
#[inline(always)]
fn mix(x: u32) -> u32 {
    let x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
    let x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
    x ^ (x >> 16)
}

/// The key enters twice: once only would make one key's draws a shifted copy of another's.
#[inline(always)]
fn bits(index: i32, key: i32) -> u32 {
    mix(mix(index.wrapping_add(key) as u32) ^ (key as u32).rotate_left(16))
}

/// Strictly between 0 and 1.
#[inline(always)]
fn fraction(bits: u32) -> f32 {
    ((bits >> 9) as i32 as f32 + 0.5) / (1 << 23) as f32
}

#[inline(always)]
pub fn uniform(index: i32, key: i32) -> f32 {
    fraction(bits(index, key))
}

/// By Box and Muller's transform.
#[inline(always)]
pub fn normal(index: i32, key: i32) -> f32 {
    let (radius, angle) = (bits(index, key), bits(index, mix(!key as u32) as i32));
    (-2.0 * math::log(fraction(radius))).sqrt() * math::cos_turns(fraction(angle))
}
