//! The layers that draw random numbers.

use fathomer_kernels::pointwise::Function;
use fathomer_model::{DType, NodeId, Region};

use super::{Lowering, Values};
use crate::graph::{Builder, Feed, Op, Type, Value};

impl Lowering<'_> {
    pub(super) fn dropout(&self, b: &Builder, id: NodeId, x: Value, rate: f64) -> Value {
        if !self.entry.trains() {
            return x;
        }
        let keep = self.chance(b, id, 1.0 - rate, &b.shape(x), DType::F32);
        b.select(keep, b.mul(x, 1.0 / (1.0 - rate)), 0.0)
    }

    pub(super) fn normal(&self, b: &Builder, id: NodeId, shape: &[usize]) -> Value {
        let draw = self.random(b, id, Function::Normal, shape, DType::F32);
        self.draws.borrow_mut().push((id, DType::F32, draw));
        draw
    }

    /// A draw has its batch where its layer's output has, unless it is one for all.
    pub(super) fn draw_axis(&self, id: NodeId, shape: &[usize]) -> Option<usize> {
        self.model.node(id).outputs[0].batch_axis().filter(|_| !shape.is_empty())
    }

    /// A layer's own draw, or the one supplied for it.
    fn random(
        &self,
        b: &Builder,
        id: NodeId,
        function: Function,
        shape: &[usize],
        supplied: DType,
    ) -> Value {
        if self.supplied_draws {
            let (path, axis) = (self.model.node(id).path(), self.draw_axis(id, shape));
            return self.feed(b, &path, (supplied, Type::float(shape)), axis);
        }
        let stream = id.0 as u64 | (self.part.get() as u64) << 32;
        let key = b.op(Op::Feed(Feed::Key { stream }), &[], Type::integer([]));
        b.call(function, &[b.iota(shape), key])
    }

    /// Truth values that hold with some probability.
    fn chance(
        &self,
        b: &Builder,
        id: NodeId,
        probability: f64,
        shape: &[usize],
        reported: DType,
    ) -> Value {
        let mut draw = self.random(b, id, Function::Uniform, shape, DType::Bool);
        if !self.supplied_draws {
            draw = b.binary(Function::Greater, probability, draw);
        }
        self.draws.borrow_mut().push((id, reported, draw));
        draw
    }

    pub(super) fn stochastic_depth(
        &self,
        b: &Builder,
        id: NodeId,
        shortcut: Value,
        (survival, branch): (f64, &Region),
        values: &mut Values,
    ) -> Value {
        let origin = b.origin.get();
        let survives = self.entry.trains().then(|| self.chance(b, id, survival, &[], DType::Bool));
        let sum = b.guarded(survives, || {
            self.nodes(b, &branch.nodes, values);
            b.origin.set(origin);
            let residual = values[&branch.results[0]];
            b.add(shortcut, survives.map_or(residual, |_| b.div(residual, survival)))
        });
        survives.map_or(sum, |survives| b.select(survives, sum, shortcut))
    }
}
