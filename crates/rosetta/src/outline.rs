//! The shape of a program for a model, in any framework: a tree of blocks, each with its fields and
//! its methods.

mod blocks;
mod flow;
mod methods;
mod repeats;

use std::collections::BTreeSet;

use fathomer_model::{Model, NodeId, Value};

pub use blocks::{Block, BlockId, Member, ROOT};
pub use flow::{Flow, Origin, first_output, roots};

use crate::ExportError;

pub struct Outline<'m> {
    pub model: &'m Model,
    pub flow: Flow,
    /// A block comes before those inside it. The root has a method for each entry point, in order.
    pub blocks: Vec<Block>,
    /// The block of each node that the program has a place for.
    homes: Vec<Option<BlockId>>,
}

pub struct Method {
    /// All that it reads and cannot find in its own block or those inside.
    pub parameters: Vec<Value>,
    pub steps: Vec<Step>,
    pub results: Vec<Value>,
}

#[derive(Clone)]
pub enum Step {
    /// One node, with the steps of its region if it has one.
    Node(NodeId, Vec<Step>),
    Call(Call),
    /// The same call on every block of a list.
    Repeat(Repeat),
    /// A call of another entry point, by its index.
    Entry(usize),
}

#[derive(Clone)]
pub struct Call {
    pub block: BlockId,
    pub method: usize,
    pub arguments: Vec<Value>,
    pub results: Vec<Value>,
    nodes: BTreeSet<NodeId>,
}

#[derive(Clone)]
pub struct Repeat {
    pub calls: Vec<Call>,
    pub arguments: Vec<Argument>,
    /// Whether each call feeds the next. If not, each has one result, and they are gathered.
    pub is_chain: bool,
}

/// How an argument changes from one call of a [`Repeat`] to the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Argument {
    Same,
    /// This result of the call before.
    Carried(usize),
    /// The next of the gathered results that begin with `first`, starting at `offset`.
    Item {
        first: Value,
        offset: usize,
    },
}

impl<'m> Outline<'m> {
    pub fn of(model: &'m Model) -> Result<Self, ExportError> {
        let flow = Flow::of(model)?;
        let (blocks, homes) = blocks::tree(model, &flow)?;
        let mut outline = Self { model, flow, blocks, homes };
        outline.add_methods();
        Ok(outline)
    }

    /// The blocks from just inside `outer` down to that of `node`, if it lies within `outer`.
    pub fn descent(&self, outer: BlockId, node: NodeId) -> Option<Vec<BlockId>> {
        let mut path = Vec::new();
        let mut block = self.homes[node.0]?;
        while block != outer {
            path.push(block);
            block = self.blocks[block].parent?;
        }
        path.reverse();
        Some(path)
    }
}
