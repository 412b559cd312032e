//! What a step is there for, as profiles and operation lists tell it.

use super::{Instruction, Work};
use crate::graph::{Node, Op, Type};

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
    /// What a product or a convolution needs, however much padding a kernel adds.
    multiply_adds: f64,
}

impl Account {
    pub fn of(node: &Node, inputs: Vec<Type>) -> Self {
        let output = &node.outputs[0];
        let each = |results: &Type, filters: &Type| {
            results.len() as f64 * (filters.len() / filters.shape[0]) as f64
        };
        let (role, multiply_adds) = match node.op {
            Op::MatMul => {
                (Role::MatMul, inputs[0].len() as f64 * output.shape[output.shape.len() - 1] as f64)
            }
            Op::Conv(_) => (Role::Conv, each(output, &inputs[1])),
            Op::ConvInputGradient(_) => (Role::ConvInputGradient, each(&inputs[0], &inputs[1])),
            Op::ConvFilterGradient(_) => (Role::ConvFilterGradient, each(&inputs[1], output)),
            _ => (Role::Other, 0.0),
        };
        Self { role, inputs, outputs: node.outputs.clone(), multiply_adds }
    }

    /// Of all its inputs and outputs.
    pub fn elements(&self) -> usize {
        self.inputs.iter().chain(&self.outputs).map(Type::len).sum()
    }

    /// A multiply-add counts as two, and any other function of an element as one.
    pub fn flops(&self, work: &Work, units: usize) -> f64 {
        match work {
            Work::MatMul(_)
            | Work::Correlate(_)
            | Work::FilterGradient(_)
            | Work::Depthwise(_)
            | Work::DepthwiseInputGradient(_)
            | Work::DepthwiseFilterGradient(_) => 2.0 * self.multiply_adds,
            Work::Map(map) => {
                let functions =
                    map.instructions.iter().filter(|it| matches!(it, Instruction::Apply { .. }));
                functions.count() as f64 * map.len as f64
            }
            // Adding up the threads' parts of a product is counted with the product.
            Work::Reduce(_) if self.role != Role::Other => 0.0,
            Work::Reduce(reduce) => {
                (units / reduce.rows.div_ceil(reduce.block_rows) * reduce.rows * reduce.width)
                    as f64
            }
            Work::MaxPool(pool) | Work::MaxPoolGradient(pool) => {
                (units * pool.channels * pool.positions.iter().chain(&pool.size).product::<usize>())
                    as f64
            }
            Work::ScatterAdd(_) => self.inputs[0].len() as f64,
            Work::Pack(_) | Work::Gather(_) | Work::Alignments(_) => 0.0,
        }
    }
}
