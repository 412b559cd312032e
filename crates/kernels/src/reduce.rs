//! Sums and maxima down the rows of a matrix.

use pulp::{Simd, WithSimd};

use crate::Isa;
use crate::vector::{load, store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Max,
}

/// `from` is `[groups, rows, width]`, and `to` is `[groups, width]`.
pub fn reduce(isa: Isa, reducer: Reducer, from: &[f32], [rows, width]: [usize; 2], to: &mut [f32]) {
    let mut groups = from.chunks_exact(rows * width).zip(to.chunks_exact_mut(width));
    match reducer {
        Reducer::Sum => isa.arch.dispatch(Sums(groups)),
        Reducer::Max => isa.vectorise(
            #[inline(always)]
            || {
                for (group, to) in &mut groups {
                    maxima(group, to);
                }
            },
        ),
    }
}

#[inline(always)]
fn maxima(group: &[f32], to: &mut [f32]) {
    const LANES: usize = 16;
    let larger = |all: f32, x: f32| if x > all { x } else { all };
    let [only] = to else { return fold_rows(group, to, larger) };
    // A single chain of comparisons would not vectorise.
    let (rows, tail) = group.as_chunks::<LANES>();
    let mut lanes = [group[0]; LANES];
    for row in rows {
        lanes = std::array::from_fn(|lane| larger(lanes[lane], row[lane]));
    }
    *only = lanes.iter().chain(tail).fold(group[0], |all, &x| larger(all, x));
}

#[inline(always)]
fn fold_rows(group: &[f32], to: &mut [f32], combine: impl Fn(f32, f32) -> f32) {
    let (first, rest) = group.split_at(to.len());
    to.copy_from_slice(first);
    for row in rest.chunks_exact(to.len()) {
        for (to, &x) in to.iter_mut().zip(row) {
            *to = combine(*to, x);
        }
    }
}

struct Sums<I>(I);

impl<'a, I: Iterator<Item = (&'a [f32], &'a mut [f32])>> WithSimd for Sums<I> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (group, to) in self.0 {
            match to.len() {
                1 => {
                    let (vectors, tail) = S::as_simd_f32s(group);
                    let mut sum = load(simd, tail);
                    for &vector in vectors {
                        sum = simd.add_f32s(sum, vector);
                    }
                    to[0] = simd.reduce_sum_f32s(sum);
                }
                // Narrow columns are summed in a register each; wide ones would stride the cache.
                width @ ..=128 => {
                    for (index, to) in to.chunks_mut(S::F32_LANES).enumerate() {
                        let mut sum = simd.splat_f32s(0.0);
                        for row in group[index * S::F32_LANES..].chunks(width) {
                            sum = simd.add_f32s(sum, load(simd, &row[..to.len()]));
                        }
                        store(simd, to, sum);
                    }
                }
                _ => fold_rows(group, to, |sum, x| sum + x),
            }
        }
    }
}
