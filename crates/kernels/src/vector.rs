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
    let shape = [1, to.len()];
    copy_block(simd, (from, 0), (to, 0), shape);
}

/// Copies `[rows, width]` elements, with a stride between rows on each side.
#[inline(always)]
pub(crate) fn copy_block<S: Simd>(
    simd: S,
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
    [rows, width]: [usize; 2],
) {
    let Some(last) = width.checked_sub(S::F32_LANES) else {
        for row in 0..rows {
            let vector = load(simd, &from[row * from_stride..][..width]);
            store(simd, &mut to[row * to_stride..][..width], vector);
        }
        return;
    };
    assert!(rows > 0 && (rows - 1) * from_stride + width <= from.len());
    assert!((rows - 1) * to_stride + width <= to.len());
    macro_rules! each_row {
        ($columns:expr) => {
            for row in 0..rows {
                for at in $columns {
                    // SAFETY: a vector from `last` or before ends within a row, as asserted.
                    unsafe {
                        store_at::<S>(
                            to,
                            row * to_stride + at,
                            load_at::<S>(from, row * from_stride + at),
                        )
                    };
                }
            }
        };
    }
    // The last vector overlaps the one before, which is cheaper than a mask.
    let lanes = S::F32_LANES;
    match width.div_ceil(lanes) {
        ..=2 => each_row!([0, last]),
        3 => each_row!([0, lanes, last]),
        4 => each_row!([0, lanes, 2 * lanes, last]),
        count => each_row!((0..count).map(|vector| last.min(vector * lanes))),
    }
}

#[inline(always)]
pub(crate) fn fill<S: Simd>(simd: S, value: f32, to: &mut [f32]) {
    let vector = simd.splat_f32s(value);
    let Some(last) = to.len().checked_sub(S::F32_LANES) else { return store(simd, to, vector) };
    for at in 0..to.len().div_ceil(S::F32_LANES) {
        // SAFETY: a vector from `last` or before ends within the slice.
        unsafe { store_at::<S>(to, last.min(at * S::F32_LANES), vector) };
    }
}
