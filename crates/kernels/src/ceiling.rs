//! Loops that do nothing but the most that a core can.

use std::hint::black_box;

use pulp::{Simd, WithSimd};

use crate::Isa;

/// Enough independent sums to fill two pipelines that are five cycles deep, and few enough for
/// sixteen registers.
const CHAINS: usize = 12;

/// Gives the FLOPs that it did, all in registers.
pub fn multiply_add(isa: Isa, rounds: usize) -> f64 {
    struct Chains(usize);
    impl WithSimd for Chains {
        type Output = f64;
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f64 {
            let [factor, term] = black_box([0.5, 1.0]).map(|value| simd.splat_f32s(value));
            let mut sums = black_box([simd.splat_f32s(1.0); CHAINS]);
            for _ in 0..self.0 {
                for sum in &mut sums {
                    *sum = simd.mul_add_e_f32s(*sum, factor, term);
                }
            }
            black_box(sums);
            (2 * CHAINS * S::F32_LANES) as f64 * self.0 as f64
        }
    }
    isa.arch.dispatch(Chains(rounds))
}

/// `y += x`, which reads two arrays and writes one back. Gives the bytes that it moved.
pub fn stream(isa: Isa, x: &[f32], y: &mut [f32]) -> f64 {
    isa.vectorise(
        #[inline(always)]
        || y.iter_mut().zip(x).for_each(|(y, x)| *y += x),
    );
    3.0 * size_of_val(black_box(y)) as f64
}
