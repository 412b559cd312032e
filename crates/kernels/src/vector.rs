//! Loads and stores of a vector or less.
//!
//! `pulp` sends partial ones through a table of routines, as masked stores are slow on some AVX2
//! processors. AVX-512's masks are fast everywhere, so they are used in line.
#![allow(unsafe_code)]

use pulp::Simd;

/// As many of the first elements as a vector holds; further lanes are zero.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, from: &[f32]) -> S::f32s {
    if from.len() >= S::F32_LANES {
        return bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[..S::F32_LANES]));
    }
    #[cfg(target_arch = "x86_64")]
    if S::F32_LANES == 16 {
        // SAFETY: only AVX-512 has sixteen lanes, and the mask ends with the slice.
        return bytemuck::cast(unsafe {
            std::arch::x86_64::_mm512_maskz_loadu_ps((1 << from.len()) - 1, from.as_ptr())
        });
    }
    simd.partial_load_f32s(from)
}

/// As many lanes as `to` has room for.
#[inline(always)]
pub(crate) fn store<S: Simd>(simd: S, to: &mut [f32], vector: S::f32s) {
    if to.len() >= S::F32_LANES {
        return to[..S::F32_LANES].copy_from_slice(bytemuck::cast_slice(&[vector]));
    }
    #[cfg(target_arch = "x86_64")]
    if S::F32_LANES == 16 {
        // SAFETY: as for `load`.
        return unsafe {
            let vector = bytemuck::cast(vector);
            std::arch::x86_64::_mm512_mask_storeu_ps(to.as_mut_ptr(), (1 << to.len()) - 1, vector)
        };
    }
    simd.partial_store_f32s(to, vector);
}

/// Copies between slices of one length. Short ones would spend most of their time calling `memcpy`.
#[inline(always)]
pub(crate) fn copy<S: Simd>(simd: S, from: &[f32], to: &mut [f32]) {
    let Some(last) = to.len().checked_sub(S::F32_LANES) else {
        return store(simd, to, load(simd, from));
    };
    let from = &from[..to.len()];
    let mut at = 0;
    while at < last {
        store(simd, &mut to[at..at + S::F32_LANES], load(simd, &from[at..at + S::F32_LANES]));
        at += S::F32_LANES;
    }
    // The last vector overlaps the one before, which is cheaper than a mask.
    store(simd, &mut to[last..], load(simd, &from[last..]));
}
