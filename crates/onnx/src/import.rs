//! An ONNX graph, with its sizes bound, as a model.
//!
//! | Stage | Module | Makes |
//! |---|---|---|
//! | walk | `walk`, `operators` | a graph of layers with known shapes; constants are worked out only on demand |
//! | recognise | `recognise` | layer norms, activations and attention of their parts, as the walk reaches them |
//! | emit | `emit`, `names` | the model: what the outputs need, with constants as named state |

mod emit;
mod fold;
mod graph;
mod names;
mod node;
mod operators;
mod recognise;
mod value;
mod walk;

use std::collections::BTreeMap;

use fathomer_model::{Layer, Model};
use fathomer_tensor::{Tensor, Tensors};

use crate::data::Data;
use crate::element::Element;
use crate::{Initializer, OnnxFile};
use graph::{Graph, Id, Op};

/// The input of a classifier's training step.
pub const LABELS: &str = "labels";
/// A smaller tensor of floats is a setting, such as a resize's scales, unless a layer takes it as its own.
pub(crate) const LEAST_WEIGHTS: usize = 9;
const MAX_REASONS: usize = 40;

/// Its error completes "OPERATOR: …".
type Outcome<T> = Result<T, String>;

pub struct Request<'a> {
    pub name: &'a str,
    pub shapes: &'a BTreeMap<String, Vec<usize>>,
    /// Inputs that never change. A small one may decide a shape, and is then built in.
    pub steady: &'a Tensors,
    /// Adds a training step, for a classifier.
    pub trains: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the file cannot be imported: {}", .0.join("; "))]
pub struct Unsupported(pub Vec<String>);

impl From<String> for Unsupported {
    fn from(reason: String) -> Self {
        Self(vec![reason])
    }
}

pub struct Imported {
    pub model: Model,
    /// The model leaves these outputs out, as they have no elements.
    pub empty_outputs: BTreeMap<String, Vec<usize>>,
    /// The inputs whose values were built in.
    pub frozen: Vec<String>,
    /// Known if it trains.
    pub classes: Option<usize>,
    graph: Graph,
    /// What each piece of the model's state is worked out from.
    sources: Vec<(String, Id)>,
}

impl OnnxFile {
    /// Reads no weights.
    pub fn import(&self, request: &Request<'_>) -> Result<Imported, Unsupported> {
        let graph = Graph::new(self.folder(), request.steady, self.weights().0);
        let mut inputs = Vec::new();
        for input in self.inputs() {
            let made = graph.leaf(
                Op::Input(input.name.clone()),
                input.element,
                &request.shapes[&input.name],
            );
            inputs.push(made.map_err(|cause| format!("the input `{:.100}`: {cause}", input.name))?);
        }
        let outputs = walk::whole(self, &graph, &inputs).map_err(|mut reasons| {
            let more = reasons.len().saturating_sub(MAX_REASONS);
            reasons.splice(reasons.len() - more.., (more > 0).then(|| format!("and {more} more")));
            Unsupported(reasons)
        })?;
        let named: Vec<_> =
            self.graph().outputs.iter().map(|output| output.name.as_str()).zip(outputs).collect();
        let empty = named.iter().filter(|(_, value)| value.len() == 0);
        let empty_outputs =
            empty.map(|(name, value)| ((*name).to_owned(), value.shape())).collect();
        let emit::Emitted { model, sources, classes } = emit::model(&graph, &named, request)?;
        Ok(Imported { model, empty_outputs, frozen: graph.frozen(), classes, graph, sources })
    }
}

impl Imported {
    /// Whether its state holds more of one of the file's weights than there is.
    pub fn unties_weights(&self) -> bool {
        let mut taken = BTreeMap::<Id, usize>::new();
        self.sources
            .iter()
            .map(|(_, id)| self.graph.value(*id))
            .filter(|value| value.node().is_weight)
            .any(|value| {
                let all = taken.entry(value.origin().id).or_default();
                *all += value.len();
                *all > value.origin().len().max(value.len())
            })
    }

    /// Where the file keeps each piece of state that it keeps whole, in floats, and for that alone.
    pub fn initializers(&self, file: &OnnxFile) -> BTreeMap<String, Initializer> {
        let place = |mut value: value::Value<'_>| {
            let (shape, mut is_transposed) = (value.shape(), false);
            while let Some(layer) = value.node().layer() {
                is_transposed ^= match layer {
                    Layer::Permute(_) if shape.len() == 2 && value.rank() == 2 => true,
                    Layer::Reshape(_) if shape.len() != 2 => false,
                    _ => return None,
                };
                value = value.input(0);
            }
            let Op::Stored(tensor) = &value.node().op else { return None };
            let fits = shape.len() <= 2 || value.shape().first() == shape.first();
            let is_listed = file.graph().initializers.iter().any(|own| own.name == tensor.name);
            (fits && is_listed && value.element() == Element::FLOAT)
                .then(|| Initializer { name: tensor.name.clone(), is_transposed })
        };
        let mut uses = BTreeMap::<Id, usize>::new();
        self.sources
            .iter()
            .for_each(|(_, id)| *uses.entry(self.graph.value(*id).origin().id).or_default() += 1);
        let values = self.sources.iter().map(|(name, id)| (name, self.graph.value(*id)));
        values
            .filter(|it| uses[&it.1.origin().id] == 1)
            .filter_map(|(name, value)| Some((name.clone(), place(value)?)))
            .collect()
    }

    pub fn weights(&self) -> Result<Tensors, Unsupported> {
        let weight = |(name, id): &(String, Id)| {
            let value = self.graph.value(*id);
            let floats = match std::rc::Rc::unwrap_or_clone(value.weights()?) {
                Data::Floats(floats) => floats,
                other => other.numbers().map(|number| number as f32).collect(),
            };
            Ok((name.clone(), Tensor::f32(value.shape(), floats)))
        };
        self.sources.iter().map(weight).collect()
    }
}
