//! Sizes as code reads them, and the layers that only change a shape.

use fathomer_model::{Dim, NodeId};

use super::Writer;
use crate::code::*;
use crate::reshaping::{Reshaping, inferred_axis};

impl Writer<'_> {
    /// Constants need none, since buffers move with their module.
    pub fn device(&self, id: NodeId) -> Option<Expr> {
        let beside = self.program.outline.flow.witnesses(id).next()?;
        Some(keyword("device", self.value(beside).dot("device")))
    }

    pub fn reshape(&self, id: NodeId, x: Expr, shape: &[Dim]) -> Expr {
        let model = self.program.model;
        let from = &model.type_of(model.node(id).inputs[0]).shape;
        let sizes = |shape: &[Dim]| -> Vec<Expr> {
            let spell = |(axis, dim)| {
                if Some(axis) == inferred_axis(shape) { text(-1) } else { self.extent(id, dim) }
            };
            shape.iter().enumerate().map(spell).collect()
        };
        match Reshaping::between(from, shape) {
            Reshaping::Nothing => x,
            Reshaping::Flatten { first, last } => {
                let axes = [first].into_iter().chain((last + 1 < from.len()).then_some(last));
                x.method("flatten", axes.map(text))
            }
            Reshaping::Unflatten { axis, sizes: parts } => {
                x.method("unflatten", [text(axis), tuple(sizes(parts))])
            }
            Reshaping::Unsqueeze(axis) => x.method("unsqueeze", [text(axis)]),
            Reshaping::Squeeze(axis) => x.method("squeeze", [text(axis)]),
            Reshaping::General if shape.is_empty() => x.method("squeeze", []),
            Reshaping::General => x.method("reshape", sizes(shape)),
        }
    }
}
