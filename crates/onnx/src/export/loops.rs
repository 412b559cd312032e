//! Recurrent layers and loops.

use fathomer_model::{Cell, DType, Recurrent, Scan, Type};

use super::writer::{Writer, int, text};
use super::{ExportError, declared};
use crate::element::Element;
use crate::proto::{self, Attribute, kind};

/// For each of ONNX's gates, its place among the model's.
pub fn gate_order(cell: Cell) -> &'static [usize] {
    match cell {
        Cell::Gru => &[1, 0, 2],
        Cell::Lstm => &[0, 3, 1, 2],
        Cell::Tanh => &[0],
    }
}

impl Writer<'_> {
    pub fn recurrent(&self, layer: &Recurrent, x: &[&str], width: usize) -> Vec<String> {
        // Some of each direction's four tensors, one after the other.
        let stacked = |parts: &[usize]| {
            let direction = |at: usize| {
                let gates = parts.iter().flat_map(|part| {
                    gate_order(layer.cell)
                        .iter()
                        .map(move |gate| (x[1 + 4 * at + part], gate * width))
                });
                self.unsqueeze(
                    &self.concat(
                        &Vec::from_iter(gates.map(|(tensor, start)| {
                            self.slice(tensor, 0, [start, start + width, 1])
                        })),
                        0,
                    ),
                    &[0],
                )
            };
            self.concat(&Vec::from_iter((0..layer.directions()).map(direction)), 0)
        };
        let mut inputs =
            vec![self.permute(x[0], &[1, 0, 2]), stacked(&[0]), stacked(&[1]), stacked(&[2, 3])];
        inputs.extend(layer.has_lengths.then(|| self.cast(x[x.len() - 1], Element::INT32)));
        let mut attributes = vec![
            int("hidden_size", width),
            text("direction", if layer.bidirectional { "bidirectional" } else { "forward" }),
        ];
        attributes.extend((layer.cell == Cell::Gru).then(|| int("linear_before_reset", 1)));
        let operator = match layer.cell {
            Cell::Gru => "GRU",
            Cell::Lstm => "LSTM",
            Cell::Tanh => "RNN",
        };
        let outputs = self.several(
            operator,
            &Vec::from_iter(inputs.iter().map(String::as_str)),
            attributes,
            1 + layer.cell.states(),
        );
        let batch_first = |(at, output): (usize, &String)| {
            let (order, kept): (&[usize], &[usize]) =
                if at == 0 { (&[2, 0, 1, 3], &[0, 0]) } else { (&[1, 0, 2], &[0]) };
            self.op(
                "Reshape",
                &[
                    &self.permute(output, order),
                    &self.sizes(&[kept, &[layer.directions() * width]].concat()),
                ],
            )
        };
        outputs.iter().enumerate().map(batch_first).collect()
    }

    pub fn lstm_cell(&self, x: &[&str]) -> Vec<String> {
        let sum = self.op(
            "Add",
            &[&self.linear(&[x[0], x[1], x[3]], 2), &self.linear(&[x[5], x[2], x[4]], 2)],
        );
        let gates = self.several("Split", &[&sum], vec![int("axis", 1)], 4);
        let gated = |gate: usize, value: &str| {
            self.op("Mul", &[&self.op("Sigmoid", &[&gates[gate]]), value])
        };
        let c = self.op("Add", &[&gated(1, x[6]), &gated(0, &self.op("Tanh", &[&gates[2]]))]);
        vec![gated(3, &self.op("Tanh", &[&c])), c]
    }

    /// As a `Loop`, since OpenVINO's `Scan` cannot read values from outside its body.
    pub fn scan(
        &mut self,
        scan: &Scan,
        x: &[&str],
        types: &[&Type],
    ) -> Result<Vec<String>, ExportError> {
        let (model, body, length) = (self.model, &scan.body, &types[scan.carried].shape[1]);
        let (rounds, one) = (
            self.op("Squeeze", &[&self.size(length)?, &self.list(&[0])]),
            self.scalar(1.0, DType::I64),
        );
        let last = self.op("Sub", &[&rounds, &one]);
        let [round, goes_on] = ["round", "goes_on"].map(|name| self.fresh(name));
        let [counter, flag] = [DType::I64, DType::Bool].map(|dtype| Type::new(dtype, Vec::new()));
        let mut graph = proto::Graph {
            name: self.fresh("step"),
            inputs: vec![declared(&round, &counter), declared(&goes_on, &flag)],
            ..proto::Graph::default()
        };
        let outer = self.nodes.take();
        let step = if scan.reverse { self.op("Sub", &[&last, &round]) } else { round };
        for (at, &argument) in body.arguments.iter().enumerate() {
            let name = if at < scan.carried {
                self.fresh("state")
            } else {
                self.with("Gather", &[x[at], &step], vec![int("axis", 1)])
            };
            graph
                .inputs
                .extend((at < scan.carried).then(|| declared(&name, model.type_of(argument))));
            self.names.insert(argument, name);
        }
        let is_live = scan.has_lengths.then(|| self.op("Less", &[&step, x[x.len() - 1]]));
        self.steps(&body.nodes)?;
        graph.outputs.push(declared(&self.op("Identity", &[&goes_on]), &flag));
        for (at, &result) in body.results.iter().enumerate() {
            let (ty, new) = (model.type_of(result), &self.names[&result]);
            let name = match &is_live {
                Some(is_live) => {
                    let old = if at < scan.carried {
                        self.names[&body.arguments[at]].clone()
                    } else {
                        self.scalar(0.0, ty.dtype)
                    };
                    self.choose(
                        [&self.unsqueeze(is_live, &Vec::from_iter(1..ty.rank())), new, &old],
                        ty.dtype,
                    )
                }
                None => self.op("Identity", &[new]),
            };
            graph.outputs.push(declared(&name, ty));
        }
        graph.nodes = self.nodes.replace(outer);
        let attribute = Attribute {
            name: "body".to_owned(),
            kind: kind::GRAPH,
            graph: Some(graph.into()),
            ..Attribute::default()
        };
        let always = self.scalar(1.0, DType::Bool);
        let mut outputs = self.several(
            "Loop",
            &[&[&*rounds, &always], &x[..scan.carried]].concat(),
            vec![attribute],
            body.results.len(),
        );
        for (stacked, &result) in outputs.iter_mut().zip(&body.results).skip(scan.carried) {
            if scan.reverse {
                *stacked =
                    self.op("Gather", &[stacked, &self.op("Sub", &[&last, &self.range(length)?])]);
            }
            *stacked = self.permute(
                stacked,
                &Vec::from_iter([1, 0].into_iter().chain(2..=model.type_of(result).rank())),
            );
        }
        Ok(outputs)
    }
}
