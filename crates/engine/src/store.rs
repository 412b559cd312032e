//! A model's state, in memory or in the slower tier. It comes and goes row-major.

use fathomer_kernels::Isa;
use fathomer_model::{Model, StateId};

use crate::execute::{Arena, Tier};
use crate::plan::StateLayout;
use crate::{EngineError, Options};

/// The floats that pass through memory at a time on their way to the slower tier.
const PIECE: usize = 1 << 18;

pub struct Store {
    pub layout: StateLayout,
    pub held: Arena,
    pub tier: Option<Tier>,
}

impl Store {
    pub fn new(model: &Model, options: &Options) -> Result<Self, EngineError> {
        let layout = StateLayout::new(model, options);
        let tier = options.budget.as_ref().map(|budget| Tier::new(&budget.folder, &layout));
        Ok(Self { held: Arena::new(layout.lens[0])?, tier: tier.transpose()?, layout })
    }

    /// `fill` gives the elements from an index on.
    pub fn write<E: From<EngineError>>(
        &mut self,
        id: StateId,
        mut fill: impl FnMut(usize, &mut [f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let stored = &self.layout.states[id.0];
        let ([walk, _], len) = (stored.walks(), stored.range.len());
        if len == 0 {
            return Ok(());
        }
        let mut plain = vec![0.0; if walk.is_dense() { 0 } else { len }];
        if !walk.is_dense() {
            fill(0, &mut plain)?;
        }
        let mut give = |first: usize, to: &mut [f32]| match walk.is_dense() {
            true => fill(first, to),
            false => {
                walk.gather(Isa::best(), &plain, 0, first, to);
                Ok(())
            }
        };
        let Some(tier) = self.tier.as_ref().filter(|_| stored.is_filed) else {
            return give(0, &mut self.held[stored.range.clone()]);
        };
        let mut piece = vec![0.0; len.min(PIECE)];
        for first in (0..len).step_by(PIECE) {
            let piece = &mut piece[..PIECE.min(len - first)];
            give(first, piece)?;
            tier.write(id, first, piece)?;
        }
        Ok(())
    }

    pub fn read(&self, id: StateId) -> Result<Vec<f32>, EngineError> {
        let stored = &self.layout.states[id.0];
        let ([_, walk], mut fetched) = (stored.walks(), Vec::new());
        let from = match self.tier.as_ref().filter(|_| stored.is_filed) {
            Some(tier) => {
                fetched.resize(stored.range.len(), 0.0);
                tier.read(id, 0, &mut fetched)?;
                &fetched[..]
            }
            None => &self.held[stored.range.clone()],
        };
        let mut plain = vec![0.0; from.len()];
        walk.gather(Isa::best(), from, 0, 0, &mut plain);
        Ok(plain)
    }
}
