//! Which samples calibrate, which choose, which retrain and which give the quality that is reported.

use std::collections::BTreeMap;
use std::sync::Arc;

use fathomer_data::{DataError, Dataset, Metric, PaddedBatch, Shapes, Source};
use fathomer_onnx::LABELS;
use fathomer_results::{Experiment, Task};
use fathomer_tensor::Tensors;
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::Settings;
use super::original::Original;
use crate::benchmark::Benchmark;
use crate::data::{Data, Wanted};
use crate::goal::usual_goal;
use crate::own::{Inputs, OwnModel};
use crate::weights::TrainedOn;
use crate::{PlanError, Progress, Subject, Sweep};

const MOST_VALIDATION: usize = 2000;
const MADE_UP: usize = 16;
const SHARED: &str =
    "Calibration uses some of the samples that are scored, as the data has no others.";

#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub calibration: bool,
    pub gradients: bool,
    pub choice: bool,
    pub retraining: bool,
}

#[derive(Clone)]
pub(super) enum Pool {
    Dataset(Arc<Dataset>),
    /// With batches, by their size, of made-up values for what the inputs lack.
    Inputs(Arc<Inputs>, Arc<BTreeMap<usize, Vec<Tensors>>>),
}

#[derive(Clone)]
pub(super) struct Samples {
    pub pool: Pool,
    /// The rows of each sample: one, or a question's windows.
    items: Vec<Vec<usize>>,
}

pub(super) struct Parts {
    pub calibration: Samples,
    pub validation: Samples,
    pub training: Samples,
    pub test: Samples,
    /// Without one, quality is agreement with the original.
    pub metric: Option<Metric>,
    pub notes: Vec<String>,
    /// Of all the parts, and of what the test samples are drawn from.
    pub hash: String,
    pub test_hash: String,
    /// What retraining makes true of a workload's weights.
    pub trained_on: Option<TrainedOn>,
}

impl Samples {
    fn of(dataset: Arc<Dataset>) -> Self {
        Self { items: dataset.item_samples(), pool: Pool::Dataset(dataset) }
    }

    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// Evenly spaced, as data is often sorted.
    pub fn at_most(&self, count: usize) -> Self {
        let count = count.min(self.count());
        Self {
            items: (0..count).map(|at| self.items[at * self.count() / count].clone()).collect(),
            pool: self.pool.clone(),
        }
    }

    /// One in so many, and the others. They are drawn, as labels often take turns, but always the same.
    fn split(&self, every: usize) -> [Self; 2] {
        let mut picks = Vec::from_iter((1..=self.count()).map(|at| at % every == 0));
        picks.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
        [true, false].map(|is_picked| {
            let items = self.items.iter().zip(&picks).filter(|it| *it.1 == is_picked);
            Self { items: items.map(|it| it.0.clone()).collect(), pool: self.pool.clone() }
        })
    }

    pub fn batches(&self, size: usize) -> usize {
        self.items.iter().map(Vec::len).sum::<usize>().div_ceil(size)
    }

    /// All, once each and unaugmented. A file's labels come with its inputs.
    pub fn pass(&self, size: usize) -> impl Iterator<Item = Result<PaddedBatch, DataError>> {
        let rows = self.items.concat();
        (0..self.batches(size)).map(move |number| {
            let own = rows[number * size..rows.len().min((number + 1) * size)].to_vec();
            self.batch(own, size, number)
        })
    }

    fn batch(
        &self,
        rows: Vec<usize>,
        size: usize,
        number: usize,
    ) -> Result<PaddedBatch, DataError> {
        let (inputs, made_up) = match &self.pool {
            Pool::Dataset(dataset) => return dataset.padded_batch(rows, size),
            Pool::Inputs(inputs, made_up) => (inputs, &made_up[&size]),
        };
        let (mut tensors, mut padded) = (made_up[number % made_up.len()].clone(), rows.clone());
        padded.resize(size, rows[rows.len() - 1]);
        tensors.extend(inputs.take(&padded));
        tensors.extend(
            inputs
                .labels_of(&padded)
                .map(|labels| (LABELS.to_owned(), fathomer_tensor::Tensor::i64([size], labels))),
        );
        Ok(PaddedBatch { tensors, rows })
    }

    /// Shuffled, and for a workload augmented. It depends on the arguments alone.
    pub fn training_batch(&self, size: usize, seed: u64, step: u64) -> Result<Tensors, DataError> {
        if let Pool::Dataset(dataset) = &self.pool {
            return dataset.batch(size, Shapes::Bucketed, seed, step);
        }
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(step);
        let rows = self.items.choose_multiple(&mut random, size).map(|item| item[0]).collect();
        Ok(self.batch(rows, size, step as usize)?.tensors)
    }
}

impl Parts {
    pub fn new(
        sweep: &Sweep,
        (original, settings): (&Original, &Settings),
        needs: Needs,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let (benchmark, task) = sweep.item(0);
        let mut parts = match benchmark {
            Benchmark::Workload(subject) => {
                Self::of_workload(subject, sweep, settings.limit, needs, progress)?
            }
            Benchmark::Own(own) => Self::of_file(own, (task, original), settings.limit, needs)?,
        };
        if [&parts.validation, &parts.training, &parts.test].iter().any(|part| part.count() == 0) {
            return Err(PlanError::option(
                "--data",
                "there are too few samples to keep some apart for the test; give more",
            ));
        }
        parts.validation = parts.validation.at_most(MOST_VALIDATION);
        parts.calibration = parts.calibration.at_most(settings.calibration());
        parts.hash += &format!(
            " {} {} {}",
            parts.calibration.count(),
            parts.training.count(),
            parts.test.count()
        );
        Ok(parts)
    }

