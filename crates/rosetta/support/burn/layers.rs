//! What Burn lacks, or computes otherwise than PyTorch.

use burn::module::{Module, Param, RunningState};
use burn::tensor::kind::Basic;
use burn::tensor::ops::{
    AttentionModuleOptions, AvgPoolOptions, ConvOptions, ConvTransposeOptions, MaxPoolOptions,
    PadMode,
};
use burn::tensor::{Bool, Device, Int, Tensor, activation, module};

pub use burn::tensor::activation::hard_swish;

use crate::random;
use crate::training::{Result, Weights};
use crate::window::Window;

/// With `false`, each workaround gives way to the call whose fault it describes.
const WORKAROUNDS: bool = true;
const IGNORED: i64 = -100;

fn bias(size: usize, is_wanted: bool, weights: &Weights) -> Result<Option<Param<Tensor<1>>>> {
    is_wanted.then(|| weights.at("bias").tensor([size])).transpose()
}

pub fn arange(end: usize, device: &Device) -> Tensor<1, Int> {
    Tensor::arange(0..end as i64, device)
}

pub fn choose<const D: usize, K: Basic>(
    condition: Tensor<D, Bool>,
    yes: Tensor<D, K>,
    no: Tensor<D, K>,
) -> Tensor<D, K> {
    let all = [condition.dims(), yes.dims(), no.dims()];
    let shape: [usize; D] =
        std::array::from_fn(|axis| all.iter().fold(1, |size, dims| size.max(dims[axis])));
    no.expand(shape).mask_where(condition.expand(shape), yes.expand(shape))
}

pub fn pad<const D: usize>(x: Tensor<D>, widths: &[[usize; 2]; D], value: f64) -> Tensor<D> {
    x.pad(widths.map(<(usize, usize)>::from), PadMode::Constant(value as f32))
}

/// The first place along an axis, and then every `step`th.
pub fn every<const D: usize, K: Basic>(x: Tensor<D, K>, axis: usize, step: usize) -> Tensor<D, K> {
    let places = Tensor::arange_step(0..x.dims()[axis] as i64, step, &x.device());
    x.select(axis, places)
}

/// The weight is `[units, features]`.
pub fn linear<const D: usize>(
    x: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
) -> Tensor<D> {
    module::linear(x, weight.transpose(), bias)
}

#[derive(Module, Debug)]
pub struct Linear {
    pub weight: Param<Tensor<2>>,
    bias: Option<Param<Tensor<1>>>,
}

impl Linear {
    pub fn new(features: usize, units: usize, has_bias: bool, weights: &Weights) -> Result<Self> {
        Ok(Self {
            weight: weights.at("weight").transposed([features, units])?,
            bias: bias(units, has_bias, weights)?,
        })
    }

    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        module::linear(x, self.weight.val(), self.bias.as_ref().map(Param::val))
    }
}

pub fn conv2d(
    x: Tensor<4>,
    weight: Tensor<4>,
    bias: Option<Tensor<1>>,
    window: Window,
) -> Tensor<4> {
    module::conv2d(
        x,
        weight,
        bias,
        ConvOptions::new(window.stride, window.padding, window.dilation, window.groups),
    )
}

pub fn conv_transpose2d(
    x: Tensor<4>,
    weight: Tensor<4>,
    bias: Option<Tensor<1>>,
    window: Window,
) -> Tensor<4> {
    module::conv_transpose2d(
        x,
        weight,
        bias,
        ConvTransposeOptions::new(window.stride, window.padding, [0; 2], [1; 2], 1),
    )
}

#[derive(Module, Debug)]
pub struct Conv2d {
    pub weight: Param<Tensor<4>>,
    bias: Option<Param<Tensor<1>>>,
    #[module(skip)]
    window: Window,
}

impl Conv2d {
    pub fn new(
        channels: usize,
        filters: usize,
        window: Window,
        has_bias: bool,
        weights: &Weights,
    ) -> Result<Self> {
        let weight = weights.at("weight").tensor([
            filters,
            channels / window.groups,
            window.size[0],
            window.size[1],
        ])?;
        Ok(Self { weight, bias: bias(filters, has_bias, weights)?, window })
    }

    pub fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        conv2d(x, self.weight.val(), self.bias.as_ref().map(Param::val), self.window)
    }
}

#[derive(Module, Debug)]
pub struct ConvTranspose2d {
    parts: Conv2d,
}

