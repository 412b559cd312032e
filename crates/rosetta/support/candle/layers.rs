//! What Candle lacks, or differentiates wrongly. Every layer computes as PyTorch's does.

use candle_core::shape::Shape;
use candle_core::{D, DType, Device, Module, ModuleT, Tensor};
use candle_nn::ops;

use crate::random;
use crate::training::{Result, Weights};
use crate::window::Window;

/// With `false`, each workaround gives way to the call whose fault it describes.
const WORKAROUNDS: bool = true;
const IGNORED: i64 = -100;
/// Stands for the logarithm of zero, whose gradient would not be a number.
const NEVER: f64 = -1e30;

/// Only gradients are at fault, so inference needs no workaround.
fn works_around(x: &Tensor) -> bool {
    WORKAROUNDS && x.track_op()
}

fn bias(size: usize, is_wanted: bool, weights: &Weights) -> Result<Option<Tensor>> {
    is_wanted.then(|| weights.at("bias").tensor([size])).transpose()
}

pub fn full(shape: impl Into<Shape>, value: f64, dtype: DType, device: &Device) -> Result<Tensor> {
    Ok(Tensor::new(value, device)?.to_dtype(dtype)?.broadcast_as(shape)?.contiguous()?)
}

pub fn arange(end: usize, device: &Device) -> Result<Tensor> {
    Ok(Tensor::arange(0, end as i64, device)?)
}

pub fn choose(condition: &Tensor, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
    let shape = yes.shape().broadcast_shape_binary_op(no.shape(), "choose")?;
    let shape = shape.broadcast_shape_binary_op(condition.shape(), "choose")?;
    Ok(condition
        .broadcast_as(&shape)?
        .where_cond(&yes.broadcast_as(&shape)?, &no.broadcast_as(&shape)?)?)
}

fn choose_or(condition: &Tensor, yes: &Tensor, no: f64) -> Result<Tensor> {
    choose(condition, yes, &full((), no, yes.dtype(), yes.device())?)
}

pub fn pad(x: &Tensor, widths: &[[usize; 2]], value: f64) -> Result<Tensor> {
    widths.iter().enumerate().try_fold(x.clone(), |x, (axis, &[before, after])| {
        let margin = |width: usize| {
            let mut shape = x.dims().to_vec();
            shape[axis] = width;
            (width > 0).then(|| full(shape, value, x.dtype(), x.device()))
        };
        let parts = [margin(before), Some(Ok(x.clone())), margin(after)];
        Ok(Tensor::cat(&parts.into_iter().flatten().collect::<Result<Vec<_>>>()?, axis)?)
    })
}

/// The first place along an axis, and then every `step`th.
pub fn every(x: &Tensor, axis: usize, step: usize) -> Result<Tensor> {
    if step == 1 {
        return Ok(x.clone());
    }
    let places = Tensor::arange_step(0, x.dim(axis)? as u32, step as u32, x.device())?;
    Ok(x.contiguous()?.index_select(&places, axis)?)
}

/// A stack of matrices must be laid out evenly.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Ok(a.contiguous()?.matmul(&b.contiguous()?)?)
}

pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (mut shape, layer) =
        (x.dims().to_vec(), candle_nn::Linear::new(weight.contiguous()?, bias.cloned()));
    shape[x.rank() - 1] = weight.dim(0)?;
    Ok(layer.forward(&x.reshape(((), weight.dim(1)?))?)?.reshape(shape)?)
}

pub struct Linear {
    pub weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    pub fn new(features: usize, units: usize, has_bias: bool, weights: &Weights) -> Result<Self> {
        Ok(Self {
            weight: weights.at("weight").tensor([units, features])?,
            bias: bias(units, has_bias, weights)?,
        })
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        linear(x, &self.weight, self.bias.as_ref())
    }
}

fn biased(image: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    Ok(bias.map_or(Ok(image.clone()), |bias| image.broadcast_add(&bias.reshape(((), 1, 1))?))?)
}

