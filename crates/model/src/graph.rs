//! Nodes, the values between them and the scopes around them.

use serde::{Deserialize, Serialize};

use crate::{Layer, Type};

/// An index into [`Model::nodes`](crate::Model::nodes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub usize);

/// One output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Value {
    pub node: NodeId,
    pub index: usize,
}

/// One level of a scope. Emitters make a submodule of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// `encoder`, or `stages.0` for one of a numbered list.
    pub name: String,
    /// What the block is an instance of, such as `ConvStage`.
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub layer: Layer,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Type>,
    /// The blocks around the node, outermost first.
    pub scope: Vec<Block>,
    /// The name within its scope of a layer that owns state or draws random numbers.
    pub name: Option<String>,
    /// The earlier layer of the same path, if this one applies it again, with the same state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<NodeId>,
    /// What generated code should call the first output. It changes no result.
    pub label: Option<String>,
}

impl Node {
    /// The dotted scope path, such as `stages.0.conv1`; for an unnamed node, that of its block.
    pub fn path(&self) -> String {
        join(&self.scope, self.name.as_deref())
    }
}

pub(crate) fn join(scope: &[Block], name: Option<&str>) -> String {
    let parts: Vec<&str> = scope.iter().map(|block| block.name.as_str()).chain(name).collect();
    parts.join(".")
}

/// The body of a loop or branch. Its nodes may use any value made before it, as a closure would.
///
/// Regions do not nest, and hold no random layers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// [`Layer::Argument`] nodes, which are not among `nodes`.
    pub arguments: Vec<Value>,
    pub nodes: Vec<NodeId>,
    pub results: Vec<Value>,
}
