//! The model that is to be compressed: a workload with its weights, or an ONNX file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fathomer_compress::{Compressed, Treatment, targets};
use fathomer_model::{INFER, Layer, Model, Role};
use fathomer_onnx::{Initializer, OnnxFile};
use fathomer_results::{Mode, Task};

use super::Settings;
use super::own_data::Gathered;
use crate::benchmark::Benchmark;
use crate::own::{OwnModel, Prepared};
use crate::weights::{Origin, TrainedOn};
use crate::{PlanError, Progress, Sweep};

/// Of the work on a file whose batch is open.
pub(super) const FILE_BATCH: usize = 16;
const MOST_SCORING_BATCH: usize = 32;

pub(super) struct Original {
    pub start: Compressed,
    /// What a file of a compressed copy is read against.
    pub base: Model,
    pub hash: String,
    /// Of its file: for a workload's plain weights, as Fathomer would save them.
    pub bytes: u64,
    /// Of scoring it here, and of retraining it.
    pub batches: [usize; 2],
    /// A workload's.
    pub goal: Option<fathomer_zoo::Goal>,
    pub file: Option<File>,
    pub gathered: Option<Gathered>,
    /// What came with a workload's weights, and so goes with their copies.
    pub trained_on: Option<TrainedOn>,
    pub tokenizer: Option<PathBuf>,
}

/// A user's ONNX file.
pub(super) struct File {
    pub onnx: Arc<OnnxFile>,
    /// If it can be changed where it is: its weights, and the file that roundings are put into.
    pub in_place: Option<(BTreeMap<String, Initializer>, Arc<OnnxFile>)>,
}

impl Original {
    pub fn open(
        sweep: &Sweep,
        settings: &Settings,
        gathered: Option<Gathered>,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let (benchmark, task) = sweep.item(0);
        let subject = match benchmark {
            Benchmark::Workload(subject) => subject,
            Benchmark::Own(own) => {
                return Ok(Self { gathered, ..Self::of_file(own, task, settings)? });
            }
        };
        let base = subject.recipe.model(subject.data.facts())?;
        if base.nodes.iter().any(|node| matches!(node.layer, Layer::Quantise(_))) {
            return Err(PlanError::option(
                "--set",
                "`products` is for training; leave it out, and give --quantise",
            ));
        }
        let (start, bytes) = match subject
            .weights
            .as_ref()
            .and_then(|given| given.compressed.clone())
        {
            Some((given, _)) if !given.codings.is_empty() => {
                return Err(PlanError::option(
                    "--weights",
                    "they are quantised already; give those that they were made from",
                ));
            }
            Some(both) => both,
            None => {
                let start = Compressed::new(base.clone(), subject.first_weights(task.seed)?);
                // Zeros that it came with would be packed.
                let spared =
                    start.weights.iter().map(|(name, it)| it.bytes().len() - start.bytes_of(name));
                let bytes = start.to_bytes("", Default::default()).len() + spared.sum::<usize>();
                (start, bytes as u64)
            }
        };
        let (hash, batch) = (crate::case::hash([&start.weights]), subject.recipe.workload.batch);
        let origin = sweep.options.weights.as_deref().map(Origin::of).transpose()?;
        let reads_text = subject.data.source().clone().tokens_mut().is_some();
        Ok(Self {
            trained_on: origin.as_ref().and_then(Origin::trained_on),
            tokenizer: origin.filter(|_| reads_text).and_then(|it| it.tokenizer(progress)),
            start,
            base,
            hash,
            bytes,
            batches: [batch.min(MOST_SCORING_BATCH), batch],
            goal: Some(subject.recipe.workload.goal),
            file: None,
            gathered: None,
        })
    }

