//! A workload with its data, model and weights: what all its tasks share.

use std::path::Path;
use std::rc::Rc;

use fathomer_data::{Dataset, Split};
use fathomer_model::{Dims, Model};
use fathomer_results::{DataInfo, Mode, Task};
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
    /// Without it, batches are generated.
    real: Option<Rc<RealData>>,
    pub model: Model,
    /// Those given with `--weights`.
    pub weights: Option<Tensors>,
}

struct RealData {
    dataset: Dataset,
    hash: String,
}

impl Subject {
    /// Shares the data of an earlier subject that has the same source.
    pub fn new(recipe: Recipe, options: &Options, earlier: &[Self]) -> Result<Self, PlanError> {
        let source = recipe.source();
        let twin = earlier.iter().find(|subject| subject.recipe.source() == source);
        let real = match (twin, &options.data) {
            (Some(twin), _) => twin.real.clone(),
            (None, Some(path)) => {
                let dataset = Dataset::open(&source, path, Split::Train)?;
                Some(Rc::new(RealData { hash: dataset.hash(), dataset }))
            }
            (None, None) => None,
        };
        let facts = real.as_ref().map_or_else(|| source.usual_facts(), |real| real.dataset.facts());
        let model = recipe.model(facts)?;
        let weights =
            options.weights.as_ref().map(|path| load_weights(path, &model, recipe.workload.name));
        Ok(Self { weights: weights.transpose()?, recipe, real, model })
    }

    pub fn data_info(&self, case: &Case) -> DataInfo {
        let real = self.real.as_ref();
        DataInfo {
            name: real.map_or("generated", |real| real.dataset.name()).to_owned(),
            generated: real.is_none(),
            hash: case.data_hash.clone(),
            samples: real.map(|real| real.dataset.samples() as u64),
            dataset_hash: real.map(|real| real.hash.clone()),
        }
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
        let draw = |data: &Dataset| data.shuffled(task.batch, task.seed).take(BATCHES).collect();
        let batches = match &self.real {
            Some(real) => draw(&real.dataset),
            None => draw(&Dataset::generated(&self.recipe.source(), task.seed)),
        };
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