impl ConvTranspose2d {
    pub fn new(
        channels: usize,
        filters: usize,
        window: Window,
        has_bias: bool,
        weights: &Weights,
    ) -> Result<Self> {
        let weight =
            weights.at("weight").tensor([channels, filters, window.size[0], window.size[1]])?;
        Ok(Self { parts: Conv2d { weight, bias: bias(filters, has_bias, weights)?, window } })
    }

    pub fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let Conv2d { weight, bias, window } = &self.parts;
        conv_transpose2d(x, weight.val(), bias.as_ref().map(Param::val), *window)
    }
}

pub fn max_pool2d(x: Tensor<4>, window: Window) -> Tensor<4> {
    module::max_pool2d(
        x,
        MaxPoolOptions::new(window.size).with_stride(window.stride).with_padding(window.padding),
    )
}

pub fn avg_pool2d(x: Tensor<4>, window: Window) -> Tensor<4> {
    let options =
        AvgPoolOptions::new(window.size).with_stride(window.stride).with_padding(window.padding);
    module::avg_pool2d(x, options.with_count_include_pad(true))
}

/// The axis stays, with size one. Burn would give one of several equal maxima the whole gradient.
pub fn max_keepdim<const D: usize>(x: Tensor<D>, axis: usize) -> Tensor<D> {
    if !(WORKAROUNDS && x.device().is_autodiff()) {
        return x.max_dim(axis);
    }
    let is_less = x.clone().lower(x.clone().detach().max_dim(axis).expand(x.dims()));
    x.mask_fill(is_less.clone(), 0.0).sum_dim(axis) / is_less.bool_not().float().sum_dim(axis)
}

/// Burn's running variance is the biased one, and PyTorch's the unbiased.
#[derive(Module, Debug)]
pub struct BatchNorm {
    scale: Param<Tensor<1>>,
    shift: Param<Tensor<1>>,
    mean: RunningState<Tensor<1>>,
    variance: RunningState<Tensor<1>>,
    epsilon: f64,
    momentum: f64,
}

impl BatchNorm {
    pub fn new(channels: usize, epsilon: f64, momentum: f64, weights: &Weights) -> Result<Self> {
        let [scale, shift, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| weights.at(part).tensor([channels]));
        let [mean, variance] = [mean?, variance?].map(RunningState::from_record);
        Ok(Self { scale: scale?, shift: shift?, mean, variance, epsilon, momentum })
    }

    pub fn forward<const D: usize>(&self, x: Tensor<D>, train: bool) -> Tensor<D> {
        let (scale, shift) = (self.scale.val(), self.shift.val());
        if !train {
            return module::batch_norm(
                x,
                scale,
                shift,
                self.mean.value(),
                self.variance.value(),
                self.epsilon,
            );
        }
        let count = (x.shape().num_elements() / x.dims()[1]) as f64;
        let found = module::batch_norm_train(x, scale, shift, self.epsilon);
        for (running, new) in [
            (&self.mean, found.mean),
            (&self.variance, found.variance * (count / (count - 1.0).max(1.0))),
        ] {
            running.update(
                (running.value() * (1.0 - self.momentum) + new.detach() * self.momentum).detach(),
            );
            running.value_sync();
        }
        found.output
    }
}

pub fn layer_norm<const D: usize>(
    x: Tensor<D>,
    scale: Tensor<1>,
    shift: Tensor<1>,
    epsilon: f64,
) -> Tensor<D> {
    module::layer_norm(x, scale, Some(shift), epsilon)
}

#[derive(Module, Debug)]
pub struct LayerNorm {
    scale: Param<Tensor<1>>,
    shift: Param<Tensor<1>>,
    epsilon: f64,
}

impl LayerNorm {
    pub fn new(width: usize, epsilon: f64, weights: &Weights) -> Result<Self> {
        Ok(Self {
            scale: weights.at("weight").tensor([width])?,
            shift: weights.at("bias").tensor([width])?,
            epsilon,
        })
    }

    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        layer_norm(x, self.scale.val(), self.shift.val(), self.epsilon)
    }
}

