//! A case's model and weights, and the files that each kind of worker gets of them.

use std::path::PathBuf;

use fathomer_backends::Fault;
use fathomer_backends::protocol::{self, Job, ModelJob, Setup, Signature};
use fathomer_model::{Dims, Entry, Model, ModelError, RandomKind};
use fathomer_onnx::{Storage, Variant};
use fathomer_results::{Mode, ModelInfo, SourceFile};
use fathomer_rosetta::{Framework, WEIGHTS_FILE};
use fathomer_tensor::{Tensor, Tensors};
use sha2::{Digest, Sha256};

use super::{Case, CaseError, entry_name, save, unsupported};
use crate::export::onnx_name;

/// As a worker's hello asks for it.
pub(super) const ONNX: &str = "onnx";
const CHECKS: [(&str, Variant); 3] = [
    ("check-supplied.onnx", Variant::Supplied { layers: false }),
    ("check-layers.onnx", Variant::Supplied { layers: true }),
    ("check-draws.onnx", Variant::Drawing),
];

pub struct Definition {
    pub model: Model,
    /// The entry point of the task's mode.
    pub entry: Entry,
    /// The task's batch and other dimensions.
    pub dims: Dims,
    pub weights: Tensors,
    pub hash: String,
    job: ModelJob,
}

/// With no hashes yet.
pub(crate) fn model_info(model: &Model, mode: Mode, dims: &Dims) -> Result<ModelInfo, ModelError> {
    let cost = model.cost(model.entry(entry_name(mode))?, dims)?;
    let (flops_per_step, bytes_per_step) = (cost.flops as u64, Some(cost.bytes as u64));
    Ok(ModelInfo {
        parameters: model.parameter_count() as u64,
        flops_per_step,
        bytes_per_step,
        ..ModelInfo::default()
    })
}

fn unwritable(error: std::io::Error) -> Fault {
    Fault::failed(CaseError::files(error))
}

impl Definition {
    pub(super) fn new(model: Model, weights: Tensors, case: &Case) -> Result<Self, CaseError> {
        let (entry, dims) =
            (model.entry(entry_name(case.task.mode))?.clone(), case.setup.dims.clone());
        case.batches.iter().try_for_each(|batch| fits(&model, &entry, &dims, batch))?;
        let json = serde_json::to_vec(&model).map_err(CaseError::files)?;
        let groups = model.optimiser.iter().flat_map(|optimiser| &optimiser.groups);
        let Signature { inputs, outputs, .. } = signature(&model, &entry);
        let callable =
            model.entries.iter().filter(|other| other.name == entry.name || !other.trains());
        let job = ModelJob {
            model: case.scratch().join("model.json"),
            model_format: fathomer_model::FORMAT,
            source: None,
            entry: entry.name.clone(),
            outputs,
            weights: save(case.scratch().join(WEIGHTS_FILE), &weights)?,
            learning_rates: groups.map(|group| (group.name.clone(), group.learning_rate)).collect(),
            random_layers: random_layers(&model, &entry),
            entries: callable.map(|entry| (entry.name.clone(), signature(&model, entry))).collect(),
            setup: Setup { inputs, ..case.setup.clone() },
        };
        std::fs::write(&job.model, &json).map_err(CaseError::files)?;
        Ok(Self { hash: format!("{:x}", Sha256::digest(&json)), model, entry, dims, weights, job })
    }

    /// For a worker that runs a framework's source, or none. Also gives that source, if it is text.
    pub(super) fn job(
        &self,
        framework: Option<&str>,
        edited: Option<&str>,
    ) -> Result<(Job, Option<SourceFile>), Fault> {
        let text = framework
            .filter(|&name| name != ONNX)
            .map(|name| self.source(name, edited))
            .transpose()?;
        let source = match &text {
            Some(text) => Some(self.write(text).map_err(unwritable)?),
            None => framework.map(|_| self.write_onnx()).transpose()?,
        };
        Ok((Job::Model(ModelJob { source, ..self.job.clone() }), text))
    }

    fn source(&self, framework: &str, edited: Option<&str>) -> Result<SourceFile, Fault> {
        let framework: Framework = framework.parse().map_err(unsupported)?;
        let export = fathomer_rosetta::export(&self.model, framework).map_err(unsupported)?;
        Ok(SourceFile {
            name: export.source.name,
            text: edited.map_or(export.source.text, str::to_owned),
        })
    }

    /// Each text has a folder of its own, so that no cached bytecode can stand in for another.
    fn write(&self, source: &SourceFile) -> std::io::Result<PathBuf> {
        let folder =
            self.job.model.with_file_name(format!("source-{:x}", Sha256::digest(&source.text)));
        let path = folder.join(&source.name);
        if !path.exists() {
            std::fs::create_dir_all(&folder)?;
            std::fs::write(&path, &source.text)?;
        }
        Ok(path)
    }

    /// Beside the weights, which all the files share. The one that is timed comes last, so it says that all are there.
    fn write_onnx(&self) -> Result<PathBuf, Fault> {
        let timed = self.job.weights.with_file_name(onnx_name(&self.entry));
        let others = crate::export::inferring(&self.model)
            .filter(|entry| **entry != self.entry)
            .map(|entry| (onnx_name(entry), entry, Variant::Plain));
        let checks = CHECKS.map(|(name, variant)| (name.to_owned(), &self.entry, variant));
        let all =
            others.chain(checks).chain([(onnx_name(&self.entry), &self.entry, Variant::Plain)]);
        for (name, entry, variant) in all.take_while(|_| !timed.exists()) {
            let bytes = fathomer_onnx::export(
                &self.model,
                entry,
                &self.weights,
                Storage::Beside(WEIGHTS_FILE),
                variant,
            );
            std::fs::write(timed.with_file_name(name), bytes.map_err(unsupported)?)
                .map_err(unwritable)?;
        }
        Ok(timed)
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
