//! A user's model on one task: its batches, its files, and the way to import it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fathomer_backends::Scratch;
use fathomer_backends::protocol::{Build, FileJob, Job, Setup};
use fathomer_model::Dims;
use fathomer_onnx::{Binding, Imported, LABELS, OnnxFile, Request};
use fathomer_results::{Machine, Mode, ModelInfo, Task};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::Inputs;
use crate::case::{Importer, entry_name, model_info};
use crate::subject::BATCHES;
use crate::{Case, CaseError, PlanError, memory};

/// As much as the check moves weights by.
const NUDGE: f32 = 1e-6;

#[derive(Clone)]
pub(crate) struct Prepared {
    name: String,
    trains: bool,
    pub batches: Vec<Tensors>,
    /// Or why there is none.
    pub onnx: Result<(Arc<OnnxFile>, Binding), String>,
    /// The Python file, how to call it, and its module's inputs.
    pub function: Option<(PathBuf, Build, Vec<String>)>,
    info: ModelInfo,
    pub warnings: Vec<String>,
    /// Holds its files, if they are temporary.
    pub folder: Option<Arc<Scratch>>,
}

impl Prepared {
    pub fn of_onnx(
        file: &Arc<OnnxFile>,
        hash: &str,
        inputs: &Inputs,
        task: &Task,
    ) -> Result<Self, PlanError> {
        let binding = file.bind(Some(task.batch), &task.dims, &inputs.tensors)?;
        let mut random = ChaCha8Rng::seed_from_u64(task.seed);
        let batch = |number: usize| {
            let mut batch = inputs.batch(task.batch, number);
            for input in file.inputs() {
                batch
                    .entry(input.name.clone())
                    .or_insert_with(|| file.generate(input, &binding, &mut random));
            }
            batch
        };
        let info = ModelInfo {
            hash: hash.to_owned(),
            parameters: file.weights().0,
            format: Some("onnx".to_owned()),
            ..ModelInfo::default()
        };
        let (mut prepared, classes) = Self::new(
            task,
            (0..BATCHES as usize).map(batch).collect(),
            Ok((file.clone(), binding)),
            info,
        );
        for (number, batch) in prepared.batches.iter_mut().enumerate().filter(|_| classes > 0) {
            let labels = inputs.labels(task.batch, number).unwrap_or_else(|| {
                (0..task.batch).map(|_| random.random_range(0..classes)).collect()
            });
            if let Some(label) = labels.iter().find(|label| !(0..classes).contains(label)) {
                return Err(PlanError::option(
                    "--inputs",
                    format!(
                        "the label {label} is not among the model's {classes} classes; count them from 0"
                    ),
                ));
            }
            batch.insert(LABELS.to_owned(), Tensor::i64([task.batch], labels));
        }
        Ok(prepared)
    }

    /// Also gives the classes that it is trained on, or zero.
    pub fn new(
        task: &Task,
        batches: Vec<Tensors>,
        onnx: Result<(Arc<OnnxFile>, Binding), String>,
        info: ModelInfo,
    ) -> (Self, i64) {
        let (name, trains) = (task.workload.clone(), task.mode == Mode::Train);
        let mut prepared = Self {
            name,
            trains,
            batches,
            onnx,
            function: None,
            info,
            warnings: Vec::new(),
            folder: None,
        };
        let Ok(imported) = prepared.import() else { return (prepared, 0) };
        if let Ok(own) = model_info(&imported.model, task.mode, &Dims::new()) {
            (prepared.info.flops_per_step, prepared.info.bytes_per_step) =
                (own.flops_per_step, own.bytes_per_step);
        }
        let frozen = Some(imported.frozen.join(", ")).filter(|names| !names.is_empty());
        prepared.warnings.extend(frozen.map(|names| format!("where it is imported, the values of {names:.300} are built in, as sizes depend on them")));
        let untied = "it uses one weight in two shapes, which are trained as two";
        prepared.warnings.extend((trains && imported.unties_weights()).then(|| untied.to_owned()));
        (prepared, imported.classes.unwrap_or(0) as i64)
    }

