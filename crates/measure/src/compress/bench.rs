//! Runs models on the engine in this process, for all that comes before the measurement.

use fathomer_backends::{Fault, FaultKind};
use fathomer_compress::Probe;
use fathomer_engine::{Engine, Options, Purpose, Request};
use fathomer_model::{INFER, Model, TRAIN};
use fathomer_results::Task;
use fathomer_tensor::Tensors;

use super::original::Original;
use super::samples::Parts;
use crate::RunError;
use crate::error::Halt;
use crate::predict::Callable;

/// Of a workload's calibration, in which all of a batch's activations are held at once.
const WATCHED_BATCH: usize = 4;

pub(super) struct Bench<'a> {
    pub original: &'a Original,
    pub parts: &'a Parts,
    pub task: &'a Task,
}

/// It is not tuned, so the same work gives the same bits.
pub(super) struct Local(pub Engine);

impl Local {
    /// The outputs, by the names that the engine gives them.
    pub fn run(
        &mut self,
        entry: &str,
        purpose: Purpose,
        inputs: &Tensors,
        step: u64,
    ) -> Result<Tensors, RunError> {
        let (engine, entry) = (&mut self.0, entry.to_owned());
        let dims = engine.model().dims_of(engine.model().entry(&entry)?, inputs)?;
        let compiled = engine.compile(&Request { entry, dims, purpose, supplied_draws: false })?;
        engine.set_step(step);
        engine.run(compiled, &[inputs])?;
        Ok(engine.outputs(compiled))
    }
}

/// Those of an answer that are an entry point's own, by their plain names.
pub(super) fn plain(answer: Tensors) -> Tensors {
    answer
        .into_iter()
        .filter_map(|(name, tensor)| Some((name.strip_prefix("output/")?.to_owned(), tensor)))
        .collect()
}

impl Callable for Local {
    fn has_entry(&self, name: &str) -> bool {
        self.0.model().entry(name).is_ok()
    }

    fn call(&mut self, name: &str, inputs: &Tensors, step: u64) -> Result<Tensors, Halt> {
        Ok(plain(self.run(name, Purpose::Step, inputs, step).map_err(Halt::Sweep)?))
    }

    fn diverged(&mut self, message: String) -> Halt {
        Fault { kind: FaultKind::Diverged, ..Fault::failed(message) }.into()
    }
}

impl<'a> Bench<'a> {
    pub fn new(original: &'a Original, parts: &'a Parts, task: &'a Task) -> Self {
        Self { original, parts, task }
    }

    pub fn load(
        &self,
        (model, weights): (Model, &Tensors),
        trains: bool,
    ) -> Result<Local, RunError> {
        let mut engine = Engine::new(
            model,
            Options { trains, ..Options::untuned(self.task.threads, self.task.seed) },
        )?;
        engine.load(weights)?;
        Ok(Local(engine))
    }
}

impl Probe for Bench<'_> {
    type Error = RunError;

    fn watch(
        &mut self,
        model: &Model,
        weights: &Tensors,
        see: &mut dyn FnMut(&Tensors),
    ) -> Result<(), RunError> {
        let mut local = self.load((model.clone(), weights), false)?;
        let size =
            if self.original.file.is_some() { self.original.batches[0] } else { WATCHED_BATCH };
        for (step, batch) in (0..).zip(self.parts.calibration.pass(size)) {
            see(&plain(local.run(INFER, Purpose::Step, &batch?.tensors, step)?));
        }
        Ok(())
    }

    fn contributions(&mut self, model: &Model, weights: &Tensors) -> Result<Tensors, RunError> {
        let (mut local, mut sums) = (self.load((model.clone(), weights), false)?, Tensors::new());
        for (step, batch) in (0..).zip(self.parts.calibration.pass(self.original.batches[0])) {
            for (name, mut gradient) in
                local.run(TRAIN, Purpose::Inspect { layers: false }, &batch?.tensors, step)?
            {
                let Some(name) = name.strip_prefix("gradient/") else { continue };
                let earlier = sums
                    .get(name)
                    .and_then(|sum| sum.as_f32())
                    .into_iter()
                    .flatten()
                    .chain(std::iter::repeat(&0.0));
                let each = gradient
                    .as_f32_mut()
                    .into_iter()
                    .flatten()
                    .zip(weights[name].as_f32().unwrap_or_default());
                each.zip(earlier)
                    .for_each(|((own, weight), earlier)| *own = earlier + (*own * weight).abs());
                sums.insert(name.to_owned(), gradient);
            }
        }
        Ok(sums)
    }
}
