//! Rewrites a model for frameworks that compute on images with the channels last.
//!
//! In the result, layers of images take and give `[batch, height, width, channels]`, so it is for emitters alone.
//! Inputs, outputs and weights keep their order.

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{DType, Layer, Model, Node, NodeId, Region, Type, Value};

use crate::outline::first_output;

const TO_LAST: [usize; 4] = [0, 2, 3, 1];
/// Also where each axis has gone.
const TO_FIRST: [usize; 4] = [0, 3, 1, 2];

struct Rewriter<'m> {
    old: &'m Model,
    nodes: Vec<Node>,
    /// For each old node so far.
    moved: Vec<NodeId>,
    last: BTreeSet<Value>,
    /// Images in the other order, made where they begin.
    twins: BTreeMap<Value, Value>,
    /// The old node whose region holds each old node.
    owners: BTreeMap<NodeId, NodeId>,
    /// The new nodes of each region, and of the body.
    lists: BTreeMap<Option<NodeId>, Vec<NodeId>>,
}

/// Also gives the named layers whose outputs have their channels last.
pub fn channels_last(model: &Model) -> (Model, Vec<String>) {
    let regions = model
        .nodes
        .iter()
        .enumerate()
        .filter_map(|(owner, node)| Some((NodeId(owner), node.layer.region()?)));
    let owners = regions
        .flat_map(|(owner, region)| region.nodes.iter().map(move |&id| (id, owner)))
        .collect();
    let (nodes, moved, last, twins, lists) = Default::default();
    let mut rewriter = Rewriter { old: model, nodes, moved, last, twins, owners, lists };
    (0..model.nodes.len()).for_each(|id| rewriter.rewrite(NodeId(id)));
    let mut entries = model.entries.clone();
    for entry in &mut entries {
        let outputs = entry.outputs.iter_mut().map(|(_, value)| value);
        for value in outputs
            .chain(&mut entry.loss)
            .chain(entry.assignments.iter_mut().map(|(_, value)| value))
        {
            *value = rewriter.ordered(*value, false, None, &[]);
        }
    }
    let Rewriter { nodes, last, mut lists, .. } = rewriter;
    let named = last
        .iter()
        .map(|value| &nodes[value.node.0])
        .filter(|node| node.name.is_some())
        .map(Node::path)
        .collect();
    (
        Model { nodes, body: lists.remove(&None).unwrap_or_default(), entries, ..model.clone() },
        named,
    )
}

fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| items[axis].clone()).collect()
}

