//! `FILE.py:FUNCTION`. Only a PyTorch worker can say what it builds.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fathomer_backends::protocol::{Build, Exported, FileJob, Job, Setup};
use fathomer_backends::{Contender, Fault, FaultKind, Limits, Scratch, Worker};
use fathomer_onnx::OnnxFile;
use fathomer_results::{Machine, Mode, ModelInfo, Task};
use fathomer_tensor::Tensors;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use super::{Inputs, Prepared};
use crate::PlanError;
use crate::case::setup;
use crate::subject::BATCHES;

const USUAL_NAME: &str = "build";
const TRACEBACK_LINES: usize = 12;

pub(super) struct Function {
    path: PathBuf,
    name: String,
    folder: PathBuf,

    torch: Contender,
    timeout: Option<Duration>,
    parameters: Cell<u64>,
    /// An export takes many seconds, and tasks that differ in their threads share one.
    prepared: RefCell<BTreeMap<(Mode, usize, u64), Prepared>>,
}

impl Function {
    /// The file and the function's name.
    pub fn split(word: &str) -> Option<(&str, &str)> {
        word.rsplit_once(':')
            .filter(|(file, _)| file.ends_with(".py"))
            .or(word.ends_with(".py").then_some((word, USUAL_NAME)))
    }

    pub fn new(
        word: &str,
        torch: &Contender,
        timeout: Option<Duration>,
    ) -> Result<Self, PlanError> {
        let (file, name) = Self::split(word).expect("it is meant as one");
        let open = || {
            if !std::fs::metadata(file)?.is_file() {
                return Err(std::io::Error::other("it is not a file"));
            }
            Ok((std::path::absolute(file)?, std::env::current_dir()?))
        };
        let (path, folder) = open().map_err(|cause| {
            PlanError::Unusable(format!("cannot read {file}: {cause}; check the path"))
        })?;
        let (parameters, prepared) = Default::default();
        Ok(Self {
            path,
            name: name.to_owned(),
            folder,

            torch: torch.clone(),
            timeout,
            parameters,
            prepared,
        })
    }

    pub fn parameters(&self) -> u64 {
        self.parameters.get()
    }

    /// At the batch of its example, which it also gives.
    pub fn survey(&self, outline: &Task) -> Result<(Exported, Tensors), PlanError> {
        let folder = Scratch::new().map_err(|error| self.refusal(Fault::failed(error)))?;
        let found = self
            .export(&Task { mode: Mode::Infer, ..outline.clone() }, folder.path(), false)
            .map_err(|fault| self.refusal(fault))?;
        self.parameters.set(found.0.parameters);
        Ok(found)
    }

    pub fn prepare(
        &self,
        inputs: &Inputs,
        task: &Task,
        needs_onnx: bool,
    ) -> Result<Prepared, PlanError> {
        let key = (task.mode, task.batch, task.seed);
        if let Some(known) = self.prepared.borrow().get(&key) {
            return Ok(known.clone());
        }
        let folder = Scratch::new().map_err(|error| self.refusal(Fault::failed(error)))?;
        let (found, example) = self
            .export(task, folder.path(), needs_onnx && task.mode == Mode::Infer)
            .map_err(|fault| self.refusal(fault))?;
        let mut random = ChaCha8Rng::seed_from_u64(task.seed);
        let batch = |number: usize| {
            let mut batch = example.clone();
            if number > 0 {
                vary(&mut batch, &mut random);
            }
            batch.into_iter().chain(inputs.batch(task.batch, number)).collect::<Tensors>()
        };
        let batches = Vec::from_iter((0..BATCHES as usize).map(batch));
        let open = || {
            let file = OnnxFile::open(&folder.path().join("model.onnx"))?;
            file.bind(None, &Default::default(), &example).map(|binding| (Arc::new(file), binding))
        };
        let onnx = match &found.refusal {
            _ if task.mode == Mode::Train => {
                Err("a module's own training step runs on torch alone".to_owned())
            }
            Some(cause) => Err(format!("PyTorch cannot export it to ONNX: {cause}")),
            None => open().map_err(|error| error.to_string()),
        };
        // It may take its model from a library, so its size counts too.
        let identity = format!("{} {} {}", found.sources_hash, self.name, found.parameters);
        let info = ModelInfo {
            hash: format!("{:x}", Sha256::digest(identity)),
            parameters: found.parameters,
            flops_per_step: found.flops,
            format: Some("pytorch".to_owned()),
            ..ModelInfo::default()
        };
        let (mut prepared, _) = Prepared::new(task, batches, onnx, info);
        (prepared.function, prepared.folder) =
            (Some((self.path.clone(), self.build(task), found.inputs)), Some(folder.into()));
        self.prepared.borrow_mut().insert(key, prepared.clone());
        Ok(prepared)
    }

    fn build(&self, task: &Task) -> Build {
        let arguments = task
            .dims
            .iter()
            .map(|(name, size)| (name.clone(), size.to_string()))
            .chain(task.set.clone())
            .collect();
        Build {
            function: self.name.clone(),
            folder: self.folder.clone(),
            arguments,
            batch: Some(task.batch).filter(|&batch| batch > 0),
            nudge: 0,
        }
    }

    fn export(&self, task: &Task, folder: &Path, onnx: bool) -> Result<(Exported, Tensors), Fault> {
        let threads = Machine::detect().default_threads();
        let setup = Setup {
            threads,
            device: "cpu".to_owned(),
            precision: "f32".to_owned(),
            ..setup(task, folder)
        };
        let mut worker = Worker::start(&self.torch, Limits { threads, timeout: self.timeout })?;
        worker.load(Job::Pytorch(FileJob {
            path: self.path.clone(),
            build: Some(self.build(task)),
            setup,
        }))?;
        let found = worker.export(folder.to_owned(), onnx)?;
        Ok((
            found,
            fathomer_tensor::load(&folder.join("inputs.safetensors")).map_err(Fault::failed)?,
        ))
    }

    /// With the lines of the traceback that are in the user's code.
    fn refusal(&self, fault: Fault) -> PlanError {
        let lines = Vec::from_iter(fault.log_tail.lines());
        let first = lines
            .iter()
            .position(|line| line.contains(&*self.path.to_string_lossy()))
            .filter(|_| fault.kind != FaultKind::Unsupported);
        let trace = first.map_or(&[][..], |first| {
            &lines[first.max(lines.len().saturating_sub(TRACEBACK_LINES))..]
        });
        let cause =
            fault.message.split_once("the model: ").map_or(&*fault.message, |(_, cause)| cause);
        PlanError::Unusable(
            Vec::from_iter(
                [&*format!("cannot use {}:{}: {cause}", self.path.display(), self.name)]
                    .into_iter()
                    .chain(trace.iter().copied()),
            )
            .join("\n"),
        )
    }
}

/// Moves floats by up to a tenth, so that batches and repeated rows differ. A vector may be a setting.
fn vary(batch: &mut Tensors, random: &mut impl Rng) {
    let varied = batch
        .iter_mut()
        .filter(|(name, tensor)| tensor.shape().len() > 1 && !name.contains("mask"));
    for value in varied.filter_map(|(_, tensor)| tensor.as_f32_mut()).flatten() {
        *value *= random.random_range(0.9..=1.0);
    }
}
