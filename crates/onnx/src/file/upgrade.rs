//! Takes a file to opset 13, the first in which each channel of a weight can have its own scale.

use prost::Message;

use super::OnnxFile;
use crate::element::Element;
use crate::export::writer::int;
use crate::proto::{self, is_standard};

const OPSET: i64 = 13;
/// Attributes that became a second input.
const MOVED: [(&str, &str); 4] =
    [("Squeeze", "axes"), ("Unsqueeze", "axes"), ("ReduceSum", "axes"), ("Split", "split")];

impl OnnxFile {
    /// `None` if it needs no upgrade. A softmax is taken to be of the last axis, and other changes
    /// between the opsets are not made, so the caller must see that both import as the same model.
    pub fn upgraded(&self) -> Option<Result<Self, String>> {
        let mut model = self.model.clone();
        model.opsets.iter_mut().find(|it| is_standard(&it.domain) && it.version < OPSET)?.version =
            OPSET;
        let graph = model.graph.as_mut()?;
        for (number, node) in graph.nodes.iter_mut().enumerate() {
            let moved =
                node.attributes.iter().position(|it| MOVED.contains(&(&node.operator, &it.name)));
            if let Some(attribute) = moved.map(|at| node.attributes.remove(at)) {
                let (name, dims) = (
                    format!("upgraded{number}.{}", attribute.name),
                    vec![attribute.ints.len() as i64],
                );
                node.inputs.push(name.clone());
                graph.initializers.push(proto::Tensor {
                    name,
                    dims,
                    element: Element::INT64.0,
                    int64s: attribute.ints,
                    ..proto::Tensor::default()
                });
            }
            match &*node.operator {
                "Softmax" | "LogSoftmax" => node.attributes = vec![int("axis", -1)],
                "Dropout" => node.attributes.retain(|attribute| attribute.name != "ratio"),
                _ => {}
            }
        }
        Some(Self::parse(self.path.clone(), model.encode_to_vec().into()))
    }
}
