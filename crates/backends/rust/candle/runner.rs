//! A model in Candle, as a session runs it.

use std::collections::BTreeMap;

pub use candle_core::Device;

use crate::arrays::{Array, Arrays, Result};
use crate::session::{Exported, Program, Runner, SLOT_PREFIX, STEPS, TRAIN};
use crate::training::{Optimizer, Tensors, Weights, to_array, to_tensor};

pub fn program<M: Exported>() -> Program {
    Program { start: Loaded::<M>::start, copies: M::COPIES }
}

/// Candle's generator on the CPU takes no seed.
pub fn seed(device: &Device, seed: u64) {
    device.set_seed(seed).ok();
}

struct Loaded<M> {
    /// It shares the weights' memory, and builds no graph.
    detached: M,
    training: Option<(M, Optimizer)>,
    weights: Weights,
    device: Device,
}

impl<M: Exported> Loaded<M> {
    fn start(state: Arrays, device: &Device, trains: bool) -> Result<Box<dyn Runner>> {
        let (mut slots, weights): (Arrays, _) =
            state.into_iter().partition(|(name, _)| name.starts_with(SLOT_PREFIX));
        let (mut weights, mut training) = (Weights::of(weights, device, trains, M::FROZEN)?, None);
        if let Some(recipe) = M::RECIPE.filter(|_| trains) {
            let mut optimizer = Optimizer::new(recipe, &weights);
            optimizer.steps = slots.remove(STEPS).map_or(0, |steps| steps.floats()[0] as i32);
            for (name, array) in slots {
                optimizer
                    .slots
                    .insert(name[SLOT_PREFIX.len()..].to_owned(), to_tensor(&array, device)?);
            }
            training = Some((M::load(&weights)?, optimizer));
        }
        weights.trains = false;
        Ok(Box::new(Self {
            detached: M::load(&weights)?,
            training,
            weights,
            device: device.clone(),
        }))
    }

    fn training(&mut self) -> Result<&mut (M, Optimizer)> {
        Ok(self.training.as_mut().ok_or("it does not train")?)
    }
}

impl<M: Exported> Runner for Loaded<M> {
    fn infer(&mut self, entry: &str, batch: &Tensors) -> Result<Tensors> {
        let results = M::run_entry(&self.detached, entry, batch)?;
        Ok(self.device.synchronize().map(|()| results)?)
    }

    fn train(&mut self, batch: &Tensors) -> Result<Tensors> {
        let (model, optimizer) = self.training()?;
        let results = M::run_entry(model, TRAIN, batch)?;
        optimizer.step(&results.get("loss")?.backward()?)?;
        self.device.synchronize()?;
        // The graph is freed within the step.
        Ok(Tensors(results.0.into_iter().map(|(name, tensor)| (name, tensor.detach())).collect()))
    }

    fn gradients(&mut self, batch: &Tensors) -> Result<(Tensors, Arrays)> {
        let (model, optimizer) = self.training()?;
        let results = M::run_entry(model, TRAIN, batch)?;
        let gradients = optimizer.gradients(&results.get("loss")?.backward()?)?;
        Ok((results, gradients.into_arrays()?))
    }

    fn apply(&mut self, gradients: Arrays) -> Result<()> {
        let given = Tensors::of(gradients, &self.device)?;
        self.training()?.1.apply(&given)
    }

    fn state(&self) -> Result<Arrays> {
        let mut state = self.weights.values()?;
        if let Some((_, optimizer)) = &self.training {
            state.insert(STEPS.to_owned(), Array::of_floats(&[], vec![optimizer.steps as f32]));
            for (name, slot) in &optimizer.slots {
                state.insert(format!("{SLOT_PREFIX}{name}"), to_array(slot)?);
            }
        }
        Ok(state)
    }

    fn set_factors(&mut self, factors: BTreeMap<String, f64>) {
        self.training.iter_mut().for_each(|(_, optimizer)| optimizer.factors = factors.clone());
    }
}
