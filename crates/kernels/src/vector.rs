//! Loads and stores of a vector or less.
//!
//! `pulp` sends partial ones through a table of routines, as masked stores are slow on some AVX2
//! processors. AVX-512's masks are fast everywhere, so they are used in line.
#![allow(unsafe_code)]

use pulp::Simd;

/// The floats in a cache line.
pub(crate) const LINE: usize = 16;

/// Asks for a line, which may be at any address.
#[inline(always)]
pub(crate) fn prefetch(at: *const f32) {
    // SAFETY: a hint reads nothing, and cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(at.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) at, options(nostack, readonly));
    }
}

/// The vector at an offset, without the bounds check that would cost a transform a third of its time.
///
/// # Safety
/// It must lie within the slice.
#[inline(always)]
pub(crate) unsafe fn load_at<S: Simd>(from: &[f32], at: usize) -> S::f32s {
    // SAFETY: by the caller's promise.
    unsafe { from.as_ptr().add(at).cast::<S::f32s>().read_unaligned() }
}

/// # Safety
/// As for [`load_at`].
#[inline(always)]
pub(crate) unsafe fn store_at<S: Simd>(to: &mut [f32], at: usize, vector: S::f32s) {
    // SAFETY: by the caller's promise.
    unsafe { to.as_mut_ptr().add(at).cast::<S::f32s>().write_unaligned(vector) }
}

/// As many of the first elements as a vector holds; further lanes are zero.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, from: &[f32]) -> S::f32s {
    if from.len() >= S::F32_LANES {
        return bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[..S::F32_LANES]));
    }
    #[cfg(target_arch = "x86_64")]
    if S::F32_LANES == 16 && S::REGISTER_COUNT == 32 {
        // SAFETY: only AVX-512 has sixteen lanes and so many registers, and the mask ends with the slice.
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
    if S::F32_LANES == 16 && S::REGISTER_COUNT == 32 {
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
