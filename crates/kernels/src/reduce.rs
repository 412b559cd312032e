//! Sums, maxima and moments down the rows of a matrix.

use pulp::Simd;

use crate::Isa;
use crate::isa::with_simd;
use crate::vector::{load, store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Max,
}

/// `from` is `[groups, rows, width]`, and `to` is `[groups, width]`.
pub fn reduce(isa: Isa, reducer: Reducer, from: &[f32], [rows, width]: [usize; 2], to: &mut [f32]) {
    with_simd!(isa, |simd: S,
                     reducer: Reducer,
                     from: &'a [f32],
                     rows: usize,
                     width: usize,
                     to: &'a mut [f32]| {
        for (group, to) in from.chunks_exact(rows * width).zip(to.chunks_exact_mut(width)) {
            match reducer {
                Reducer::Sum => sum_columns(simd, (group, rows), None, to),
                Reducer::Max => maxima(group, to),
            }
        }
    });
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

/// Vectors that are summed side by side, as each addition must wait for the one before it.
const CHAINS: usize = 4;

/// Gives each of `to` its column's sum, of the squared distances from `centres` if there are any.
#[inline(always)]
fn sum_columns<S: Simd>(
    simd: S,
    (group, rows): (&[f32], usize),
    centres: Option<&[f32]>,
    to: &mut [f32],
) {
    let (width, zero) = (to.len(), simd.splat_f32s(0.0));
    macro_rules! add {
        ($sum:expr, $x:expr, $centre:expr) => {
            $sum = if centres.is_some() {
                let distance = simd.sub_f32s($x, $centre);
                simd.mul_add_e_f32s(distance, distance, $sum)
            } else {
                simd.add_f32s($sum, $x)
            }
        };
    }
    let mut sums = [zero; CHAINS];
    if let [only] = to {
        let centre = centres.map_or(0.0, |centres| centres[0]);
        let (vectors, tail) = S::as_simd_f32s(group);
        let (blocks, rest) = vectors.as_chunks::<CHAINS>();
        for block in blocks {
            for (sum, &x) in sums.iter_mut().zip(block) {
                add!(*sum, x, simd.splat_f32s(centre));
            }
        }
        for &x in rest {
            add!(sums[0], x, simd.splat_f32s(centre));
        }
        let term = |&x: &f32| if centres.is_some() { (x - centre) * (x - centre) } else { x };
        *only = simd.reduce_sum_f32s(total(simd, sums)) + tail.iter().map(term).sum::<f32>();
        return;
    }
    let (centres_or_any, wide) = (centres.unwrap_or(group), CHAINS * S::F32_LANES);
    for first in (0..width / wide).map(|block| block * wide) {
        let own = S::as_simd_f32s(&centres_or_any[first..first + wide]).0;
        sums = [zero; CHAINS];
        for row in 0..rows {
            let row = S::as_simd_f32s(&group[row * width + first..][..wide]).0;
            for chain in 0..CHAINS {
                add!(sums[chain], row[chain], own[chain]);
            }
        }
        to[first..first + wide].copy_from_slice(bytemuck::cast_slice(&sums));
    }
    for first in (width / wide * wide..width).step_by(S::F32_LANES) {
        // The last vector overlaps the one before, which is cheaper than a mask.
        let first = first.min(width.saturating_sub(S::F32_LANES));
        let centre = load(simd, &centres_or_any[first..width]);
        sums = [zero; CHAINS];
        // A load may run on into the next row: those lanes are not stored.
        for block in 0..rows / CHAINS {
            for (chain, sum) in sums.iter_mut().enumerate() {
                add!(*sum, load(simd, &group[(block * CHAINS + chain) * width + first..]), centre);
            }
        }
        for row in rows / CHAINS * CHAINS..rows {
            add!(sums[0], load(simd, &group[row * width + first..]), centre);
        }
        store(simd, &mut to[first..], total(simd, sums));
    }
}

#[inline(always)]
fn total<S: Simd>(simd: S, [a, b, c, d]: [S::f32s; CHAINS]) -> S::f32s {
    simd.add_f32s(simd.add_f32s(a, b), simd.add_f32s(c, d))
}

/// Each column's mean and biased variance, in two passes so that nothing cancels. Shapes are as for
/// [`reduce`].
pub fn moments(isa: Isa, from: &[f32], [rows, width]: [usize; 2], to: [&mut [f32]; 2]) {
    let [means, variances] = to;
    with_simd!(isa, |simd: S,
                     from: &'a [f32],
                     rows: usize,
                     width: usize,
                     means: &'a mut [f32],
                     variances: &'a mut [f32]| {
        let to = means.chunks_exact_mut(width).zip(variances.chunks_exact_mut(width));
        for (group, (means, variances)) in from.chunks_exact(rows * width).zip(to) {
            sum_columns(simd, (group, rows), None, means);
            means.iter_mut().for_each(|sum| *sum /= rows as f32);
            sum_columns(simd, (group, rows), Some(means), variances);
            variances.iter_mut().for_each(|sum| *sum /= rows as f32);
        }
    });
}