/// Candle takes one padding, stride and dilation for both axes, so any other is composed.
pub fn conv2d(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    window: Window,
) -> Result<Tensor> {
    let (Window { stride, mut padding, dilation, groups, .. }, mut x) = (window, x.clone());
    if dilation[0] != dilation[1] {
        let spread = (0..2)
            .try_fold(weight.clone(), |weight, axis| spaced(&weight, axis + 2, dilation[axis]))?;
        let size = [0, 1].map(|axis| window.span(axis));
        return conv2d(&x, &spread, bias, Window { size, dilation: [1; 2], ..window });
    }
    let common = if stride[0] == stride[1] { stride[0] } else { 1 };
    let unseen = |x: &Tensor, padding: usize, axis: usize| {
        (x.dims()[axis + 2] + 2 * padding - window.span(axis)) % common
    };
    // The backward pass takes the rows that no window reaches for the columns too, and cannot undo a wide padding.
    let is_awkward = unseen(&x, padding[0], 0) != unseen(&x, padding[1], 1);
    if padding[0] != padding[1] || WORKAROUNDS && weight.track_op() && is_awkward {
        x = pad(&x, &[[0; 2], [0; 2], [padding[0]; 2], [padding[1]; 2]], 0.0)?;
        for axis in 0..2 {
            x = x.narrow(axis + 2, 0, x.dim(axis + 2)? - unseen(&x, 0, axis))?;
        }
        padding = [0; 2];
    }
    let y =
        x.contiguous()?.conv2d(&weight.contiguous()?, padding[0], common, dilation[0], groups)?;
    biased(every(&every(&y, 2, stride[0] / common)?, 3, stride[1] / common)?, bias)
}

/// Puts zeros between the places along an axis, so that they are `step` apart.
fn spaced(x: &Tensor, axis: usize, step: usize) -> Result<Tensor> {
    let spread =
        x.unsqueeze(axis + 1)?.pad_with_zeros(axis + 1, 0, step - 1)?.flatten(axis, axis + 1)?;
    Ok(spread.narrow(axis, 0, (x.dim(axis)? - 1) * step + 1)?)
}

pub fn conv_transpose2d(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    window: Window,
) -> Result<Tensor> {
    let (x, stride) = match window.stride {
        [rows, columns] if rows == columns => (x.clone(), rows),
        [rows, columns] => (spaced(&spaced(x, 2, rows)?, 3, columns)?, 1),
    };
    let mut y = x.contiguous()?.conv_transpose2d(&weight.contiguous()?, 0, 0, stride, 1)?;
    for (axis, width) in (2..).zip(window.padding) {
        y = y.narrow(axis, width, y.dim(axis)? - 2 * width)?;
    }
    biased(y, bias)
}

pub struct Conv2d {
    pub weight: Tensor,
    bias: Option<Tensor>,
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

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        conv2d(x, &self.weight, self.bias.as_ref(), self.window)
    }
}

pub struct ConvTranspose2d(Conv2d);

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
        Ok(Self(Conv2d { weight, bias: bias(filters, has_bias, weights)?, window }))
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        conv_transpose2d(x, &self.0.weight, self.0.bias.as_ref(), self.0.window)
    }
}

