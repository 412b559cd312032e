//! Refuses a task that would not fit in memory, before any of it is allocated.

use fathomer_data::Source;
use fathomer_games::Replay;
use fathomer_model::{BATCH, Dims, Entry, Model, ModelError};
use fathomer_results::{Experiment, Task};

use crate::case::entry_name;
use crate::data::Wanted;
use crate::subject::BATCHES;
use crate::{PlanError, Subject};

const GIB: f64 = (1_u64 << 30) as f64;
/// Fathomer, and two workers before they load a model.
const IDLE_BYTES: f64 = 0.5 * GIB;
/// Of the weights, held by the check while it compares, in inference and in training.
const COPIES: [f64; 2] = [4.0, 14.0];
const MAX_BATCH_BYTES: f64 = GIB;

pub(crate) fn require(
    subject: &Subject,
    task: &Task,
    experiment: Experiment,
    available: Option<u64>,
) -> Result<(), PlanError> {
    let (model, entry) = (&subject.model, subject.model.entry(entry_name(task.mode))?);
    let mut shapes = vec![subject.recipe.dims(task.batch)];
    // Only `run` cuts samples to the recipe's sizes. The last test batch is of the longest bucket.
    for part in subject
        .data
        .main
        .iter()
        .chain(&subject.data.test)
        .filter(|_| !Wanted::by(experiment).is_timed())
    {
        let longest = part.dataset.test_batch(1, part.dataset.samples() - 1)?;
        shapes.push(model.dims_of(entry, &longest.tensors)?);
    }
    let replay = match (subject.data.source(), subject.recipe.workload.goal.play) {
        (Source::Game(game), Some(play)) if experiment == Experiment::Train => {
            Replay::memory_bytes(game.side(), play.replay) as f64
        }
        _ => 0.0,
    };
    let need = |batch: usize| {
        Need::of(model, entry, &shapes, batch)
            .map(|need| Need { total: need.total + replay, ..need })
    };
    let available = available.map_or(f64::INFINITY, |bytes| bytes as f64);
    let fits = |need: &Need| need.total <= available && need.batch <= MAX_BATCH_BYTES;
    let asked = need(task.batch)?;
    if fits(&asked) {
        return Ok(());
    }
    let (name, mode, batch) = (&task.workload, task.mode, task.batch);
    let cause = match asked.total <= available {
        true => format!("a batch of {batch} for {name} would pass 1 GiB"),
        false => format!(
            "{name} at batch {batch} needs about {:.1} GiB of memory to be checked and to {mode}, and \
             {:.1} GiB is available",
            asked.total / GIB,
            available / GIB
        ),
    };
    let mut smaller = (0..=batch.ilog2()).rev().map(|power| 1 << power);
    let remedy = match smaller.find(|&batch| need(batch).is_ok_and(|need| fits(&need))) {
        Some(batch) => format!("--batch {batch} would fit"),
        None => "no batch would fit, so choose a smaller model or free some memory".to_owned(),
    };
    Err(PlanError::Memory(format!("{cause}; {remedy}")))
}

/// In bytes.
struct Need {
    /// While a contender is checked, which takes the most: the reference's worker is there too.
    total: f64,
    batch: f64,
}

impl Need {
    fn of(model: &Model, entry: &Entry, shapes: &[Dims], batch: usize) -> Result<Self, ModelError> {
        let weights = model.state.iter().filter(|state| state.is_weight());
        let weights =
            weights.map(|state| (state.elements() * size_of::<f32>()) as f64).sum::<f64>();
        let mut need = Self { total: 0.0, batch: 0.0 };
        for (index, dims) in shapes.iter().enumerate() {
            let mut dims = dims.clone();
            dims.insert(BATCH.to_owned(), batch);
            let mut inputs = 0.0;
            for (_, input) in model.inputs(entry) {
                let elements: f64 = input.bind(&dims)?.iter().map(|&size| size as f64).product();
                inputs += elements * input.dtype.bytes() as f64;
            }
            let workers = if index == 0 { 2.0 } else { 1.0 };
            let held = (workers + 1.0) * BATCHES as f64 * inputs
                + COPIES[usize::from(entry.trains())] * weights;
            need.total =
                need.total.max(IDLE_BYTES + held + workers * model.memory(entry, &dims)? as f64);
            need.batch = need.batch.max(inputs);
        }
        Ok(need)
    }
}

/// Of a user's model, whose sizes are fixed. The check of its inference holds one copy of the weights.
pub(crate) fn require_imported(
    model: &Model,
    entry: &str,
    available: Option<u64>,
) -> Result<(), String> {
    let need = || {
        let (entry, dims) = (model.entry(entry)?, Dims::new());
        let weights = model
            .state
            .iter()
            .map(|state| (state.elements() * size_of::<f32>()) as f64)
            .sum::<f64>();
        Ok(if entry.trains() {
            Need::of(model, entry, &[dims], 1)?.total
        } else {
            IDLE_BYTES + weights + model.memory(entry, &dims)? as f64
        })
    };
    match (need().map_err(|error: ModelError| error.to_string())?, available) {
        (need, Some(available)) if need > available as f64 => Err(format!(
            "imported, it needs about {:.1} GiB of memory, and {:.1} GiB is available",
            need / GIB,
            available as f64 / GIB
        )),
        _ => Ok(()),
    }
}
