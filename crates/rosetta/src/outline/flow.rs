//! Where each value comes from and who needs it.

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{Dim, Entry, Layer, Model, Node, NodeId, Value};

use super::{Reshapes, Style};
use crate::ExportError;
use crate::reshaping::{Reshaping, inferred_axis};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// An input, or a region's argument.
    Given,
    State,
    /// A number that only ever stands beside a tensor.
    Literal,
    /// The same in every call, so it is computed once, when the model is made.
    Constant,
    Computed,
}

/// An axis from which the size of a symbolic dimension can be read at run time.
#[derive(Clone, Copy)]
pub struct Witness {
    pub value: Value,
    pub axis: usize,
}

pub struct Flow {
    origins: Vec<Origin>,
    /// For each node, the entry points that need it.
    entries: Vec<Vec<usize>>,
    /// For each node in a region, the node that has the region.
    owners: BTreeMap<NodeId, NodeId>,
    witnesses: BTreeMap<NodeId, BTreeMap<String, Witness>>,
    readers: BTreeMap<Value, Vec<NodeId>>,
    roots: BTreeSet<Value>,
}

pub fn first_output(node: NodeId) -> Value {
    Value { node, index: 0 }
}

/// The loss, the outputs and the assigned values, in that order.
pub fn roots(entry: &Entry) -> impl Iterator<Item = Value> {
    let outputs = entry.outputs.iter().map(|(_, value)| *value);
    entry.loss.into_iter().chain(outputs).chain(entry.assignments.iter().map(|(_, value)| *value))
}

impl Flow {
    pub fn of(model: &Model, style: Style) -> Result<Self, ExportError> {
        let mut flow = Self {
            origins: Vec::new(),
            entries: vec![Vec::new(); model.nodes.len()],
            owners: BTreeMap::new(),
            witnesses: BTreeMap::new(),
            readers: BTreeMap::new(),
            roots: model.entries.iter().flat_map(roots).collect(),
        };
        for (index, entry) in model.entries.iter().enumerate() {
            model.nodes_of(entry).into_iter().for_each(|id| flow.entries[id.0].push(index));
        }
        for (index, node) in model.nodes.iter().enumerate() {
            flow.origins.push(flow.classify(node, style));
            if let Some(region) = node.layer.region() {
                let inside = region.arguments.iter().map(|value| &value.node).chain(&region.nodes);
                flow.owners.extend(inside.map(|&id| (id, NodeId(index))));
            }
        }
        let live: Vec<NodeId> =
            (0..model.nodes.len()).map(NodeId).filter(|&id| flow.is_live(id)).collect();
        for &id in &live {
            for symbol in symbols_to_read(model, model.node(id), style.reshapes) {
                let cause = format!("no tensor at hand has an axis of size `{symbol}`");
                let witness = flow.find_witness(model, id, symbol);
                let witness = witness.ok_or_else(|| ExportError::at(model, id, cause))?;
                flow.witnesses.entry(id).or_default().insert(symbol.clone(), witness);
            }
            for value in flow.reads(model, id) {
                flow.readers.entry(value).or_default().push(id);
            }
        }
        for id in live {
            if flow.is_literal(model, id) {
                flow.origins[id.0] = Origin::Literal;
            }
        }
        Ok(flow)
    }

    pub fn origin(&self, node: NodeId) -> Origin {
        self.origins[node.0]
    }

    pub fn entries(&self, node: NodeId) -> &[usize] {
        &self.entries[node.0]
    }

    /// Whether a method computes it.
    pub fn is_step(&self, node: NodeId) -> bool {
        self.is_live(node) && self.origin(node) == Origin::Computed
    }

    /// Whether a block keeps it: state, or a constant that is more than a part of other constants.
    pub fn is_stored(&self, node: NodeId) -> bool {
        let needed = || self.escapes(first_output(node), |id| self.origin(id) == Origin::Constant);
        self.origin(node) == Origin::State || self.origin(node) == Origin::Constant && needed()
    }

    /// Whether an entry point gives the value, or a node reads it that is not `inside`.
    pub fn escapes(&self, value: Value, inside: impl Fn(NodeId) -> bool) -> bool {
        self.roots.contains(&value) || !self.readers(value).iter().all(|&id| inside(id))
    }

    /// Whether nothing but `reader` ever sees the value, and that once.
    pub fn is_consumed_by(&self, value: Value, reader: NodeId) -> bool {
        !self.escapes(value, |id| id == reader)
            && self.origin(value.node) == Origin::Computed
            && self.share_region(value.node, reader)
    }

