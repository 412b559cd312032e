//! One task, prepared: the model, weights and batches that every contender is checked and timed on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fathomer_backends::protocol::{self, Job, Loaded, ModelJob, Signature};
use fathomer_backends::{Contender, Fault, FaultKind, Limits, Scratch, Worker};
use fathomer_model::{BATCH, Dims, Entry, Model, ModelError, RandomKind};
use fathomer_results::{Mode, Record, SourceFile, Task};
use fathomer_rosetta::Framework;
use fathomer_tensor::{Tensor, Tensors};
use sha2::{Digest, Sha256};

#[derive(Debug, thiserror::Error)]
pub enum CaseError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the data does not fit the model: {0}")]
    Data(String),
    #[error("cannot write the task's temporary files: {0}; free some space or set TMPDIR")]
    Files(String),
}

impl CaseError {
    pub(crate) fn files(cause: impl ToString) -> Self {
        Self::Files(cause.to_string())
    }
}

pub struct Case {
    pub task: Task,
    pub model: Model,
    /// The entry point of the task's mode.
    pub entry: Entry,
    /// The task's batch and other dimensions.
    pub dims: Dims,
    pub weights: Tensors,
    pub batches: Vec<Tensors>,
    pub model_hash: String,
    pub data_hash: String,
    /// Replaces the deadline of every phase of its workers.
    pub timeout: Option<Duration>,
    /// All but what depends on the contender.
    job: ModelJob,
    scratch: Scratch,
    /// By contender as typed.
    provenance: Mutex<HashMap<String, Provenance>>,
}

/// What a contender's first worker ran, as far as it got.
#[derive(Clone, Default)]
struct Provenance {
    hello: protocol::Hello,
    source: Option<SourceFile>,
    loaded: Option<Loaded>,
}

/// A fresh worker that has loaded the case and run no step.
pub struct Started {
    pub worker: Worker,
    pub loaded: Loaded,
}

impl Case {
    /// `task.workload` is only a label here, so any model makes a case.
    pub fn new(
        task: Task,
        model: Model,
        weights: Tensors,
        batches: Vec<Tensors>,
    ) -> Result<Self, CaseError> {
        let entry = model.entry(entry_name(task.mode))?.clone();
        let mut dims = task.dims.clone();
        dims.insert(BATCH.to_owned(), task.batch);
        batches.iter().try_for_each(|batch| fits(&model, &entry, &dims, batch))?;

        let scratch = Scratch::new().map_err(CaseError::files)?;
        let save = |name: &str, tensors| {
            let path = scratch.path().join(format!("{name}.safetensors"));
            fathomer_tensor::save(&path, tensors).map(|()| path).map_err(CaseError::files)
        };
        let json = serde_json::to_vec(&model).map_err(CaseError::files)?;
        let groups = model.optimiser.iter().flat_map(|optimiser| &optimiser.groups);
        let batch_files = batches.iter().enumerate().map(|(i, b)| save(&format!("batch-{i}"), b));
        let Signature { trains, inputs, outputs } = signature(&model, &entry);
        let callable =
            model.entries.iter().filter(|other| other.name == entry.name || !other.trains());
        let job = ModelJob {
            model: scratch.path().join("model.json"),
            model_format: fathomer_model::FORMAT,
            source: None,
            entry: entry.name.clone(),
            trains,
            inputs,
            outputs,
            dims: dims.clone(),
            weights: save("weights", &weights)?,
            batches: batch_files.collect::<Result<_, _>>()?,
            learning_rates: groups.map(|group| (group.name.clone(), group.learning_rate)).collect(),
            seed: task.seed,
            threads: task.threads,
            device: task.device.clone(),
            precision: task.precision.clone(),
            options: Default::default(),
            cache: scratch.path().to_owned(),
            random_layers: random_layers(&model, &entry),
            entries: callable.map(|entry| (entry.name.clone(), signature(&model, entry))).collect(),
        };
        std::fs::write(&job.model, &json).map_err(CaseError::files)?;
        Ok(Self {
            model_hash: format!("{:x}", Sha256::digest(&json)),
            data_hash: hash(&batches),
            timeout: None,
            provenance: Mutex::default(),
            task,
            model,
            entry,
            dims,
            weights,
            batches,
            job,
            scratch,
        })
    }

    /// A folder for further files, removed with the case.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Starts the check's reference, which computes in f32 on the CPU whatever the task asks.
    pub fn start_reference(&self, reference: &Contender) -> Result<Started, Fault> {
        let (device, precision) = ("cpu".to_owned(), "f32".to_owned());
        let job = ModelJob {
            device,
            precision,
            options: reference.options().clone(),
            ..self.job.clone()
        };
        let mut worker = Worker::start(reference, self.limits())?;
        Ok(Started { loaded: worker.load(Job::Model(job))?, worker })
    }

