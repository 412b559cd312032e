//! Finds that a block is entered again to do what it did before, so that one method serves both.

use std::collections::BTreeMap;

use fathomer_model::{Dim, Layer, NodeId, Type, Value};

use super::{Call, Origin, Outline};

type Twins = BTreeMap<Value, Value>;

impl Outline<'_> {
    pub(super) fn method_for(&mut self, call: &Call) -> Option<usize> {
        let mut known = self.first_calls[call.block].iter();
        let (method, twins) =
            known.find_map(|first| Some((first.method, self.pair(first, call)?)))?;
        for (first, again) in twins {
            self.twins.entry(first).or_insert(again);
        }
        Some(method)
    }

    fn pair(&self, first: &Call, again: &Call) -> Option<Twins> {
        let form = |call: &Call| (call.arguments.len(), call.nodes.len());
        if form(first) != form(again) {
            return None;
        }
        let mut twins: Twins =
            first.arguments.iter().copied().zip(again.arguments.clone()).collect();
        for (&a, &b) in first.nodes.iter().zip(&again.nodes) {
            if !self.are_alike(a, b, &twins) {
                return None;
            }
            let outputs = 0..self.model.node(a).outputs.len();
            twins.extend(outputs.map(|index| (Value { node: a, index }, Value { node: b, index })));
        }
        first.results.iter().map(|result| &twins[result]).eq(&again.results).then_some(twins)
    }

    fn are_alike(&self, a: NodeId, b: NodeId, twins: &Twins) -> bool {
        let model = self.model;
        let (first, again) = (model.node(a), model.node(b));
        // Only these spell symbolic sizes out. Code for any other layer takes them as they come.
        let is_spelt = matches!(
            first.layer,
            Layer::Reshape(_) | Layer::Expand(_) | Layer::Fill(_) | Layer::Range
        );
        let fixed = |ty: &Type| (ty.dtype, ty.shape.iter().map(Dim::fixed).collect::<Vec<_>>());
        let fit = |a: &Type, b: &Type| if is_spelt { a == b } else { fixed(a) == fixed(b) };
        let is_literal = |value: Value| self.flow.origin(value.node) == Origin::Literal;
        let correspond = |(&a, &b): (&Value, &Value)| {
            let is_same_number = is_literal(a)
                && is_literal(b)
                && model.node(a.node).layer == model.node(b.node).layer;
            twins.get(&a).map_or(a == b || is_same_number, |twin| *twin == b)
                && fit(model.type_of(a), model.type_of(b))
        };
        let reads = [a, b].map(|id| self.flow.reads(model, id));
        (&first.layer, &first.scope, &first.name) == (&again.layer, &again.scope, &again.name)
            && fit(&first.outputs[0], &again.outputs[0])
            && reads[0].len() == reads[1].len()
            && reads[0].iter().zip(&reads[1]).all(correspond)
    }
}
