//! The root's methods: the entry points, with the work that training and inference share said once.

use std::collections::BTreeSet;

use fathomer_model::{Entry, INFER, Layer, NodeId, Value};

use super::{Method, Outline, ROOT, Step, first_output, roots};

/// Fewer steps than this are plainer written twice than as a method of their own.
const WORTH_A_METHOD: usize = 3;

impl Outline<'_> {
    pub(super) fn add_methods(&mut self) {
        let model = self.model;
        let all = self.steps(ROOT, &model.body);
        let method = |(index, entry): (usize, &Entry)| Method {
            parameters: self.inputs_among(model.nodes_of(entry)),
            steps: all.iter().filter(|step| self.is_in_entry(step, index)).cloned().collect(),
            results: roots(entry).collect(),
        };
        let mut methods: Vec<Method> = model.entries.iter().enumerate().map(method).collect();
        let train = model.entries.iter().position(Entry::trains);
        let infer = model.entries.iter().position(|entry| entry.name == INFER);
        if let Some((train, infer)) = train.zip(infer) {
            self.share(&mut methods, train, infer);
        }
        for method in &mut methods {
            method.steps = self.rolled(ROOT, std::mem::take(&mut method.steps));
        }
        self.blocks[ROOT].methods = methods;
    }

    /// Training calls inference if it needs all of it and only its outputs. Otherwise both call a
    /// further method.
    fn share(&self, methods: &mut Vec<Method>, train: usize, infer: usize) {
        let (model, flow) = (self.model, &self.flow);
        let is_shared = |id: NodeId| {
            flow.is_step(id) && [train, infer].iter().all(|entry| flow.entries(id).contains(entry))
        };
        let needed_by = |entry: usize| -> BTreeSet<Value> {
            let entry = &model.entries[entry];
            let own = model.nodes_of(entry).into_iter().filter(|&id| !is_shared(id));
            let reads = own.flat_map(|id| flow.reads(model, id)).chain(roots(entry));
            reads.filter(|value| is_shared(value.node)).collect()
        };
        if ![train, infer].iter().all(|&entry| self.may_run_first(entry, is_shared)) {
            return;
        }
        let steps = methods[train].steps.iter().filter(|step| self.is_in_entry(step, infer));
        let steps: Vec<Step> = steps.cloned().collect();
        let mut call = |caller: usize, other: usize, callee: usize| {
            methods[caller].steps.retain(|step| !self.is_in_entry(step, other));
            methods[caller].steps.insert(0, Step::Own(callee));
        };
        let outputs: BTreeSet<Value> = roots(&model.entries[infer]).collect();
        let is_whole = !outputs.is_empty() && outputs.iter().all(|value| is_shared(value.node));
        if is_whole && needed_by(train).is_subset(&outputs) {
            call(train, infer, infer);
        } else if steps.len() >= WORTH_A_METHOD {
            call(train, infer, model.entries.len());
            call(infer, train, model.entries.len());
            let shared = (0..model.nodes.len()).map(NodeId).filter(|&id| is_shared(id));
            let read = shared.flat_map(|id| flow.reads(model, id)).map(|value| value.node);
            let parameters = self.inputs_among(read.collect::<BTreeSet<_>>());
            let results = needed_by(train).union(&needed_by(infer)).copied().collect();
            methods.push(Method { parameters, steps, results });
        }
    }

    /// Whether each layer's calls stay in order, as running statistics need, if these nodes go first.
    fn may_run_first(&self, entry: usize, is_first: impl Fn(NodeId) -> bool) -> bool {
        let mut put_off = BTreeSet::new();
        self.model.nodes_of(&self.model.entries[entry]).into_iter().all(|id| {
            let layer = self.model.node(id).repeats.unwrap_or(id);
            put_off.extend((!is_first(id)).then_some(layer));
            !is_first(id) || !put_off.contains(&layer)
        })
    }

    fn inputs_among(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<Value> {
        let is_input = |id: &NodeId| matches!(self.model.node(*id).layer, Layer::Input(_));
        nodes.into_iter().filter(is_input).map(first_output).collect()
    }

    fn is_in_entry(&self, step: &Step, entry: usize) -> bool {
        let node = match step {
            Step::Node(id, _) => Some(id),
            Step::Call(call) => call.results.first().map(|result| &result.node),
            Step::Repeat(_) | Step::Own(_) => None,
        };
        node.is_some_and(|&id| self.flow.entries(id).contains(&entry))
    }
}