impl Rewriter<'_> {
    fn rewrite(&mut self, id: NodeId) {
        let (mut node, home) = (self.old.node(id).clone(), self.owners.get(&id).copied());
        let is_last = self.adapt(&mut node.layer, &node.inputs);
        let is_image_layer = takes_image(&node.layer);
        for (at, input) in node.inputs.iter_mut().enumerate() {
            let is_wanted =
                is_last && self.old.type_of(*input).rank() == 4 && (at == 0 || !is_image_layer);
            *input = self.ordered(*input, is_wanted, home, &node.scope);
        }
        match &mut node.layer {
            Layer::Scan(scan) => self.close(&mut scan.body, id, false, &node.scope),
            Layer::StochasticDepth { branch, .. } => self.close(branch, id, is_last, &node.scope),
            _ => {}
        }
        let gives_last =
            is_last && node.outputs[0].rank() == 4 && !matches!(node.layer, Layer::Permute(_));
        if gives_last {
            node.outputs[0].shape = permuted(&node.outputs[0].shape, &TO_LAST);
        }
        node.repeats = node.repeats.map(|first| self.moved[first.0]);
        let is_image = node.outputs[0].rank() == 4
            && node.outputs[0].dtype == DType::F32
            && !matches!(node.layer, Layer::State(_));
        let is_listed = node.layer != Layer::Argument;
        let begins =
            is_image && !gives_last && is_listed && home.is_none() && node.scope.is_empty();
        let made = self.push(node, is_listed.then_some(home));
        self.moved.push(made.node);
        self.last.extend(gives_last.then_some(made));
        // So that the first of several like blocks need not differ from the others.
        if begins {
            let twin = self.ordered(first_output(id), true, None, &[]);
            self.twins.insert(made, twin);
        }
    }

    /// Whether the layer takes its images with the channels last. If so, its axes are changed to suit.
    fn adapt(&self, layer: &mut Layer, inputs: &[Value]) -> bool {
        let rank = |input: &Value| self.old.type_of(*input).rank();
        if takes_image(layer) {
            return rank(&inputs[0]) == 4;
        }
        if !inputs.iter().any(|&input| self.last.contains(&self.counterpart(input)))
            || inputs.iter().any(|input| !matches!(rank(input), 0 | 4))
        {
            return false;
        }
        match layer {
            Layer::Concat { axis } | Layer::Slice { axis, .. } | Layer::Softmax { axis } => {
                *axis = TO_FIRST[*axis]
            }
            Layer::Permute(order) => order.iter_mut().for_each(|axis| *axis = TO_FIRST[*axis]),
            Layer::Pad { widths, .. } => *widths = permuted(widths, &TO_LAST),
            // What is left must be in the same order either way.
            Layer::Reduce { axes, .. } if axes.contains(&1) || axes.ends_with(&[2, 3]) => {
                axes.iter_mut().for_each(|axis| *axis = TO_FIRST[*axis]);
                axes.sort_unstable();
            }
            Layer::Unary(_)
            | Layer::Clip { .. }
            | Layer::LeakyRelu { .. }
            | Layer::Binary(_)
            | Layer::Where
            | Layer::Cast(_)
            | Layer::Detach => {}
            Layer::Dropout { .. } | Layer::NormalLike | Layer::StochasticDepth { .. } => {}
            _ => return false,
        }
        true
    }

    fn close(
        &mut self,
        region: &mut Region,
        owner: NodeId,
        is_last: bool,
        scope: &[fathomer_model::Block],
    ) {
        region.arguments.iter_mut().for_each(|argument| *argument = self.counterpart(*argument));
        region
            .results
            .iter_mut()
            .for_each(|result| *result = self.ordered(*result, is_last, Some(owner), scope));
        region.nodes = self.lists.remove(&Some(owner)).unwrap_or_default();
    }

    fn counterpart(&self, old: Value) -> Value {
        Value { node: self.moved[old.node.0], ..old }
    }

    /// An old value, in one order or the other.
    fn ordered(
        &mut self,
        old: Value,
        is_last: bool,
        home: Option<NodeId>,
        scope: &[fathomer_model::Block],
    ) -> Value {
        let value = self.counterpart(old);
        if self.last.contains(&value) == is_last {
            return value;
        }
        if let Some(&twin) = self.twins.get(&value) {
            return twin;
        }
        let (order, ty) = (
            if is_last { TO_LAST } else { TO_FIRST },
            &self.nodes[value.node.0].outputs[value.index],
        );
        let outputs = vec![Type::new(ty.dtype, permuted(&ty.shape, &order))];
        let layer = Layer::Permute(order.to_vec());
        self.push(
            Node {
                layer,
                inputs: vec![value],
                outputs,
                scope: scope.to_vec(),
                name: None,
                repeats: None,
                label: None,
            },
            Some(home),
        )
    }

    fn push(&mut self, node: Node, list: Option<Option<NodeId>>) -> Value {
        let id = NodeId(self.nodes.len());
        self.nodes.push(node);
        list.into_iter().for_each(|list| self.lists.entry(list).or_default().push(id));
        first_output(id)
    }
}

fn takes_image(layer: &Layer) -> bool {
    use Layer::*;
    matches!(
        layer,
        Conv2d(_)
            | ConvTranspose2d(_)
            | MaxPool2d(_)
            | AvgPool2d(_)
            | LocalResponseNorm(_)
            | BatchNorm { .. }
    )
}
