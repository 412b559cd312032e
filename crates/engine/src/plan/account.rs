//! What a step is there for, as profiles and operation lists tell it.

use super::Work;
use crate::graph::{Graph, Node, Op, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Conv,
    ConvInputGradient,
    ConvFilterGradient,
    MatMul,
    #[default]
    Other,
}

/// Of the node that a step was planned for.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub role: Role,
    pub inputs: Vec<Type>,
    pub outputs: Vec<Type>,
    /// What a product or a convolution needs, whatever a kernel adds or saves.
    multiply_adds: f64,
}

impl Account {
    pub fn of(graph: &Graph, node: &Node) -> Self {
        let role = match node.op {
            Op::MatMul | Op::Cheap(None, _) => Role::MatMul,
            Op::Conv(_) | Op::Cheap(Some(_), _) => Role::Conv,
            Op::ConvInputGradient(_) => Role::ConvInputGradient,
            Op::ConvFilterGradient(_) => Role::ConvFilterGradient,
            _ => Role::Other,
        };
        let inputs = node.inputs.iter().map(|&input| graph.type_of(input).clone()).collect();
        let multiply_adds = graph.multiply_adds(node) as f64;
        Self { role, inputs, outputs: node.outputs.clone(), multiply_adds }
    }

    /// Of all its inputs and outputs.
    pub fn elements(&self) -> usize {
        self.inputs.iter().chain(&self.outputs).map(Type::len).sum()
    }

    /// A multiply-add counts as two, and any other function of an element as one.
    pub fn flops(&self, work: &Work, rows: usize) -> f64 {
        match work {
            Work::MatMul(_)
            | Work::Correlate(_)
            | Work::Cheap(_)
            | Work::Skipping(_)
            | Work::SpreadGradient(_)
            | Work::FilterGradient(_)
            | Work::Depthwise(_)
            | Work::DepthwiseInputGradient(_)
            | Work::DepthwiseFilterGradient(_) => 2.0 * self.multiply_adds,
            // Adding up the threads' parts of a product is counted with the product.
            Work::Map(_) | Work::Reduce(_) if self.role != Role::Other => 0.0,
            Work::Map(map) => (map.functions.len() * rows) as f64,
            Work::Reduce(reduce) => {
                let groups = rows / reduce.rows.div_ceil(reduce.block_rows);
                let each = if reduce.reducer.is_some() { 1 } else { 4 };
                (each * groups * reduce.rows * reduce.width) as f64
            }
            Work::MaxPool(pool) | Work::MaxPoolGradient(pool) => {
                (rows * pool.channels * pool.positions.iter().chain(&pool.size).product::<usize>())
                    as f64
            }
            Work::Bags(bags) => (2 * rows * bags.count * bags.width) as f64,
            Work::ScatterAdd(_) | Work::Largest { .. } => self.inputs[0].len() as f64,
            Work::Pack(_)
            | Work::PackCheaply(..)
            | Work::Gather(_)
            | Work::Alignments(_)
            | Work::Exchange(_)
            | Work::Start(_)
            | Work::Await(_) => 0.0,
        }
    }
}
