//! A workload with its data, model and weights: what all its tasks share.

use std::path::Path;

use fathomer_data::{Dataset, Split};
use fathomer_model::{Dims, Model};
use fathomer_results::{Mode, Task};
use fathomer_tensor::{DType, Tensors};
use fathomer_zoo::Recipe;

use super::{Options, PlanError};
use crate::case::entry_name;
use crate::{Case, CaseError};

/// Enough that a step does not find its input in the cache, or learn it by heart at once.
const BATCHES: usize = 4;
const MAX_BATCH_BYTES: f64 = (1u64 << 30) as f64;

pub struct Subject {
    pub recipe: Recipe,
    pub dataset: Dataset,
    pub model: Model,
    /// Those given with `--weights`.
    pub weights: Option<Tensors>,
}

impl Subject {
    pub fn new(recipe: Recipe, options: &Options) -> Result<Self, PlanError> {
        let dataset = match &options.data {
            Some(path) => Dataset::open(&recipe.source(), path, Split::Train)?,
            None => Dataset::generated(&recipe.source(), options.seed),
        };
        let model = recipe.model(dataset.facts())?;
        let weights =
            options.weights.as_ref().map(|path| load_weights(path, &model, recipe.workload.name));
        Ok(Self { weights: weights.transpose()?, recipe, dataset, model })
    }

    /// The arithmetic in one step. Refuses a batch that is too large to hand over.
    pub fn flops(&self, mode: Mode, dims: &Dims) -> Result<f64, PlanError> {
        let entry = self.model.entry(entry_name(mode))?;
        let mut bytes = 0.0;
        for (_, input) in self.model.inputs(entry) {
            bytes +=
                input.bind(dims)?.iter().product::<usize>() as f64 * input.dtype.bytes() as f64;
        }
        if bytes > MAX_BATCH_BYTES {
            let cause =
                format!("a batch of {} would pass 1 GiB; choose a smaller one", self.model.name);
            return Err(PlanError::Option { flag: "--batch", cause });
        }
        Ok(self.model.cost(entry, dims)?.flops)
    }

    pub fn case(&self, task: &Task) -> Result<Case, CaseError> {
        let weights = self.weights.clone().unwrap_or_else(|| self.model.initial_weights(task.seed));
        let batches = self.dataset.shuffled(task.batch, task.seed).take(BATCHES).collect();
        Case::new(task.clone(), self.model.clone(), weights, batches)
    }
}

/// Tensors that the model has no use for, such as PyTorch's batch counters, are left out.
fn load_weights(path: &Path, model: &Model, workload: &'static str) -> Result<Tensors, PlanError> {
    let mut file = fathomer_tensor::load(path)?;
    let take = |state: &fathomer_model::State| {
        let (name, shape) = (&state.name, &state.shape);
        let cause = match file.remove(name) {
            Some(found) if found.shape() == shape && found.dtype() == DType::F32 => {
                return Ok((name.clone(), found));
            }
            Some(found) => {
                format!("`{name}` is {}{:?}, not f32{shape:?}", found.dtype(), found.shape())
            }
            None => format!("`{name}` is missing; `fathomer export` shows the model's names"),
        };
        Err(PlanError::Weights { path: path.to_owned(), workload, cause })
    };
    model.state.iter().filter(|state| state.is_weight()).map(take).collect()
}
