//! Follows each layer's channels through the model. Those that are added together form one group,
//! and a group is fixed if it reaches anything that is not known to treat its channels alike.

use std::collections::BTreeMap;

use fathomer_model::{Dim, Layer, Model, Node, NodeId, Role, Value};

/// A group's channels, side by side along an axis, each taking `each` places.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub group: usize,
    pub each: usize,
}

/// An axis of a value, and what lies along it.
type Channels = (usize, Vec<Run>);

/// An axis of some state that goes with channels.
pub(super) struct Cut<'m> {
    pub state: &'m str,
    pub axis: usize,
    pub runs: Vec<Run>,
    /// Whether its size says what a channel is worth.
    pub is_learnt: bool,
}

pub(crate) struct Groups<'m> {
    pub(super) model: &'m Model,
    readers: Vec<Vec<NodeId>>,
    /// By group, as are the next three.
    pub(super) sizes: Vec<usize>,
    /// The weight that makes it. One without any is fixed.
    weights: Vec<Option<&'m str>>,
    parents: Vec<usize>,
    is_fixed: Vec<bool>,
    pub(super) of_nodes: Vec<Option<Channels>>,
    pub(super) cuts: Vec<Cut<'m>>,
}

impl<'m> Groups<'m> {
    pub fn of(model: &'m Model) -> Self {
        let (sizes, weights, parents, is_fixed, of_nodes, cuts) = Default::default();
        let mut all = Self {
            model,
            readers: model.readers(),
            sizes,
            weights,
            parents,
            is_fixed,
            of_nodes,
            cuts,
        };
        for node in &model.nodes {
            let channels = all.follow(node);
            if channels.is_none() {
                let results = node.layer.region().into_iter().flat_map(|region| &region.results);
                node.inputs.iter().chain(results).for_each(|&input| all.fix(input));
            }
            all.of_nodes.push(channels);
        }
        for entry in &model.entries {
            let assigned = entry.assignments.iter().map(|it| it.1);
            entry.outputs.iter().map(|it| it.1).chain(assigned).for_each(|value| all.fix(value));
        }
        all
    }

    pub(super) fn root(&self, mut group: usize) -> usize {
        while self.parents[group] != group {
            group = self.parents[group];
        }
        group
    }

