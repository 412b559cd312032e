//! Named layers: those that own state or draw random numbers.

use super::{Builder, Var};
use crate::{Cell, Init, Layer, Recurrent, Window};

/// How the weights of dense, convolutional and embedding layers begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weights {
    /// PyTorch's defaults: [`Init::FanIn`] for weights and biases, standard normal embeddings.
    FanIn,
    /// [`Init::Glorot`], with zero biases.
    Glorot,
    /// Normal with this deviation, with zero biases.
    Normal(f32),
}

#[derive(Clone, Copy, Debug)]
pub struct Conv {
    pub filters: usize,
    pub window: Window,
    pub bias: bool,
}

impl Conv {
    /// A square kernel of odd size with a bias, padded to keep the size of the image.
    pub fn same(size: usize, filters: usize) -> Self {
        let window = Window { size: [size; 2], stride: [1; 2], padding: [size / 2; 2] };
        Self { filters, window, bias: true }
    }
}

/// A table that can be looked up more than once, or tied to another layer.
#[derive(Clone, Copy)]
pub struct Embedding<'b> {
    pub table: Var<'b>,
    padding: Option<usize>,
}

impl<'b> Embedding<'b> {
    /// A further lookup in the same table.
    pub fn lookup(self, ids: Var<'b>) -> Var<'b> {
        ids.then(Layer::Embedding { padding: self.padding }, &[self.table])
    }
}

impl Builder {
    /// Makes `NAME.weight`, of shape `[out, in, …]`, and on request `NAME.bias`.
    fn weight_and_bias(&self, name: &str, shape: &[usize], bias: bool) -> Vec<Var<'_>> {
        let fan_in = Init::FanIn { fan: shape[1..].iter().product() };
        let inits = match self.draft.borrow().weights {
            Weights::FanIn => [fan_in; 2],
            Weights::Glorot => [Init::Glorot, Init::Constant(0.0)],
            Weights::Normal(deviation) => [Init::Normal { deviation }, Init::Constant(0.0)],
        };
        let mut made = vec![self.parameter(&format!("{name}.weight"), shape, inits[0])];
        made.extend(bias.then(|| self.parameter(&format!("{name}.bias"), &shape[..1], inits[1])));
        made
    }
}

impl<'b> Var<'b> {
    pub fn linear(self, name: &str, features: usize) -> Self {
        let shape = [features, self.size(self.ty().rank().saturating_sub(1))];
        self.named(Layer::Linear, name, &self.builder.weight_and_bias(name, &shape, true))[0]
    }

    /// A dense layer without bias on a weight `[out, in]` that is made elsewhere.
    pub fn linear_with(self, weight: Self) -> Self {
        self.then(Layer::Linear, &[weight])
    }

    pub fn conv(self, name: &str, conv: Conv) -> Self {
        let shape = [conv.filters, self.size(1), conv.window.size[0], conv.window.size[1]];
        let weights = self.builder.weight_and_bias(name, &shape, conv.bias);
        self.named(Layer::Conv2d(conv.window), name, &weights)[0]
    }

    pub fn batch_norm(self, name: &str) -> Self {
        let (b, shape) = (self.builder, [self.size(1)]);
        let state = [
            b.parameter(&format!("{name}.weight"), &shape, Init::Constant(1.0)),
            b.parameter(&format!("{name}.bias"), &shape, Init::Constant(0.0)),
            b.buffer(&format!("{name}.running_mean"), &shape, Init::Constant(0.0)),
            b.buffer(&format!("{name}.running_var"), &shape, Init::Constant(1.0)),
        ];
        self.builder.refuse_in_loop(name);
        self.named(Layer::BatchNorm { epsilon: 1e-5, momentum: 0.1 }, name, &state)[0]
    }

    /// Looks these ids up in a new table of `[rows, width]`, and gives the table too.
    pub fn embed(
        self,
        name: &str,
        shape: [usize; 2],
        padding: Option<usize>,
    ) -> (Self, Embedding<'b>) {
        let draft = self.builder.draft.borrow();
        let (role, init) = match draft.weights {
            Weights::FanIn => (draft.role, Init::Normal { deviation: 1.0 }),
            Weights::Glorot => (draft.role, Init::Glorot),
            Weights::Normal(deviation) => (draft.role, Init::Normal { deviation }),
        };
        drop(draft);
        let table = self.builder.state(&format!("{name}.weight"), &shape, role, init, padding);
        (self.named(Layer::Embedding { padding }, name, &[table])[0], Embedding { table, padding })
    }

    /// One direction over whole rows. Gives every step's output and the last one.
    pub fn gru(self, name: &str, width: usize) -> (Self, Self) {
        self.recurrent(name, Cell::Gru, width, false, None)
    }

    /// Gives every step's output and the final state, as [`Recurrent`] describes.
    pub fn recurrent(
        self,
        name: &str,
        cell: Cell,
        width: usize,
        bidirectional: bool,
        lengths: Option<Self>,
    ) -> (Self, Self) {
        let layer = Recurrent { cell, bidirectional, has_lengths: lengths.is_some() };
        let (rows, features) = (cell.gates() * width, self.size(2));
        let parts: [(&str, &[usize]); 4] = [
            ("weight_ih", &[rows, features]),
            ("weight_hh", &[rows, width]),
            ("bias_ih", &[rows]),
            ("bias_hh", &[rows]),
        ];
        let mut inputs = Vec::new();
        for suffix in &["", "_reverse"][..layer.directions()] {
            inputs.extend(parts.map(|(part, shape)| {
                let name = format!("{name}.{part}_l0{suffix}");
                self.builder.parameter(&name, shape, Init::FanIn { fan: width })
            }));
        }
        inputs.extend(lengths);
        self.builder.refuse_in_loop(name);
        let outputs = self.named(Layer::Recurrent(layer), name, &inputs);
        (outputs[0], outputs[1])
    }

    pub fn dropout(self, name: &str, rate: f64) -> Self {
        self.builder.refuse_in_region(Some(name));
        self.named(Layer::Dropout { rate }, name, &[])[0]
    }

    pub fn normal_like(self, name: &str) -> Self {
        self.builder.refuse_in_region(Some(name));
        self.named(Layer::NormalLike, name, &[])[0]
    }

    pub(super) fn named(self, layer: Layer, name: &str, others: &[Self]) -> Vec<Self> {
        self.builder.apply(layer, Some(name), &[&[self], others].concat())
    }
}
