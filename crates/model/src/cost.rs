//! Counts of arithmetic and memory traffic.

use std::ops::{Add, Mul};

use crate::{Dim, Dims, Entry, Layer, Model, ModelError, NodeId, Type};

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
    /// The cost of one call. Training counts as three forward passes, by the usual convention.
    pub fn cost(&self, entry: &Entry, dims: &Dims) -> Result<Cost, ModelError> {
        let counter = Counter { model: self, needed: self.nodes_of(entry), entry, dims };
        Ok(counter.all(&self.body)? * if entry.trains() { 3.0 } else { 1.0 })
    }
}

struct Counter<'a> {
    model: &'a Model,
    needed: Vec<NodeId>,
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
        let multiply_adds = match &node.layer {
            Layer::Input(_) | Layer::State(_) | Layer::Reshape(_) | Layer::Detach => {
                return Ok(Cost::default());
            }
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
            Layer::MatMul => {
                self.size(&inputs[0].shape)? * self.size(&output[output.len() - 1..])?
            }
            Layer::Recurrent(recurrent) => {
                let weights = self.size(&inputs[1].shape)? + self.size(&inputs[2].shape)?;
                self.size(&output[..2])? * weights * recurrent.directions() as f64
            }
            Layer::LstmCell => {
                let weights = self.size(&inputs[1].shape)? + self.size(&inputs[2].shape)?;
                self.size(&output[..1])? * weights
            }
            Layer::Attention { .. } => {
                let keys = self.size(&inputs[1].shape[2..3])?;
                (self.size(&inputs[0].shape)? + self.size(output)?) * keys
            }
            _ => 0.0,
        };
        let mut bytes = 0.0;
        for ty in inputs.into_iter().chain(&node.outputs) {
            bytes += self.size(&ty.shape)? * ty.dtype.bytes() as f64;
        }
        Ok(Cost { flops: 2.0 * multiply_adds, bytes })
    }

    fn size(&self, shape: &[Dim]) -> Result<f64, ModelError> {
        Ok(Dim::product(shape).bind(self.dims)? as f64)
    }
}
