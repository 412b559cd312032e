//! The instruction set in use, and the processor's treatment of denormal numbers.

use std::marker::PhantomData;

use pulp::{Arch, Simd, WithSimd};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    pub(crate) arch: Arch,
    name: &'static str,
}

impl Isa {
    /// Best first. The last is `scalar`, which runs anywhere.
    pub fn available() -> Vec<Self> {
        let mut found = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            use pulp::x86::{V3, V4};
            found.extend(V4::try_new().map(|simd| Self { arch: Arch::V4(simd), name: "avx512" }));
            found.extend(V3::try_new().map(|simd| Self { arch: Arch::V3(simd), name: "avx2" }));
        }
        #[cfg(target_arch = "aarch64")]
        found.extend(
            pulp::aarch64::Neon::try_new()
                .map(|simd| Self { arch: Arch::Neon(simd), name: "neon" }),
        );
        found.push(Self { arch: Arch::Scalar, name: "scalar" });
        found
    }

    pub fn best() -> Self {
        Self::available()[0]
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// Compiles an `#[inline(always)]` closure for this instruction set, and runs it. Going through
    /// `FnOnce`, as `pulp` does, adds a shim that is not always inlined and then is not vectorised.
    #[inline(always)]
    pub(crate) fn vectorise(self, work: impl FnMut()) {
        struct Inline<F>(F);
        impl<F: FnMut()> WithSimd for Inline<F> {
            type Output = ();
            #[inline(always)]
            fn with_simd<S: Simd>(mut self, _: S) {
                self.0();
            }
        }
        self.arch.dispatch(Inline(work));
    }

    /// The floats in a vector, and the number of vector registers.
    pub(crate) fn vectors(self) -> (usize, usize) {
        struct Query;
        impl WithSimd for Query {
            type Output = (usize, usize);
            fn with_simd<S: Simd>(self, _: S) -> Self::Output {
                (S::F32_LANES, S::REGISTER_COUNT)
            }
        }
        self.arch.dispatch(Query)
    }
}

/// While it lives, this thread treats denormal floats as zero. They can slow a step fivefold, which
/// would make its time depend on the weights.
pub struct FlushDenormals {
    before: u64,
    this_thread: PhantomData<*const ()>,
}

impl FlushDenormals {
    pub fn enable() -> Self {
        let before = control::read();
        control::write(before | control::FLUSH);
        Self { before, this_thread: PhantomData }
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        control::write(self.before);
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod control {
    use std::arch::asm;

    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: u64 = 1 << 15 | 1 << 6;

    pub fn read() -> u64 {
        let mut bits = 0_u32;
        // SAFETY: stores four bytes to a local of that size.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack)) };
        bits.into()
    }

    pub fn write(bits: u64) {
        let bits = bits as u32;
        // SAFETY: the bits came from `read`, changed at most in how denormals round.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
mod control {
    use std::arch::asm;

    /// FPCR's flush-to-zero bit.
    pub const FLUSH: u64 = 1 << 24;

    pub fn read() -> u64 {
        let bits;
        // SAFETY: reads a register that any program may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack)) };
        bits
    }

    pub fn write(bits: u64) {
        // SAFETY: the bits came from `read`, changed at most in how denormals round.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("Fathomer's kernels run on x86-64 and AArch64");
