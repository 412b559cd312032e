//! Runs a straight line of pointwise functions over some elements.
//!
//! Cheap functions go through an accumulator of eight vectors, which stays in registers from one to
//! the next. Each then costs a load, and the operands stream from memory side by side.
#![allow(unsafe_code)]

use std::cell::Cell;

use pulp::Simd;

use crate::Isa;
use crate::isa::with_simd;
use crate::pointwise::{self, Argument, Function};

const VECTORS: usize = 8;
/// A multiple of the accumulator's floats, with any instructions.
pub const BLOCK: usize = 128;

/// Elements that a program reads or writes. Those of different slots may be the same.
#[derive(Clone, Copy)]
pub enum Slot<'a> {
    /// One for each element, up to a whole number of [`block`]s.
    Each(&'a [Cell<f32>]),
    /// A block of one value.
    All(&'a [Cell<f32>]),
}

/// Each names slots, and but for `Store` leaves its result in the accumulator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Load(u8),
    Store(u8),
    Relu,
    Negate,
    Sqrt,
    Round,
    Add(u8),
    Multiply(u8),
    Subtract(u8),
    SubtractFrom(u8),
    Divide(u8),
    DivideInto(u8),
    AtLeast(u8),
    AtMost(u8),
    Equal(u8),
    Greater(u8),
    Less(u8),
    /// The accumulator is the condition.
    Select {
        yes: u8,
        no: u8,
    },
    /// The accumulator stays where the condition holds.
    Keep {
        condition: u8,
        no: u8,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Accumulate(Vec<Code>),
    /// A function with a loop of its own. Its result may share no element with an argument.
    Apply {
        function: Function,
        arguments: [u8; 3],
        to: u8,
    },
}

/// The floats of the accumulator.
pub fn block(isa: Isa) -> usize {
    VECTORS * isa.lanes
}

pub fn run(isa: Isa, stages: &[Stage], slots: &[Slot<'_>], len: usize) {
    let padded = len.next_multiple_of(block(isa));
    assert!(slots.iter().all(|slot| match slot {
        Slot::Each(cells) => cells.len() >= padded,
        Slot::All(cells) => cells.len() >= block(isa),
    }));
    for stage in stages {
        match stage {
            Stage::Accumulate(codes) => {
                with_simd!(isa, |simd: S, codes: &'a [Code], slots: &'a [Slot<'a>], len: usize| {
                    for at in (0..len).step_by(VECTORS * S::F32_LANES) {
                        accumulate(simd, codes, slots, at);
                    }
                });
            }
            &Stage::Apply { function, arguments, to } => {
                let Slot::Each(out) = slots[usize::from(to)] else {
                    panic!("a constant is written")
                };
                let out = out[..len].as_ptr_range();
                let argument = |slot: u8| match slots[usize::from(slot)] {
                    Slot::All(cells) => Argument::All(cells[0].get()),
                    Slot::Each(cells) => {
                        let own = cells[..len].as_ptr_range();
                        assert!(own.end <= out.start || out.end <= own.start);
                        // SAFETY: cells belong to one thread, and this one writes only `out` meanwhile.
                        Argument::Each(unsafe { std::slice::from_raw_parts(own.start.cast(), len) })
                    }
                };
                let arguments = arguments.map(argument);
                // SAFETY: cells may be written, and no argument overlaps these.
                let out = unsafe { std::slice::from_raw_parts_mut(out.start as *mut f32, len) };
                pointwise::apply(isa, function, arguments, out);
            }
        }
    }
}

/// Every slot must hold a block from `at` on, as `run` checks.
#[inline(always)]
fn accumulate<S: Simd>(simd: S, codes: &[Code], slots: &[Slot<'_>], at: usize) {
    let zero = simd.splat_f32s(0.0);
    let mut held = [zero; VECTORS];
    let address = |slot: u8| match slots[usize::from(slot)] {
        Slot::Each(cells) => cells.as_ptr().wrapping_add(at) as *mut S::f32s,
        Slot::All(cells) => cells.as_ptr() as *mut S::f32s,
    };
    macro_rules! each {
        (|$x:pat_param $(, $name:ident)*| $result:expr) => {{
            $(let $name = address($name);)*
            for vector in 0..VECTORS {
                let $x = held[vector];
                // SAFETY: the slot holds a block here.
                $(let $name = unsafe { $name.add(vector).read_unaligned() };)*
                held[vector] = $result;
            }
        }};
    }
    macro_rules! truth {
        ($holds:expr) => {
            simd.select_f32s($holds, simd.splat_f32s(1.0), zero)
        };
    }
    for &code in codes {
        match code {
            Code::Load(y) => each!(|_, y| y),
            Code::Store(to) => {
                let to = address(to);
                for (vector, &x) in held.iter().enumerate() {
                    // SAFETY: the slot holds a block here, of cells.
                    unsafe { to.add(vector).write_unaligned(x) };
                }
            }
            Code::Relu => each!(|x| simd.select_f32s(simd.less_than_f32s(x, zero), zero, x)),
            Code::Negate => each!(|x| simd.neg_f32s(x)),
            Code::Sqrt => each!(|x| simd.sqrt_f32s(x)),
            Code::Round => {
                let rounder = simd.splat_f32s(crate::math::ROUNDER);
                each!(|x| simd.sub_f32s(simd.add_f32s(x, rounder), rounder));
            }
            Code::Add(y) => each!(|x, y| simd.add_f32s(x, y)),
            Code::Multiply(y) => each!(|x, y| simd.mul_f32s(x, y)),
            Code::Subtract(y) => each!(|x, y| simd.sub_f32s(x, y)),
            Code::SubtractFrom(y) => each!(|x, y| simd.sub_f32s(y, x)),
            Code::Divide(y) => each!(|x, y| simd.div_f32s(x, y)),
            Code::DivideInto(y) => each!(|x, y| simd.div_f32s(y, x)),
            Code::AtLeast(y) => each!(|x, y| simd.select_f32s(simd.less_than_f32s(x, y), y, x)),
            Code::AtMost(y) => each!(|x, y| simd.select_f32s(simd.less_than_f32s(y, x), y, x)),
            Code::Equal(y) => each!(|x, y| truth!(simd.equal_f32s(x, y))),
            Code::Greater(y) => each!(|x, y| truth!(simd.less_than_f32s(y, x))),
            Code::Less(y) => each!(|x, y| truth!(simd.less_than_f32s(x, y))),
            Code::Select { yes, no } => {
                each!(|x, yes, no| simd.select_f32s(simd.equal_f32s(x, zero), no, yes));
            }
            Code::Keep { condition, no } => {
                each!(|x, condition, no| simd.select_f32s(simd.equal_f32s(condition, zero), no, x));
            }
        }
    }
}
