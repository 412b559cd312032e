//! Where a weight's zeros lie. That changes no result, but lets a backend skip them.

use fathomer_tensor::Tensors;
use serde::{Deserialize, Serialize};

use crate::{Layer, Model};

/// A denser weight is not looked at further.
const MOST_DENSITY: f32 = 0.5;

/// Of a weight `[out, …]`, in blocks of so many neighbouring outputs at one input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zeros {
    pub height: usize,
    /// The share of the blocks that hold anything but zeros.
    pub density: f32,
}

impl Zeros {
    /// Each with what one of its weights costs, as lower blocks use each input less often.
    pub const HEIGHTS: [(usize, f32); 3] = [(16, 1.0), (4, 1.2), (1, 2.5)];

    /// Roughly the time of skipping them, as a share of the time of not doing so.
    pub fn cost(&self) -> f32 {
        let each = Self::HEIGHTS.iter().find(|it| it.0 == self.height);
        each.map_or(f32::INFINITY, |it| it.1 * self.density)
    }

    fn of(values: &[f32], outputs: usize) -> Option<Self> {
        let used = values.iter().filter(|&&value| value != 0.0).count();
        let inputs = values.len() / outputs;
        let in_blocks = |(height, _): (usize, f32)| {
            let full = values.chunks(height * inputs).map(|rows| {
                let is_used = |&at: &usize| rows[at..].iter().step_by(inputs).any(|&it| it != 0.0);
                (0..inputs).filter(is_used).count()
            });
            let blocks = outputs.div_ceil(height) * inputs;
            Self { height, density: full.sum::<usize>() as f32 / blocks as f32 }
        };
        let all = (used as f32 <= MOST_DENSITY * values.len() as f32).then_some(Self::HEIGHTS)?;
        all.map(in_blocks).into_iter().min_by(|a, b| a.cost().total_cmp(&b.cost()))
    }
}

impl Model {
    /// Notes them for the weights of dense layers and convolutions that are mostly zero.
    pub fn note_zeros(&mut self, weights: &Tensors) {
        let products =
            self.nodes.iter().filter(|it| matches!(it.layer, Layer::Linear | Layer::Conv2d(_)));
        for id in Vec::from_iter(products.filter_map(|node| self.weight_of(node))) {
            let state = &mut self.state[id.0];
            let values = weights.get(&state.name).and_then(|tensor| tensor.as_f32());
            state.zeros = values.and_then(|values| Zeros::of(values, state.shape[0]));
        }
    }
}
