//! Functions of corresponding elements. Truth is the float 1, and falsehood 0.

use crate::{Isa, from_integer, math, random, to_integer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Relu,
    Sigmoid,
    Tanh,
    Exp,
    ExpMinusOne,
    Log,
    Softplus,
    NormalCdf,
    Erf,
    Sin,
    Cos,
    Floor,
    /// To the nearest integer, and of two the even one. The magnitude must be under 2²².
    Round,
    Sqrt,
    Negate,
    ToFloat,
    /// Rounds towards zero.
    ToInteger,

    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    /// The first argument, limited by the second. A NaN stays.
    AtLeast,
    AtMost,
    Equal,
    Greater,
    IntegerAdd,
    IntegerSubtract,
    IntegerMultiply,
    /// Rounds towards zero. A division by zero gives zero.
    IntegerDivide,
    IntegerEqual,
    IntegerGreater,
    /// Of an element's index and a key, both integers.
    Uniform,
    Normal,

    /// The second argument where the first is not zero, and the third elsewhere.
    Select,
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Each(&'a [f32]),
    All(f32),
}

/// Arguments beyond those that the function takes are ignored.
pub fn apply(isa: Isa, function: Function, arguments: [Argument<'_>; 3], out: &mut [f32]) {
    let [a, b, c] = arguments;
    macro_rules! unary {
        (|$x:ident| $result:expr) => {
            isa.vectorise(
                #[inline(always)]
                || {
                    map(
                        a,
                        out,
                        #[inline(always)]
                        |$x| $result,
                    )
                },
            )
        };
    }
    macro_rules! binary {
        (|$x:ident, $y:ident| $result:expr) => {
            isa.vectorise(
                #[inline(always)]
                || {
                    zip(
                        a,
                        b,
                        out,
                        #[inline(always)]
                        |$x, $y| $result,
                    )
                },
            )
        };
    }
    macro_rules! on_integers {
        (|$x:ident, $y:ident| $result:expr) => {
            binary!(|x, y| {
                let ($x, $y) = (to_integer(x), to_integer(y));
                $result
            })
        };
    }
    match function {
        Function::Relu => unary!(|x| math::relu(x)),
        Function::Sigmoid => unary!(|x| math::sigmoid(x)),
        Function::Tanh => unary!(|x| math::tanh(x)),
        Function::Exp => unary!(|x| math::exp(x)),
        Function::ExpMinusOne => unary!(|x| math::exp_minus_one(x)),
        Function::Log => unary!(|x| math::log(x)),
        Function::Softplus => unary!(|x| math::softplus(x)),
        Function::NormalCdf => unary!(|x| math::normal_cdf(x)),
        Function::Erf => unary!(|x| math::erf(x)),
        Function::Sin => unary!(|x| f32::sin(x)),
        Function::Cos => unary!(|x| f32::cos(x)),
        Function::Floor => unary!(|x| f32::floor(x)),
        Function::Round => unary!(|x| x + math::ROUNDER - math::ROUNDER),
        Function::Power => binary!(|x, y| f32::powf(x, y)),
        Function::Sqrt => unary!(|x| f32::sqrt(x)),
        Function::Negate => unary!(|x| -x),
        Function::ToFloat => unary!(|x| to_integer(x) as f32),
        Function::ToInteger => unary!(|x| from_integer(x as i32)),
        Function::Add => binary!(|x, y| x + y),
        Function::Subtract => binary!(|x, y| x - y),
        Function::Multiply => binary!(|x, y| x * y),
        Function::Divide => binary!(|x, y| x / y),
        Function::AtLeast => binary!(|x, y| if x < y { y } else { x }),
        Function::AtMost => binary!(|x, y| if x > y { y } else { x }),
        Function::Equal => binary!(|x, y| truth(x == y)),
        Function::Greater => binary!(|x, y| truth(x > y)),
        Function::IntegerAdd => on_integers!(|x, y| from_integer(x.wrapping_add(y))),
        Function::IntegerSubtract => on_integers!(|x, y| from_integer(x.wrapping_sub(y))),
        Function::IntegerMultiply => on_integers!(|x, y| from_integer(x.wrapping_mul(y))),
        Function::IntegerDivide => on_integers!(|x, y| from_integer(x.checked_div(y).unwrap_or(0))),
        Function::IntegerEqual => on_integers!(|x, y| truth(x == y)),
        Function::IntegerGreater => on_integers!(|x, y| truth(x > y)),
        Function::Uniform => on_integers!(|index, key| random::uniform(index, key)),
        Function::Normal => on_integers!(|index, key| random::normal(index, key)),
        Function::Select => isa.vectorise(
            #[inline(always)]
            || select(a, b, c, out),
        ),
    }
}

#[inline(always)]
fn truth(holds: bool) -> f32 {
    if holds { 1.0 } else { 0.0 }
}

#[inline(always)]
fn map(a: Argument<'_>, out: &mut [f32], f: impl Fn(f32) -> f32) {
    match a {
        Argument::All(x) => out.fill(f(x)),
        Argument::Each(a) => {
            for (out, &x) in out.iter_mut().zip(a) {
                *out = f(x);
            }
        }
    }
}

#[inline(always)]
fn zip(a: Argument<'_>, b: Argument<'_>, out: &mut [f32], f: impl Fn(f32, f32) -> f32) {
    match (a, b) {
        (_, Argument::All(y)) => map(
            a,
            out,
            #[inline(always)]
            |x| f(x, y),
        ),
        (Argument::All(x), _) => map(
            b,
            out,
            #[inline(always)]
            |y| f(x, y),
        ),
        (Argument::Each(a), Argument::Each(b)) => {
            for ((out, &x), &y) in out.iter_mut().zip(a).zip(b) {
                *out = f(x, y);
            }
        }
    }
}

#[inline(always)]
fn select(condition: Argument<'_>, yes: Argument<'_>, no: Argument<'_>, out: &mut [f32]) {
    let pick = |condition: f32, yes: f32, no: f32| if condition != 0.0 { yes } else { no };
    match (condition, yes, no) {
        (Argument::All(holds), ..) => map(if holds != 0.0 { yes } else { no }, out, |x| x),
        (_, _, Argument::All(no)) => zip(condition, yes, out, |holds, yes| pick(holds, yes, no)),
        (_, Argument::All(yes), _) => zip(condition, no, out, |holds, no| pick(holds, yes, no)),
        (Argument::Each(condition), Argument::Each(yes), Argument::Each(no)) => {
            for (((out, &holds), &yes), &no) in out.iter_mut().zip(condition).zip(yes).zip(no) {
                *out = pick(holds, yes, no);
            }
        }
    }
}