/// Combines what each tap of a window sees: along each row, and then down.
fn pooled(
    x: &Tensor,
    window: Window,
    combine: impl Fn(Tensor, Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    [1, 0].into_iter().try_fold(x.clone(), |x, axis| {
        let (size, stride) = (window.size[axis], window.stride[axis]);
        let reach = (x.dim(axis + 2)? - size) / stride * stride + 1;
        let tap = |at: usize| every(&x.narrow(axis + 2, at, reach)?, axis + 2, stride);
        (1..size).try_fold(tap(0)?, |so_far, at| combine(so_far, tap(at)?))
    })
}

fn padded(x: &Tensor, window: Window, value: f64) -> Result<Tensor> {
    pad(x, &[[0; 2], [0; 2], [window.padding[0]; 2], [window.padding[1]; 2]], value)
}

pub fn max_pool2d(x: &Tensor, window: Window) -> Result<Tensor> {
    let x = padded(x, window, f64::NEG_INFINITY)?;
    // Candle's gradient is divided by the window's area, and is refused unless the stride is the size.
    if works_around(&x) {
        return pooled(&x, window, |first, next| choose(&next.gt(&first)?, &next, &first));
    }
    Ok(x.max_pool2d_with_stride(<(_, _)>::from(window.size), window.stride.into())?)
}

pub fn avg_pool2d(x: &Tensor, window: Window) -> Result<Tensor> {
    let x = padded(x, window, 0.0)?;
    let is_tiled = window.size == window.stride
        && (0..2).all(|axis| x.dims()[axis + 2] % window.size[axis] == 0);
    // Candle's gradient is right only for tiles that cover the image.
    if works_around(&x) && !is_tiled {
        return Ok((pooled(&x, window, |sum, next| Ok((sum + next)?))?
            / (window.size[0] * window.size[1]) as f64)?);
    }
    Ok(x.avg_pool2d_with_stride(<(_, _)>::from(window.size), window.stride.into())?)
}

/// The axis stays, with size one.
pub fn max_keepdim(x: &Tensor, axis: usize) -> Result<Tensor> {
    // Candle gives each of several equal maxima the whole gradient.
    if works_around(x) {
        let is_most = x.broadcast_eq(&x.detach().max_keepdim(axis)?)?;
        let count = is_most.to_dtype(x.dtype())?.sum_keepdim(axis)?.detach();
        return Ok((choose_or(&is_most, x, 0.0)?.sum_keepdim(axis)? / count)?);
    }
    Ok(x.max_keepdim(axis)?)
}

pub struct BatchNorm(candle_nn::BatchNorm);

impl BatchNorm {
    pub fn new(channels: usize, epsilon: f64, momentum: f64, weights: &Weights) -> Result<Self> {
        let [mean, variance, scale, shift] = ["running_mean", "running_var", "weight", "bias"]
            .map(|part| weights.at(part).tensor([channels]));
        Ok(Self(candle_nn::BatchNorm::new_with_momentum(
            channels, mean?, variance?, scale?, shift?, epsilon, momentum,
        )?))
    }

    pub fn forward(&self, x: &Tensor, train: bool) -> Result<Tensor> {
        Ok(self.0.forward_t(x, train)?)
    }
}

pub fn layer_norm(x: &Tensor, scale: &Tensor, shift: &Tensor, epsilon: f64) -> Result<Tensor> {
    // Candle's fused kernel silently gives no gradient.
    let normalise = if [x, scale, shift].into_iter().any(works_around) {
        ops::layer_norm_slow
    } else {
        ops::layer_norm
    };
    Ok(normalise(&x.contiguous()?, &scale.contiguous()?, &shift.contiguous()?, epsilon as f32)?)
}

pub struct LayerNorm {
    scale: Tensor,
    shift: Tensor,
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

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        layer_norm(x, &self.scale, &self.shift, self.epsilon)
    }
}

pub fn local_response_norm(
    x: &Tensor,
    size: usize,
    alpha: f64,
    beta: f64,
    offset: f64,
) -> Result<Tensor> {
    let (squares, channels) = (x.sqr()?.pad_with_zeros(1, size / 2, size / 2)?, x.dim(1)?);
    let total = (1..size).try_fold(squares.narrow(1, 0, channels)?, |sum, at| {
        sum + squares.narrow(1, at, channels)?
    })?;
    Ok((x * total.affine(alpha / size as f64, offset)?.powf(-beta)?)?)
}

pub fn softmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    // Candle's fused kernel silently gives no gradient.
    let is_fused = axis + 1 == x.rank() && !works_around(x);
    Ok(if is_fused { ops::softmax_last_dim(&x.contiguous()?) } else { ops::softmax(x, axis) }?)
}

/// The padding's row gets no gradient.
pub fn embed(ids: &Tensor, table: &Tensor, padding: Option<usize>) -> Result<Tensor> {
    let rows = table
        .contiguous()?
        .index_select(&ids.flatten_all()?.contiguous()?, 0)?
        .reshape([ids.dims(), &[table.dim(1)?]].concat())?;
    match padding.filter(|_| rows.track_op()) {
        Some(row) => choose(&ids.eq(row as i64)?.unsqueeze(ids.rank())?, &rows.detach(), &rows),
        None => Ok(rows),
    }
}

