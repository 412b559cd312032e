//! The engine's graph: a few primitives over tensors of known shape.
//!
//! Shapes are logical and row-major; the plan chooses how each tensor lies in memory.

mod builder;
mod text;

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::{Cheapening, DType, NodeId, StateId, Window, Zeros};

use serde::Serialize;

use crate::{Edge, Inbox};

pub use builder::{Builder, ScanInputs};

/// Nodes in the order in which they run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub results: Vec<Value>,
}

/// A graph, with a sink for each of its results.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub graph: Graph,
    pub sinks: Vec<Sink>,
    /// If it is a stage of a pipeline.
    pub inbox: Option<Inbox>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sink {
    Output {
        name: String,
        dtype: DType,
    },
    /// Overwrites state. Every node sees the state as it was before the call.
    State(StateId),
    /// The same, for state in the slower tier and from a row on. Its value is a `Spill` to there.
    Rows(StateId, usize),
    /// Of a `Send` or a `BeginSum`, which is done for other ranks and as early as it can be.
    Others,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    pub node: usize,
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Type>,
    /// A scalar; while it is zero the node is skipped and its outputs hold anything. Only nodes
    /// with the same guard, or a `Select` on it, may use them.
    pub guard: Option<Value>,
    pub origin: Origin,
}

/// What a node is there for. Passes keep it, so that time and faults can be traced to a layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub layer: Option<NodeId>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Forward,
    Backward,
    Update,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub element: Element,
    pub shape: Vec<usize>,
}

/// Both are 32 bits wide. A truth value is the float 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Float,
    Integer,
}

/// Comments list a primitive's inputs, where they are not plain.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Feed(Feed),
    State(StateId),
    /// In a scan's body: what this input of the scan gives to one step.
    Argument(usize),
    Fill(f64),
    /// Each element is its own row-major index.
    Iota,

    /// Inputs have the output's shape.
    Pointwise(Function),
    /// Several pointwise functions in one pass over memory.
    Fused(Expression),

    /// `x`, and steps of its rank that broadcast to it. The least and the greatest level.
    Quantise([i32; 2]),
    /// Along the last axis, what is smaller in magnitude than so many others becomes zero.
    Largest(usize),

    Detach,
    CheapGradient(Cheapening),
    Reshape,
    Permute(Vec<usize>),
    /// Stretches axes of size one.
    Broadcast,
    Slice {
        axis: usize,
        start: usize,
    },
    Concat {
        axis: usize,
    },

    /// The axes stay, with size one.
    Reduce {
        reducer: Reducer,
        axes: Vec<usize>,
    },
    /// The mean and the biased variance. The axes stay, with size one.
    Moments {
        axes: Vec<usize>,
    },
    /// Of two matrices, or of two stacks of them.
    MatMul,
    /// Images, filters. These are dense and have no gaps, or else there is one for each channel.
    Conv(Window),
    /// The output's gradient, filters.
    ConvInputGradient(Window),
    /// Images, the output's gradient.
    ConvFilterGradient(Window),
    /// A product of two matrices, or with a window a dense convolution.
    Cheap(Option<Window>, Saving),
    MaxPool(Window),
    /// Images, their maxima, the maxima's gradient.
    MaxPoolGradient(Window),
    /// `tables[groups, rows, width]`, `ids[groups, count]`. The row `ignored` gets no gradient.
    Gather {
        ignored: Option<usize>,
    },
    /// `table[1, rows, width]`, `ids[bags, count]`, `weights[count, width]`. Each bag's weighted sum of rows.
    Bags,
    /// `rows[groups, count, width]`, `ids[groups, count]`.
    ScatterAdd {
        ignored: Option<usize>,
    },
    /// `log_probabilities[batch, length, classes]`, `lengths`, `labels[batch, most]`, their lengths.
    /// Gives each row's CTC loss, and each frame's and class's share of its alignments. No gradient.
    Alignments,
    Scan(Scan),

    /// Copies to the slower tier: to some state from a row on, or else to anywhere.
    Spill(Option<(StateId, usize)>),
    /// Copies from there. Nothing else may read what is there, but for a slice of its rows.
    Fetch,

    /// This bucket of these parameters' gradients. Only its `AwaitSum` may read the outputs.
    BeginSum(usize, Vec<StateId>),
    /// Gives their sums over the replicas.
    AwaitSum(usize),
    Send(Edge),
    Receive(Edge),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Saving {
    /// Each operand is rounded to its levels. Further inputs are the left one's step, and those of the outputs' weights.
    Integers([[i32; 2]; 2]),
    /// The right operand is mostly zeros.
    ZeroWeights(Zeros),
    /// The left one is.
    ZeroTerms,
}

