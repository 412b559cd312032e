//! Entry points, and what each of them needs from the graph.

use std::collections::BTreeSet;

use fathomer_tensor::Tensors;
use serde::{Deserialize, Serialize};

use crate::{DType, Dims, Layer, Model, ModelError, NodeId, Role, StateId, Type, Value};

/// Something that a harness can call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub outputs: Vec<(String, Value)>,
    /// With a loss, layers are in training mode and a call ends with the optimiser's step.
    pub loss: Option<Value>,
    /// State that a call overwrites, all at once, with values computed from the old state.
    pub assignments: Vec<(StateId, Value)>,
}

impl Entry {
    pub fn trains(&self) -> bool {
        self.loss.is_some()
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = Value> {
        let outputs = self.outputs.iter().map(|(_, value)| *value);
        outputs.chain(self.loss).chain(self.assignments.iter().map(|(_, value)| *value))
    }
}

/// A layer that draws random numbers when an entry point is called.
#[derive(Clone, Debug, PartialEq)]
pub struct RandomLayer {
    pub path: String,
    pub kind: RandomKind,
    /// The type of one step's draw.
    pub draw: Type,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RandomKind {
    /// A mask that is true, with probability `keep`, where an element stays.
    Dropout {
        keep: f64,
    },
    Normal,
    /// One value that is true, with this probability, when a branch runs.
    Survival {
        probability: f64,
    },
}

impl Model {
    /// The nodes that some values depend on, those inside regions too, in order.
    pub fn needed_for(&self, roots: impl IntoIterator<Item = Value>) -> Vec<NodeId> {
        self.reach(roots, |_| true)
    }

    /// The nodes that an entry point computes, those inside regions too, in order.
    pub fn nodes_of(&self, entry: &Entry) -> Vec<NodeId> {
        self.needed_for(entry.roots())
    }

    /// The tensors that an entry point takes from a batch.
    pub fn inputs(&self, entry: &Entry) -> Vec<(&str, &Type)> {
        let nodes = self.nodes_of(entry).into_iter().map(|id| self.node(id));
        nodes
            .filter_map(|node| match &node.layer {
                Layer::Input(name) => Some((name.as_str(), &node.outputs[0])),
                _ => None,
            })
            .collect()
    }

    /// The sizes of the symbolic dimensions, read from the inputs of a call, which must fit.
    pub fn dims_of(&self, entry: &Entry, tensors: &Tensors) -> Result<Dims, ModelError> {
        let mut dims = Dims::new();
        for (name, ty) in self.inputs(entry) {
            let tensor = tensors.get(name);
            for (dim, &size) in ty.shape.iter().zip(tensor.map_or(&[][..], |t| t.shape())) {
                if let ([symbol], 1) = (dim.symbols(), dim.factor()) {
                    dims.entry(symbol.clone()).or_insert(size);
                }
            }
            let found = match tensor {
                Some(t)
                    if t.dtype() == ty.dtype && ty.bind(&dims).is_ok_and(|s| s == t.shape()) =>
                {
                    continue;
                }
                Some(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
                None => "missing".to_owned(),
            };
            return Err(ModelError::Input { name: name.into(), expected: ty.to_string(), found });
        }
        Ok(dims)
    }

    /// The parameters that get a gradient and an update, in order of first use.
    pub fn trained(&self, entry: &Entry) -> Vec<StateId> {
        let carries_gradient = |value: Value| {
            self.type_of(value).dtype == DType::F32
                && !matches!(self.node(value.node).layer, Layer::Detach | Layer::NormalLike)
        };
        let nodes = self.reach(entry.loss, carries_gradient).into_iter();
        nodes
            .filter_map(|node| self.state_of(Value { node, index: 0 }))
            .filter(|id| matches!(self.state[id.0].role, Role::Parameter { .. }))
            .collect()
    }

    /// The first calls of the named layers, outside regions, in order: where a mismatch can be located.
    pub fn named_layers(&self, entry: &Entry) -> Vec<(String, Value)> {
        let nodes = self.nodes_of(entry).into_iter();
        let mut called = BTreeSet::new();
        nodes
            .filter(|&id| called.insert(self.node(id).repeats.unwrap_or(id)))
            .filter(|id| self.node(*id).name.is_some() && self.body.binary_search(id).is_ok())
            .map(|node| (self.node(node).path(), Value { node, index: 0 }))
            .collect()
    }

    /// The layers that draw in this entry point, in order.
    pub fn random_layers(&self, entry: &Entry) -> Vec<RandomLayer> {
        let nodes = self.nodes_of(entry).into_iter().map(|id| self.node(id));
        nodes
            .filter_map(|node| {
                let shape = node.outputs[0].shape.clone();
                let (kind, draw) = match node.layer {
                    Layer::NormalLike => (RandomKind::Normal, Type::f32(shape)),
                    Layer::Dropout { rate } if entry.trains() => {
                        (RandomKind::Dropout { keep: 1.0 - rate }, Type::new(DType::Bool, shape))
                    }
                    Layer::Attention { dropout, .. } if entry.trains() && dropout > 0.0 => {
                        let keys = &self.type_of(node.inputs[1]).shape[2..3];
                        let draw = Type::new(DType::Bool, [&shape[..3], keys].concat());
                        (RandomKind::Dropout { keep: 1.0 - dropout }, draw)
                    }
                    Layer::StochasticDepth { survival, .. } if entry.trains() => {
                        let kind = RandomKind::Survival { probability: survival };
                        (kind, Type::new(DType::Bool, Vec::new()))
                    }
                    _ => return None,
                };
                Some(RandomLayer { path: node.path(), kind, draw })
            })
            .collect()
    }

    fn reach(
        &self,
        roots: impl IntoIterator<Item = Value>,
        follow: impl Fn(Value) -> bool,
    ) -> Vec<NodeId> {
        let mut reached = vec![false; self.nodes.len()];
        let mut pending: Vec<Value> = roots.into_iter().collect();
        while let Some(value) = pending.pop() {
            if follow(value) && !std::mem::replace(&mut reached[value.node.0], true) {
                let node = self.node(value.node);
                pending.extend(&node.inputs);
                pending.extend(node.layer.region().into_iter().flat_map(|region| &region.results));
            }
        }
        (0..reached.len()).filter(|&index| reached[index]).map(NodeId).collect()
    }
}
