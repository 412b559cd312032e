//! Named layers: those that own state or draw random numbers.

use super::{Builder, Var};
use crate::{Cell, Fan, Init, Layer, Recurrent, Window};

/// How the weights of dense, convolutional and embedding layers begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weights {
    /// PyTorch's defaults: [`Init::FanIn`] for weights and biases, standard normal embeddings.
    FanIn,
    /// [`Init::Glorot`], with zero biases.
    Glorot,
    /// Normal with this deviation, with zero biases.
    Normal(f32),
    /// [`Init::He`], with zero biases.
    He(Fan),
    /// [`Init::Identity`] for convolutions, and otherwise as [`Weights::FanIn`].
    Identity,
}

/// The settings of [`Layer::BatchNorm`].
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub epsilon: f64,
    pub momentum: f64,
    /// Otherwise the scale is frozen at one.
    pub learns_scale: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Conv {
    pub filters: usize,
    pub window: Window,
    pub bias: bool,
}

impl Conv {
    /// A square kernel with a bias. If its size is odd, the padding keeps the size of the image.
    pub fn same(size: usize, filters: usize) -> Self {
        let window = Window::new([size; 2], [1; 2], [size / 2; 2]);
        Self { filters, window, bias: true }
    }

    pub fn stride(self, stride: usize) -> Self {
        Self { window: Window { stride: [stride; 2], ..self.window }, ..self }
    }

    pub fn padding(self, padding: usize) -> Self {
        Self { window: Window { padding: [padding; 2], ..self.window }, ..self }
    }

    pub fn no_bias(self) -> Self {
        Self { bias: false, ..self }
    }
}

/// The keys that a query may attend to.
#[derive(Clone, Copy)]
pub enum Seen<'b> {
    All,
    /// Up to its own place.
    Earlier,
    Where(Var<'b>),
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
            Weights::Identity if shape.len() == 4 => [Init::Identity, fan_in],
            Weights::FanIn | Weights::Identity => [fan_in; 2],
            Weights::He(fan) => [Init::He(fan), Init::Constant(0.0)],
            Weights::Glorot => [Init::Glorot, Init::Constant(0.0)],
            Weights::Normal(deviation) => [Init::Normal { deviation }, Init::Constant(0.0)],
        };
        let mut made = vec![self.parameter(&format!("{name}.weight"), shape, inits[0])];
        made.extend(bias.then(|| self.parameter(&format!("{name}.bias"), &shape[..1], inits[1])));
        made
    }

    /// Makes the four weights of one direction of a cell.
    fn cell_weights(
        &self,
        name: &str,
        suffix: &str,
        cell: Cell,
        sizes: [usize; 2],
    ) -> [Var<'_>; 4] {
        let [features, width] = sizes;
        let rows = cell.gates() * width;
        let parts: [(&str, &[usize]); 4] = [
            ("weight_ih", &[rows, features]),
            ("weight_hh", &[rows, width]),
            ("bias_ih", &[rows]),
            ("bias_hh", &[rows]),
        ];
        parts.map(|(part, shape)| {
            self.parameter(&format!("{name}.{part}{suffix}"), shape, Init::FanIn { fan: width })
        })
    }
}

impl<'b> Var<'b> {
    pub fn linear(self, name: &str, features: usize) -> Self {
        self.dense(name, features, true)
    }

    pub fn linear_no_bias(self, name: &str, features: usize) -> Self {
        self.dense(name, features, false)
    }

    fn dense(self, name: &str, features: usize, bias: bool) -> Self {
        let shape = [features, self.width()];
        self.named(Layer::Linear, name, &self.builder.weight_and_bias(name, &shape, bias))[0]
    }

    /// The rows of a table that is made elsewhere, for these ids.
    pub fn rows_of(self, table: Self) -> Self {
        self.then(Layer::Embedding { padding: None }, &[table])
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
        self.batch_norm_with(name, Norm { epsilon: 1e-5, momentum: 0.1, learns_scale: true })
    }

    pub fn batch_norm_with(self, name: &str, norm: Norm) -> Self {
        let (b, shape) = (self.builder, [self.size(1)]);
        let scale = || b.parameter(&format!("{name}.weight"), &shape, Init::Constant(1.0));
        let state = [
            if norm.learns_scale { scale() } else { b.frozen(scale) },
            b.parameter(&format!("{name}.bias"), &shape, Init::Constant(0.0)),
            b.buffer(&format!("{name}.running_mean"), &shape, Init::Constant(0.0)),
            b.buffer(&format!("{name}.running_var"), &shape, Init::Constant(1.0)),
        ];
        self.builder.refuse_in_loop(name);
        let Norm { epsilon, momentum, .. } = norm;
        self.named(Layer::BatchNorm { epsilon, momentum }, name, &state)[0]
    }

    pub fn layer_norm(self, name: &str, epsilon: f64) -> Self {
        let state = [("weight", 1.0), ("bias", 0.0)].map(|(part, value)| {
            self.builder.parameter(
                &format!("{name}.{part}"),
                &[self.width()],
                Init::Constant(value),
            )
        });
        self.named(Layer::LayerNorm { epsilon }, name, &state)[0]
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
            Weights::Glorot => (draft.role, Init::Glorot),
            Weights::Normal(deviation) => (draft.role, Init::Normal { deviation }),
            _ => (draft.role, Init::Normal { deviation: 1.0 }),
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
        let outputs = self.over_steps(name, layer, width, lengths);
        (outputs[0], outputs[1])
    }

    /// One direction. Gives every step's output, and the final `h` and `c`.
    pub fn lstm(self, name: &str, width: usize, lengths: Option<Self>) -> (Self, [Self; 2]) {
        let layer =
            Recurrent { cell: Cell::Lstm, bidirectional: false, has_lengths: lengths.is_some() };
        let outputs = self.over_steps(name, layer, width, lengths);
        (outputs[0], [outputs[1], outputs[2]])
    }

    fn over_steps(
        self,
        name: &str,
        layer: Recurrent,
        width: usize,
        lengths: Option<Self>,
    ) -> Vec<Self> {
        let mut inputs = Vec::new();
        for suffix in &["_l0", "_l0_reverse"][..layer.directions()] {
            inputs.extend(self.builder.cell_weights(
                name,
                suffix,
                layer.cell,
                [self.size(2), width],
            ));
        }
        inputs.extend(lengths);
        self.builder.refuse_in_loop(name);
        self.named(Layer::Recurrent(layer), name, &inputs)
    }

    /// One step from `h` and `c` to the next.
    pub fn lstm_cell(self, name: &str, state: [Self; 2]) -> [Self; 2] {
        let sizes = [self.width(), state[0].width()];
        let weights = self.builder.cell_weights(name, "", Cell::Lstm, sizes);
        let outputs = self.named(Layer::LstmCell, name, &[&weights[..], &state].concat());
        [outputs[0], outputs[1]]
    }

    /// These queries' attention, as [`Layer::Attention`] describes.
    pub fn attend(self, name: &str, [key, value]: [Self; 2], seen: Seen<'b>, dropout: f64) -> Self {
        if dropout > 0.0 {
            self.builder.refuse_in_region(Some(name));
        }
        let mut inputs = vec![key, value];
        if let Seen::Where(mask) = seen {
            inputs.push(mask);
        }
        let causal = matches!(seen, Seen::Earlier);
        self.named(Layer::Attention { causal, dropout }, name, &inputs)[0]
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