pub fn local_response_norm(
    x: Tensor<4>,
    size: usize,
    alpha: f64,
    beta: f64,
    offset: f64,
) -> Tensor<4> {
    let (squares, channels) =
        (pad(x.clone().square(), &[[0; 2], [size / 2; 2], [0; 2], [0; 2]], 0.0), x.dims()[1]);
    let shifted = |at: usize| squares.clone().narrow(1, at, channels);
    let total = (1..size).fold(shifted(0), |sum, at| sum + shifted(at));
    x * (total * (alpha / size as f64) + offset).powf_scalar(-beta)
}

/// The padding's row gets no gradient. `O` is one more than `D`.
pub fn embed<const D: usize, const O: usize, K: Basic>(
    ids: Tensor<D, Int>,
    table: Tensor<2, K>,
    padding: Option<usize>,
) -> Tensor<O, K> {
    let (sizes, width, flat) = (ids.dims(), table.dims()[1], ids.reshape([-1]));
    let mut rows = table.select(0, flat.clone());
    if let Some(row) = padding.filter(|_| rows.device().is_autodiff()) {
        let constant = Tensor::from_data(rows.to_data(), &rows.device());
        rows = choose(flat.equal_elem(row as i64).unsqueeze_dim(1), constant, rows);
    }
    rows.reshape(std::array::from_fn::<_, O, _>(|axis| sizes.get(axis).copied().unwrap_or(width)))
}

#[derive(Module, Debug)]
pub struct Embedding {
    pub weight: Param<Tensor<2>>,
    padding: Option<usize>,
}

impl Embedding {
    pub fn new(
        rows: usize,
        width: usize,
        padding: Option<usize>,
        weights: &Weights,
    ) -> Result<Self> {
        Ok(Self { weight: weights.at("weight").tensor([rows, width])?, padding })
    }

    /// The padding's row gets no gradient. `O` is one more than `D`.
    pub fn forward<const D: usize, const O: usize>(&self, ids: Tensor<D, Int>) -> Tensor<O> {
        let rows: Tensor<O> = embed(ids.clone(), self.weight.val(), None);
        match self.padding.filter(|_| rows.device().is_autodiff()) {
            Some(row) => {
                choose(ids.equal_elem(row as i64).unsqueeze_dim(D), rows.clone().detach(), rows)
            }
            None => rows,
        }
    }
}

#[derive(Module, Debug)]
pub struct Dropout {
    rate: f64,
}

impl Dropout {
    pub fn new(rate: f64) -> Result<Self> {
        Ok(Self { rate })
    }

    pub fn forward<const D: usize>(&self, x: Tensor<D>, train: bool) -> Tensor<D> {
        if train { random::dropout(x, self.rate) } else { x }
    }
}

pub fn add_branch<const D: usize>(
    x: Tensor<D>,
    branch: Tensor<D>,
    survival: f64,
    train: bool,
) -> Tensor<D> {
    if train { x + branch / survival } else { x + branch }
}

/// The places along axis 1. Halving keeps the backward pass short, as each slice's gradient is padded to its source.
pub fn steps<const D: usize, const O: usize, K: Basic>(x: Tensor<D, K>) -> Vec<Tensor<O, K>> {
    match x.dims()[1] {
        1 => vec![x.squeeze_dim(1)],
        length => [
            steps(x.clone().narrow(1, 0, length / 2)),
            steps(x.narrow(1, length / 2, length - length / 2)),
        ]
        .concat(),
    }
}

/// For each step, which rows have not yet ended.
pub fn within(lengths: Tensor<1, Int>, steps: usize) -> Vec<Tensor<1, Bool>> {
    (0..steps as i64).map(|step| lengths.clone().greater_elem(step)).collect()
}

pub fn or_old<const D: usize, K: Basic>(
    is_within: Tensor<1, Bool>,
    new: Tensor<D, K>,
    old: Tensor<D, K>,
) -> Tensor<D, K> {
    let rows: [usize; D] = std::array::from_fn(|axis| if axis == 0 { new.dims()[0] } else { 1 });
    choose(is_within.reshape(rows), new, old)
}

pub fn or_zero<const D: usize, K: Basic>(
    is_within: Tensor<1, Bool>,
    new: Tensor<D, K>,
) -> Tensor<D, K> {
    or_old(is_within, new.clone(), new.zeros_like())
}

#[derive(Clone, Copy, Debug)]
pub enum Cell {
    Gru,
    Lstm,
    Tanh,
}

