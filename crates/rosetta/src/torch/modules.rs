//! The module that holds each named layer.

use fathomer_model::{Cell, Layer, NodeId, Window};

use super::Program;
use super::recurrent::batch_first;
use crate::ExportError;
use crate::code::*;

impl Program<'_> {
    /// How a convolution's window moves, and its groups.
    pub(super) fn sliding(&self, id: NodeId, window: &Window) -> [Expr; 4] {
        let node = self.model.node(id);
        let channels = |input: usize| self.model.type_of(node.inputs[input]).shape[1].factor();
        let groups = if let Layer::Conv2d(_) = node.layer { channels(0) / channels(1) } else { 1 };
        [
            optional("stride", pair("stride", window.stride), "1"),
            optional("padding", pair("padding", window.padding), "0"),
            optional("dilation", pair("dilation", window.dilation), "1"),
            optional("groups", size("groups", groups), "1"),
        ]
    }

    pub(super) fn module(&self, id: NodeId) -> Result<Expr, ExportError> {
        let node = self.model.node(id);
        let weight = node.inputs.get(1).and_then(|&weight| self.state_of(weight));
        let shape = weight.map_or(&[][..], |(_, state)| &state.shape);
        let bias = || optional("bias", size("bias", boolean(node.inputs.len() > 2)), "True");
        Ok(match (&node.layer, shape) {
            (Layer::Linear, [out, features]) => call(
                "nn.Linear",
                [size("in_features", features), size("out_features", out), bias()],
            ),
            (Layer::Conv2d(window) | Layer::ConvTranspose2d(window), [..]) => {
                let class = if let Layer::Conv2d(_) = node.layer {
                    "nn.Conv2d"
                } else {
                    "nn.ConvTranspose2d"
                };
                let sizes = [
                    size("in_channels", &self.model.type_of(node.inputs[0]).shape[1]),
                    size("out_channels", &node.outputs[0].shape[1]),
                    keyword("kernel_size", pair("kernel_size", window.size)),
                ];
                call(class, sizes.into_iter().chain(self.sliding(id, window)).chain([bias()]))
            }
            (Layer::BatchNorm { epsilon, momentum }, [channels]) => {
                let class = match node.outputs[0].rank() {
                    2 | 3 => "nn.BatchNorm1d",
                    4 => "nn.BatchNorm2d",
                    5 => "nn.BatchNorm3d",
                    _ => return Err(ExportError::at(self.model, id, "it has over five axes")),
                };
                let epsilon = optional("eps", size("eps", float(epsilon)), "1e-5");
                let momentum = optional("momentum", size("momentum", float(momentum)), "0.1");
                call(class, [size("channels", channels), epsilon, momentum])
            }
            (Layer::LayerNorm { epsilon }, [width]) => {
                let epsilon = optional("eps", size("eps", float(epsilon)), "1e-5");
                call("nn.LayerNorm", [size("width", width), epsilon])
            }
            (Layer::Embedding { padding }, [rows, width]) => call(
                "nn.Embedding",
                [size("vocabulary", rows), size("width", width), padding_row(*padding)],
            ),
            (Layer::Recurrent(recurrent), [rows, features]) => {
                let class = match recurrent.cell {
                    Cell::Gru => "nn.GRU",
                    Cell::Lstm => "nn.LSTM",
                    Cell::Tanh => "nn.RNN",
                };
                let arguments = [
                    size("input_size", features),
                    size("hidden_size", rows / recurrent.cell.gates()),
                    batch_first(),
                    optional("bidirectional", text(boolean(recurrent.bidirectional)), "False"),
                ];
                call(class, arguments)
            }
            (Layer::LstmCell, [rows, features]) => {
                let width = size("hidden_size", rows / Cell::Lstm.gates());
                call("nn.LSTMCell", [size("input_size", features), width])
            }
            (Layer::Dropout { rate }, _) => call("nn.Dropout", [size("dropout_rate", float(rate))]),
            _ => return Err(ExportError::at(self.model, id, "PyTorch has no module for it")),
        })
    }
}

pub fn padding_row(row: Option<usize>) -> Expr {
    let row = row.map_or("None".to_owned(), |row| row.to_string());
    optional("padding_idx", size("padding_idx", row), "None")
}
