//! Passes: plain functions from a graph to one with the same results. They know nothing of the
//! processor.

pub(crate) mod bags;
pub(crate) mod cheapen;
pub(crate) mod fold;
pub(crate) mod fuse;
pub(crate) mod prune;
pub(crate) mod recompute;
pub(crate) mod reorder;
pub(crate) mod segment;
pub(crate) mod simplify;
pub(crate) mod stage;

use crate::graph::{Builder, Graph, Node, Value};

macro_rules! switches {
    ($($(#[$meaning:meta])+ $name:ident,)+) => {
        /// Which optimisations are on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Passes {
            $($(#[$meaning])+ pub $name: bool,)+
        }

        impl Passes {
            pub const ALL: Self = Self { $($name: true),+ };
            pub const NONE: Self = Self { $($name: false),+ };

            /// Each switch, by the name of its option.
            pub fn switches(&mut self) -> Vec<(&'static str, &mut bool)> {
                vec![$((stringify!($name), &mut self.$name)),+]
            }
        }
    };
}

switches! {
    /// Rewrites by algebra, and computes no sum twice.
    simplify,
    /// Merges scales and shifts into weights, and computes what no input affects only once.
    fold,
    /// Packs weights that a call does not change only once.
    prepack,
    /// Updates each parameter as soon as its gradient is known.
    reorder,
    /// Merges chains of pointwise functions, or a lookup and its sum, into one pass over memory.
    fuse,
    /// Runs operations that feed one another a tile at a time, as one kernel.
    chain,
    /// Runs a loop whose rows are independent as one kernel over all its steps.
    loops,
    /// Keeps the threads at work for the whole step, and lets independent kernels overlap.
    persistent,
    /// Lets convolutions use fewer multiplications.
    winograd,
    /// Multiplies operands that are rounded to 8 bits or fewer as integers.
    int8,
    /// Skips the zeros of pruned weights, and of gradients that keep only their largest elements.
    sparse,
    /// Times the ways to do each product and convolution, and keeps the quickest.
    tune,
}

/// Builds a graph again. `replace` gets each node's number and the node with its new inputs, and
/// may give other values for its outputs.
fn rewrite(
    graph: Graph,
    mut replace: impl FnMut(&Builder, usize, &mut Node) -> Option<Vec<Value>>,
) -> Graph {
    // The new values of all the old outputs in a row, and where each old node's start.
    let (b, mut renamed, mut starts) = (Builder::default(), Vec::new(), Vec::<usize>::new());
    for (id, mut node) in graph.nodes.into_iter().enumerate() {
        node.rename(|value| renamed[starts[value.node] + value.index]);
        b.imitate(&node);
        starts.push(renamed.len());
        renamed.extend(replace(&b, id, &mut node).unwrap_or_else(|| b.copy(node)));
    }
    b.finish(
        graph.results.iter().map(|result| renamed[starts[result.node] + result.index]).collect(),
    )
}
