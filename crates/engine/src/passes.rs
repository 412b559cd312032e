//! Passes: plain functions from a graph to one with the same results.

mod fuse;
mod prune;

use crate::graph::Graph;

/// Which optional passes run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passes {
    /// Merges chains of pointwise functions into one pass over memory.
    pub fuse: bool,
}

impl Passes {
    pub const ALL: Self = Self { fuse: true };
    pub const NONE: Self = Self { fuse: false };

    pub(crate) fn run(self, graph: &Graph) -> Graph {
        // Lowering and differentiation leave unused nodes, so pruning is not optional.
        let graph = prune::prune(graph);
        if self.fuse { fuse::fuse(&graph) } else { graph }
    }
}
