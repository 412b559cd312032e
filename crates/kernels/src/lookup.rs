//! Reads and adds to the rows of a table that ids name.

use std::ops::Range;

use pulp::{Simd, WithSimd};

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
