//! Which backends this machine has, and how a typed name becomes a contender.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::cargo::{self, LIBRARIES, Workshop};
use crate::contender::{Launch, modified};
use crate::options::Options;
use crate::python::{self, FRAMEWORKS};
use crate::{Contender, Edited, Host, Limits, Worker, options};

const NATIVE: &str = "native";
/// No executable on `PATH` can stand in for these.
const FIRST_BUILT_IN: [&str; 2] = [NATIVE, "torch"];
const GREETING: Limits = Limits { threads: 1, timeout: None };

#[derive(Debug, thiserror::Error)]
#[error("cannot use `{typed}`: {cause}")]
pub struct ContenderError {
    pub(crate) typed: String,
    pub(crate) cause: String,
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

impl BackendStatus {
    pub(crate) fn of(name: &str, contender: &Contender) -> Self {
        let found = Self {
            name: name.to_owned(),
            location: Some(contender.program.display().to_string()),
            ..Self::default()
        };
        match Worker::start(contender, GREETING).map(|worker| worker.hello().clone()) {
            Ok(hello) => {
                Self { ready: true, versions: hello.versions, devices: hello.devices, ..found }
            }
            Err(fault) => {
                let last_words = fault.log_tail.lines().last().map(|line| format!(": {line}"));
                Self { problem: Some(fault.message + &last_words.unwrap_or_default()), ..found }
            }
        }
    }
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
            let is_found = |framework: &python::Framework| {
                framework.interpreter(&self.host, &Options::new()).is_ok()
            };
            self.is_external(name)
                || python::framework(name).is_none_or(is_found) && !self.is_unbuilt(name)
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
        let found = match self.is_unbuilt(name) {
            true => Err(format!(
                "not built; run `fathomer backends install {name}`, or name it with --on"
            )),
            false => self.contender(name),
        };
        let absent = |problem| BackendStatus {
            name: name.to_owned(),
            problem: Some(problem),
            ..BackendStatus::default()
        };
        found.map_or_else(absent, |contender| BackendStatus::of(name, &contender))
    }

    /// Building takes minutes, so it is done only for a backend that is asked for by name.
    fn is_unbuilt(&self, name: &str) -> bool {
        let was_built = |library| {
            Workshop::new(library, &Options::new(), &self.host)
                .is_ok_and(|workshop| workshop.was_built())
        };
        cargo::library(name).is_some_and(|library| !was_built(library)) && !self.is_external(name)
    }

    /// A user's own backend keeps its name, though a later release has one so called.
    fn is_external(&self, name: &str) -> bool {
        !FIRST_BUILT_IN.contains(&name) && self.host.external_backends().contains_key(name)
    }

    fn names(&self) -> Vec<String> {
        let frameworks =
            FRAMEWORKS.iter().map(|it| it.name).chain(LIBRARIES.iter().map(|it| it.name));
        let built_in = Vec::from_iter([NATIVE].into_iter().chain(frameworks).map(str::to_owned));
        let external = self.host.external_backends().into_keys().filter(|n| !built_in.contains(n));
        built_in.iter().cloned().chain(external).collect()
    }

    pub(crate) fn contender(&self, typed: &str) -> Result<Contender, String> {
        let (name, mut options) = options::parse(typed)?;
        let is_external = self.is_external(name);
        let (framework, library) = (
            python::framework(name).filter(|_| !is_external),
            cargo::library(name).filter(|_| !is_external),
        );
        let own = framework
            .map(|it| ((it.options)(), it.as_it_comes))
            .or(library.map(|it| ((it.options)(), it.as_it_comes)));
        let own = own.or((name == NATIVE).then(|| (options::native(), &[][..])));
        let (mut common, mut edited) = (Options::new(), None);
        if let Some((allowed, as_it_comes)) = own {
            common = options::settle(&mut options, allowed, as_it_comes)?;
            let is_in_source =
                |key: &&String| *key == "workarounds" || name == "keras" && *key == "layout";
            if let Some(key) =
                options.keys().find(is_in_source).filter(|_| options.contains_key("source"))
            {
                return Err(format!(
                    "`{key}` changes the generated source, which `source` replaces; give only one of them"
                ));
            }
            edited = options.get("source").map(|named| Edited::read(named.as_ref())).transpose()?;
        }
        let (program, launch) = if name == NATIVE {
            (self.host.fathomer.clone(), Launch::Native)
        } else if let Some(framework) = framework {
            let python = framework.interpreter(&self.host, &options)?;
            let package = Arc::new(python::unpack().map_err(|error| error.to_string())?);
            (python, Launch::Python { framework, package })
        } else if let Some(library) = library {
            let mut workshop = Workshop::new(library, &options, &self.host)?;
            (workshop.open()?, Launch::Cargo(workshop.into()))
        } else {
            (self.external(name)?, Launch::External)
        };
        let (typed, name) = (typed.to_owned(), name.to_owned());
        let modified = modified(&program);
        let contender =
            Contender { typed, name, options, common, program, modified, launch, edited };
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
