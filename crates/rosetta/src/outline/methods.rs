//! Cuts the graph into methods: a stretch of nodes within a block becomes a call of that block.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fathomer_model::{INFER, Layer, NodeId, Value};

use super::{BlockId, Call, Method, Origin, Outline, ROOT, Step, first_output, roots};

impl Outline<'_> {
    pub(super) fn add_methods(&mut self) {
        let model = self.model;
        let all = self.steps(ROOT, &model.body);
        for (index, entry) in model.entries.iter().enumerate() {
            let steps = all.iter().filter(|step| self.is_in_entry(step, index)).cloned().collect();
            let results: Vec<Value> = roots(entry).collect();
            let steps = if entry.trains() { self.on_inference(index, steps) } else { steps };
            let is_input = |id: &NodeId| matches!(model.node(*id).layer, Layer::Input(_));
            let inputs = model.nodes_of(entry).into_iter().filter(is_input);
            let parameters = inputs.map(first_output).collect();
            let steps = self.rolled(ROOT, steps);
            self.blocks[ROOT].methods.push(Method { parameters, steps, results });
        }
    }

    fn steps(&mut self, block: BlockId, nodes: &[NodeId]) -> Vec<Step> {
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
        let steps = self.steps(block, part);
        let steps = self.rolled(block, steps);
        let methods = &mut self.blocks[block].methods;
        methods.push(Method { parameters: arguments.clone(), steps, results: results.clone() });
        Call { block, method: methods.len() - 1, arguments, results, nodes }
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

    fn is_in_entry(&self, step: &Step, entry: usize) -> bool {
        let node = match step {
            Step::Node(id, _) => Some(id),
            Step::Call(call) => call.results.first().map(|result| &result.node),
            Step::Repeat(_) | Step::Entry(_) => None,
        };
        node.is_some_and(|&id| self.flow.entries(id).contains(&entry))
    }

    /// Calls inference in place of its steps, if training needs them all and only their outputs.
    fn on_inference(&self, entry: usize, mut steps: Vec<Step>) -> Vec<Step> {
        let (model, flow) = (self.model, &self.flow);
        let Some(infer) = model.entries.iter().position(|entry| entry.name == INFER) else {
            return steps;
        };
        let is_shared = |id: NodeId| flow.is_step(id) && flow.entries(id).contains(&infer);
        let outputs: Vec<Value> = roots(&model.entries[infer]).collect();
        let own = model.nodes_of(&model.entries[entry]).into_iter().filter(|&id| !is_shared(id));
        let mut reads =
            own.flat_map(|id| flow.reads(model, id)).chain(roots(&model.entries[entry]));
        let fits = !outputs.is_empty()
            && outputs.iter().all(|v| is_shared(v.node) && flow.entries(v.node).contains(&entry))
            && reads.all(|value| !is_shared(value.node) || outputs.contains(&value));
        if fits {
            steps.retain(|step| !self.is_in_entry(step, infer));
            steps.insert(0, Step::Entry(infer));
        }
        steps
    }
}
