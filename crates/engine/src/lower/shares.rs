//! A batch that is taken in parts, and gradients that are summed over replicas.

use std::collections::HashMap;

use fathomer_model::{self as model, DType, NodeId, Role, Slot, StateId};

use super::{Gradients, Lowering, Values};
use crate::graph::{Builder, Feed, Op, Origin, Phase, Sink, Type, Value};

/// Gradients on their way, by bucket.
pub struct Sums(Vec<Gradients>);

/// Of what has no batch, the first part stands for all.
pub fn join(b: &Builder, parts: &[Value], layer: NodeId, axis: Option<usize>) -> Value {
    b.origin.set(Origin { layer: Some(layer), phase: Phase::Forward });
    axis.filter(|_| parts.len() > 1).map_or(parts[0], |axis| b.concat(parts, axis))
}

impl Lowering<'_> {
    /// This part of an input. `ty` is the part's.
    pub(super) fn feed(
        &self,
        b: &Builder,
        name: &str,
        (dtype, ty): (DType, Type),
        axis: Option<usize>,
    ) -> Value {
        let feed = |ty| b.op(Op::Feed(Feed::Tensor { name: name.to_owned(), dtype }), &[], ty);
        if self.parts == 1 {
            return feed(ty);
        }
        let mut whole = ty.clone();
        axis.into_iter().for_each(|axis| whole.shape[axis] *= self.parts);
        let whole = *self.feeds.borrow_mut().entry(name.to_owned()).or_insert_with(|| feed(whole));
        let part = |axis| b.slice(whole, axis, self.part.get() * ty.shape[axis], ty.shape[axis]);
        axis.map_or(whole, part)
    }

    pub(super) fn joined(&self, b: &Builder, parts: &[Values], value: model::Value) -> Value {
        let parts = Vec::from_iter(parts.iter().map(|part| part[&value]));
        join(b, &parts, value.node, self.model.type_of(value).batch_axis())
    }

    /// Every part's forward and backward pass. In a pipeline all go forward first, so that a stage
    /// has work while it waits for its first gradient.
    pub(super) fn passes(&self, b: &Builder) -> (Vec<Values>, Gradients) {
        // Replicas' losses and gradients are averaged, so a loss that is a sum is scaled to match.
        let (replicas, count) = (self.team.replicas as f64, self.parts as f64);
        let scale = if self.model.sums_over_batch(self.entry) { replicas } else { 1.0 / count };
        let (mut parts, mut total) = (Vec::new(), Gradients::new());
        let ahead = if self.team.is_pipeline() { self.parts } else { 1 };
        for part in 0..self.parts {
            while parts.len() < self.parts.min(part + ahead) {
                parts.push(self.forward(b, parts.len()));
            }
            let own = self.backward(b, &parts[part], scale / replicas);
            total = if part == 0 { own } else { self.accumulate(b, total, own, part) };
        }
        for (name, value) in &self.entry.outputs {
            let whole = self.joined(b, &parts, *value);
            self.output(format!("output/{name}"), self.model.type_of(*value).dtype, whole);
        }
        if let Some(loss) = self.entry.loss {
            b.origin.set(Origin { layer: Some(loss.node), phase: Phase::Forward });
            let sum = parts[1..].iter().fold(parts[0][&loss], |sum, part| b.add(sum, part[&loss]));
            let scaled = if scale == 1.0 { sum } else { b.mul(sum, scale) };
            self.output("loss".to_owned(), DType::F32, scaled);
        }
        (parts, total)
    }

    /// The last addition counts as a part of the update, and so moves to just after its gradient.
    fn accumulate(&self, b: &Builder, total: Gradients, own: Gradients, part: usize) -> Gradients {
        let phase = if part + 1 == self.parts { Phase::Update } else { Phase::Backward };
        let nodes = (0..self.model.nodes.len()).map(NodeId);
        let layers: HashMap<StateId, NodeId> = nodes
            .filter_map(|node| Some((self.model.state_of(model::Value { node, index: 0 })?, node)))
            .collect();
        let add = |((id, sum), (_, more))| {
            b.origin.set(Origin { layer: layers.get(&id).copied(), phase });
            (id, b.add(sum, more))
        };
        total.into_iter().zip(own).map(add).collect()
    }

    /// Buckets fill in the order of the backward pass, and each lies within one stage.
    pub(super) fn begin_sums(&self, b: &Builder, gradients: &[(StateId, Value)]) -> Sums {
        if self.team.replicas == 1 {
            return Sums(vec![gradients.to_vec()]);
        }
        let (keepers, mut buckets) = (self.model.keepers(&self.team.cuts), Vec::<Gradients>::new());
        for &(id, gradient) in gradients.iter().rev() {
            let has_room = |bucket: &&mut Gradients| {
                let len: usize = bucket.iter().map(|it| self.model.state[it.0.0].elements()).sum();
                len < self.team.bucket_len && keepers[bucket[0].0.0] == keepers[id.0]
            };
            match buckets.last_mut().filter(has_room) {
                Some(bucket) => bucket.push((id, gradient)),
                None => buckets.push(vec![(id, gradient)]),
            }
        }
        let begin = |(number, bucket): (usize, Gradients)| {
            let op = Op::BeginSum(number, bucket.iter().map(|it| it.0).collect());
            let begun = self.on_bucket(b, op, bucket, Phase::Update);
            self.sinks.borrow_mut().push((Sink::Others, begun[0].1));
            begun
        };
        Sums(buckets.into_iter().enumerate().map(begin).collect())
    }

    /// The waits stay at the end of the backward pass, which the sums overlap.
    pub(super) fn await_sums(&self, b: &Builder, Sums(buckets): Sums) -> Gradients {
        let summed = |(number, bucket)| match self.team.replicas {
            1 => bucket,
            _ => self.on_bucket(b, Op::AwaitSum(number), bucket, Phase::Backward),
        };
        buckets.into_iter().enumerate().flat_map(summed).collect()
    }

    fn on_bucket(&self, b: &Builder, op: Op, bucket: Gradients, phase: Phase) -> Gradients {
        let (ids, inputs): (Vec<_>, Vec<_>) = bucket.into_iter().unzip();
        let is_first = |node: &NodeId| self.model.node(*node).layer == model::Layer::State(ids[0]);
        b.origin
            .set(Origin { layer: (0..self.model.nodes.len()).map(NodeId).find(is_first), phase });
        let types = inputs.iter().map(|&input| b.ty(input)).collect();
        ids.iter().copied().zip(b.push(op, &inputs, types)).collect()
    }

    /// Each parameter, and the slot of its stale gradient.
    fn stale_slots(&self) -> impl Iterator<Item = (StateId, StateId)> {
        let all = self.model.state.iter().enumerate().filter(|_| self.entry.trains());
        all.filter_map(|(id, state)| match state.role {
            Role::Slot { slot: Slot::StaleGradient, parameter } => Some((parameter?, StateId(id))),
            _ => None,
        })
    }

    pub(super) fn stale_gradients(&self, b: &Builder) -> Gradients {
        b.origin.set(Origin { layer: None, phase: Phase::Update });
        self.stale_slots().map(|(parameter, slot)| (parameter, self.state(b, slot))).collect()
    }

    pub(super) fn keep_stale(&self, gradients: &[(StateId, Value)]) {
        let slots: HashMap<_, _> = self.stale_slots().collect();
        gradients.iter().for_each(|(id, gradient)| self.assign(slots[id], *gradient));
    }
}
