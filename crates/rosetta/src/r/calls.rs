//! The R call that computes each layer.

use std::collections::BTreeSet;
use std::fmt::Display;

use fathomer_model::{
    Binary, Cell, Layer, Model, NodeId, Recurrent, Reduction, Unary, Value, Window,
};

use crate::ExportError;
use crate::code::{float, string};
use crate::outline::first_output;

/// lintr's, less the room for ` |>`.
const WIDTH: usize = 77;

#[derive(Clone, PartialEq)]
pub struct Argument {
    pub hint: String,
    pub value: String,
    pub is_named: bool,
    pub default: Option<&'static str>,
}

#[derive(Clone, PartialEq)]
pub struct Call {
    pub function: String,
    /// The layer's or the block's.
    pub name: Option<String>,
    pub arguments: Vec<Argument>,
}

/// A call, on the tensors that are piped into it.
#[derive(Clone)]
pub struct Piped {
    pub call: Call,
    pub inputs: Vec<Value>,
    pub output: Value,
}

impl Call {
    pub fn new(function: &str) -> Self {
        Self { function: function.to_owned(), name: None, arguments: Vec::new() }
    }

    pub fn positional(mut self, hint: &str, value: impl Display) -> Self {
        self.arguments.push(Argument {
            hint: hint.to_owned(),
            value: value.to_string(),
            is_named: false,
            default: None,
        });
        self
    }

    pub fn optional(mut self, hint: &str, value: impl Display, default: &'static str) -> Self {
        self.arguments.push(Argument {
            hint: hint.to_owned(),
            value: value.to_string(),
            is_named: true,
            default: Some(default),
        });
        self
    }

    /// Within a block, names follow the block's own.
    pub fn source(&self, indent: usize, is_in_block: bool) -> String {
        let name = self
            .name
            .as_ref()
            .map(|name| string(name).flat())
            .map(|name| if is_in_block { format!("c(name, {name})") } else { name });
        let shown = self.arguments.iter().filter(|it| it.default != Some(&it.value));
        let all = Vec::from_iter(name.into_iter().chain(shown.map(|it| {
            if it.is_named { format!("{} = {}", it.hint, it.value) } else { it.value.clone() }
        })));
        let (line, margin) = (format!("{}({})", self.function, all.join(", ")), " ".repeat(indent));
        if indent + line.len() <= WIDTH {
            line
        } else {
            format!(
                "{}(\n{margin}  {}\n{margin})",
                self.function,
                all.join(&format!(",\n{margin}  "))
            )
        }
    }
}

/// In running order.
fn needed(model: &Model, outputs: &[(String, Value)]) -> Vec<NodeId> {
    let mut wanted = BTreeSet::from_iter(outputs.iter().map(|(_, value)| value.node));
    for id in model.body.iter().rev() {
        if wanted.contains(id) {
            wanted.extend(model.node(*id).inputs.iter().map(|input| input.node));
        }
    }
    model.body.iter().copied().filter(|id| wanted.contains(id)).collect()
}