    /// Whether the classes of a folder of images may be those that the model tells apart.
    pub fn suits_the_folder(&self) -> bool {
        let outputs = self.base.entry(INFER).into_iter().flat_map(|entry| &entry.outputs);
        let mut shapes =
            outputs.filter_map(|it| self.base.type_of(it.1).bind(&Default::default()).ok());
        let classes = self.gathered.as_ref().and_then(|gathered| gathered.classes);
        classes.is_none_or(|classes| shapes.any(|shape| shape.get(1) == Some(&classes)))
    }

    fn of_file(own: &OwnModel, task: &Task, settings: &Settings) -> Result<Self, PlanError> {
        let refusal =
            |cause: String| PlanError::Unusable(format!("cannot compress {}: {cause}", own.name));
        if own.is_function() {
            return Err(refusal(
                "it is PyTorch code; make an ONNX file of it with `fathomer export --to onnx`"
                    .to_owned(),
            ));
        }
        let open = |task: &Task| {
            let prepared = own.prepare(task)?;
            let (imported, onnx) =
                (prepared.import().map_err(refusal)?, prepared.onnx.clone().map_err(refusal)?.0);
            let weights = imported.weights().map_err(|error| refusal(error.to_string()))?;
            let in_place = upgraded(&prepared, &imported.model)
                .map(|file| (imported.initializers(&onnx), file));
            Ok::<_, PlanError>(Self {
                start: Compressed::new(imported.model.clone(), weights),
                base: imported.model,
                hash: prepared.hash().to_owned(),
                bytes: onnx.bytes(),
                batches: [task.batch; 2],
                file: Some(File { onnx, in_place }),
                goal: None,
                gathered: None,
                trained_on: None,
                tokenizer: None,
            })
        };
        let mut first = open(task)?;
        if first.base.nodes.iter().any(|node| matches!(node.layer, Layer::Quantise(_))) {
            return Err(refusal(
                "it is quantised already; give the file that it was made from".to_owned(),
            ));
        }
        let learns = settings.retrains() || settings.may(&first, Treatment::needs_gradients)?;
        if learns && own.inputs.labels.is_none() {
            let flag = if settings.retrains() { "--epochs" } else { "--by" };
            return Err(PlanError::option(
                flag,
                "gradients need a classifier's labels; add an array `labels` to --inputs, or prune by magnitude without retraining",
            ));
        }
        let task = Task { mode: if learns { Mode::Train } else { Mode::Infer }, ..task.clone() };
        let is_reshaped = settings
            .may(&first, |it| it.shrinks() || it.rounds().is_some() && first.start.can_fold())?;
        let has_all = |of: &Self| {
            let learnt =
                of.base.state.iter().filter(|it| {
                    learns && matches!(it.role, Role::Parameter { .. } | Role::Buffer)
                });
            let mut changed = learnt
                .map(|it| it.name.clone())
                .chain(targets(&of.base).into_iter().map(|it| it.weight));
            of.file
                .iter()
                .flat_map(|file| &file.in_place)
                .any(|(places, _)| changed.all(|name| places.contains_key(&name)))
        };
        if !is_reshaped && has_all(&first) {
            // What is changed in place keeps its batch open, so the work may have a larger one.
            let larger = open(&Task { batch: task.batch.max(FILE_BATCH), ..task.clone() })
                .ok()
                .filter(has_all);
            return larger.map_or_else(|| open(&task), Ok);
        }
        first = if learns { open(&task)? } else { first };
        first.file.iter_mut().for_each(|file| file.in_place = None);
        Ok(first)
    }
}

/// In an opset that has all that roundings need, if it is then the same model.
fn upgraded(prepared: &Prepared, model: &Model) -> Option<Arc<OnnxFile>> {
    let (onnx, binding) = prepared.onnx.clone().ok()?;
    let Some(newer) = onnx.upgraded() else { return Some(onnx) };
    let (newer, mut same) = (Arc::new(newer.ok()?), prepared.clone());
    same.onnx = Ok((newer.clone(), binding));
    (same.import().ok()?.model == *model).then_some(newer)
}