impl Cell {
    /// From the two products and the state, which for all but an LSTM is `h` twice.
    fn advance(
        self,
        given: Tensor<2>,
        recalled: Tensor<2>,
        [h, c]: [Tensor<2>; 2],
    ) -> [Tensor<2>; 2] {
        let (width, sigmoid) = (h.dims()[1], activation::sigmoid);
        let part = |all: &Tensor<2>, gate: usize| all.clone().narrow(1, gate * width, width);
        let h = match self {
            Self::Tanh => (given + recalled).tanh(),
            Self::Gru => {
                let [reset, update] =
                    [0, 1].map(|gate| sigmoid(part(&given, gate) + part(&recalled, gate)));
                let new = (part(&given, 2) + reset * part(&recalled, 2)).tanh();
                new.clone() + update * (h - new)
            }
            Self::Lstm => {
                let gates = given + recalled;
                let c = sigmoid(part(&gates, 1)) * c
                    + sigmoid(part(&gates, 0)) * part(&gates, 2).tanh();
                return [sigmoid(part(&gates, 3)) * c.clone().tanh(), c];
            }
        };
        [h.clone(), h]
    }
}

#[derive(Module, Debug)]
pub struct LstmCell {
    input: Linear,
    hidden: Linear,
}

impl LstmCell {
    pub fn new(features: usize, width: usize, weights: &Weights) -> Result<Self> {
        Self::of(Cell::Lstm, features, width, "", weights)
    }

    /// Its two products serve any cell.
    fn of(cell: Cell, features: usize, width: usize, end: &str, weights: &Weights) -> Result<Self> {
        let rows = width * [3, 4, 1][cell as usize];
        let side = |side: &str, columns: usize| {
            let weight = weights.at(format!("weight_{side}{end}")).transposed([columns, rows])?;
            Result::Ok(Linear {
                weight,
                bias: Some(weights.at(format!("bias_{side}{end}")).tensor([rows])?),
            })
        };
        Ok(Self { input: side("ih", features)?, hidden: side("hh", width)? })
    }

    pub fn forward(&self, x: Tensor<2>, h: Tensor<2>, c: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        Cell::Lstm.advance(self.input.forward(x), self.hidden.forward(h.clone()), [h, c]).into()
    }
}

/// Burn's own take no lengths.
#[derive(Module, Debug)]
pub struct Recurrent {
    #[module(skip)]
    cell: Cell,
    width: usize,
    ways: Vec<LstmCell>,
}

impl Recurrent {
    pub fn new(
        cell: Cell,
        features: usize,
        width: usize,
        directions: usize,
        weights: &Weights,
    ) -> Result<Self> {
        let ways = ["_l0", "_l0_reverse"][..directions]
            .iter()
            .map(|end| LstmCell::of(cell, features, width, end, weights));
        Ok(Self { cell, width, ways: ways.collect::<Result<_>>()? })
    }

    /// Gives every step's output, and the last.
    pub fn forward(&self, x: Tensor<3>, lengths: Option<Tensor<1, Int>>) -> (Tensor<3>, Tensor<2>) {
        let (outputs, h, _) = self.forward_lstm(x, lengths);
        (outputs, h)
    }

    pub fn forward_lstm(
        &self,
        x: Tensor<3>,
        lengths: Option<Tensor<1, Int>>,
    ) -> (Tensor<3>, Tensor<2>, Tensor<2>) {
        let ([rows, length, _], mut outputs, mut states) = (x.dims(), Vec::new(), Vec::new());
        let active = lengths.map(|lengths| within(lengths, length));
        for (way, LstmCell { input, hidden }) in self.ways.iter().enumerate() {
            // The inputs of all steps go through their weights in one product.
            let mut steps: Vec<Tensor<2>> = steps(input.forward(x.clone()));
            let mut state = [(); 2].map(|()| Tensor::zeros([rows, self.width], &x.device()));
            for at in (0..length).map(|turn| if way == 0 { turn } else { length - 1 - turn }) {
                let [h, c] = self.cell.advance(
                    steps[at].clone(),
                    hidden.forward(state[0].clone()),
                    state.clone(),
                );
                (steps[at], state) = match (active.as_ref().map(|all| all[at].clone()), state) {
                    (Some(active), [old_h, old_c]) => (
                        or_zero(active.clone(), h.clone()),
                        [or_old(active.clone(), h, old_h), or_old(active, c, old_c)],
                    ),
                    (None, _) => (h.clone(), [h, c]),
                };
            }
            outputs.push(Tensor::stack(steps, 1));
            states.push(state.into());
        }
        let (h, c) = states.into_iter().unzip::<_, _, Vec<_>, Vec<_>>();
        (Tensor::cat(outputs, 2), Tensor::cat(h, 1), Tensor::cat(c, 1))
    }
}