pub struct Embedding {
    pub weight: Tensor,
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

    pub fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        embed(ids, &self.weight, self.padding)
    }
}

pub struct Dropout(f64);

impl Dropout {
    pub fn new(rate: f64) -> Result<Self> {
        Ok(Self(rate))
    }

    pub fn forward(&self, x: &Tensor, train: bool) -> Result<Tensor> {
        if train { random::dropout(x, self.0) } else { Ok(x.clone()) }
    }
}

pub fn add_branch(x: &Tensor, branch: &Tensor, survival: f64, train: bool) -> Result<Tensor> {
    Ok(if train { x + branch / survival } else { x + branch }?)
}

/// The places along axis 1. Halving keeps the backward pass short, as each slice's gradient is padded to its source.
pub fn steps(x: &Tensor) -> Result<Vec<Tensor>> {
    match x.dim(1)? {
        1 => Ok(vec![x.squeeze(1)?.contiguous()?]),
        length => Ok([
            steps(&x.narrow(1, 0, length / 2)?)?,
            steps(&x.narrow(1, length / 2, length - length / 2)?)?,
        ]
        .concat()),
    }
}

/// For each step, which rows have not yet ended.
pub fn within(lengths: &Tensor, steps: usize) -> Result<Vec<Tensor>> {
    (0..steps as i64).map(|step| Ok(lengths.gt(step)?)).collect()
}

pub fn or_old(is_within: &Tensor, new: &Tensor, old: &Tensor) -> Result<Tensor> {
    choose(&is_within.reshape([is_within.dims(), &vec![1; new.rank() - 1]].concat())?, new, old)
}

pub fn or_zero(is_within: &Tensor, new: &Tensor) -> Result<Tensor> {
    or_old(is_within, new, &Tensor::zeros((), new.dtype(), new.device())?)
}

#[derive(Clone, Copy)]
pub enum Cell {
    Gru,
    Lstm,
    Tanh,
}

impl Cell {
    /// From the two products and the state, which for all but an LSTM is `h` twice.
    fn advance(
        self,
        given: &Tensor,
        recalled: &Tensor,
        [h, c]: &[Tensor; 2],
    ) -> Result<[Tensor; 2]> {
        let h = match self {
            Self::Tanh => (given + recalled)?.tanh()?,
            Self::Gru => {
                let (x, y) = (given.chunk(3, 1)?, recalled.chunk(3, 1)?);
                let (reset, update) = (sigmoid(&(&x[0] + &y[0])?)?, sigmoid(&(&x[1] + &y[1])?)?);
                let new = (&x[2] + reset * &y[2])?.tanh()?;
                (&new + update * (h - &new)?)?
            }
            Self::Lstm => {
                let gates = (given + recalled)?.chunk(4, 1)?;
                let c = ((sigmoid(&gates[1])? * c)? + sigmoid(&gates[0])? * gates[2].tanh()?)?;
                return Ok([(sigmoid(&gates[3])? * c.tanh()?)?, c]);
            }
        };
        Ok([h.clone(), h])
    }

    /// The products of the input and of the state.
    fn products(
        self,
        features: usize,
        width: usize,
        end: &str,
        weights: &Weights,
    ) -> Result<[Linear; 2]> {
        let rows = width * [3, 4, 1][self as usize];
        let side = |side: &str, columns: usize| {
            let weight = weights.at(format!("weight_{side}{end}")).tensor([rows, columns])?;
            Result::Ok(Linear {
                weight,
                bias: Some(weights.at(format!("bias_{side}{end}")).tensor([rows])?),
            })
        };
        Ok([side("ih", features)?, side("hh", width)?])
    }
}