/// What the caller gives at each call.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    Tensor {
        name: String,
        dtype: DType,
    },
    LearningRate {
        group: String,
    },
    /// This call's key for the draws of one layer.
    Key {
        stream: u64,
    },
}

/// A loop. Its inputs are the carried state, then sequences with the steps on their first axis,
/// then values that every step sees whole. The body gives the next state, then values to stack.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    pub body: Graph,
    pub carried: usize,
    pub sequences: usize,
    pub length: usize,
    pub reverse: bool,
}

/// A straight line of pointwise functions, with one result for each output.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub calls: Vec<(Function, Vec<Term>)>,
    pub results: Vec<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Input(usize),
    Call(usize),
}

impl Expression {
    pub fn single(function: Function, inputs: usize) -> Self {
        Self {
            calls: vec![(function, (0..inputs).map(Term::Input).collect())],
            results: vec![Term::Call(0)],
        }
    }

    pub fn copy() -> Self {
        Self { calls: Vec::new(), results: vec![Term::Input(0)] }
    }
}

impl Program {
    /// Whether a call overwrites each of so many pieces of state.
    pub fn assigned(&self, count: usize) -> Vec<bool> {
        let mut assigned = vec![false; count];
        for sink in &self.sinks {
            if let Sink::State(id) | Sink::Rows(id, _) = sink {
                assigned[id.0] = true;
            }
        }
        assigned
    }
}

impl Value {
    /// A node's first output.
    pub fn of(node: usize) -> Self {
        Self { node, index: 0 }
    }
}

impl Graph {
    pub fn type_of(&self, value: Value) -> &Type {
        &self.nodes[value.node].outputs[value.index]
    }

    /// What a value is a view of, or else the value itself.
    pub fn source(&self, mut value: Value) -> Value {
        while let (node, [of]) = (&self.nodes[value.node], &self.nodes[value.node].inputs[..])
            && node.op.is_view()
        {
            value = *of;
        }
        value
    }

    /// The multiply-adds of a product or a convolution, and zero for any other node.
    pub fn multiply_adds(&self, node: &Node) -> usize {
        let (output, input) = (&node.outputs[0], |at: usize| self.type_of(node.inputs[at]));
        let each =
            |results: &Type, filters: &Type| results.len() * (filters.len() / filters.shape[0]);
        match node.op {
            Op::MatMul | Op::Cheap(None, _) => {
                input(0).len() * output.shape[output.shape.len() - 1]
            }
            Op::Conv(_) | Op::Cheap(Some(_), _) => each(output, input(1)),
            Op::ConvInputGradient(_) => each(input(0), input(1)),
            Op::ConvFilterGradient(_) => each(input(1), output),
            _ => 0,
        }
    }

    /// Appends a node and gives its outputs.
    pub fn push(&mut self, node: Node) -> Vec<Value> {
        let outputs =
            (0..node.outputs.len()).map(|index| Value { node: self.nodes.len(), index }).collect();
        self.nodes.push(node);
        outputs
    }
}

impl Node {
    /// The inputs and the guard.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.inputs.iter().copied().chain(self.guard)
    }

    /// Gives the values that it uses the names that they have in another graph.
    pub fn rename(&mut self, mut rename: impl FnMut(Value) -> Value) {
        self.inputs.iter_mut().chain(&mut self.guard).for_each(|used| *used = rename(*used));
    }

    /// A copy for another graph, in which values have other names.
    pub fn renamed(&self, rename: impl FnMut(Value) -> Value) -> Self {
        let mut copy = self.clone();
        copy.rename(rename);
        copy
    }
}

impl Op {
    /// Whether it computes nothing, and only describes or rearranges elements.
    pub fn is_view(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Fill(_)
                | Iota
                | Detach
                | CheapGradient(_)
                | Reshape
                | Permute(_)
                | Broadcast
                | Slice { .. }
        )
    }
}

impl Type {
    pub fn float(shape: impl Into<Vec<usize>>) -> Self {
        Self { element: Element::Float, shape: shape.into() }
    }

    pub fn integer(shape: impl Into<Vec<usize>>) -> Self {
        Self { element: Element::Integer, shape: shape.into() }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn with_shape(&self, shape: impl Into<Vec<usize>>) -> Self {
        Self { element: self.element, shape: shape.into() }
    }

    /// The type of `length` of these, one after another.
    pub fn stacked(&self, length: usize) -> Self {
        self.with_shape([&[length], &self.shape[..]].concat())
    }
}
