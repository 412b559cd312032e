//! A block of floats that start as zeros, on a cache line.

use std::ops::{Deref, DerefMut, Range};

use crate::EngineError;
use crate::plan::ALIGNMENT;

#[derive(Default)]
pub struct Arena {
    floats: Vec<f32>,
    range: Range<usize>,
}

impl Arena {
    pub fn new(len: usize) -> Result<Self, EngineError> {
        let mut floats: Vec<f32> = bytemuck::try_zeroed_vec(len + ALIGNMENT)
            .map_err(|()| EngineError::OutOfMemory(len.saturating_mul(size_of::<f32>())))?;
        prefer_huge_pages(&mut floats);
        let start = floats.as_ptr().align_offset(ALIGNMENT * size_of::<f32>());
        Ok(Self { floats, range: start..start + len })
    }
}

/// Many systems give them only on request, and a strided read then misses the TLB far less.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn prefer_huge_pages(floats: &mut [f32]) {
    const HUGE_PAGE: usize = 2 << 20;
    let first = floats.as_ptr().align_offset(HUGE_PAGE).min(floats.len());
    let pages = &mut floats[first..];
    let bytes = size_of_val(pages) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: advice on whole pages of ours, which changes no contents. A refusal is harmless.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: &mut [f32]) {}

impl Deref for Arena {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.floats[self.range.clone()]
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.floats[self.range.clone()]
    }
}
