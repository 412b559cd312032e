//! Cuts the graph into methods: a stretch of nodes within a block becomes a call of that block.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fathomer_model::{NodeId, Value};

use super::{BlockId, Call, Method, Origin, Outline, Step};

impl Outline<'_> {
    pub(super) fn steps(&mut self, block: BlockId, nodes: &[NodeId]) -> Vec<Step> {
        let placed: Vec<(NodeId, Option<BlockId>)> = nodes
            .iter()
            .filter(|&&id| self.flow.is_step(id))
            .map(|&id| (id, self.descent(block, id).and_then(|path| path.first().copied())))
            .collect();
        let mut steps = Vec::new();
        for stretch in placed.chunk_by(|a, b| a.1 == b.1) {
            let nodes = stretch.iter().map(|(id, _)| *id);
            match stretch[0].1 {
                None => steps.extend(nodes.map(|id| self.node_step(block, id))),
                Some(inner) => {
                    let parts = self.by_entry_points(nodes.collect());
                    steps.extend(parts.iter().map(|part| Step::Call(self.call(inner, part))));
                }
            }
        }
        steps
    }

    fn node_step(&mut self, block: BlockId, id: NodeId) -> Step {
        let inside = self.model.node(id).layer.region().map_or(&[][..], |region| &region.nodes);
        let steps = self.steps(block, inside);
        Step::Node(id, self.rolled(block, steps))
    }

    /// Splits nodes so that no entry point calls for work that it does not need. The parts can run
    /// in order, since a node's inputs are needed wherever it is.
    fn by_entry_points(&self, mut nodes: Vec<NodeId>) -> Vec<Vec<NodeId>> {
        let entries = |id: &NodeId| self.flow.entries(*id);
        nodes.sort_by_key(|id| (Reverse(entries(id).len()), entries(id)));
        nodes.chunk_by(|a, b| entries(a) == entries(b)).map(<[NodeId]>::to_vec).collect()
    }

    fn call(&mut self, block: BlockId, part: &[NodeId]) -> Call {
        let nodes = self.with_regions(part);
        let mut arguments = Vec::new();
        for value in nodes.iter().flat_map(|&id| self.flow.reads(self.model, id)) {
            let is_at_hand = nodes.contains(&value.node) || self.has_at_hand(block, value);
            if !is_at_hand && !arguments.contains(&value) {
                arguments.push(value);
            }
        }
        let outputs = part.iter().flat_map(|&node| {
            (0..self.model.node(node).outputs.len()).map(move |index| Value { node, index })
        });
        let results: Vec<Value> =
            outputs.filter(|&value| self.flow.escapes(value, |id| nodes.contains(&id))).collect();
        let method = self.blocks[block].methods.len();
        let call = Call { block, method, arguments, results, nodes };
        if let Some(method) = self.method_for(&call) {
            return Call { method, ..call };
        }
        let steps = self.steps(block, part);
        let steps = self.rolled(block, steps);
        let (parameters, results) = (call.arguments.clone(), call.results.clone());
        self.blocks[block].methods.push(Method { parameters, steps, results });
        self.first_calls[block].push(call.clone());
        call
    }

    fn with_regions(&self, nodes: &[NodeId]) -> BTreeSet<NodeId> {
        let regions = nodes.iter().filter_map(|&id| self.model.node(id).layer.region());
        let inside = regions.flat_map(|region| {
            let steps = region.nodes.iter().copied().filter(|&id| self.flow.is_step(id));
            region.arguments.iter().map(|argument| argument.node).chain(steps)
        });
        inside.chain(nodes.iter().copied()).collect()
    }

    fn has_at_hand(&self, block: BlockId, value: Value) -> bool {
        self.flow.origin(value.node) == Origin::Literal
            || self.flow.is_stored(value.node) && self.descent(block, value.node).is_some()
    }
}
