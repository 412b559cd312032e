//! An entry point of a model as an ONNX file.
//!
//! Its initializers are the model's state, under the same names and unchanged. Where an operator wants another
//! order, nodes rearrange them, which runtimes do once as they load.

mod layers;
mod loops;
pub(crate) mod rounding;
pub(crate) mod writer;

use std::collections::BTreeMap;

use fathomer_model::{Entry, Layer, Model, Type, Value};
use fathomer_tensor::Tensors;
use prost::Message;
use prost::bytes::Bytes;

use crate::element::Element;
use crate::file::MAX_BYTES;
use crate::proto::{self, Pair, Size};
pub(crate) use loops::gate_order;
use writer::Writer;

/// The first with layer normalisation.
const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot export `{place}` to ONNX: {cause}")]
pub struct ExportError {
    place: String,
    cause: &'static str,
}

#[derive(Clone, Copy)]
pub enum Storage<'a> {
    Inside,
    /// In a file of this name, which `fathomer_tensor::save` writes from the same weights.
    Beside(&'a str),
}

/// The check's variants add to the inputs and outputs, and change no layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Plain,
    /// Each random layer's draw is the input `draw/PATH`. With `layers`, each named layer gives `layer/PATH`.
    Supplied {
        layers: bool,
    },
    /// Each random layer gives `draw/PATH`.
    Drawing,
}

impl Storage<'_> {
    /// Whether one file has room for these, and for the graph.
    pub fn fits_inside(weights: &Tensors) -> bool {
        weights.values().map(|tensor| tensor.bytes().len() as u64).sum::<u64>()
            < MAX_BYTES - (64 << 20)
    }
}

pub fn export(
    model: &Model,
    entry: &Entry,
    weights: &Tensors,
    storage: Storage<'_>,
    variant: Variant,
) -> Result<Vec<u8>, ExportError> {
    if entry.trains() || !entry.assignments.is_empty() {
        return Err(ExportError {
            place: entry.name.clone(),
            cause: "a file only infers, and changes no state",
        });
    }
    let mut writer = Writer::new(model, entry, variant);
    writer.steps(&model.body)?;
    let mut graph = proto::Graph { name: model.name.clone(), ..proto::Graph::default() };
    graph.inputs.extend(model.inputs(entry).into_iter().map(|(name, ty)| declared(name, ty)));
    let mut outputs: Vec<(String, Value)> = entry.outputs.clone();
    if variant == (Variant::Supplied { layers: true }) {
        outputs.extend(
            model
                .named_layers(entry)
                .into_iter()
                .map(|(path, value)| (format!("layer/{path}"), value)),
        );
    }
    for (path, value) in model
        .named_layers(entry)
        .into_iter()
        .filter(|(_, value)| model.node(value.node).layer == Layer::NormalLike)
    {
        match variant {
            Variant::Plain => {}
            Variant::Supplied { .. } => {
                graph.inputs.push(declared(&format!("draw/{path}"), model.type_of(value)))
            }
            Variant::Drawing => outputs.push((format!("draw/{path}"), value)),
        }
    }
    for (name, value) in outputs {
        // A name stands for one value, so an output that replaces an input needs another.
        let is_taken =
            graph.inputs.iter().any(|input| input.name == name) || weights.contains_key(&name);
        let name = if is_taken { format!("output/{name}") } else { name };
        writer.rename(value, &name);
        graph.outputs.push(declared(&name, model.type_of(value)));
    }
    let offsets = match storage {
        Storage::Inside => BTreeMap::new(),
        Storage::Beside(_) => fathomer_tensor::offsets(weights),
    };
    for state in model
        .nodes_of(entry)
        .into_iter()
        .filter_map(|node| model.state_of(Value { node, index: 0 }))
    {
        let name = &model.state[state.0].name;
        let tensor = weights
            .get(name)
            .ok_or_else(|| ExportError { place: name.clone(), cause: "the weights lack it" })?;
        let dims = tensor.shape().iter().map(|&size| size as i64).collect();
        let mut stored = proto::Tensor {
            name: name.clone(),
            element: Element::FLOAT.0,
            dims,
            ..proto::Tensor::default()
        };
        match storage {
            Storage::Inside => stored.raw = Bytes::copy_from_slice(tensor.bytes()),
            Storage::Beside(file) => {
                let pairs = [
                    ("location", file.to_owned()),
                    ("offset", offsets[name].to_string()),
                    ("length", tensor.bytes().len().to_string()),
                ];
                (stored.external, stored.is_external) =
                    (pairs.map(|(key, value)| Pair { key: key.to_owned(), value }).into(), true);
            }
        }
        graph.initializers.push(stored);
    }
    graph.nodes = writer.finish();
    let opsets = vec![proto::Opset { domain: String::new(), version: OPSET }];
    Ok(proto::Model {
        ir_version: IR_VERSION,
        producer_name: "fathomer".to_owned(),
        graph: Some(graph),
        opsets,
        ..proto::Model::default()
    }
    .encode_to_vec())
}

pub(crate) fn declared(name: &str, ty: &Type) -> proto::ValueInfo {
    let size = |dim: &fathomer_model::Dim| {
        dim.fixed().map_or_else(|| Size::Named(dim.to_string()), |size| Size::Fixed(size as i64))
    };
    let dims = ty.shape.iter().map(|dim| proto::Dimension { size: Some(size(dim)) }).collect();
    let tensor = proto::TensorType {
        element: Element::from(ty.dtype).0,
        shape: Some(proto::Shape { dims }),
    };
    proto::ValueInfo { name: name.to_owned(), ty: Some(proto::Type { tensor: Some(tensor) }) }
}
