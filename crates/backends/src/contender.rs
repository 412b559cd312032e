//! A contender: a backend with its options, `NAME[:option=value…]`, ready to start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use crate::cargo::Workshop;
use crate::options::{self, Options};
use crate::variables::limit_threads;
use crate::{Edited, Scratch, Sources, python};

fn modified(program: &Path) -> Option<SystemTime> {
    program.metadata().and_then(|file| file.modified()).ok()
}

/// Made by [`crate::Backends::resolve`].
#[derive(Clone, Debug)]
pub struct Contender {
    typed: String,
    name: String,
    options: Options,
    /// Those that the harness acts on, and no worker sees.
    common: Options,
    program: PathBuf,
    /// When the program had last been written, as the contender was resolved.
    modified: Option<SystemTime>,
    pub(crate) launch: Launch,
    edited: Option<Edited>,
}

#[derive(Clone, Debug)]
pub(crate) enum Launch {
    Native,
    Python { framework: &'static python::Framework, package: Arc<Scratch> },
    Cargo(Arc<Workshop>),
    External,
}

impl Launch {
    pub fn python(framework: &'static python::Framework) -> Result<Self, String> {
        let package = Arc::new(python::unpack().map_err(|error| error.to_string())?);
        Ok(Self::Python { framework, package })
    }
}

impl Contender {
    pub(crate) fn new(
        typed: &str,
        name: &str,
        options: Options,
        program: PathBuf,
        launch: Launch,
    ) -> Self {
        let (typed, name, modified) = (typed.to_owned(), name.to_owned(), modified(&program));
        Self {
            typed,
            name,
            options,
            common: Options::new(),
            program,
            modified,
            launch,
            edited: None,
        }
    }

    /// With those of its options that the harness acts on.
    pub(crate) fn with_common(self, common: Options, edited: Option<Edited>) -> Self {
        Self { common, edited, ..self }
    }

    /// Exactly as the user typed it.
    pub fn typed(&self) -> &str {
        &self.typed
    }

    /// The backend's name, without options.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn options(&self) -> &BTreeMap<String, String> {
        &self.options
    }

    pub fn has_option(&self, key: &str, value: &str) -> bool {
        self.options.get(key).is_some_and(|given| given == value)
    }

    /// Whether `train` makes its batches ahead, on other threads.
    pub fn prefetches(&self) -> bool {
        self.common.get("input").is_none_or(|input| input == "prefetch")
    }

    pub fn edited(&self) -> Option<&Edited> {
        self.edited.as_ref()
    }

    /// For models other than the one that the user edited. It keeps the edits of the modules beside that.
    pub fn for_other_models(&self) -> Self {
        Self {
            edited: self.edited.clone().map(|edited| Edited { model: None, ..edited }),
            ..self.clone()
        }
    }

    /// With one more option, as if it had been typed.
    pub fn with_option(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.typed += &format!(":{key}={value}");
        self.options.insert(key.to_owned(), value.to_string());
        self
    }

    /// The manifest that a Rust framework is built from.
    pub fn manifest(&self) -> Option<&str> {
        self.any_workshop().map(|workshop| workshop.manifest.as_str())
    }

    fn any_workshop(&self) -> Option<&Workshop> {
        if let Launch::Cargo(workshop) = &self.launch { Some(workshop) } else { None }
    }

    /// Whether one of its workers can load one job after another. The protocol does not promise that.
    pub fn takes_many_jobs(&self) -> bool {
        !matches!(self.launch, Launch::External)
    }

    /// Where it compiles each model, if it must.
    pub(crate) fn workshop(&self) -> Option<&Workshop> {
        self.any_workshop().filter(|workshop| workshop.library.compiles_models)
    }

    /// Compiles models together, if it compiles them. One that fails here fails again as it is loaded, and says why.
    pub fn build_ahead(&self, models: impl Iterator<Item = Sources>) {
        if let Some(workshop) = self.workshop() {
            workshop.build(&Vec::from_iter(models)).ok();
        }
    }

    /// Those that its worker does not know of.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (String, String)> {
        self.common.clone().into_iter().chain(self.any_workshop().map(Workshop::settings))
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// A guess at how long its worker takes to be ready, for saying how long a run will take.
    pub fn usual_start_seconds(&self) -> f64 {
        match self.launch {
            Launch::Native | Launch::Cargo(_) => 0.1,
            _ if self.compiles() => 20.0,
            Launch::Python { framework, .. } => framework.start_seconds,
            Launch::External => 3.0,
        }
    }

    /// A guess at the memory that its worker holds before it has a model.
    pub fn usual_idle_bytes(&self) -> u64 {
        match self.launch {
            Launch::Native | Launch::Cargo(_) => 16 << 20,
            Launch::Python { framework, .. } => framework.idle_bytes,
            Launch::External => 512 << 20,
        }
    }

    /// A program that was rebuilt between rounds is not the one that was checked.
    pub(crate) fn program_has_changed(&self) -> bool {
        modified(&self.program) != self.modified
    }

    pub(crate) fn compiles(&self) -> bool {
        self.options.get("compile").is_some_and(|value| value != "off")
    }

    pub(crate) fn command(&self, program: &Path, threads: usize) -> Command {
        let mut command = Command::new(program);
        match &self.launch {
            Launch::Native => drop(command.arg("worker")),
            Launch::Python { framework, package } => {
                python::configure(&mut command, framework.module, package, &self.options)
            }
            Launch::Cargo(workshop) => drop(
                command.env("FATHOMER_VERSIONS", serde_json::json!(workshop.versions).to_string()),
            ),
            Launch::External => {}
        }
        limit_threads(&mut command, threads);
        command
    }
}

/// Those of the built-in backends.
pub const DEVICES: [&str; 2] = ["cpu", "cuda"];
pub const PRECISIONS: [&str; 3] = ["f32", "bf16", "f16"];

/// Why one of these cannot be meant as a device, if one cannot.
pub fn unknown_device(contenders: &[Contender], devices: &[String]) -> Option<String> {
    unknown_to_all(contenders, "device", devices, &DEVICES)
}

/// Why one of these cannot be meant as a precision, if one cannot.
pub fn unknown_precision(contenders: &[Contender], precisions: &[String]) -> Option<String> {
    unknown_to_all(contenders, "precision", precisions, &PRECISIONS)
}

/// An external backend may have names of its own, so with one present nothing is refused.
fn unknown_to_all(
    contenders: &[Contender],
    what: &str,
    given: &[String],
    known: &[&str],
) -> Option<String> {
    let word = given.iter().find(|word| !known.contains(&word.as_str()))?;
    let built_in = contenders.iter().all(|contender| !matches!(contender.launch, Launch::External));
    built_in.then(|| options::unknown(what, word, known))
}