/// Candle's own take no lengths, and have no tanh cell.
pub struct Recurrent {
    cell: Cell,
    ways: Vec<[Linear; 2]>,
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
            .map(|end| cell.products(features, width, end, weights));
        Ok(Self { cell, ways: ways.collect::<Result<_>>()? })
    }

    /// Gives every step's output, and the last.
    pub fn forward(&self, x: &Tensor, lengths: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        self.forward_lstm(x, lengths).map(|(outputs, h, _)| (outputs, h))
    }

    pub fn forward_lstm(
        &self,
        x: &Tensor,
        lengths: Option<&Tensor>,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let ((rows, length, _), mut all) = (x.dims3()?, [const { Vec::new() }; 3]);
        let active = lengths.map(|lengths| within(lengths, length)).transpose()?;
        for (way, [input, hidden]) in self.ways.iter().enumerate() {
            // The inputs of all steps go through their weights in one product.
            let (mut steps, zeros) = (
                steps(&input.forward(x)?)?,
                Tensor::zeros((rows, hidden.weight.dim(1)?), x.dtype(), x.device())?,
            );
            let mut state = [zeros.clone(), zeros];
            for at in (0..length).map(|turn| if way == 0 { turn } else { length - 1 - turn }) {
                let [h, c] = self.cell.advance(&steps[at], &hidden.forward(&state[0])?, &state)?;
                (steps[at], state) = match active.as_ref().map(|all| &all[at]) {
                    Some(active) => (
                        or_zero(active, &h)?,
                        [or_old(active, &h, &state[0])?, or_old(active, &c, &state[1])?],
                    ),
                    None => (h.clone(), [h, c]),
                };
            }
            all.iter_mut()
                .zip([Tensor::stack(&steps, 1)?].into_iter().chain(state))
                .for_each(|(all, own)| all.push(own));
        }
        let [outputs, h, c] = all.map(|ways| Tensor::cat(&ways, D::Minus1));
        Ok((outputs?, h?, c?))
    }
}

pub struct LstmCell([Linear; 2]);

impl LstmCell {
    pub fn new(features: usize, width: usize, weights: &Weights) -> Result<Self> {
        Cell::Lstm.products(features, width, "", weights).map(Self)
    }

    pub fn forward(&self, x: &Tensor, h: &Tensor, c: &Tensor) -> Result<(Tensor, Tensor)> {
        Cell::Lstm
            .advance(&self.0[0].forward(x)?, &self.0[1].forward(h)?, &[h.clone(), c.clone()])
            .map(Into::into)
    }
}

pub enum Mask<'a> {
    None,
    Causal,
    Seen(&'a Tensor),
    Added(&'a Tensor),
}

/// On `[batch, heads, length, width]`.
pub fn attention(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    mask: Mask,
    dropout: Option<f64>,
) -> Result<Tensor> {
    let scores =
        (query.contiguous()?.matmul(&key.contiguous()?.t()?)? / (query.dim(3)? as f64).sqrt())?;
    let scores = match mask {
        Mask::None => scores,
        Mask::Causal => {
            let [queries, keys] = [2, 3].map(|axis| arange(scores.dims()[axis], scores.device()));
            choose_or(&queries?.unsqueeze(1)?.broadcast_ge(&keys?)?, &scores, f64::NEG_INFINITY)?
        }
        Mask::Seen(seen) => choose_or(seen, &scores, f64::NEG_INFINITY)?,
        Mask::Added(bias) => scores.broadcast_add(bias)?,
    };
    let weights = softmax(&scores, 3)?;
    matmul(&dropout.map_or(Ok(weights.clone()), |rate| random::dropout(&weights, rate))?, value)
}

pub fn relu(x: &Tensor) -> Result<Tensor> {
    // Candle passes a gradient at zero itself.
    if works_around(x) { choose_or(&x.detach().gt(0.0)?, x, 0.0) } else { Ok(x.relu()?) }
}

pub fn abs(x: &Tensor) -> Result<Tensor> {
    // Candle's gradient at zero is one.
    Ok(if works_around(x) { x * x.detach().sign()? } else { x.abs() }?)
}

pub fn sigmoid(x: &Tensor) -> Result<Tensor> {
    Ok(ops::sigmoid(x)?)
}

pub fn leaky_relu(x: &Tensor, slope: f64) -> Result<Tensor> {
    choose(&x.gt(0.0)?, x, &(x * slope)?)
}

/// Only what lies strictly between the limits gets a gradient.
pub fn clip(x: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    choose_or(&x.gt(low)?, &choose_or(&x.lt(high)?, x, high)?, low)
}

pub fn hard_sigmoid(x: &Tensor) -> Result<Tensor> {
    clip(&x.affine(1.0 / 6.0, 0.5)?, 0.0, 1.0)
}

pub fn hard_swish(x: &Tensor) -> Result<Tensor> {
    Ok((x * hard_sigmoid(x)?)?)
}

pub fn softplus(x: &Tensor) -> Result<Tensor> {
    let most = x.detach().relu()?;
    Ok((((x - &most)?.exp()? + most.neg()?.exp()?)?.log()? + most)?)
}

pub enum Reduction {
    Sum,
    Mean,
}

pub fn cross_entropy(
    logits: &Tensor,
    labels: &Tensor,
    reduction: Reduction,
    smoothing: f64,
) -> Result<Tensor> {
    let (scores, counts) = (ops::log_softmax(logits, 1)?, labels.ne(IGNORED)?);
    let mut chosen =
        scores.gather(&choose_or(&counts, labels, 0.0)?.unsqueeze(1)?, 1)?.squeeze(1)?;
    if smoothing > 0.0 {
        chosen = ((chosen * (1.0 - smoothing))? + scores.mean(1)? * smoothing)?;
    }
    let total = choose_or(&counts, &chosen, 0.0)?.sum_all()?.neg()?;
    Ok(match reduction {
        Reduction::Sum => total,
        Reduction::Mean => (total / counts.to_dtype(DType::F32)?.sum_all()?)?,
    })
}

/// For each element.
pub fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    Ok((softplus(logits)? - logits * targets)?)
}

