//! The losses.

use fathomer_kernels::pointwise::Function::{AtLeast, AtMost, Exp, IntegerEqual, Log};
use fathomer_model::{IGNORED, Reduction};

use super::layers::{below_maximum, detach, gather, total};
use crate::graph::{Builder, Op, Type, Value};

pub fn cross_entropy(b: &Builder, inputs: &[Value], reduction: Reduction, smoothing: f64) -> Value {
    let (rows, classes) = (b.shape(inputs[0])[0], b.shape(inputs[0])[1]);
    let (shifted, labels) = (below_maximum(b, inputs[0], 1), b.reshape(inputs[1], &[rows, 1]));
    let integer = |value: i64| b.fill(value as f64, Type::integer([]));
    let ignored = b.call(IntegerEqual, &[labels, integer(IGNORED)]);
    let labels = b.select(ignored, integer(0), labels);
    let right = gather(b, b.reshape(shifted, &[rows, classes, 1]), labels, None);
    let mut right = b.reshape(right, &[rows, 1]);
    if smoothing > 0.0 {
        right = b.blend(right, b.mean(shifted, &[1]), smoothing);
    }
    let losses = b.select(ignored, 0.0, b.sub(log_sum_of_powers(b, shifted, 1), right));
    let sum = total(b, Reduction::Sum, losses);
    match reduction {
        Reduction::Sum => sum,
        Reduction::Mean => b.div(sum, b.sub(rows as f64, total(b, Reduction::Sum, ignored))),
    }
}

pub fn huber(b: &Builder, x: Value, target: Value) -> Value {
    let difference = b.sub(x, target);
    let limited = b.binary(AtMost, b.binary(AtLeast, difference, -1.0), 1.0);
    total(b, Reduction::Mean, b.mul(limited, b.sub(difference, b.mul(0.5, limited))))
}

pub fn ctc(b: &Builder, inputs: &[Value]) -> Value {
    let shifted = below_maximum(b, inputs[0], 2);
    let logs = b.sub(shifted, log_sum_of_powers(b, shifted, 2));
    let rows = b.shape(logs)[0];
    let types = vec![Type::float([rows]), b.ty(logs)];
    let found = b.push(Op::Alignments, &[&[detach(b, logs)], &inputs[1..]].concat(), types);
    // The loss's gradient is minus the shares: this term has that gradient, and a value of zero.
    let slope = total(b, Reduction::Sum, b.mul(found[1], b.sub(detach(b, logs), logs)));
    b.div(b.add(total(b, Reduction::Sum, found[0]), slope), rows as f64)
}

fn log_sum_of_powers(b: &Builder, x: Value, axis: usize) -> Value {
    b.unary(Log, b.sum(b.unary(Exp, x), &[axis]))
}
