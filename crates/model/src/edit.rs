//! Makes a changed copy of a finished model, a node at a time.

use std::collections::{BTreeMap, BTreeSet};

use crate::builder::add_slots;
use crate::{
    Init, Layer, Model, ModelError, Node, NodeId, Region, Role, Scan, State, StateId, Type, Value,
    typing,
};

/// The copy so far. What is added lies where the visited node does, in its region and its scope.
pub struct Editor {
    model: Model,
    visited: Node,
    /// The nodes that have been added for the visited one.
    added: Vec<NodeId>,
    error: Option<ModelError>,
}

impl Model {
    /// `visit` gets each node with its inputs as they are in the copy, and gives what stands for its
    /// outputs. Types are worked out anew, and state that no node is left for is dropped.
    pub fn edited(
        &self,
        mut visit: impl FnMut(&mut Editor, NodeId, Node) -> Vec<Value>,
    ) -> Result<Self, ModelError> {
        let model = Self { nodes: Vec::new(), ..self.clone() };
        let mut editor =
            Editor { model, visited: self.nodes[0].clone(), added: Vec::new(), error: None };
        let (mut values, mut added) = (Vec::<Vec<Value>>::new(), Vec::<Vec<NodeId>>::new());
        for (id, old) in self.nodes.iter().enumerate() {
            let rename = |value: &mut Value| *value = values[value.node.0][value.index];
            let mut node = old.clone();
            node.inputs.iter_mut().for_each(rename);
            if let Layer::Scan(Scan { body: region, .. })
            | Layer::StochasticDepth { branch: region, .. } = &mut node.layer
            {
                region.arguments.iter_mut().chain(&mut region.results).for_each(rename);
                region.nodes = region.nodes.iter().flat_map(|id| added[id.0].clone()).collect();
            }
            node.repeats = node.repeats.and_then(|first| {
                added[first.0].iter().copied().find(|&id| editor.model.node(id).name.is_some())
            });
            editor.visited = node.clone();
            values.push(visit(&mut editor, NodeId(id), node));
            added.push(std::mem::take(&mut editor.added));
        }
        for entry in &mut editor.model.entries {
            let outputs = entry.outputs.iter_mut().map(|output| &mut output.1);
            let assigned = entry.assignments.iter_mut().map(|assignment| &mut assignment.1);
            for value in outputs.chain(assigned).chain(&mut entry.loss) {
                *value = values[value.node.0][value.index];
            }
        }
        editor.finish()
    }

    /// By node: the nodes that read it. One that an entry point or a region gives has itself too.
    pub fn readers(&self) -> Vec<Vec<NodeId>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|input| readers[input.node.0].push(NodeId(id)));
        }
        let regions = self.nodes.iter().filter_map(|node| node.layer.region());
        let given = regions.flat_map(|region| region.results.iter().copied());
        for value in given.chain(self.entries.iter().flat_map(|entry| entry.roots())) {
            readers[value.node.0].push(value.node);
        }
        readers
    }
}

impl Editor {
    pub fn type_of(&self, value: Value) -> &Type {
        self.model.type_of(value)
    }

    /// It must be changed before its node is kept.
    pub fn state_mut(&mut self, id: StateId) -> &mut State {
        &mut self.model.state[id.0]
    }

    pub fn keep(&mut self, mut node: Node) -> Vec<Value> {
        let types =
            |values: &[Value]| Vec::from_iter(values.iter().map(|&it| self.type_of(it).clone()));
        if let Layer::State(id) = node.layer {
            let shape = self.model.state[id.0].shape.iter().map(|&size| size.into());
            node.outputs = vec![Type::f32(shape.collect())];
        } else if !node.inputs.is_empty() {
            let results = types(node.layer.region().map_or(&[], |region| &region.results));
            match typing::outputs(&node.layer, &types(&node.inputs), &results) {
                Ok(outputs) => node.outputs = outputs,
                Err(cause) => {
                    _ = self.error.get_or_insert(ModelError::Invalid { place: node.path(), cause })
                }
            }
        }
        let (id, count) = (NodeId(self.model.nodes.len()), node.outputs.len());
        // As the builder has it, a node without inputs stands outside any region.
        self.added.extend((!node.inputs.is_empty()).then_some(id));
        self.model.nodes.push(node);
        (0..count).map(|index| Value { node: id, index }).collect()
    }

    pub fn add(&mut self, layer: Layer, inputs: &[Value]) -> Value {
        let (outputs, scope) = (vec![Type::f32(Vec::new())], self.visited.scope.clone());
        let (name, repeats, label) = (None, None, None);
        self.keep(Node { layer, inputs: inputs.to_vec(), outputs, scope, name, repeats, label })[0]
    }

    pub fn number(&mut self, value: f64) -> Value {
        self.add(Layer::Fill(value), &[])
    }

    /// New state, whose values the caller supplies with the weights.
    pub fn state(&mut self, name: String, shape: &[usize], role: Role) -> Value {
        let (init, shape) = (Init::Constant(0.0), shape.to_vec());
        self.model.state.push(State { name, shape, role, init, zero_row: None, zeros: None });
        self.add(Layer::State(StateId(self.model.state.len() - 1)), &[])
    }

    fn finish(self) -> Result<Model, ModelError> {
        let Self { mut model, error, .. } = self;
        error.map_or(Ok(()), Err)?;
        let regions = model.nodes.iter().filter_map(|node| node.layer.region());
        let inside: BTreeSet<NodeId> = regions
            .flat_map(|Region { arguments, nodes, .. }| {
                arguments.iter().map(|argument| argument.node).chain(nodes.iter().copied())
            })
            .collect();
        model.body = (0..model.nodes.len()).map(NodeId).filter(|id| !inside.contains(id)).collect();

        let (old, mut ids) = (std::mem::take(&mut model.state), BTreeMap::new());
        for node in &mut model.nodes {
            if let Layer::State(id) = &mut node.layer {
                ids.insert(*id, StateId(model.state.len()));
                model.state.push(old[id.0].clone());
                *id = ids[id];
            }
        }
        for (id, _) in model.entries.iter_mut().flat_map(|entry| &mut entry.assignments) {
            *id = ids[id];
        }
        if let Some(slots) = model.optimiser.as_ref().map(|optimiser| optimiser.method.slots()) {
            add_slots(&mut model, &slots)?;
        }
        Ok(model)
    }
}
