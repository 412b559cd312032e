//! A training run's state in one safetensors file. `docs/training.md` describes the format.

use std::io;
use std::path::{Path, PathBuf};

use fathomer_model::Model;
use fathomer_results::{Claim, Task, Training};
use fathomer_tensor::{Metadata, Tensors};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{PlanError, weights};

pub(crate) const FORMAT: u32 = 1;
/// Starts the names of a lookahead's slow weights.
pub(crate) const SLOW: &str = "slow/";
const KEY: &str = "fathomer";
const CHANGED: &str =
    "another Fathomer has written it since this command began; repeat the command";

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
    /// Whether another Fathomer was measuring during any sitting so far.
    #[serde(default)]
    pub disturbed: bool,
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

    pub fn all_in(folder: &Path) -> impl Iterator<Item = Result<Self, PlanError>> {
        let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let whole = files.filter(|path| path.extension().is_some_and(|end| end == "safetensors"));
        whole.map(|path| Self::open(&path))
    }

    /// The one in a folder that was last written of this very run with a `wanted` seed, by the same contender. One
    /// with the same threads and device comes first.
    pub fn latest(folder: &Path, run: &About, wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let reseeded = |it: &Self| About {
            task: Task { seed: it.about.task.seed, ..run.task.clone() },
            ..run.clone()
        };
        let suits = |it: &Self| {
            it.about.backend == run.backend
                && it.about.difference(&reseeded(it)).is_none()
                && wanted(it)
        };
        let suitable = Self::all_in(folder).flatten().filter(suits);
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
        let (mut file, metadata) = fathomer_tensor::load_with_metadata(&self.path)?;
        self.require_unchanged(&About::of(&metadata).map_err(|cause| self.refusal(cause))?)?;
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

    /// Keeps other processes from writing it. `resumed` is what this run goes on from.
    pub fn claim(&self, resumed: Option<&Self>) -> Result<Claim, PlanError> {
        let refusal = |cause: String| {
            PlanError::option("--checkpoint", format!("{}: {cause}", self.path.display()))
        };
        let name = Sha256::digest(self.path.file_name().unwrap_or_default().as_encoded_bytes());
        Claim::clear_abandoned(self.folder());
        let claim = Claim::on(self.folder(), &format!("{name:.32x}"))
            .map_err(|cause| refusal(format!("{cause}; name another file")))?
            .ok_or_else(|| {
                refusal("another Fathomer is training into it; wait, or name another file".into())
            })?;
        match resumed.filter(|old| old.path == self.path) {
            Some(old) => old.require_unchanged(&Self::open(&old.path)?.about)?,
            None if self.path.exists() => return Err(refusal(CHANGED.to_owned())),
            None => {}
        }
        Ok(claim)
    }

    fn require_unchanged(&self, now: &About) -> Result<(), PlanError> {
        let is_same = now.training == self.about.training;
        if is_same { Ok(()) } else { Err(self.refusal(CHANGED.to_owned())) }
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Whatever happens, the file is the old checkpoint or the whole new one, and a later run removes its draft.
    pub fn save(&self, tensors: &Tensors) -> Result<(), String> {
        let about = serde_json::to_string(&self.about).expect("its maps have string keys");
        let replace = || {
            let claim = Claim::for_draft(self.folder())?;
            let draft = claim.annex().join("draft");
            std::fs::create_dir(claim.annex())?;
            fathomer_tensor::save_atomically(&draft, tensors, &[(KEY.to_owned(), about)].into())
                .map_err(|error| io::Error::other(cause_of(&error.to_string(), &draft)))?;
            fathomer_system::move_over(&draft, &self.path)
        };
        replace().map_err(|cause| {
            format!("cannot write the checkpoint {}: {cause}", self.path.display())
        })
    }
}

impl Contents {
    /// Named as in the file.
    pub fn tensors(self) -> Tensors {
        let slow = self.slow.into_iter().map(|(name, tensor)| (format!("{SLOW}{name}"), tensor));
        self.state.into_iter().chain(slow).collect()
    }
}

/// What follows a path in a message, as a draft's name means nothing to the user.
fn cause_of(message: &str, path: &Path) -> String {
    message.split_once(&format!("{}: ", path.display())).map_or(message, |it| it.1).to_owned()
}