    pub fn start(&self, contender: &Contender) -> Result<Started, Fault> {
        let mut worker = Worker::start(contender, self.limits())?;
        let mut provenance = Provenance { hello: worker.hello().clone(), ..Provenance::default() };
        let loaded = self.load(contender, &mut worker, &mut provenance);
        let mut known = self.provenance.lock().unwrap_or_else(PoisonError::into_inner);
        let first = known.entry(contender.typed().to_owned()).or_insert(provenance);
        let loaded = loaded?;
        let first_settings = first.loaded.as_ref().map(|loaded| &loaded.settings);
        if first.hello != *worker.hello() || first_settings != Some(&loaded.settings) {
            return Err(Fault::failed("its versions or settings changed since it was checked"));
        }
        Ok(Started { worker, loaded })
    }

    /// Fills in the versions, settings and source that the contender ran with.
    pub(crate) fn describe(&self, contender: &Contender, record: &mut Record) {
        let known = self.provenance.lock().unwrap_or_else(PoisonError::into_inner);
        let provenance = known.get(contender.typed()).cloned().unwrap_or_default();
        record.versions = provenance.hello.versions;
        if let Some(loaded) = provenance.loaded {
            (record.settings, record.cold_setup_s) = (loaded.settings, Some(loaded.setup_seconds));
        }
        let variables = fathomer_backends::tuning_variables();
        record.settings.extend(variables.map(|(name, value)| (format!("env.{name}"), value)));
        record.source = provenance.source.into_iter().collect();
    }

    fn limits(&self) -> Limits {
        Limits { threads: self.task.threads, timeout: self.timeout }
    }

    fn load(
        &self,
        contender: &Contender,
        worker: &mut Worker,
        provenance: &mut Provenance,
    ) -> Result<Loaded, Fault> {
        if let Some(framework) = &worker.hello().source {
            provenance.source = Some(self.source(framework, contender)?);
        }
        let source = provenance.source.as_ref().map(|source| self.write(source)).transpose();
        let unwritable = |error: std::io::Error| Fault::failed(CaseError::files(error));
        let cache =
            self.scratch().join(format!("cache-{:.16x}", Sha256::digest(contender.typed())));
        std::fs::create_dir_all(&cache).map_err(unwritable)?;
        let (source, options) = (source.map_err(unwritable)?, contender.options().clone());
        let job = ModelJob { source, options, cache, ..self.job.clone() };
        Ok(provenance.loaded.insert(worker.load(Job::Model(job))?).clone())
    }

    fn source(&self, framework: &str, contender: &Contender) -> Result<SourceFile, Fault> {
        let unsupported =
            |cause: String| Fault { kind: FaultKind::Unsupported, ..Fault::failed(cause) };
        let framework: Framework = framework.parse().map_err(|e| unsupported(format!("{e}")))?;
        let export = fathomer_rosetta::export(&self.model, framework)
            .map_err(|e| unsupported(e.to_string()))?;
        let text = contender.edited_source().map_or(export.source.text, str::to_owned);
        Ok(SourceFile { name: export.source.name, text })
    }

    /// Each text has a folder of its own, so that no cached bytecode can stand in for another.
    fn write(&self, source: &SourceFile) -> std::io::Result<PathBuf> {
        let folder = self.scratch().join(format!("source-{:x}", Sha256::digest(&source.text)));
        let path = folder.join(&source.name);
        if !path.exists() {
            std::fs::create_dir_all(&folder)?;
            std::fs::write(&path, &source.text)?;
        }
        Ok(path)
    }
}

pub(crate) fn entry_name(mode: Mode) -> &'static str {
    match mode {
        Mode::Train => fathomer_model::TRAIN,
        Mode::Infer => fathomer_model::INFER,
    }
}

fn signature(model: &Model, entry: &Entry) -> Signature {
    Signature {
        trains: entry.trains(),
        inputs: model.inputs(entry).into_iter().map(|(name, _)| name.to_owned()).collect(),
        outputs: entry.outputs.iter().map(|(name, _)| name.clone()).collect(),
    }
}

fn fits(model: &Model, entry: &Entry, dims: &Dims, batch: &Tensors) -> Result<(), CaseError> {
    for (name, wanted) in model.inputs(entry) {
        let shape = wanted.bind(dims)?;
        let is_wanted = |given: &Tensor| given.shape() == shape && given.dtype() == wanted.dtype;
        if !batch.get(name).is_some_and(is_wanted) {
            return Err(CaseError::Data(format!("it needs `{name}` as {}{shape:?}", wanted.dtype)));
        }
    }
    Ok(())
}

fn random_layers(model: &Model, entry: &Entry) -> Vec<protocol::RandomLayer> {
    let describe = |layer: fathomer_model::RandomLayer| protocol::RandomLayer {
        name: layer.path,
        kind: match layer.kind {
            RandomKind::Dropout { .. } => protocol::RandomKind::Dropout,
            RandomKind::Normal => protocol::RandomKind::Normal,
            RandomKind::Survival { .. } => protocol::RandomKind::Survival,
        },
    };
    model.random_layers(entry).into_iter().map(describe).collect()
}

/// SHA-256, in hexadecimal, of names, types, shapes and values.
pub(crate) fn hash<'a>(sets: impl IntoIterator<Item = &'a Tensors>) -> String {
    let mut hasher = Sha256::new();
    for (name, tensor) in sets.into_iter().flatten() {
        hasher.update(format!("{name} {} {:?}\n", tensor.dtype(), tensor.shape()));
        hasher.update(tensor.bytes());
    }
    format!("{:x}", hasher.finalize())
}
