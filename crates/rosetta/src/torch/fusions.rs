//! Where PyTorch has one call for several nodes, or can work in place.
//!
//! A fused call is written at the last of its nodes. Nothing then reads the others, so they are dropped.

use fathomer_model::{Binary, Layer, Node, NodeId, Value};

use super::Program;
use super::Writer;
use super::layers::dim;
use crate::code::*;
use crate::outline::{Field, Member, first_output};
use crate::program::follow;

impl Program<'_> {
    /// The layers of a list, if each feeds only the next, as in `nn.Sequential`.
    pub(super) fn chain(&self, field: &Field) -> Option<Vec<NodeId>> {
        let layer = |member: &Member| match *member {
            Member::Layer(id) if self.model.node(id).outputs.len() == 1 => Some(id),
            _ => None,
        };
        let layers: Vec<NodeId> = field.members.iter().map(layer).collect::<Option<_>>()?;
        let feeds = |pair: &[NodeId]| {
            self.model.node(pair[1]).inputs[0] == first_output(pair[0])
                && self.outline.flow.is_consumed_by(first_output(pair[0]), pair[1])
        };
        (layers.len() > 1 && layers.windows(2).all(feeds)).then_some(layers)
    }
}

impl Writer<'_> {
    /// Writes a node in such a way if it can, and says whether it did.
    pub fn fuse(&mut self, id: NodeId) -> bool {
        if let Some(value) = self.sequential(id).or_else(|| self.biased(id)) {
            let target = self.declare(first_output(id));
            self.push(Statement::layer(target, value));
            return true;
        }
        self.add_in_place(id) || self.chunk(id)
    }

    /// Whether a value is a tensor of its own that neither another node nor the backward pass reads.
    pub fn may_overwrite(&self, value: Value, reader: NodeId) -> bool {
        self.sole_source(value, reader).is_some_and(|source| match source.layer {
            Layer::Conv2d(_) | Layer::BatchNorm { .. } => true,
            Layer::Binary(Binary::Add) if self.biased(value.node).is_none() => true,
            // With more axes the result is a view, which autograd is slow to overwrite.
            Layer::Linear | Layer::Binary(Binary::Add) => source.outputs[0].rank() == 2,
            _ => false,
        })
    }

    /// The node that made a value, if this function wrote it for `reader` alone.
    fn sole_source(&self, value: Value, reader: NodeId) -> Option<&Node> {
        let is_sole = self.notes.written.contains(&value.node)
            && self.program.outline.flow.is_consumed_by(value, reader);
        is_sole.then(|| self.program.model.node(value.node))
    }

    fn sequential(&self, id: NodeId) -> Option<Expr> {
        let mut fields = self.program.outline.blocks[self.block].fields.iter();
        let field = fields.find(|field| field.members.last() == Some(&Member::Layer(id)))?;
        let layers = self.program.chain(field)?;
        let list = &self.program.attributes.member(Member::Layer(id))[..1];
        let input = || self.value(self.program.model.node(layers[0]).inputs[0]);
        let is_here = layers.iter().all(|layer| self.notes.written.contains(layer));
        is_here.then(|| follow(text("self"), list).call([input()]))
    }

    fn biased(&self, id: NodeId) -> Option<Expr> {
        let (product, bias) = self.sum(id)?;
        let linear = self.sole_source(product, id)?;
        let width = linear.outputs[0].shape.last().cloned();
        let fits = (&linear.layer, &linear.name, linear.inputs.len()) == (&Layer::Linear, &None, 2)
            && self.program.model.type_of(bias).shape == width.as_slice();
        fits.then(|| call("F.linear", self.values(&[&linear.inputs[..], &[bias]].concat())))
    }

    /// As in a residual block, where a new tensor for the sum costs more than the addition.
    fn add_in_place(&mut self, id: NodeId) -> bool {
        let Some((branch, other)) = self.sum(id) else { return false };
        let model = self.program.model;
        let (sum, source) = (&model.node(id).outputs[0], &model.node(branch.node).layer);
        let fits = matches!(source, Layer::Conv2d(_) | Layer::BatchNorm { .. })
            && model.type_of(branch) == sum
            && self.may_overwrite(branch, id);
        if fits {
            let target = self.declare(first_output(id));
            self.push(Statement::assign(target.clone(), self.value(branch)));
            self.push(Statement::add_to(target, self.value(other)));
        }
        fits
    }

    /// Equal slices that cover an axis. Apart, each would have a gradient of the whole size.
    fn chunk(&mut self, id: NodeId) -> bool {
        let Program { model, outline, .. } = self.program;
        let Layer::Slice { axis, start, end, step: 1 } = model.node(id).layer else { return false };
        if self.bound.contains_key(&first_output(id)) {
            return true;
        }
        let (whole, width) = (model.node(id).inputs[0], end - start);
        let extent = model.type_of(whole).shape[axis].factor();
        let part = |start: usize| {
            outline.flow.readers(whole).iter().copied().find(|&other| {
                model.node(other).layer == Layer::Slice { axis, start, end: start + width, step: 1 }
                    && outline.flow.share_region(id, other)
            })
        };
        let parts: Option<Vec<NodeId>> = (0..extent).step_by(width).map(part).collect();
        let Some(parts) = parts.filter(|parts| parts.len() > 1 && parts.contains(&id)) else {
            return false;
        };
        let chunks = self.value(whole).method("chunk", [text(parts.len()), dim(axis)]);
        let target = tuple(parts.iter().map(|&part| self.declare(first_output(part))));
        self.push(Statement::assign(target, chunks));
        true
    }

    fn sum(&self, id: NodeId) -> Option<(Value, Value)> {
        let Node { layer, inputs, .. } = self.program.model.node(id);
        (*layer == Layer::Binary(Binary::Add)).then(|| (inputs[0], inputs[1]))
    }
}