    /// Whether both are in one loop or branch, or both in none.
    pub fn share_region(&self, a: NodeId, b: NodeId) -> bool {
        self.owners.get(&a) == self.owners.get(&b)
    }

    pub fn is_read(&self, value: Value) -> bool {
        self.escapes(value, |_| false)
    }

    pub fn witness(&self, node: NodeId, symbol: &str) -> Witness {
        self.witnesses[&node][symbol]
    }

    pub fn witnesses(&self, node: NodeId) -> impl Iterator<Item = Value> {
        self.witnesses.get(&node).into_iter().flat_map(BTreeMap::values).map(|found| found.value)
    }

    /// All that code for this node mentions, but for the nodes of its region.
    pub fn reads(&self, model: &Model, id: NodeId) -> Vec<Value> {
        let node = model.node(id);
        let results = node.layer.region().into_iter().flat_map(|region| &region.results);
        node.inputs.iter().chain(results).copied().chain(self.witnesses(id)).collect()
    }

    fn is_live(&self, node: NodeId) -> bool {
        !self.entries(node).is_empty()
    }

    pub fn readers(&self, value: Value) -> &[NodeId] {
        self.readers.get(&value).map_or(&[], Vec::as_slice)
    }

    fn classify(&self, node: &Node, style: Style) -> Origin {
        let is_fixed = node.outputs.iter().flat_map(|ty| &ty.shape).all(|d| d.fixed().is_some());
        let of_constants = node.inputs.iter().all(|v| self.origin(v.node) == Origin::Constant);
        match node.layer {
            Layer::Input(_) | Layer::Argument => Origin::Given,
            Layer::State(_) => Origin::State,
            Layer::Scan(_) => Origin::Computed,
            _ if style.stores_constants && is_fixed && of_constants && node.name.is_none() => {
                Origin::Constant
            }
            _ => Origin::Computed,
        }
    }

    fn is_literal(&self, model: &Model, id: NodeId) -> bool {
        let is_number = |id: NodeId| {
            matches!(model.node(id).layer, Layer::Fill(_)) && model.node(id).outputs[0].rank() == 0
        };
        let takes_number = |reader: NodeId| {
            let Node { layer, inputs, .. } = model.node(reader);
            match layer {
                Layer::Binary(_) => !inputs.iter().all(|input| is_number(input.node)),
                Layer::Where => inputs[0].node != id,
                _ => false,
            }
        };
        is_number(id) && !self.escapes(first_output(id), takes_number)
    }

    /// The nearest tensor with such an axis that is there whenever the node is needed.
    fn find_witness(&self, model: &Model, id: NodeId, symbol: &str) -> Option<Witness> {
        let is_there = |other: &NodeId| {
            !self.owners.contains_key(other)
                && self.entries(id).iter().all(|entry| self.entries(*other).contains(entry))
        };
        let given = model.body.iter().copied().filter(|&other| self.origin(other) == Origin::Given);
        let at_root = given.clone().filter(|_| model.node(id).scope.is_empty());
        let others = at_root.chain((0..id.0).rev().map(NodeId)).chain(given).filter(is_there);
        let wanted = Dim::from(symbol);
        model.node(id).inputs.iter().copied().chain(others.map(first_output)).find_map(|value| {
            let axis = model.type_of(value).shape.iter().position(|dim| *dim == wanted)?;
            Some(Witness { value, axis })
        })
    }
}

fn symbols_to_read<'m>(model: &Model, node: &'m Node, reshapes: Reshapes) -> BTreeSet<&'m String> {
    let shape = &node.outputs[0].shape;
    let inferred = match node.layer {
        Layer::Fill(_) | Layer::Range | Layer::Expand(_) => None,
        Layer::Reshape(_) => {
            match (Reshaping::between(&model.type_of(node.inputs[0]).shape, shape), reshapes) {
                (Reshaping::General | Reshaping::Unflatten { .. }, Reshapes::All) => None,
                (Reshaping::General, _)
                | (Reshaping::Flatten { .. } | Reshaping::Unflatten { .. }, Reshapes::AllButOne) => {
                    inferred_axis(shape)
                }
                _ => return BTreeSet::new(),
            }
        }
        _ => return BTreeSet::new(),
    };
    let spelt = (0..shape.len()).filter(|&axis| Some(axis) != inferred);
    spelt.flat_map(|axis| shape[axis].symbols()).collect()
}
