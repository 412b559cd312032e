//! Reads and adds to the rows of a table that ids name.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::isa::with_simd;
use crate::{Isa, to_integer, vector};

/// An id that names no row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfRange(pub i32);

/// Copies each id's row of `table[rows, width]` to `to[ids, width]`.
pub fn gather(
    isa: Isa,
    table: &[f32],
    width: usize,
    ids: &[f32],
    to: &mut [f32],
) -> Result<(), OutOfRange> {
    struct Gather<'a>(&'a [f32], usize, &'a [f32], &'a mut [f32]);

    impl WithSimd for Gather<'_> {
        type Output = Result<(), OutOfRange>;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            let Self(table, width, ids, to) = self;
            let rows = table.len() / width;
            for (&id, to) in ids.iter().zip(to.chunks_exact_mut(width)) {
                let id = to_integer(id);
                let row =
                    usize::try_from(id).ok().filter(|&row| row < rows).ok_or(OutOfRange(id))?;
                vector::copy(simd, &table[row * width..][..width], to);
            }
            Ok(())
        }
    }

    isa.arch.dispatch(Gather(table, width, ids, to))
}

/// Writes `to[bags, width]`: for each run of ids, the sum of their rows times `weights[run, width]`.
pub fn sum_bags(
    isa: Isa,
    [table, ids, weights]: [&[f32]; 3],
    width: usize,
    to: &mut [f32],
) -> Result<(), OutOfRange> {
    let rows = table.len() / width;
    let is_outside = |id: &f32| to_integer(*id) as u32 >= rows as u32;
    // With no early exit, this vectorises.
    if ids.iter().fold(false, |any, id| any | is_outside(id)) {
        return ids
            .iter()
            .find(|id| is_outside(id))
            .map_or(Ok(()), |&id| Err(OutOfRange(to_integer(id))));
    }
    with_simd!(isa, |simd: S,
                     table: &'a [f32],
                     ids: &'a [f32],
                     weights: &'a [f32],
                     width: usize,
                     to: &'a mut [f32]| {
        match width.div_ceil(S::F32_LANES) {
            _ if width < S::F32_LANES => sum_narrow_bags([table, ids, weights], width, to),
            ..=2 => sum_wide_bags::<S, 2>(simd, [table, ids, weights], width, to),
            3 => sum_wide_bags::<S, 3>(simd, [table, ids, weights], width, to),
            _ => sum_wide_bags::<S, 4>(simd, [table, ids, weights], width, to),
        }
    });
    Ok(())
}

#[inline(always)]
fn sum_narrow_bags([table, ids, weights]: [&[f32]; 3], width: usize, to: &mut [f32]) {
    to.fill(0.0);
    for (ids, to) in ids.chunks_exact(weights.len() / width).zip(to.chunks_exact_mut(width)) {
        for (&id, weights) in ids.iter().zip(weights.chunks_exact(width)) {
            let terms = table[to_integer(id) as usize * width..].iter().zip(weights);
            to.iter_mut().zip(terms).for_each(|(to, (x, weight))| *to += x * weight);
        }
    }
}

/// Sums several vectors of a row side by side. The last overlap, which is cheaper than a mask.
#[allow(unsafe_code)]
#[inline(always)]
fn sum_wide_bags<S: Simd, const VECTORS: usize>(
    simd: S,
    [table, ids, weights]: [&[f32]; 3],
    width: usize,
    to: &mut [f32],
) {
    let (count, lanes) = (weights.len() / width, S::F32_LANES);
    let last = width.checked_sub(lanes).expect("a row holds a vector");
    for first in (0..width).step_by(VECTORS * lanes) {
        let starts: [_; VECTORS] = std::array::from_fn(|vector| last.min(first + vector * lanes));
        for (ids, to) in ids.chunks_exact(count).zip(to.chunks_exact_mut(width)) {
            let mut sums = [simd.splat_f32s(0.0); VECTORS];
            for (at, &id) in ids.iter().enumerate() {
                let row = &table[to_integer(id) as u32 as usize * width..][..width];
                for (sum, start) in sums.iter_mut().zip(starts) {
                    // SAFETY: a vector from `last` or before ends within a row, and `weights` has `count` rows.
                    let (x, weight) = unsafe {
                        (
                            vector::load_at::<S>(row, start),
                            vector::load_at::<S>(weights, at * width + start),
                        )
                    };
                    *sum = simd.mul_add_e_f32s(x, weight, *sum);
                }
            }
            for (sum, start) in sums.into_iter().zip(starts) {
                // SAFETY: as above, of a row of `to`.
                unsafe { vector::store_at::<S>(to, start, sum) };
            }
        }
    }
}

/// Sets `to`, which holds `rows` of a table, to the sums of the rows of `from[ids, width]` by id.
/// The row `ignored` stays zero.
pub fn scatter_add(
    isa: Isa,
    from: &[f32],
    ids: &[f32],
    rows: Range<usize>,
    ignored: Option<usize>,
    to: &mut [f32],
) {
    let width = from.len() / ids.len();
    to.fill(0.0);
    isa.vectorise(
        #[inline(always)]
        || {
            for (&id, from) in ids.iter().zip(from.chunks_exact(width)) {
                let row = to_integer(id) as usize;
                if rows.contains(&row) && Some(row) != ignored {
                    for (to, from) in to[(row - rows.start) * width..].iter_mut().zip(from) {
                        *to += from;
                    }
                }
            }
        },
    );
}
