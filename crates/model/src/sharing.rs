//! How a model's work divides among ranks: its batch into shares, and its layers into stages.

use crate::builder::add_slots;
use crate::{BATCH, Binary, Entry, Layer, Model, ModelError, NodeId, Reduction, Role, Slot, Type};

impl Type {
    pub fn batch_axis(&self) -> Option<usize> {
        self.shape.iter().position(|dim| dim.symbols().iter().any(|symbol| symbol == BATCH))
    }
}

impl Model {
    /// Whether the loss of a batch is the sum of its shares' losses, rather than their mean.
    pub fn sums_over_batch(&self, entry: &Entry) -> bool {
        // By node: the power of the batch that its value grows with.
        let mut powers: Vec<i32> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let power = |at: usize| powers[node.inputs[at].node.0];
            let batch_axis = || self.type_of(node.inputs[0]).batch_axis();
            powers.push(match &node.layer {
                Layer::CrossEntropy { reduction: Reduction::Sum, .. }
                | Layer::BinaryCrossEntropy(Some(Reduction::Sum)) => batch_axis().is_some().into(),
                Layer::Reduce { reduction: Reduction::Sum, axes } => {
                    power(0) + i32::from(batch_axis().is_some_and(|axis| axes.contains(&axis)))
                }
                Layer::Binary(Binary::Multiply) => power(0) + power(1),
                Layer::Binary(Binary::Divide) => power(0) - power(1),
                _ => (0..node.inputs.len()).map(power).max().unwrap_or(0),
            });
        }
        entry.loss.is_some_and(|loss| powers[loss.node.0] > 0)
    }

    /// Whether a sample's result depends on the others in its batch.
    pub fn normalises_over_batch(&self, entry: &Entry) -> bool {
        let is_norm = |id: &NodeId| matches!(self.node(*id).layer, Layer::BatchNorm { .. });
        entry.trains() && self.nodes_of(entry).iter().any(is_norm)
    }

    /// The blocks and named layers at which a stage can begin, in order, each with its first node.
    pub fn cuts(&self, entry: &Entry) -> Vec<(String, NodeId)> {
        let mut working = self.nodes_of(entry);
        working.retain(|id| self.body.binary_search(id).is_ok());
        working.retain(|&id| !self.node(id).inputs.is_empty());
        let mut cuts: Vec<(String, NodeId)> = Vec::new();
        for &id in &working {
            let node = self.node(id);
            let blocks =
                (1..=node.scope.len()).map(|end| crate::graph::join(&node.scope[..end], None));
            for name in blocks.chain(node.name.as_ref().map(|_| node.path())) {
                if cuts.iter().all(|(known, _)| *known != name) {
                    cuts.push((name, id));
                }
            }
        }
        cuts.retain(|&(_, id)| id != working[0]);
        cuts
    }

    /// By node: its stage, when stages begin at these nodes, in rising order. State is with its first reader.
    pub fn stages(&self, cuts: &[NodeId]) -> Vec<usize> {
        let stage = |id: usize| cuts.partition_point(|cut| cut.0 <= id);
        let mut stages = Vec::from_iter((0..self.nodes.len()).map(stage));
        for (id, node) in self.nodes.iter().enumerate().rev() {
            let inside = node.layer.region().into_iter().flat_map(|region| &region.nodes);
            inside.for_each(|inner| stages[inner.0] = stage(id));
            for input in node.inputs.iter().filter(|input| self.state_of(**input).is_some()) {
                stages[input.node.0] = stages[id];
            }
        }
        stages
    }

    /// By piece of state: the stage that keeps it, or `None` if each keeps its own.
    pub fn keepers(&self, cuts: &[NodeId]) -> Vec<Option<usize>> {
        let mut keepers = vec![None; self.state.len()];
        for (node, stage) in self.nodes.iter().zip(self.stages(cuts)).rev() {
            if let Layer::State(id) = node.layer {
                keepers[id.0] = Some(stage);
            }
        }
        for (id, state) in self.state.iter().enumerate() {
            if let Role::Slot { parameter: Some(parameter), .. } = state.role {
                keepers[id] = keepers[parameter.0];
            }
        }
        keepers
    }

    /// Adds a slot for each parameter, in which its gradient waits for the next step.
    pub fn add_stale_gradients(&mut self) -> Result<(), ModelError> {
        add_slots(self, &[Slot::StaleGradient])
    }
}
