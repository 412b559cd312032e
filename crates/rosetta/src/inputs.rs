//! What made-up inputs an exported program can try itself on.

use std::ops::Range;

use fathomer_model::{BATCH, Dim, Layer, Model, NodeId, Value};

const ROWS: usize = 8;
const OTHER_SIZE: usize = 16;

pub fn size(dim: &Dim) -> usize {
    let size = |symbol: &String| if symbol == BATCH { ROWS } else { OTHER_SIZE };
    dim.symbols().iter().map(size).fold(dim.factor(), usize::saturating_mul)
}

/// Values of an integer input that the layers which read it can take. Rows are of full length.
pub fn integers(model: &Model, input: NodeId) -> Range<usize> {
    allowed(model, Value { node: input, index: 0 }).unwrap_or(0..2)
}

fn allowed(model: &Model, value: Value) -> Option<Range<usize>> {
    let extent = |value: Value, axis: usize| size(&model.type_of(value).shape[axis]);
    let only = |number: usize| Some(number..number + 1);
    let ranges = model.nodes.iter().enumerate().filter_map(|(index, node)| {
        let place = node.inputs.iter().position(|input| *input == value)?;
        let (inputs, is_last) = (&node.inputs, place + 1 == node.inputs.len());
        match (&node.layer, place) {
            (Layer::Reshape(_), _) => allowed(model, Value { node: NodeId(index), index: 0 }),
            (Layer::Embedding { .. }, _) => Some(0..extent(inputs[1], 0)),
            (Layer::CrossEntropy { .. }, _) => Some(0..extent(inputs[0], 1)),
            (Layer::Recurrent(_), _) | (Layer::Ctc, 1) => only(extent(inputs[0], 1)),
            (Layer::Ctc, 2) => Some(1..extent(inputs[0], 2)),
            // A label that is repeated takes two frames.
            (Layer::Ctc, _) => only(extent(inputs[2], 1).min(extent(inputs[0], 1) / 2)),
            (Layer::Scan(scan), _) if scan.has_lengths && is_last => {
                only(extent(inputs[scan.carried], 1))
            }
            _ => None,
        }
    });
    // Of lengths that must suit several sequences, the shortest does.
    ranges.reduce(|a, b| {
        let end = a.end.min(b.end);
        a.start.max(b.start).min(end.saturating_sub(1))..end
    })
}