    pub fn hash(&self) -> &str {
        &self.info.hash
    }

    pub fn flops(&self) -> f64 {
        self.info.flops_per_step as f64
    }

    pub fn import(&self) -> Result<Imported, String> {
        let (file, binding) = self.onnx.as_ref()?;
        let is_steady = |(name, tensor): &(&String, &Tensor)| {
            tensor.shape().len() <= 1 && self.batches.iter().all(|batch| batch[*name] == **tensor)
        };
        let steady = self.batches[0]
            .iter()
            .filter(is_steady)
            .map(|(name, tensor)| (name.clone(), tensor.clone()))
            .collect();
        let name = self.name.rsplit('/').next().unwrap_or_default();
        file.import(&Request {
            name,
            shapes: &binding.shapes,
            steady: &steady,
            trains: self.trains,
        })
        .map_err(|error| error.to_string())
    }

    pub fn importer(&self) -> Importer {
        let own = self.clone();
        Box::new(move || {
            let imported = own.import()?;
            let entry = entry_name(if own.trains { Mode::Train } else { Mode::Infer });
            memory::require_imported(&imported.model, entry, Machine::available_memory_bytes())?;
            let weights = imported.weights().map_err(|error| error.to_string())?;
            Ok((imported.model, weights))
        })
    }

    pub fn case(&self, task: &Task, timeout: Option<Duration>) -> Result<Case, CaseError> {
        let originals = |setup: &Setup| {
            let function = self.function.clone().map(|(path, build, inputs)| {
                Job::Pytorch(FileJob {
                    path,
                    build: Some(build),
                    setup: Setup { inputs, ..setup.clone() },
                })
            });
            // No runtime trains a file.
            let onnx = self.onnx.as_ref().ok().filter(|_| !self.trains).map(|(file, binding)| {
                let inputs = file.inputs().iter().map(|input| input.name.clone()).collect();
                Job::Onnx(FileJob {
                    path: file.path().to_owned(),
                    build: None,
                    setup: Setup { inputs, dims: binding.all_dims(), ..setup.clone() },
                })
            });
            function.into_iter().chain(onnx).collect()
        };
        let mut case = Case::of_files(
            task.clone(),
            self.batches.clone(),
            self.info.clone(),
            originals,
            self.importer(),
        )?;
        (case.timeout, case.warnings) = (timeout, self.warnings.clone());
        if let Ok((file, _)) = &self.onnx {
            (case.quantises, case.draws) = (file.quantises(), file.draws());
        }
        Ok(case)
    }

    /// The same, with its weights and its inputs of floats moved by about as much as rounding does.
    pub fn nudged(&self, seed: u64) -> Result<Self, String> {
        let (mut nudged, mut random) = (self.clone(), ChaCha8Rng::seed_from_u64(seed));
        let quantises = self.onnx.as_ref().is_ok_and(|(file, _)| file.quantises());
        let size = if quantises { crate::check::LEVEL_FLIPS } else { NUDGE };
        // A vector may be a setting, and a round number a mask's.
        let tensors = nudged
            .batches
            .iter_mut()
            .flat_map(Tensors::values_mut)
            .filter(|tensor| tensor.shape().len() > 1);
        for value in tensors
            .filter_map(Tensor::as_f32_mut)
            .flatten()
            .filter(|value| value.fract().abs() > 0.0)
        {
            *value += *value * size * random.sample::<f32, _>(StandardNormal);
        }
        match (&mut nudged.function, &mut nudged.onnx) {
            (Some((_, build, _)), _) => build.nudge = seed,
            (None, Ok((file, _))) => {
                let folder = Scratch::new().map_err(|error| error.to_string())?;
                *file = file.nudged(folder.path(), seed).map_err(|error| error.to_string())?.into();
                nudged.folder = Some(folder.into());
            }
            (None, Err(_)) => {}
        }
        Ok(nudged)
    }
}
