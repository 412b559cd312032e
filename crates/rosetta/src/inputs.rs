//! What made-up inputs an exported program can try itself on.

use std::ops::Range;

use fathomer_model::{BATCH, Dim, Layer, Model, NodeId, Value};

const ROWS: usize = 8;
const OTHER_SIZE: usize = 16;

pub fn size(dim: &Dim) -> usize {
    let size = |symbol: &String| if symbol == BATCH { ROWS } else { OTHER_SIZE };
    dim.symbols().iter().map(size).fold(dim.factor(), usize::saturating_mul)
}

/// The values of an integer input that the layers which read it can take.
pub fn integers(model: &Model, input: NodeId) -> Range<usize> {
    let input = Value { node: input, index: 0 };
    let extent = |value: Value, axis: usize| size(&model.type_of(value).shape[axis]);
    let readers = model.nodes.iter().filter(|node| node.inputs.contains(&input));
    let ranges = readers.filter_map(|node| {
        let is_last = node.inputs.last() == Some(&input);
        match &node.layer {
            Layer::Embedding { .. } => Some(0..extent(node.inputs[1], 0)),
            Layer::CrossEntropy(_) => Some(0..extent(node.inputs[0], 1)),
            Layer::Recurrent(_) => Some(1..extent(node.inputs[0], 1) + 1),
            Layer::Scan(scan) if scan.has_lengths && is_last => {
                Some(1..extent(node.inputs[scan.carried], 1) + 1)
            }
            _ => None,
        }
    });
    ranges.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end)).unwrap_or(0..2)
}