pub fn huber_loss(x: &Tensor, target: &Tensor) -> Result<Tensor> {
    Ok(candle_nn::loss::huber(x, target, 1.0)?)
}

/// Candle has none, so this is the forward algorithm over labels with a blank around each.
pub fn ctc_loss(
    logits: &Tensor,
    lengths: &Tensor,
    labels: &Tensor,
    counts: &Tensor,
) -> Result<Tensor> {
    let ((rows, length, _), device) = (logits.dims3()?, logits.device());
    let path = spaced(labels, 1, 2)?.pad_with_zeros(1, 1, 1)?;
    let (width, places) = (path.dim(1)?, arange(path.dim(1)?, device)?);
    let before = |x: &Tensor, by: usize, value: f64| {
        Result::Ok(pad(x, &[[0; 2], [by, 0]], value)?.narrow(1, 0, width)?)
    };
    let may_skip = path.ne(&before(&path, 2, 0.0)?)?;
    let scores = ops::log_softmax(logits, 2)?
        .gather(&path.unsqueeze(1)?.broadcast_as((rows, length, width))?.contiguous()?, 2)?;
    let (scores, active) = (steps(&scores)?, within(lengths, length)?);
    let total = |x: &Tensor, axis: usize| {
        let most = x.detach().max_keepdim(axis)?;
        Result::Ok(
            (x.broadcast_sub(&most)?.exp()?.sum_keepdim(axis)?.log()? + most)?.squeeze(axis)?,
        )
    };
    let mut so_far = choose_or(&places.lt(2_i64)?, &scores[0], NEVER)?;
    for (scores, active) in scores.iter().zip(&active).skip(1) {
        let ways = [
            so_far.clone(),
            before(&so_far, 1, NEVER)?,
            choose_or(&may_skip, &before(&so_far, 2, NEVER)?, NEVER)?,
        ];
        so_far = or_old(active, &(total(&Tensor::stack(&ways, 0)?, 0)? + scores)?, &so_far)?;
    }
    let from_end = (counts + counts)?.unsqueeze(1)?.broadcast_sub(&places)?;
    let likelihood =
        total(&choose_or(&(from_end.eq(0_i64)? + from_end.eq(1_i64)?)?, &so_far, NEVER)?, 1)?;
    Ok(choose_or(&likelihood.gt(NEVER / 2.0)?, &likelihood, 0.0)?.mean_all()?.neg()?)
}