pub enum Mask {
    None,
    Causal,
    Seen(Tensor<4, Bool>),
    Added(Tensor<4>),
}

/// On `[batch, heads, length, width]`. Burn's own has no dropout.
pub fn attention(
    query: Tensor<4>,
    key: Tensor<4>,
    value: Tensor<4>,
    mask: Mask,
    dropout: Option<f64>,
) -> Tensor<4> {
    let ([rows, heads, length, width], keys, device) =
        (query.dims(), key.dims()[2], query.device());
    let shape = [rows, heads, length, keys];
    let (hidden, bias) = match mask {
        Mask::None => (None, None),
        Mask::Causal => (
            Some(
                Tensor::<2, Bool>::tril_mask([length, keys], 0, &device)
                    .unsqueeze::<4>()
                    .expand(shape),
            ),
            None,
        ),
        Mask::Seen(seen) => (Some(seen.bool_not().expand(shape)), None),
        Mask::Added(bias) => (None, Some(bias.expand(shape))),
    };
    let Some(rate) = dropout else {
        return module::attention(
            query,
            key,
            value,
            hidden,
            bias,
            AttentionModuleOptions::default(),
        );
    };
    let scores =
        bias.into_iter().fold(query.matmul(key.transpose()) / (width as f64).sqrt(), Tensor::add);
    let scores = hidden
        .into_iter()
        .fold(scores, |scores, hidden| scores.mask_fill(hidden, f32::NEG_INFINITY));
    random::dropout(activation::softmax(scores, 3), rate).matmul(value)
}

pub fn leaky_relu<const D: usize>(x: Tensor<D>, slope: f64) -> Tensor<D> {
    x.clone().mask_where(x.clone().lower_equal_elem(0.0), x * slope)
}

/// Only what lies strictly between the limits gets a gradient.
pub fn clip<const D: usize>(x: Tensor<D>, low: f64, high: f64) -> Tensor<D> {
    x.clone()
        .mask_fill(x.clone().lower_equal_elem(low), low)
        .mask_fill(x.greater_equal_elem(high), high)
}

pub fn hard_sigmoid<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activation::hard_sigmoid(x, 1.0 / 6.0, 0.5)
}

pub fn softplus<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activation::softplus(x, 1.0)
}

pub enum Reduction {
    Sum,
    Mean,
}

pub fn cross_entropy(
    logits: Tensor<2>,
    labels: Tensor<1, Int>,
    reduction: Reduction,
    smoothing: f64,
) -> Tensor<1> {
    let (scores, labels) = (activation::log_softmax(logits, 1), labels.unsqueeze_dim::<2>(1));
    let is_ignored = labels.clone().equal_elem(IGNORED);
    let mut chosen = scores.clone().gather(1, labels.mask_fill(is_ignored.clone(), 0));
    if smoothing > 0.0 {
        chosen = chosen * (1.0 - smoothing) + scores.mean_dim(1) * smoothing;
    }
    let total = chosen.mask_fill(is_ignored.clone(), 0.0).sum().neg();
    match reduction {
        Reduction::Sum => total,
        Reduction::Mean => total / is_ignored.bool_not().float().sum(),
    }
}

/// For each element.
pub fn binary_cross_entropy<const D: usize>(logits: Tensor<D>, targets: Tensor<D>) -> Tensor<D> {
    softplus(logits.clone()) - logits * targets
}

pub fn huber_loss<const D: usize>(x: Tensor<D>, target: Tensor<D>) -> Tensor<1> {
    burn::nn::loss::HuberLossConfig::new(1.0).init().forward_no_reduction(x, target).mean()
}

/// A row that has no alignment counts as zero.
pub fn ctc_loss(
    logits: Tensor<3>,
    lengths: Tensor<1, Int>,
    labels: Tensor<2, Int>,
    counts: Tensor<1, Int>,
) -> Tensor<1> {
    let scores = activation::log_softmax(logits, 2).swap_dims(0, 1);
    let losses = module::ctc_loss(scores, labels, lengths, counts, 0);
    losses.clone().mask_fill(losses.is_inf(), 0.0).mean()
}
