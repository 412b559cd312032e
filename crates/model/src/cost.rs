//! Counts of arithmetic and memory traffic.

use std::collections::BTreeMap;
use std::ops::{Add, Mul};

use crate::{DType, Dim, Dims, Entry, Layer, Model, ModelError, NodeId, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Operations of matrix products and convolutions, a multiply-add counting as two. Other
    /// layers are left out, as is usual in published figures.
    pub flops: f64,
    /// Bytes of every layer's inputs and outputs, as if each were moved once.
    pub bytes: f64,
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { flops: self.flops + other.flops, bytes: self.bytes + other.bytes }
    }
}

impl Mul<f64> for Cost {
    type Output = Self;
    fn mul(self, times: f64) -> Self {
        Self { flops: self.flops * times, bytes: self.bytes * times }
    }
}

impl Model {
    /// The cost of one call. In training, each gradient that a layer finds counts as another pass.
    pub fn cost(&self, entry: &Entry, dims: &Dims) -> Result<Cost, ModelError> {
        let (needed, learning) = (self.nodes_of(entry), self.learning(entry));
        let counter = Counter { model: self, needed, learning, entry, dims };
        counter.all(&self.body)
    }

    /// For each node, whether a gradient passes through it.
    pub fn learning(&self, entry: &Entry) -> Vec<bool> {
        let (trained, mut learning) = (self.trained(entry), vec![false; self.nodes.len()]);
        for NodeId(index) in self.nodes_of(entry).into_iter().filter(|_| entry.trains()) {
            let node = &self.nodes[index];
            learning[index] = match &node.layer {
                Layer::State(state) => trained.contains(state),
                Layer::Detach => false,
                Layer::Argument | Layer::Scan(_) | Layer::StochasticDepth { .. } => true,
                _ => node.inputs.iter().any(|input| learning[input.node.0]),
            };
        }
        learning
    }

    /// The layers that compute something, each with how often a call runs it.
    pub fn calls(&self, entry: &Entry, dims: &Dims) -> Result<Vec<(NodeId, f64)>, ModelError> {
        let mut calls: BTreeMap<_, _> =
            self.nodes_of(entry).into_iter().map(|id| (id, 1.0)).collect();
        for id in self.nodes_of(entry) {
            let node = self.node(id);
            let (region, times) = match &node.layer {
                Layer::Scan(scan) => (
                    &scan.body,
                    self.type_of(node.inputs[scan.carried]).shape[1].bind(dims)? as f64,
                ),
                Layer::StochasticDepth { survival, branch } => {
                    (branch, if entry.trains() { *survival } else { 1.0 })
                }
                _ => continue,
            };
            region
                .nodes
                .iter()
                .for_each(|inner| _ = calls.entry(*inner).and_modify(|calls| *calls = times));
            calls.remove(&id);
        }
        calls.retain(|&id, _| !self.node(id).inputs.is_empty() && !is_view(&self.node(id).layer));
        Ok(calls.into_iter().collect())
    }
}

fn is_view(layer: &Layer) -> bool {
    matches!(
        layer,
        Layer::Reshape(_)
            | Layer::Permute(_)
            | Layer::Slice { .. }
            | Layer::Expand(_)
            | Layer::Detach
            | Layer::CheapGradient(_)
    )
}

struct Counter<'a> {
    model: &'a Model,
    needed: Vec<NodeId>,
    learning: Vec<bool>,
    entry: &'a Entry,
    dims: &'a Dims,
}

impl Counter<'_> {
    fn all(&self, nodes: &[NodeId]) -> Result<Cost, ModelError> {
        let mut needed = nodes.iter().filter(|id| self.needed.binary_search(id).is_ok());
        needed.try_fold(Cost::default(), |sum, &id| Ok(sum + self.one(id)?))
    }

    fn one(&self, id: NodeId) -> Result<Cost, ModelError> {
        let node = self.model.node(id);
        let inputs: Vec<&Type> = node.inputs.iter().map(|&v| self.model.type_of(v)).collect();
        let output = &node.outputs[0].shape;
        let learns = |input: usize| f64::from(self.learning[node.inputs[input].node.0]);
        let passes = match node.layer {
            Layer::Linear | Layer::Conv2d(_) | Layer::ConvTranspose2d(_) | Layer::MatMul => {
                1.0 + learns(0) + learns(1)
            }
            _ => 1.0 + 2.0 * f64::from(self.learning[id.0]),
        };
        // A cell's input may need no gradient, though its state does.
        let cell_weights = || {
            let input_share = if self.learning[id.0] { (2.0 + learns(0)) / passes } else { 1.0 };
            Ok::<_, ModelError>(
                self.size(&inputs[1].shape)? * input_share + self.size(&inputs[2].shape)?,
            )
        };
        let multiply_adds = match &node.layer {
            Layer::Input(_) | Layer::State(_) => return Ok(Cost::default()),
            layer if is_view(layer) => return Ok(Cost::default()),
            Layer::Scan(scan) => {
                let length = self.size(&inputs[scan.carried].shape[1..2])?;
                return Ok(self.all(&scan.body.nodes)? * length);
            }
            Layer::StochasticDepth { survival, branch } => {
                let share = if self.entry.trains() { *survival } else { 1.0 };
                return Ok(self.all(&branch.nodes)? * share);
            }
            Layer::Linear | Layer::Conv2d(_) => {
                self.size(output)? * self.size(&inputs[1].shape[1..])?
            }
            Layer::ConvTranspose2d(_) => {
                self.size(&inputs[0].shape)? * self.size(&inputs[1].shape[1..])?
            }
            Layer::MatMul => {
                self.size(&inputs[0].shape)? * self.size(&output[output.len() - 1..])?
            }
            Layer::Recurrent(recurrent) => {
                self.size(&output[..2])? * cell_weights()? * recurrent.directions() as f64
            }
            Layer::LstmCell => self.size(&output[..1])? * cell_weights()?,
            Layer::Attention { .. } => {
                let keys = self.size(&inputs[1].shape[2..3])?;
                (self.size(&inputs[0].shape)? + self.size(output)?) * keys
            }
            _ => 0.0,
        };
        let mut bytes = 0.0;
        for ty in inputs.into_iter().chain(&node.outputs) {
            // Of a table, only the rows that are looked up move.
            let is_table = matches!(node.layer, Layer::Embedding { .. }) && ty.dtype == DType::F32;
            bytes +=
                self.size(if is_table { output } else { &ty.shape })? * ty.dtype.bytes() as f64;
        }
        Ok(Cost { flops: 2.0 * multiply_adds, bytes } * passes)
    }

    fn size(&self, shape: &[Dim]) -> Result<f64, ModelError> {
        Ok(Dim::product(shape).bind(self.dims)? as f64)
    }
}