pub fn only_input<'m>(
    model: &'m Model,
    outputs: &[(String, Value)],
) -> Option<[(&'m str, Value); 1]> {
    let input = |id| {
        if let Layer::Input(name) = &model.node(id).layer {
            Some((name.as_str(), first_output(id)))
        } else {
            None
        }
    };
    Vec::from_iter(needed(model, outputs).into_iter().filter_map(input)).try_into().ok()
}

pub fn of(model: &Model, outputs: &[(String, Value)]) -> Result<Vec<Piped>, ExportError> {
    let nodes = needed(model, outputs);
    let read = BTreeSet::from_iter(
        nodes
            .iter()
            .flat_map(|&id| model.node(id).inputs.clone())
            .chain(outputs.iter().map(|(_, value)| *value)),
    );
    let piped = |id: NodeId| {
        let node = model.node(id);
        let (state, inputs): (Vec<Value>, Vec<Value>) =
            node.inputs.iter().partition(|&&input| model.state_of(input).is_some());
        let owns_state = state.iter().filter_map(|&it| model.state_of(it)).all(|it| {
            model.state[it.0]
                .name
                .strip_prefix(&node.path())
                .is_some_and(|part| part.starts_with('.'))
        });
        // A GRU gives its last state alone.
        let output =
            Value { node: id, index: usize::from(matches!(node.layer, Layer::Recurrent(_))) };
        let is_plain = (state.is_empty() || owns_state && node.name.is_some())
            && node.repeats.is_none()
            && read.iter().all(|it| it.node != id || *it == output);
        let call = call(model, id).filter(|_| is_plain).ok_or_else(|| {
            ExportError::at(model, id, "the R export has only the layers of the `rosetta` suite")
        })?;
        Ok(Piped {
            call: Call { name: node.name.as_ref().map(|_| node.path()), ..call },
            inputs,
            output,
        })
    };
    nodes
        .iter()
        .copied()
        .filter(|&id| !matches!(model.node(id).layer, Layer::Input(_) | Layer::State(_)))
        .map(piped)
        .collect()
}

fn call(model: &Model, id: NodeId) -> Option<Call> {
    let node = model.node(id);
    let (from, to) = (&model.type_of(*node.inputs.first()?).shape, &node.outputs[0].shape);
    let (width, has_bias) =
        (to.last()?.factor(), if node.inputs.len() > 2 { "TRUE" } else { "FALSE" });
    Some(match &node.layer {
        Layer::Linear => {
            Call::new("layers$dense").positional("units", width).optional("bias", has_bias, "TRUE")
        }
        Layer::Conv2d(window) if model.type_of(node.inputs[1]).shape[1] == from[3] => {
            let [size, stride, padding] = square(window)?;
            let call = Call::new("layers$conv")
                .positional("filters", width)
                .positional("size", size)
                .optional("stride", stride, "1");
            (size % 2 == 1 && padding == size / 2)
                .then_some(call.optional("bias", has_bias, "TRUE"))?
        }
        Layer::BatchNorm { epsilon: 1e-5, momentum: 0.1 } if to.len() == 4 => {
            Call::new("layers$batch_norm")
        }
        Layer::Embedding { padding: None } => Call::new("layers$embedding")
            .positional("rows", model.type_of(node.inputs[1]).shape[0].factor())
            .positional("width", width),
        Layer::Recurrent(Recurrent {
            cell: Cell::Gru,
            bidirectional: false,
            has_lengths: false,
        }) => Call::new("layers$gru").positional("width", width),
        Layer::Dropout { rate } if node.name.is_some() => {
            Call::new("layers$dropout").positional("rate", float(rate))
        }
        Layer::MaxPool2d(window) => {
            let [size, stride, padding] = square(window)?;
            let is_never_negative =
                model.node(node.inputs[0].node).layer == Layer::Unary(Unary::Relu);
            let call =
                Call::new("layers$max_pool").positional("size", size).positional("stride", stride);
            (padding == 0 || is_never_negative).then_some(call.optional("padding", padding, "0"))?
        }
        Layer::AvgPool2d(window) if *window == Window::tiles(window.size[0]) => {
            Call::new("layer_average_pooling_2d").positional("size", window.size[0])
        }
        Layer::Reduce { reduction: Reduction::Mean, axes }
            if from.len() == 4 && axes[..] == [1, 2] =>
        {
            Call::new("layer_global_average_pooling_2d")
        }
        Layer::Unary(Unary::Relu) => Call::new("layer_activation_relu"),
        Layer::Binary(Binary::Add)
            if node.inputs.iter().all(|&input| model.type_of(input).shape == *to) =>
        {
            Call::new("layer_add")
        }
        Layer::Concat { axis } if axis + 1 == to.len() => Call::new("layer_concatenate"),
        Layer::Reshape(_) if to.len() == 2 && to[0] == from[0] => Call::new("layer_flatten"),
        Layer::Permute(order) if order[..] == [0, 2, 3, 1] => Call::new("layers$channels_last"),
        Layer::Permute(order) if order[..] == [0, 3, 1, 2] => Call::new("layers$channels_first"),
        _ => return None,
    })
}

/// Its size, stride and padding.
fn square(window: &Window) -> Option<[usize; 3]> {
    let pairs = [window.size, window.stride, window.padding];
    (window.dilation == [1; 2] && pairs.iter().all(|[rows, columns]| rows == columns))
        .then(|| pairs.map(|[rows, _]| rows))
}
