//! An estimate of the memory that a call needs, before any backend is asked.

use crate::{Dim, Dims, Entry, Layer, Model, ModelError, NodeId, Type};

impl Model {
    /// Bytes for the state, a copy of the weights as they load or their gradients, and activations:
    /// all of them in training, and the most that are needed together in inference.
    pub fn memory(&self, entry: &Entry, dims: &Dims) -> Result<u64, ModelError> {
        let copies = |is_weight: bool| match (is_weight, entry.trains()) {
            (true, _) => 2,
            (false, trains) => usize::from(trains),
        };
        let state = self.state.iter().map(|state| copies(state.is_weight()) * state.elements());
        let needed = self.nodes_of(entry);
        let mut sizes = vec![0.0; self.nodes.len()];
        let mut last_use = vec![0; self.nodes.len()];
        for &id in &needed {
            sizes[id.0] = self.activation_bytes(id, entry.trains(), dims)?;
            last_use[id.0] = id.0;
            self.node(id).inputs.iter().for_each(|input| last_use[input.node.0] = id.0);
            if let (Layer::Scan(scan), true) = (&self.node(id).layer, entry.trains()) {
                let steps = self.type_of(self.node(id).inputs[scan.carried]).shape[1].bind(dims)?;
                scan.body.nodes.iter().for_each(|inner| sizes[inner.0] *= steps as f64);
            }
        }
        let mut freed = vec![0.0; self.nodes.len()];
        let (mut live, mut peak) = (0.0, 0.0_f64);
        for NodeId(index) in needed {
            live += sizes[index];
            // A layer, or its gradient, works in about as much again as it gives.
            peak = peak.max(live + sizes[index]);
            freed[last_use[index]] += if entry.trains() { 0.0 } else { sizes[index] };
            live -= freed[index];
        }
        Ok((state.sum::<usize>() as f64 * size_of::<f32>() as f64 + peak) as u64)
    }

    /// A layer's outputs, and what it keeps for its gradient.
    fn activation_bytes(&self, id: NodeId, trains: bool, dims: &Dims) -> Result<f64, ModelError> {
        let node = self.node(id);
        let count = |shape: &[Dim]| Dim::product(shape).bind(dims).map(|count| count as f64);
        let bytes = |ty: &Type| Ok(count(&ty.shape)? * ty.dtype.bytes() as f64);
        let outputs = node.outputs.iter().map(bytes).sum::<Result<f64, ModelError>>()?;
        let input = |index: usize| self.type_of(node.inputs[index]);
        let kept = |times: f64| if trains { times } else { 1.0 };
        Ok(match &node.layer {
            Layer::State(_) | Layer::Argument | Layer::Fill(_) | Layer::Detach => 0.0,
            Layer::Reshape(_) | Layer::Permute(_) | Layer::Slice { .. } if trains => 0.0,
            Layer::Recurrent(layer) => outputs * (1.0 + layer.cell.gates() as f64 * kept(3.0)),
            Layer::LstmCell | Layer::LocalResponseNorm(_) => outputs * kept(4.0),
            Layer::Dropout { .. } | Layer::LayerNorm { .. } => outputs * kept(2.0),
            Layer::CrossEntropy { .. } | Layer::Ctc => bytes(input(0))? * 2.0,
            Layer::Attention { .. } => {
                let scores = count(&input(0).shape[..3])? * count(&input(1).shape[2..3])?;
                outputs + scores * size_of::<f32>() as f64 * kept(4.0)
            }
            _ => outputs,
        })
    }
}
