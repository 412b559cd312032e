//! Which backends this machine has, and how a typed name becomes a contender.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::contender::{Launch, modified};
use crate::python::{self, FRAMEWORKS};
use crate::{Contender, Host, Limits, Worker, options};

const NATIVE: &str = "native";
const MAX_SOURCE_BYTES: u64 = 4 << 20;
const GREETING: Limits = Limits { threads: 1, timeout: None };

#[derive(Debug, thiserror::Error)]
#[error("cannot use `{typed}`: {cause}")]
pub struct ContenderError {
    typed: String,
    cause: String,
}

/// One line of `fathomer backends`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BackendStatus {
    pub name: String,
    /// Whether its worker started and answered.
    pub ready: bool,
    /// The program or interpreter.
    pub location: Option<String>,
    pub versions: BTreeMap<String, String>,
    pub devices: Vec<String>,
    /// Why it is not ready, and what to do about it.
    pub problem: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Backends {
    pub(crate) host: Host,
}

impl Backends {
    /// As this process's environment has them.
    pub fn discover() -> Self {
        Self::on(Host::current())
    }

    pub fn on(host: Host) -> Self {
        Self { host }
    }

    /// The names of `native` and of whatever else is installed.
    pub fn installed(&self) -> Vec<String> {
        let mut names = self.names();
        names.retain(|name| {
            python::framework(name).is_none_or(|framework| framework.find(&self.host).is_ok())
        });
        names
    }

    /// Refuses all that can be known to be wrong before measuring.
    pub fn resolve(&self, typed: &str) -> Result<Contender, ContenderError> {
        self.contender(typed).map_err(|cause| ContenderError { typed: typed.to_owned(), cause })
    }

    /// Starts each backend's worker, to see that it works.
    pub fn statuses(&self) -> Vec<BackendStatus> {
        self.names().iter().map(|name| self.status(name)).collect()
    }

    pub(crate) fn status(&self, name: &str) -> BackendStatus {
        let absent = BackendStatus { name: name.to_owned(), ..BackendStatus::default() };
        let contender = match self.contender(name) {
            Ok(contender) => contender,
            Err(problem) => return BackendStatus { problem: Some(problem), ..absent },
        };
        let found =
            BackendStatus { location: Some(contender.program.display().to_string()), ..absent };
        match Worker::start(&contender, GREETING) {
            Ok(worker) => {
                let hello = worker.hello().clone();
                BackendStatus {
                    ready: true,
                    versions: hello.versions,
                    devices: hello.devices,
                    ..found
                }
            }
            Err(fault) => {
                let last_words = fault.log_tail.lines().last().map(|line| format!(": {line}"));
                let problem = fault.message + &last_words.unwrap_or_default();
                BackendStatus { problem: Some(problem), ..found }
            }
        }
    }

    fn names(&self) -> Vec<String> {
        let built_in = Vec::from_iter(
            [NATIVE].into_iter().chain(FRAMEWORKS.iter().map(|it| it.name)).map(str::to_owned),
        );
        let external = self.host.external_backends().into_keys().filter(|n| !built_in.contains(n));
        built_in.iter().cloned().chain(external).collect()
    }

    fn contender(&self, typed: &str) -> Result<Contender, String> {
        let (name, options) = options::parse(typed)?;
        let mut edited_source = None;
        let (program, launch) = if name == NATIVE {
            options::validate(&options, &options::native())?;
            (self.host.fathomer.clone(), Launch::Native)
        } else if let Some(framework) = python::framework(name) {
            options::validate(&options, &(framework.options)())?;
            edited_source =
                options.get("source").map(|file| read_source(file.as_ref())).transpose()?;
            let python = match options.get("python") {
                Some(named) => framework.accept(&self.host, named.as_ref())?,
                None => framework.find(&self.host)?,
            };
            let package = Arc::new(python::unpack().map_err(|error| error.to_string())?);
            (python, Launch::Python { framework, package })
        } else {
            (self.external(name)?, Launch::External)
        };
        let (typed, name) = (typed.to_owned(), name.to_owned());
        let modified = modified(&program);
        let contender =
            Contender { typed, name, options, program, modified, launch, edited_source };
        // Only its worker knows an external backend's options. If it is broken, a record will say so.
        if matches!(contender.launch, Launch::External)
            && !contender.options.is_empty()
            && let Ok(worker) = Worker::start(&contender, GREETING)
        {
            options::validate(&contender.options, &options::declared(&worker.hello().options))?;
        }
        Ok(contender)
    }

    fn external(&self, name: &str) -> Result<PathBuf, String> {
        let program = self.host.external_backends().remove(name);
        program.ok_or_else(|| options::unknown("backend", name, &self.names()))
    }
}

fn read_source(path: &Path) -> Result<String, String> {
    let remedy = "name a file like the one that `fathomer export` writes";
    let refusal = |cause: &str| format!("cannot read {}: {cause}; {remedy}", path.display());
    let file = std::fs::metadata(path).map_err(|error| refusal(&error.to_string()))?;
    if !file.is_file() || file.len() > MAX_SOURCE_BYTES {
        return Err(refusal(&format!(
            "it is not a file of at most {} MiB",
            MAX_SOURCE_BYTES >> 20
        )));
    }
    let text = std::fs::read_to_string(path).map_err(|error| refusal(&error.to_string()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
