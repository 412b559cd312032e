//! A training run's state in one safetensors file. `docs/training.md` describes the format.

use std::path::{Path, PathBuf};

use fathomer_model::Model;
use fathomer_results::{Task, Training};
use fathomer_tensor::{FileError, Metadata, Tensors};
use serde::{Deserialize, Serialize};

use crate::{PlanError, weights};

pub(crate) const FORMAT: u32 = 1;
/// Starts the names of a lookahead's slow weights.
pub(crate) const SLOW: &str = "slow/";
const KEY: &str = "fathomer";

/// All but the tensors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct About {
    pub format: u32,
    pub task: Task,
    pub backend: String,
    pub weights_hash: Option<String>,
    pub dataset_hash: Option<String>,
    pub test_hash: Option<String>,
    pub encoding_hash: String,
    pub training: Training,
    /// Shared by the seeds of one command.
    pub set: Option<String>,
}

/// A model's state, and a lookahead's slow weights if the recipe has one.
pub(crate) struct Contents {
    pub state: Tensors,
    pub slow: Tensors,
}

#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    pub path: PathBuf,
    pub about: About,
}

impl About {
    pub fn of(metadata: &Metadata) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let text =
            metadata.get(KEY).ok_or("it holds only weights; give it as --weights instead")?;
        let damaged =
            |error| format!("its description is damaged ({error}); give it as --weights instead");
        match serde_json::from_str(text).map_err(damaged)? {
            Versioned { format: ..=FORMAT } => serde_json::from_str(text).map_err(damaged),
            Versioned { format } => {
                Err(format!("it is in format {format}; upgrade Fathomer to read it"))
            }
        }
    }

    /// What keeps this run from going on as `other`, if anything.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let flags = |task: &Task| {
            let mut flags = vec![task.workload.clone(), format!("--batch {}", task.batch)];
            flags.extend([
                format!("--seed {}", task.seed),
                format!("--precision {}", task.precision),
            ]);
            flags.extend(task.set.iter().map(|(key, value)| format!("--set {key}={value}")));
            flags.extend(task.dims.iter().map(|(name, size)| format!("--dim {name}={size}")));
            flags.join(" ")
        };
        if flags(&self.task) != flags(&other.task) {
            Some(format!("it is a run of `{}`; give the same", flags(&self.task)))
        } else if (&self.dataset_hash, &self.test_hash) != (&other.dataset_hash, &other.test_hash) {
            Some(
                "it was trained on other data; give the same --data and --limit, or use --weights"
                    .into(),
            )
        } else if other.weights_hash.is_some() && other.weights_hash != self.weights_hash {
            Some("it began from other weights; give the same --weights".into())
        } else {
            None
        }
    }
}

impl Checkpoint {
    /// Reads only the description.
    pub fn open(path: &Path) -> Result<Self, PlanError> {
        let about = About::of(&fathomer_tensor::load_metadata(path)?);
        let about =
            about.map_err(|cause| PlanError::Checkpoint { path: path.to_owned(), cause })?;
        Ok(Self { path: path.to_owned(), about })
    }

    /// The one in a folder that was last written of this very run with a `wanted` seed, by the same contender. One
    /// with the same threads and device comes first.
    pub fn latest(folder: &Path, run: &About, wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let files = std::fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
        let whole = files.filter(|path| path.extension().is_some_and(|end| end == "safetensors"));
        let reseeded = |it: &Self| About {
            task: Task { seed: it.about.task.seed, ..run.task.clone() },
            ..run.clone()
        };
        let suits = |it: &Self| {
            it.about.backend == run.backend
                && it.about.difference(&reseeded(it)).is_none()
                && wanted(it)
        };
        let suitable = whole.filter_map(|path| Self::open(&path).ok()).filter(suits);
        suitable.max_by_key(|it| {
            (
                it.about.task == reseeded(it).task,
                it.path.metadata().and_then(|file| file.modified()).ok(),
            )
        })
    }

    pub fn refusal(&self, cause: String) -> PlanError {
        PlanError::Checkpoint { path: self.path.clone(), cause }
    }

    pub fn load(&self, model: &Model) -> Result<Contents, PlanError> {
        let mut file = fathomer_tensor::load(&self.path)?;
        let state = model
            .state
            .iter()
            .map(|state| Ok((state.name.clone(), weights::take(&mut file, state)?)));
        let state =
            state.collect::<Result<Tensors, String>>().map_err(|cause| self.refusal(cause))?;
        let slow = file.into_iter().filter_map(|(name, tensor)| {
            let (name, fast) = state.get_key_value(name.strip_prefix(SLOW)?)?;
            (fast.shape() == tensor.shape()).then(|| (name.clone(), tensor))
        });
        Ok(Contents { slow: slow.collect(), state })
    }

    /// Whatever happens, the file is the old checkpoint or the whole new one.
    pub fn save(&self, Contents { mut state, slow }: Contents) -> Result<(), FileError> {
        state.extend(slow.into_iter().map(|(name, tensor)| (format!("{SLOW}{name}"), tensor)));
        let about = serde_json::to_string(&self.about).expect("its maps have string keys");
        fathomer_tensor::save_atomically(&self.path, &state, &[(KEY.to_owned(), about)].into())
    }
}