    /// Of data that has no split.
    fn divided(all: Samples, needs: Needs, metric: Option<Metric>, hash: String) -> Self {
        let ([test, rest], note) = match () {
            () if needs.retraining => (
                all.split(5),
                "The data has no test split, so a fifth of the samples are held out as one.",
            ),
            () if needs.choice => (
                all.split(2),
                "Half the samples calibrate and validate, and the rest are the test.",
            ),
            () => ([all.clone(), all], SHARED),
        };
        let notes = (note != SHARED || needs.calibration || needs.gradients)
            .then(|| note.to_owned())
            .into_iter()
            .collect();
        Self {
            calibration: rest.clone(),
            validation: rest.clone(),
            training: rest,
            test,
            metric,
            notes,
            test_hash: hash.clone(),
            hash,
            trained_on: None,
        }
    }

    fn of_workload(
        subject: &Subject,
        sweep: &Sweep,
        limit: Option<usize>,
        needs: Needs,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let (source, main) =
            (subject.data.source(), subject.data.main.as_ref().expect("scoring opens data"));
        let has_labels = !matches!(source, Source::Game(_) | Source::Random(_))
            && main.dataset.facts().classes != 1;
        let metric = match usual_goal(&subject.recipe, &subject.data).0 {
            // Top-5 would hide most of what is lost.
            Metric::Top5 => Metric::Top1,
            metric => metric,
        };
        let metric = Some(metric)
            .filter(|&it| (has_labels || it == Metric::Elbo) && subject.weights.is_some());
        if needs.retraining && matches!(source, Source::Game(_)) {
            return Err(PlanError::option(
                "--epochs",
                "a game has none; compress without retraining",
            ));
        }
        let is_split =
            !main.dataset.is_unsplit() && !matches!(source, Source::Game(_) | Source::Random(_));
        let mut parts =
            Self::divided(Samples::of(main.dataset.clone()), needs, metric, main.hash.clone());
        if needs.retraining || is_split && (needs.calibration || needs.gradients || needs.choice) {
            let wanted = Wanted { limit, ..Wanted::by(Experiment::Train) };
            match Data::open(source.clone(), &sweep.options, wanted, progress) {
                Ok(Data { main: Some(train), test: Some(test), .. }) => {
                    let encoding_hash = train.dataset.encoding_hash();
                    let (rest, hash) =
                        (Samples::of(train.dataset), format!("{} {}", test.hash, train.hash));
                    let test_hash = test.hash;
                    let (calibration, validation, test) =
                        (rest.clone(), rest.clone(), Samples::of(test.dataset));
                    parts = Self {
                        calibration,
                        validation,
                        training: rest,
                        test,
                        metric,
                        notes: Vec::new(),
                        hash,
                        trained_on: Some(TrainedOn {
                            test_hash: Some(test_hash.clone()),
                            encoding_hash,
                        }),
                        test_hash,
                    };
                }
                // The data may be a test split alone.
                Err(PlanError::Data(error)) if error.is_absent() && !needs.retraining => {}
                Err(PlanError::Unfetched { .. }) if !needs.retraining => {}
                other => _ = other?,
            }
        }
        let untrained = "The weights are drawn from the seed, so only size and speed mean anything; give --weights.";
        parts.notes.extend(subject.weights.is_none().then(|| untrained.to_owned()));
        Ok(parts)
    }

    fn of_file(
        own: &OwnModel,
        (task, original): (&Task, &Original),
        limit: Option<usize>,
        needs: Needs,
    ) -> Result<Self, PlanError> {
        if own.inputs.rows.is_none() && (needs.calibration || needs.choice) {
            let cause = format!(
                "there is no calibration data for {}; give real samples with it or with --data, or round only the weights with --activations none",
                own.name
            );
            return Err(PlanError::option("--inputs", cause));
        }
        let made_up = |batch: usize| {
            Ok::<_, PlanError>((batch, own.prepare(&Task { batch, ..task.clone() })?.batches))
        };
        let made_up =
            [task.batch, original.batches[0]].into_iter().map(made_up).collect::<Result<_, _>>()?;
        let items = (0..own.inputs.rows.unwrap_or(MADE_UP)).map(|row| vec![row]).collect();
        let all = Samples { pool: Pool::Inputs(own.inputs.clone(), Arc::new(made_up)), items }
            .at_most(limit.unwrap_or(usize::MAX));
        let hash = own.inputs.describe().dataset_hash.unwrap_or_default();
        let is_foreign = own.inputs.labels.is_some() && !original.suits_the_folder();
        let foreign = "has not as many classes as the model tells apart";
        if is_foreign && (needs.retraining || needs.gradients) {
            let cause = format!(
                "it {foreign}; give labels with --inputs, or prune by magnitude without retraining"
            );
            return Err(PlanError::option("--data", cause));
        }
        let metric = (own.inputs.labels.is_some() && !is_foreign).then_some(Metric::Top1);
        let mut parts = Self::divided(all, needs, metric, hash);
        parts.notes.extend(
            is_foreign.then(|| {
                format!("The folder {foreign}, so quality is agreement with the original.")
            }),
        );
        let caveat = "The inputs are made up, so the agreement says little of real use; give --inputs or --data.";
        parts.notes.extend(own.inputs.rows.is_none().then(|| caveat.to_owned()));
        Ok(parts)
    }
}
