//! What a lane of the register tile multiplies: a float, two 16-bit integers or four bytes.
//!
//! This is in intrinsics, as portable vectors have no such instructions.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use crate::Isa;

/// `sum + left · right`, with so many terms in a lane. Of bytes, the left ones are unsigned.
/// Four terms need [`dispatch`].
#[inline(always)]
pub(crate) fn multiply_add<S: Simd, const TERMS: usize>(
    simd: S,
    [left, right]: [S::f32s; 2],
    sum: S::f32s,
) -> S::f32s {
    if TERMS == 1 {
        return simd.mul_add_e_f32s(left, right, sum);
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: of the sets that `Isa` dispatches to, only AVX-512 has sixteen lanes and so many registers, and only AVX2 eight; `dispatch` has made sure of VNNI.
    unsafe {
        match (S::F32_LANES, S::REGISTER_COUNT, TERMS) {
            (16, 32, 4) => return cast(_mm512_dpbusd_epi32(cast(sum), cast(left), cast(right))),
            (16, 32, _) => {
                return cast(_mm512_add_epi32(
                    cast(sum),
                    _mm512_madd_epi16(cast(left), cast(right)),
                ));
            }
            (8, _, 4) => return cast(_mm256_dpbusd_avx_epi32(cast(sum), cast(left), cast(right))),
            (8, _, _) => {
                return cast(_mm256_add_epi32(
                    cast(sum),
                    _mm256_madd_epi16(cast(left), cast(right)),
                ));
            }
            _ => {}
        }
    }
    let (mut sum, left, right) = ([sum], [left], [right]);
    let pairs = cast_slice::<_, [i16; 2]>(&left).iter().zip(cast_slice::<_, [i16; 2]>(&right));
    for (sum, (a, b)) in cast_slice_mut::<_, i32>(&mut sum).iter_mut().zip(pairs) {
        *sum =
            sum.wrapping_add(i32::from(a[0]) * i32::from(b[0]) + i32::from(a[1]) * i32::from(b[1]));
    }
    sum[0]
}

#[inline(always)]
pub(crate) fn add<S: Simd, const TERMS: usize>(simd: S, a: S::f32s, b: S::f32s) -> S::f32s {
    if TERMS == 1 { simd.add_f32s(a, b) } else { cast(simd.add_i32s(cast(a), cast(b))) }
}

/// Each lane's integer, less its shift, as a float.
#[inline(always)]
pub(crate) fn shifted<S: Simd>(simd: S, sums: S::f32s, shifts: S::f32s) -> S::f32s {
    let mut lanes = [cast::<_, S::f32s>(simd.sub_i32s(cast(sums), cast(shifts)))];
    for lane in cast_slice_mut::<_, f32>(&mut lanes) {
        *lane = crate::to_integer(*lane) as f32;
    }
    lanes[0]
}

#[inline(always)]
pub(crate) fn dispatch<const TERMS: usize>(isa: Isa, op: impl WithSimd<Output = ()>) {
    if TERMS < 4 {
        return isa.arch.dispatch(op);
    }
    #[cfg(target_arch = "x86_64")]
    {
        use pulp::Arch;
        use pulp::x86::{V3, V4};

        use crate::isa::Target;

        #[target_feature(
            enable = "avx2,fma,bmi1,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
        )]
        fn wide(simd: V4, op: impl WithSimd<Output = ()>) {
            op.with_simd(simd);
        }
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,avxvnni")]
        fn narrow(simd: V3, op: impl WithSimd<Output = ()>) {
            op.with_simd(simd);
        }
        match isa.arch {
            // SAFETY: the token proves the rest, and `has_vnni` is of this width.
            Target::Real(Arch::V4(simd)) if isa.has_vnni() => return unsafe { wide(simd, op) },
            // SAFETY: likewise.
            Target::Real(Arch::V3(simd)) if isa.has_vnni() => return unsafe { narrow(simd, op) },
            _ => {}
        }
    }
    unreachable!("{} multiplies no bytes", isa.name());
}
