//! Layers with a region: loops and branches.

use super::{Builder, OpenRegion, Var};
use crate::{Layer, Region, Scan, Type};

/// What a [`Scan`] runs over.
pub struct Loop<'a, 'b> {
    pub initial: &'a [Var<'b>],
    pub sequences: &'a [Var<'b>],
    pub lengths: Option<Var<'b>>,
    pub reverse: bool,
}

impl Builder {
    /// `body` takes the state and one step of each sequence, and gives the next state followed by
    /// one step of each output. The result is the final state followed by the stacked outputs.
    pub fn scan<'b>(
        &'b self,
        over: Loop<'_, 'b>,
        body: impl FnOnce(&[Var<'b>], &[Var<'b>]) -> Vec<Var<'b>>,
    ) -> Vec<Var<'b>> {
        let steps = over.sequences.iter().map(|sequence| {
            let mut ty = sequence.ty();
            if ty.rank() > 1 {
                ty.shape.remove(1);
            }
            ty
        });
        let types = over.initial.iter().map(Var::ty).chain(steps).collect();
        let carried = over.initial.len();
        let body = self.region(true, types, |given| body(&given[..carried], &given[carried..]));
        let scan =
            Scan { body, carried, has_lengths: over.lengths.is_some(), reverse: over.reverse };
        let inputs = [over.initial, over.sequences, over.lengths.as_slice()].concat();
        self.apply(Layer::Scan(scan), None, &inputs)
    }

    fn region<'b>(
        &'b self,
        is_loop: bool,
        arguments: Vec<Type>,
        build: impl FnOnce(&[Var<'b>]) -> Vec<Var<'b>>,
    ) -> Region {
        self.refuse_in_region(None);
        let arguments: Vec<Var<'b>> = arguments
            .into_iter()
            .map(|ty| self.place(Layer::Argument, None, &[], vec![ty])[0])
            .collect();
        self.draft.borrow_mut().region = Some(OpenRegion { nodes: Vec::new(), is_loop });
        let results: Vec<_> = build(&arguments).iter().map(|result| result.value).collect();
        self.require_visible(None, results.iter().copied());
        let mut draft = self.draft.borrow_mut();
        let nodes = draft.region.take().map(|region| region.nodes).unwrap_or_default();
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.value).collect();
        draft.sealed.extend(arguments.iter().map(|value| value.node).chain(nodes.iter().copied()));
        Region { arguments, nodes, results }
    }

    pub(super) fn refuse_in_region(&self, name: Option<&str>) {
        if self.draft.borrow().region.is_some() {
            self.fail(name, "a loop or branch cannot hold random layers, loops or branches");
        }
    }

    pub(super) fn refuse_in_loop(&self, name: &str) {
        if self.draft.borrow().region.as_ref().is_some_and(|region| region.is_loop) {
            self.fail(Some(name), "a loop cannot hold recurrent layers or running statistics");
        }
    }
}

impl<'b> Var<'b> {
    /// Adds a residual branch to this shortcut, as [`Layer::StochasticDepth`] describes.
    pub fn stochastic_depth(
        self,
        name: &str,
        survival: f64,
        branch: impl FnOnce() -> Self,
    ) -> Self {
        let branch = self.builder.region(false, Vec::new(), |_| vec![branch()]);
        self.named(Layer::StochasticDepth { survival, branch }, name, &[])[0]
    }
}
