//! Transposes a block, which packing needs whenever a weight is stored by output.

use crate::Isa;

/// `to[j * to_stride + i] = from[i * from_stride + j]`, for `i < rows` and `j < columns`.
pub(crate) fn transpose(
    isa: Isa,
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
    [rows, columns]: [usize; 2],
) {
    let done = squares(isa, (from, from_stride), (to, to_stride), [rows, columns]);
    for i in 0..rows {
        let first = if i < done[0] { done[1] } else { 0 };
        for j in first..columns {
            to[j * to_stride + i] = from[i * from_stride + j];
        }
    }
}

/// Transposes the top left corner by squares of eight, and gives its size. This is the one kernel
/// in intrinsics, as portable vectors have no shuffles.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn squares(
    isa: Isa,
    from: (&[f32], usize),
    to: (&mut [f32], usize),
    [rows, columns]: [usize; 2],
) -> [usize; 2] {
    use std::arch::x86_64::*;

    use crate::isa::Target;

    #[target_feature(enable = "avx")]
    fn avx(
        (from, from_stride): (&[f32], usize),
        (to, to_stride): (&mut [f32], usize),
        [rows, columns]: [usize; 2],
    ) {
        assert!((rows - 1) * from_stride + columns <= from.len());
        assert!((columns - 1) * to_stride + rows <= to.len());
        for i in (0..rows).step_by(8) {
            for j in (0..columns).step_by(4) {
                // SAFETY: rows i..i+8 and columns j..j+4 are within the extents just asserted.
                unsafe {
                    let at = from.as_ptr().add(i * from_stride + j);
                    let pair = |row: usize| {
                        _mm256_loadu2_m128(
                            at.add((row + 4) * from_stride),
                            at.add(row * from_stride),
                        )
                    };
                    let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
                    let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                    let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                    let at = to.as_mut_ptr().add(j * to_stride + i);
                    _mm256_storeu_ps(at, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                    _mm256_storeu_ps(at.add(to_stride), _mm256_shuffle_ps::<0xEE>(ab_low, cd_low));
                    _mm256_storeu_ps(
                        at.add(2 * to_stride),
                        _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                    );
                    _mm256_storeu_ps(
                        at.add(3 * to_stride),
                        _mm256_shuffle_ps::<0xEE>(ab_high, cd_high),
                    );
                }
            }
        }
    }

    let corner = [rows / 8 * 8, columns / 4 * 4];
    if !matches!(isa.arch, Target::Real(pulp::Arch::V3(_) | pulp::Arch::V4(_)))
        || corner.contains(&0)
    {
        return [0, 0];
    }
    // SAFETY: both of those instruction sets include AVX.
    unsafe { avx(from, to, corner) };
    corner
}

#[cfg(not(target_arch = "x86_64"))]
fn squares(_: Isa, _: (&[f32], usize), _: (&mut [f32], usize), _: [usize; 2]) -> [usize; 2] {
    [0, 0]
}
