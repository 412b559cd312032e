//! `__init__`: the module that holds each named layer. First values come from the weights file.

use fathomer_model::{Cell, Layer, NodeId, Window};

use super::{Library, Program, Writer};
use crate::ExportError;
use crate::code::*;
use crate::outline::{BlockId, Member, first_output};
use crate::program::follow;

impl Program<'_> {
    pub(super) fn constructor(&self, block: BlockId) -> Result<Function, ExportError> {
        let mut writer = Writer::new(self, block, Function::new("__init__", "None"));
        writer.function.parameters.extend(self.rngs().map(|rngs| rngs.annotated("nnx.Rngs")));
        for field in &self.outline.blocks[block].fields {
            let made = |member: &Member| match *member {
                Member::Block(inner) => Ok(self.instance(inner).construction(self.rngs())),
                Member::Layer(id) => self.module(id),
                Member::State(id) | Member::Constant(id) => Ok(self.free_state(id)),
            };
            let mut made = field.members.iter().map(made).collect::<Result<Vec<_>, _>>()?;
            let value = if field.is_list {
                self.own.pick(call("nnx.List", [short_list(&made)]), short_list(&made))
            } else {
                made.remove(0)
            };
            writer.push(Statement::assign(
                follow(text("self"), &self.attributes.member(field.members[0])[..1]),
                value,
            ));
        }
        Ok(writer.function)
    }

    fn rngs(&self) -> Option<Expr> {
        self.own.pick(Some(text("rngs")), None)
    }

    fn free_state(&self, id: NodeId) -> Expr {
        let (_, state) = self.state_of(first_output(id)).expect("no constant is stored");
        let shape = tuple(state.shape.iter().map(|extent| size("size", extent)));
        self.own.pick(
            call("nnx.Param", [call("jnp.zeros", [shape.clone()])]),
            call("self.add_weight", [shape, string("zeros")]),
        )
    }

    /// How a convolution's window moves, and its groups, under the names that `layers.py` gives them.
    pub(super) fn sliding(
        &self,
        id: NodeId,
        window: &Window,
        [dilation, groups]: [&str; 2],
    ) -> [Expr; 4] {
        let node = self.model.node(id);
        let channels = self.model.type_of(node.inputs[0]).shape[self.channels_axis(id)].factor();
        let count = if let Layer::Conv2d(_) = node.layer {
            channels / self.model.type_of(node.inputs[1]).shape[1].factor()
        } else {
            1
        };
        [
            optional("strides", pair("stride", window.stride), "1"),
            keyword("padding", pair("padding", window.padding)),
            optional(dilation, pair("dilation", window.dilation), "1"),
            optional(groups, size("groups", count), "1"),
        ]
    }

    fn channels_axis(&self, id: NodeId) -> usize {
        if self.model.node(id).outputs[0].rank() == 4 && self.own.has_channels_last() {
            3
        } else {
            1
        }
    }

    fn module(&self, id: NodeId) -> Result<Expr, ExportError> {
        let (node, own) = (self.model.node(id), self.own);
        let shape = node
            .inputs
            .get(1)
            .and_then(|&weight| self.state_of(weight))
            .map_or(&[][..], |(_, state)| &state.shape);
        let bias = || optional("use_bias", size("bias", boolean(node.inputs.len() > 2)), "True");
        let epsilon = |epsilon: &f64| keyword("epsilon", size("eps", float(epsilon)));
        let (class, arguments) = match (&node.layer, shape) {
            (Layer::Linear, [out, features]) => (
                own.pick("nnx.Linear", "layers.Dense"),
                vec![size("in_features", features), size("out_features", out), bias()],
            ),
            (Layer::Conv2d(window) | Layer::ConvTranspose2d(window), [_, ..]) => {
                let class = if let Layer::Conv2d(_) = node.layer {
                    own.pick("nnx.Conv", "layers.Conv")
                } else {
                    "layers.ConvTranspose"
                };
                let [from, to] = [self.model.type_of(node.inputs[0]), &node.outputs[0]]
                    .map(|ty| &ty.shape[self.channels_axis(id)]);
                let sizes = [
                    size("in_channels", from),
                    size("out_channels", to),
                    tuple(window.size.map(|extent| size("kernel_size", extent))),
                ];
                let names = own
                    .pick(["kernel_dilation", "feature_group_count"], ["dilation_rate", "groups"]);
                (
                    class,
                    sizes
                        .into_iter()
                        .chain(self.sliding(id, window, names))
                        .chain([bias()])
                        .collect(),
                )
            }
            // Here momentum is the share that is kept.
            (&Layer::BatchNorm { epsilon: small, momentum }, [channels]) => {
                let axis =
                    if self.channels_axis(id) + 1 == node.outputs[0].rank() { -1 } else { 1 };
                let momentum = optional(
                    "momentum",
                    size("momentum", float(((1.0 - momentum) * 1e12).round() / 1e12)),
                    "0.9",
                );
                let epsilon = optional("epsilon", size("eps", float(small)), "1e-5");
                (
                    "layers.BatchNorm",
                    vec![
                        size("channels", channels),
                        optional("axis", text(axis), "-1"),
                        momentum,
                        epsilon,
                    ],
                )
            }
            (Layer::LayerNorm { epsilon: small }, [width]) => (
                own.pick("nnx.LayerNorm", "layers.LayerNorm"),
                vec![size("width", width), epsilon(small)],
            ),
            (Layer::Embedding { padding }, [rows, width]) => {
                let class = if own == Library::Jax && padding.is_none() {
                    "nnx.Embed"
                } else {
                    "layers.Embedding"
                };
                (
                    class,
                    [size("vocabulary", rows), size("width", width)]
                        .into_iter()
                        .chain(padding_row(*padding))
                        .collect(),
                )
            }
            (Layer::Recurrent(recurrent), [rows, features]) => {
                let class = match recurrent.cell {
                    Cell::Gru => "layers.GRU",
                    Cell::Lstm => "layers.LSTM",
                    Cell::Tanh => "layers.SimpleRNN",
                };
                let both =
                    optional("bidirectional", text(boolean(recurrent.bidirectional)), "False");
                (
                    class,
                    vec![
                        size("input_size", features),
                        size("hidden_size", rows / recurrent.cell.gates()),
                        both,
                    ],
                )
            }
            (Layer::LstmCell, [rows, features]) => (
                "layers.LSTMCell",
                vec![size("input_size", features), size("hidden_size", rows / Cell::Lstm.gates())],
            ),
            (Layer::Dropout { rate }, _) => (
                own.pick("nnx.Dropout", "keras.layers.Dropout"),
                vec![size("dropout_rate", float(rate))],
            ),
            (Layer::Attention { dropout, .. }, _) => {
                ("layers.Attention", vec![size("dropout_rate", float(dropout))])
            }
            (Layer::NormalLike, _) => ("layers.Noise", Vec::new()),
            (Layer::StochasticDepth { survival, .. }, _) => {
                ("layers.StochasticDepth", vec![size("survival", float(survival))])
            }
            _ => return Err(ExportError::at(self.model, id, "it has no module for it")),
        };
        Ok(call(class, arguments.into_iter().chain(self.rngs().map(|rngs| keyword("rngs", rngs)))))
    }
}

pub fn padding_row(row: Option<usize>) -> Option<Expr> {
    row.map(|row| keyword("padding", size("padding_idx", row)))
}
