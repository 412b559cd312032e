//! A workload with its data, model and weights: what all its tasks share.

use std::time::Duration;

use fathomer_data::{DataError, Shapes};
use fathomer_model::Model;
use fathomer_results::{Experiment, Task};
use fathomer_tensor::Tensors;
use fathomer_zoo::Recipe;

use crate::data::{Data, Wanted};
use crate::weights::Given;
use crate::{Case, Options, PlanError, Progress, RunError};

/// Enough that a step does not find its input in the cache, or learn it by heart at once.
pub(crate) const BATCHES: u64 = 4;

pub struct Subject {
    pub recipe: Recipe,
    pub model: Model,
    pub(crate) data: Data,
    pub(crate) weights: Option<Given>,
}

impl Subject {
    /// As `run` would time it.
    pub fn timed(
        recipe: Recipe,
        options: &Options,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let wanted = Wanted::by(Experiment::Run);
        let data = Data::open(recipe.source(), options, wanted, progress)?;
        Self::new(recipe, data, options, wanted, progress)
    }

    pub(crate) fn new(
        recipe: Recipe,
        data: Data,
        options: &Options,
        wanted: Wanted,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let model = recipe.model(data.facts())?;
        let weights = Given::load((recipe.workload, &model, &data), options, wanted, progress)?;
        let model = match weights.as_ref().and_then(|given| given.compressed.as_ref()) {
            Some((compressed, _)) => compressed.runnable()?.0,
            None => model,
        };
        Ok(Self { recipe, model, data, weights })
    }

    /// What a reader should know of the data and the weights.
    pub fn warnings(&self) -> Vec<String> {
        let imitation =
            self.recipe.source().generated_caveat().filter(|_| self.data.main.is_none());
        let doubts = self.weights.iter().flat_map(|weights| weights.warnings.clone());
        self.data.warning.clone().into_iter().chain(imitation).chain(doubts).collect()
    }

    /// Those that were given; the rest from the seed, or from the data where the recipe says so.
    pub fn first_weights(&self, seed: u64) -> Result<Tensors, DataError> {
        if let Some(given) = self.weights.as_ref().filter(|given| !given.lacks_head) {
            return Ok(given.tensors.clone());
        }
        let mut weights = self.model.initial_weights(seed);
        if let Some(prepare) = self.recipe.workload.prepare {
            prepare(&self.data.dataset(seed), &mut weights)?;
        }
        weights.extend(self.weights.iter().flat_map(|given| given.tensors.clone()));
        Ok(weights)
    }

    pub fn case(&self, task: &Task, timeout: Option<Duration>) -> Result<Case, RunError> {
        let dataset = self.data.dataset(task.seed);
        let batches =
            (0..BATCHES).map(|step| dataset.batch(task.batch, Shapes::Fixed, task.seed, step));
        let (batches, weights) =
            (batches.collect::<Result<_, _>>()?, self.first_weights(task.seed)?);
        let mut case = Case::new(task.clone(), self.model.clone(), weights, batches)?;
        case.timeout = timeout;
        Ok(case)
    }
}
