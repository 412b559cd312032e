//! Operators on corresponding elements.

use fathomer_model::{Binary, Layer, Unary};

use super::Many;
use crate::element::Element;
use crate::import::node::{Node, shortest};
use crate::import::value::{Operand, Value};
use crate::import::{Outcome, recognise};

pub fn arithmetic<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    Ok(recognise::arithmetic(match node.operator {
        "Add" => a.add(b)?,
        "Sub" => a.sub(b)?,
        "Mul" => a.mul(b)?,
        _ => a.div(b)?,
    }))
}

pub fn variadic<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let all = node.all_inputs()?;
    let combined = all[1..].iter().try_fold(all[0], |so_far, &next| match node.operator {
        "Max" => so_far.max(next),
        "Min" => so_far.min(next),
        _ => so_far.add(next),
    })?;
    if node.operator == "Mean" { combined.div(all.len() as f64) } else { Ok(combined) }
}

pub fn comparison<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    match node.operator {
        "And" => a.and(b),
        "Or" => a.or(b),
        "Xor" => a.choose(b.not()?, b),
        "Equal" => a.equals(b),
        "Greater" => a.exceeds(b),
        "Less" => a.is_below(b),
        "GreaterOrEqual" => a.exceeds(b)?.or(a.equals(b)?),
        _ => a.is_below(b)?.or(a.equals(b)?),
    }
}

pub fn absolute(x: Value<'_>) -> Outcome<Value<'_>> {
    if x.is_float() { x.unary(Unary::Abs) } else { x.is_below(0.0)?.choose(x.negated()?, x) }
}

pub fn function<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    x.unary(match node.operator {
        "Identity" => return Ok(x),
        "Abs" => return absolute(x),
        "Ceil" => return x.negated()?.unary(Unary::Floor)?.negated(),
        "IsNaN" => return x.equals(x)?.not(),
        "Mish" => return x.mul(x.unary(Unary::Softplus)?.unary(Unary::Tanh)?),
        "Neg" => return x.negated(),
        "Not" => return x.not(),
        "Reciprocal" => return 1.0.beside(x)?.div(x),
        "Relu" if !x.is_float() => return x.max(0.0),
        "Sign" => {
            return x
                .exceeds(0.0)?
                .choose(1.0.beside(x)?, x.is_below(0.0)?.choose((-1.0).beside(x)?, x)?);
        }
        "Softsign" => return x.div(absolute(x)?.add(1.0)?),
        "Cos" => Unary::Cos,
        "Erf" => Unary::Erf,
        "Exp" => Unary::Exp,
        "Floor" => Unary::Floor,
        "HardSwish" => Unary::HardSwish,
        "Log" => Unary::Log,
        "Relu" => Unary::Relu,
        "Sigmoid" => Unary::Sigmoid,
        "Sin" => Unary::Sin,
        "Softplus" => Unary::Softplus,
        "Sqrt" => Unary::Sqrt,
        "Tanh" => Unary::Tanh,
        other => unreachable!("{other} has other code"),
    })
}

pub fn activation<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    // What is positive is cut off first, so that the branch that is not taken stays finite.
    let exponential = |alpha: f64, rate: f64| {
        let negative = x.then(Layer::Clip { low: f64::NEG_INFINITY, high: 0.0 }, &[])?;
        x.exceeds(0.0)?
            .choose(x, negative.scaled(rate)?.unary(Unary::Exp)?.sub(1.0)?.scaled(alpha)?)
    };
    match node.operator {
        "Gelu" => x.unary(if node.word("approximate", "none")? == "tanh" {
            Unary::GeluTanh
        } else {
            Unary::Gelu
        }),
        "LeakyRelu" => x.then(Layer::LeakyRelu { slope: finite(node.float("alpha", 0.01)?)? }, &[]),
        "PRelu" => x.is_below(0.0)?.choose(x.mul(node.input(1)?)?, x),
        "Elu" => exponential(node.float("alpha", 1.0)?, 1.0),
        "Celu" => exponential(node.float("alpha", 1.0)?, node.float("alpha", 1.0)?.recip()),
        "Selu" => exponential(node.float("alpha", 1.673_263_2)?, 1.0)?
            .mul(node.float("gamma", 1.050_701)?),
        "Swish" => match node.float("alpha", 1.0)? {
            1.0 => x.unary(Unary::Silu),
            alpha => x.mul(x.mul(alpha)?.unary(Unary::Sigmoid)?),
        },
        _ => match (node.float("alpha", 0.2)?, node.float("beta", 0.5)?) {
            (alpha, 0.5) if (6.0 * alpha - 1.0).abs() < 1e-6 => x.unary(Unary::HardSigmoid),
            (alpha, beta) => {
                x.mul(alpha)?.add(beta)?.then(Layer::Clip { low: 0.0, high: 1.0 }, &[])
            }
        },
    }
}

