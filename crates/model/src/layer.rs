//! The closed set of layers, and what each computes. Where frameworks differ, PyTorch's
//! convention holds.

use serde::{Deserialize, Serialize};

use crate::{DType, Dim, Region, StateId};

/// Each variant's comment lists its inputs in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// A tensor of the batch, by name.
    Input(String),
    /// What a region is given.
    Argument,
    /// A parameter or buffer. Layers that use the same one are tied.
    State(StateId),
    /// A constant of the node's type and shape; a literal number where the shape is empty.
    Fill(f64),
    /// The numbers 0, 1, … along the node's one axis.
    Range,

    /// `x[…, in]`, `weight[out, in]`, optional `bias[out]`.
    Linear,
    /// `x[batch, in, height, width]`, `weight[out, in, rows, columns]`, optional `bias[out]`.
    Conv2d(Window),
    /// `x[batch, channels, height, width]`. Of equal maxima, the first gets the gradient.
    MaxPool2d(Window),
    /// `x[batch, channels, …]`, then `scale`, `shift`, `running_mean`, `running_variance`.
    /// Training normalises by the batch's biased variance, and moves the running statistics
    /// `momentum` of the way to the batch's mean and unbiased variance.
    BatchNorm {
        epsilon: f64,
        momentum: f64,
    },
    /// `ids[…]`, `table[rows, width]`. Lookups give no gradient to the `padding` row.
    Embedding {
        padding: Option<usize>,
    },
    Recurrent(Recurrent),
    Scan(Scan),

    /// `x`. Training zeroes each element with probability `rate`, and divides by `1 - rate`.
    Dropout {
        rate: f64,
    },
    /// Standard normal draws in the shape of the input, in inference too.
    NormalLike,
    /// `shortcut`. Inference gives `shortcut + branch`. Training draws once a step: with
    /// probability `survival` it gives `shortcut + branch / survival`; otherwise the branch is not
    /// computed, its running statistics stay, and its parameters' gradients are zero.
    StochasticDepth {
        survival: f64,
        branch: Region,
    },

    Unary(Unary),
    /// Two inputs of one type, broadcast as in NumPy.
    Binary(Binary),
    /// `condition`, `if_true`, `if_false`, broadcast.
    Where,
    /// Floats become integers by rounding towards zero; any number but zero is true.
    Cast(DType),
    /// The input, with no gradient through it.
    Detach,
    /// `a[…, m, k]`, `b[…, k, n]`, with the same leading axes.
    MatMul,
    Softmax {
        axis: usize,
    },
    /// The axes, which are sorted, are dropped.
    Reduce {
        reduction: Reduction,
        axes: Vec<usize>,
    },

    /// The same elements in the same row-major order.
    Reshape(Vec<Dim>),
    /// Axis `i` of the output is axis `order[i]` of the input.
    Permute(Vec<usize>),
    Slice {
        axis: usize,
        start: usize,
        end: usize,
    },
    Concat {
        axis: usize,
    },

    /// `logits[batch, classes]`, `labels[batch]`.
    CrossEntropy(Reduction),
    /// `logits`, and `targets` from 0 to 1 of the same shape; reduced over all elements, if at all.
    BinaryCrossEntropy(Option<Reduction>),
}

impl Layer {
    pub fn region(&self) -> Option<&Region> {
        match self {
            Self::Scan(scan) => Some(&scan.body),
            Self::StochasticDepth { branch, .. } => Some(branch),
            _ => None,
        }
    }
}

/// A sliding window, as `[rows, columns]`. Padding is on both sides; output sizes round down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
}

impl Window {
    /// The number of positions along an axis, or `None` if there is none.
    pub fn positions(&self, axis: usize, extent: usize) -> Option<usize> {
        let room = (extent + 2 * self.padding[axis]).checked_sub(self.size[axis])?;
        Some(room.checked_div(self.stride[axis])? + 1)
    }
}

/// A recurrent layer that starts from zeros.
///
/// Inputs: `x[batch, length, in]`; for each direction `weight_ih[gates * width, in]`,
/// `weight_hh[gates * width, width]`, `bias_ih` and `bias_hh`; then `lengths[batch]`, if it has them.
///
/// Outputs: every step's `h[batch, length, directions * width]`, zero past a row's length, and the
/// final `h[batch, directions * width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recurrent {
    pub cell: Cell,
    pub bidirectional: bool,
    pub has_lengths: bool,
}

impl Recurrent {
    pub fn directions(&self) -> usize {
        1 + usize::from(self.bidirectional)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    /// Gates r, z, n. The reset gate applies after the product: `n = tanh(Wx + b + r * (Uh + c))`.
    Gru,
    /// Gates i, f, g, o.
    Lstm,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }
}

/// A differentiable loop over the `length` axis of `[batch, length, …]` sequences.
///
/// | | first `carried` | the rest |
/// |---|---|---|
/// | inputs | initial state | sequences, then `lengths[batch]` if it has them |
/// | body's arguments | state | one step `[batch, …]` of each sequence |
/// | body's results | next state | one step of each output |
/// | outputs | final state | those steps, stacked on axis 1 |
///
/// Past a row's length its state stays as it is and its outputs are zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub body: Region,
    pub carried: usize,
    pub has_lengths: bool,
    /// Runs from the last step to the first. Outputs keep the order of the inputs.
    pub reverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unary {
    Relu,
    Sigmoid,
    Tanh,
    Exp,
    Log,
    Sqrt,
    Square,
    Negate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    /// Of floats only.
    Divide,
    Equal,
    Greater,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    Sum,
    Mean,
}
