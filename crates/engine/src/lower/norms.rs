//! The layers that normalise.

use fathomer_kernels::pointwise::Function::{self, Exp, Greater, Log, ToFloat};
use fathomer_model::{LocalResponse, Node};

use super::Lowering;
use super::layers::{linear, per_channel};
use crate::graph::{Builder, Value};

impl Lowering<'_> {
    pub(super) fn batch_norm(
        &self,
        b: &Builder,
        node: &Node,
        inputs: &[Value],
        epsilon: f64,
        momentum: f64,
    ) -> Value {
        let (x, shape) = (inputs[0], b.shape(inputs[0]));
        let [scale, shift, mean, variance] =
            [1, 2, 3, 4].map(|at| per_channel(b, inputs[at], shape.len()));
        let (mean, variance) = if self.entry.trains() {
            let axes: Vec<usize> = (0..shape.len()).filter(|&axis| axis != 1).collect();
            let [mean, variance] = b.moments(x, &axes);
            let count = (b.ty(x).len() / shape[1]) as f64;
            for (at, batch) in [(3, mean), (4, b.mul(variance, count / (count - 1.0)))] {
                let state = self.model.state_of(node.inputs[at]).filter(|_| self.part.get() == 0);
                let Some(state) = state else { continue };
                // A layer that is applied again moves its statistics again.
                let old = self.unassign(state).unwrap_or(inputs[at]);
                let moved = b.blend(old, b.reshape(batch, &shape[1..2]), momentum);
                let if_run = |guard| b.guarded(None, || b.select(guard, moved, old));
                self.assign(state, b.guard.get().map_or(moved, if_run));
            }
            (mean, variance)
        } else {
            (mean, variance)
        };
        let factor = b.div(scale, b.unary(Function::Sqrt, b.add(variance, epsilon)));
        b.add(b.mul(b.sub(x, mean), factor), shift)
    }
}

pub fn layer_norm(b: &Builder, inputs: &[Value], epsilon: f64) -> Value {
    let last = &[b.shape(inputs[0]).len() - 1];
    let [mean, variance] = b.moments(inputs[0], last);
    let factor = b.div(1.0, b.unary(Function::Sqrt, b.add(variance, epsilon)));
    b.add(b.mul(b.mul(b.sub(inputs[0], mean), factor), inputs[1]), inputs[2])
}

/// Sums neighbouring channels by a product with a band of ones, which is one pass each way.
pub fn local_response(b: &Builder, x: Value, norm: LocalResponse) -> Value {
    let (x, channels) = (b.permute(x, &[0, 2, 3, 1]), b.shape(x)[1]);
    let channel = |shape: &[usize]| b.unary(ToFloat, b.iota(shape));
    let distance = b.sub(channel(&[channels, 1]), channel(&[channels]));
    let band = b.binary(Greater, (norm.size as f64 / 2.0).powi(2), b.mul(distance, distance));
    let squares = b.mul(linear(b, b.mul(x, x), band, None), norm.alpha / norm.size as f64);
    let factor = b.unary(Exp, b.mul(b.unary(Log, b.add(squares, norm.offset)), -norm.beta));
    b.permute(b.mul(x, factor), &[0, 3, 1, 2])
}