pub fn finite(setting: f64) -> Outcome<f64> {
    if setting.is_finite() { Ok(setting) } else { Err(format!("a setting cannot be {setting}")) }
}

pub fn is_infinite<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let is = |flag, infinity: f64| {
        if node.int(flag, 1)? != 0 {
            x.equals(infinity)
        } else {
            node.graph.filled(Element::BOOL, &[], 0.0)
        }
    };
    is("detect_positive", f64::INFINITY)?
        .or(is("detect_negative", f64::NEG_INFINITY)?)?
        .expand(&x.shape())
}

pub fn power<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, exponent) = (node.input(0)?, node.input(1)?);
    match exponent.uniform().filter(|_| exponent.len() == 1 && exponent.rank() <= x.rank()) {
        Some(1.0) => Ok(x),
        Some(2.0) => x.mul(x),
        Some(3.0) => x.mul(x)?.mul(x),
        Some(0.5) if x.is_float() => x.unary(Unary::Sqrt),
        _ if x.is_float() || exponent.is_constant() => {
            x.as_floats(|x| x.binary(Binary::Power, exponent.cast(x.element())?))
        }
        _ => x
            .cast(Element::FLOAT)?
            .binary(Binary::Power, exponent.cast(Element::FLOAT)?)?
            .cast(x.element()),
    }
}

pub fn remainder<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    match (a.is_float(), node.flag("fmod")?) {
        (false, false) => a.modulo(b),
        (false, true) => a.sub(a.div(b)?.mul(b)?),
        (true, false) => Err("floats need fmod=1".into()),
        (true, true) => {
            let times = absolute(a.div(b)?)?.unary(Unary::Floor)?.mul(absolute(b)?)?;
            a.is_below(0.0)?.choose(a.add(times)?, a.sub(times)?)
        }
    }
}

pub fn clip<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let limit = |name, input, none: f64| match node.optional(input) {
        Some(given) => Ok::<_, String>(given.uniform().filter(|_| given.len() == 1).map(shortest)),
        None => node.float(name, none).map(Some),
    };
    match (limit("min", 1, f64::NEG_INFINITY)?, limit("max", 2, f64::INFINITY)?) {
        (Some(low), Some(high)) if low < high && x.element() == Element::FLOAT => {
            x.then(Layer::Clip { low, high }, &[])
        }
        (Some(low), Some(high)) if node.opset < 11 => x.max(low)?.min(high),
        _ => {
            let raised = node.optional(1).map_or(Ok(x), |low| x.max(low))?;
            node.optional(2).map_or(Ok(raised), |high| raised.min(high))
        }
    }
}

pub fn cast<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    node.input(0)?.cast(Element(i32::try_from(node.required("to")?).unwrap_or(0)))
}

pub fn dropout<'g>(node: &Node<'_, 'g>) -> Many<'g> {
    let x = node.input(0)?;
    let number = |input, default| node.optional(input).map_or(Ok(default), Value::number);
    if number(2, 0.0)? != 0.0 && number(1, 0.5)? != 0.0 {
        return Err("it drops at random, in training mode".into());
    }
    Ok(vec![
        x,
        node.graph.filled(
            if node.opset < 10 { x.element() } else { Element::BOOL },
            &x.shape(),
            1.0,
        )?,
    ])
}

pub fn normal<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let draws = node.input(0)?.then(Layer::NormalLike, &[])?.scaled(node.float("scale", 1.0)?)?;
    match node.float("mean", 0.0)? {
        0.0 => Ok(draws),
        mean => draws.add(mean),
    }
}
