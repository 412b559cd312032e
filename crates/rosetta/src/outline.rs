//! The shape of a program for a model, in any framework: a tree of blocks, each with its fields and
//! its methods.

mod blocks;
mod entries;
mod flow;
mod methods;
mod repeats;
mod twins;

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{Layer, Model, NodeId, Value};

pub use blocks::{Block, BlockId, Field, Member, ROOT};
pub use flow::{Flow, Origin, first_output, roots};

use crate::ExportError;
use crate::names::snake_case;

/// How a framework's programs are laid out.
#[derive(Clone, Copy, PartialEq)]
pub struct Style {
    /// Whether what is the same in every call is computed once, when the model is made.
    pub stores_constants: bool,
    /// Whether every layer that draws has a generator of its own, and so is a member of its block.
    pub has_generators: bool,
    pub reshapes: Reshapes,
}

/// Which sizes of a reshape the code spells out.
#[derive(Clone, Copy, PartialEq)]
pub enum Reshapes {
    /// All but one, unless it only merges, splits, adds or drops axes.
    Irregular,
    /// All but one, unless it only adds or drops an axis.
    AllButOne,
    /// All, unless it only merges, adds or drops axes.
    All,
}

pub struct Outline<'m> {
    pub model: &'m Model,
    pub flow: Flow,
    /// A block comes before those inside it. The root has a method for each entry point, in order,
    /// and then perhaps one for what training and inference share.
    pub blocks: Vec<Block>,
    /// The block of each node that the program has a place for.
    homes: Vec<Option<BlockId>>,
    /// By block, the first call of each method.
    first_calls: Vec<Vec<Call>>,
    /// For a value of a method's first call, the one in its place in the second.
    twins: BTreeMap<Value, Value>,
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
    /// A call of another of the root's methods, by its index.
    Own(usize),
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
    pub fn of(model: &'m Model, style: Style) -> Result<Self, ExportError> {
        let flow = Flow::of(model, style)?;
        let (blocks, homes) = blocks::tree(model, &flow, style)?;
        let first_calls = vec![Vec::new(); blocks.len()];
        let mut outline = Self { model, flow, blocks, homes, first_calls, twins: BTreeMap::new() };
        outline.add_methods();
        Ok(outline)
    }

    /// What the model calls a value or its twin, if anything, as an identifier.
    pub fn name_of(&self, value: Value) -> Option<String> {
        let own = |value: Value| {
            let (node, entries) = (self.model.node(value.node), self.model.entries.iter());
            let mut outputs = entries.clone().flat_map(|entry| &entry.outputs);
            match &node.layer {
                Layer::Input(name) => Some(name.as_str()),
                _ if value.index == 0 && node.label.is_some() => node.label.as_deref(),
                Layer::State(state) => self.model.state[state.0].name.rsplit('.').next(),
                _ if entries.clone().any(|entry| entry.loss == Some(value)) => Some("loss"),
                _ => outputs.find(|output| output.1 == value).map(|output| output.0.as_str()),
            }
        };
        own(value).or_else(|| own(*self.twins.get(&value)?)).map(snake_case)
    }

    /// Whether some steps, or the methods that they call, have such a layer.
    pub fn has_layer(&self, steps: &[Step], wanted: &dyn Fn(&Layer) -> bool) -> bool {
        let calls = |block: BlockId, method: usize| {
            self.has_layer(&self.blocks[block].methods[method].steps, wanted)
        };
        steps.iter().any(|step| match step {
            Step::Node(id, inside) => {
                wanted(&self.model.node(*id).layer) || self.has_layer(inside, wanted)
            }
            Step::Call(call) => calls(call.block, call.method),
            Step::Repeat(repeat) => repeat.calls.iter().any(|call| calls(call.block, call.method)),
            Step::Own(method) => calls(ROOT, *method),
        })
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

pub fn draws(layer: &Layer) -> bool {
    matches!(layer, Layer::Dropout { .. } | Layer::NormalLike | Layer::StochasticDepth { .. })
        || matches!(layer, Layer::Attention { dropout, .. } if *dropout > 0.0)
}