    /// The weights that make each group that is not fixed.
    pub(super) fn makers(&self) -> BTreeMap<usize, Vec<&'m str>> {
        let mut makers = BTreeMap::<usize, Vec<&str>>::new();
        for (group, weight) in self.weights.iter().enumerate() {
            makers.entry(self.root(group)).or_default().extend(weight);
        }
        for group in (0..self.sizes.len()).filter(|&group| self.is_fixed[group]) {
            makers.remove(&self.root(group));
        }
        makers
    }

    fn add(&mut self, size: usize, weight: Option<&'m str>) -> Vec<Run> {
        let group = self.sizes.len();
        self.sizes.push(size);
        self.weights.push(weight);
        self.parents.push(group);
        self.is_fixed.push(weight.is_none());
        vec![Run { group, each: 1 }]
    }

    fn channels(&self, value: Value) -> Option<Channels> {
        self.of_nodes[value.node.0].clone()
    }

    fn along(&self, value: Value, axis: usize) -> Option<Vec<Run>> {
        self.channels(value).filter(|it| it.0 == axis).map(|it| it.1)
    }

    fn fix(&mut self, value: Value) {
        self.channels(value)
            .into_iter()
            .flat_map(|it| it.1)
            .for_each(|run| self.is_fixed[run.group] = true);
    }

    fn shape(&self, value: Value) -> &'m [Dim] {
        &self.model.type_of(value).shape
    }

    /// The names of these inputs, if each is state that nothing else reads or overwrites.
    fn own_state(&self, inputs: &[Value]) -> Option<Vec<&'m str>> {
        let own = |&input: &Value| {
            let id =
                self.model.state_of(input).filter(|_| self.readers[input.node.0].len() == 1)?;
            let mut assigned = self.model.entries.iter().flat_map(|entry| &entry.assignments);
            assigned.all(|it| it.0 != id).then_some(&*self.model.state[id.0].name)
        };
        inputs.iter().map(own).collect()
    }

    fn note_cut(&mut self, state: &'m str, axis: usize, runs: &[Run], counts: bool) {
        let is_parameter = self
            .model
            .state
            .iter()
            .any(|it| it.name == state && matches!(it.role, Role::Parameter { .. }));
        self.cuts.push(Cut { state, axis, runs: runs.to_vec(), is_learnt: counts && is_parameter });
    }

    /// The channels of a node's output. With `None`, those of its inputs must be fixed.
    fn follow(&mut self, node: &'m Node) -> Option<Channels> {
        let (&x, output) = (node.inputs.first()?, &node.outputs[0].shape);
        match &node.layer {
            Layer::Linear => self.product(node, output.len() - 1),
            Layer::Conv2d(_) if self.shape(x)[1] == self.shape(node.inputs[1])[1] => {
                self.product(node, 1)
            }
            Layer::Conv2d(_)
                if self.shape(x)[1] == output[1] && self.shape(node.inputs[1])[1] == 1.into() =>
            {
                self.by_channel(node)
            }
            Layer::BatchNorm { .. } => self.by_channel(node),
            Layer::MaxPool2d(_) | Layer::AvgPool2d(_) => Some((1, self.along(x, 1)?)),
            Layer::Unary(_)
            | Layer::Clip { .. }
            | Layer::LeakyRelu { .. }
            | Layer::Dropout { .. }
            | Layer::Detach
            | Layer::CheapGradient(_) => self.channels(x),
            Layer::Binary(_) => self.joined(&node.inputs, output),
            Layer::StochasticDepth { branch, .. } => self.joined(&[x, branch.results[0]], output),
            Layer::Reduce { axes, .. } => self.reduced(x, axes),
            &Layer::Maximum { axis } => self.reduced(x, &[axis]),
            Layer::Permute(order) => {
                let (axis, runs) = self.channels(x)?;
                Some((order.iter().position(|&it| it == axis)?, runs))
            }
            Layer::Pad { widths, .. } => self.channels(x).filter(|it| widths[it.0] == [0, 0]),
            Layer::Slice { axis, .. } => self.channels(x).filter(|it| it.0 != *axis),
            Layer::Reshape(shape) => self.reshaped(x, shape),
            &Layer::Concat { axis } => {
                let mut runs = Vec::new();
                for &part in &node.inputs {
                    runs.extend(self.along(part, axis).unwrap_or_else(|| {
                        self.fix(part);
                        self.add(self.shape(part)[axis].factor(), None)
                    }));
                }
                Some((axis, runs))
            }
            _ => None,
        }
    }

    fn product(&mut self, node: &'m Node, axis: usize) -> Option<Channels> {
        let state = self.own_state(&node.inputs[1..])?;
        match self.along(node.inputs[0], axis) {
            Some(runs) => self.note_cut(state[0], 1, &runs, true),
            None => self.fix(node.inputs[0]),
        }
        let runs = self.add(node.outputs[0].shape[axis].factor(), Some(state[0]));
        state.iter().enumerate().for_each(|(at, name)| self.note_cut(name, 0, &runs, at == 0));
        Some((axis, runs))
    }

    fn by_channel(&mut self, node: &'m Node) -> Option<Channels> {
        let (runs, state) = (self.along(node.inputs[0], 1)?, self.own_state(&node.inputs[1..])?);
        state.iter().enumerate().for_each(|(at, name)| self.note_cut(name, 0, &runs, at == 0));
        Some((1, runs))
    }

    /// Of values that are broadcast together.
    fn joined(&mut self, values: &[Value], output: &[Dim]) -> Option<Channels> {
        let lifted = |value: Value| output.len() - self.shape(value).len();
        let (axis, runs) = values
            .iter()
            .find_map(|&it| self.channels(it).map(|(axis, runs)| (axis + lifted(it), runs)))?;
        let (mut pairs, mut unaffected) = (Vec::new(), Vec::new());
        for &value in values {
            match axis.checked_sub(lifted(value)).filter(|&own| self.shape(value)[own] != 1.into())
            {
                Some(own) => pairs.extend(
                    self.along(value, own)
                        .filter(|it| it.len() == runs.len())?
                        .into_iter()
                        .zip(&runs),
                ),
                None => unaffected.push(value),
            }
        }
        let is_alike =
            |(a, b): &(Run, &Run)| (a.each, self.sizes[a.group]) == (b.each, self.sizes[b.group]);
        let width: usize = runs.iter().map(|run| run.each * self.sizes[run.group]).sum();
        (pairs.iter().all(is_alike) && output[axis] == width.into()).then_some(())?;
        unaffected.into_iter().for_each(|value| self.fix(value));
        for (a, b) in pairs {
            let roots = [a.group, b.group].map(|group| self.root(group));
            self.parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
        }
        Some((axis, runs))
    }

    fn reduced(&self, x: Value, axes: &[usize]) -> Option<Channels> {
        let (axis, runs) = self.channels(x).filter(|it| !axes.contains(&it.0))?;
        Some((axis - axes.iter().filter(|&&it| it < axis).count(), runs))
    }

    /// The axis must begin one of the new shape, and lie whole within it.
    fn reshaped(&self, x: Value, shape: &[Dim]) -> Option<Channels> {
        let ((axis, runs), old) = (self.channels(x)?, self.shape(x));
        let before = Dim::product(&old[..axis]);
        let own = (0..shape.len()).rfind(|&at| Dim::product(&shape[..at]) == before)?;
        let size = shape[own].fixed().filter(|size| size.is_multiple_of(old[axis].factor()))?;
        let stretch = |run: Run| Run { each: run.each * (size / old[axis].factor()), ..run };
        Some((own, runs.into_iter().map(stretch).collect()))
    }
}
