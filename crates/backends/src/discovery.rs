//! Which backends this machine has, and how a typed name becomes a contender.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::cargo::{self, LIBRARIES, Toolchain, Workshop};
use crate::contender::Launch;
use crate::options::Options;
use crate::python::{self, FRAMEWORKS};
use crate::{BackendStatus, Contender, Edited, Host, Limits, Worker, options};

const NATIVE: &str = "native";
/// No executable on `PATH` can stand in for these.
const FIRST_BUILT_IN: [&str; 2] = [NATIVE, "torch"];
const EXTERNAL_PREFIX: &str = "fathomer-backend-";

#[derive(Debug, thiserror::Error)]
#[error("cannot use `{typed}`: {cause}")]
pub struct ContenderError {
    pub(crate) typed: String,
    pub(crate) cause: String,
}

#[derive(Clone, Debug)]
pub struct Backends {
    pub(crate) host: Host,
    toolchain: Arc<Toolchain>,
    external: OnceLock<BTreeMap<String, PathBuf>>,
}

impl Backends {
    /// As this process's environment has them.
    pub fn discover() -> Self {
        Self::on(Host::current())
    }

    pub fn on(host: Host) -> Self {
        Self { toolchain: Arc::new(Toolchain::on(&host)), external: OnceLock::new(), host }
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
        found.map_or_else(
            |problem| BackendStatus::absent(name, problem),
            |contender| BackendStatus::of(name, &contender),
        )
    }

    /// Building takes minutes, so it is done only for a backend that is asked for by name.
    fn is_unbuilt(&self, name: &str) -> bool {
        let was_built = |library| {
            Workshop::new(library, &Options::new(), &self.host, &self.toolchain)
                .is_ok_and(Workshop::was_built)
        };
        cargo::library(name).is_some_and(|library| !was_built(library)) && !self.is_external(name)
    }

    /// A user's own backend keeps its name, though a later release has one so called.
    fn is_external(&self, name: &str) -> bool {
        !FIRST_BUILT_IN.contains(&name) && self.external().contains_key(name)
    }

    pub fn names(&self) -> Vec<String> {
        let frameworks =
            FRAMEWORKS.iter().map(|it| it.name).chain(LIBRARIES.iter().map(|it| it.name));
        let built_in = Vec::from_iter([NATIVE].into_iter().chain(frameworks).map(str::to_owned));
        let external = self.external().keys().filter(|name| !built_in.contains(name));
        built_in.iter().chain(external).cloned().collect()
    }

    /// Each `fathomer-backend-NAME` on `PATH`, by name.
    pub(crate) fn external(&self) -> &BTreeMap<String, PathBuf> {
        let backend = |file: std::fs::DirEntry| {
            let program = file.file_name();
            let name = program.to_str()?.strip_prefix(EXTERNAL_PREFIX)?;
            let can_be_typed = !name.is_empty() && !name.contains([':', ',', '=']);
            can_be_typed.then_some((name.to_owned(), self.host.find(&program)?))
        };
        self.external.get_or_init(|| {
            let files = self.host.path.iter().flat_map(std::fs::read_dir).flatten().flatten();
            files.filter_map(backend).collect()
        })
    }

    pub(crate) fn contender(&self, typed: &str) -> Result<Contender, String> {
        let (name, mut options) = options::parse(typed)?;
        if self.is_external(name) {
            let program = self.external()[name].clone();
            return with_declared_options(Contender::new(
                typed,
                name,
                options,
                program,
                Launch::External,
            ));
        }
        let (framework, library) = (python::framework(name), cargo::library(name));
        let (allowed, as_it_comes) = match (framework, library) {
            (Some(it), _) => ((it.options)(), it.as_it_comes),
            (_, Some(it)) => ((it.options)(), it.as_it_comes),
            _ if name == NATIVE => (options::of::native(), &[][..]),
            _ => return Err(options::unknown("backend", name, &self.names())),
        };
        let common = options::settle(&mut options, allowed, as_it_comes)?;
        let edited =
            options.get("source").map(|named| Edited::read(named.as_ref(), name)).transpose()?;
        let (program, launch) = match (framework, library) {
            (Some(framework), _) => {
                (framework.interpreter(&self.host, &options)?, Launch::python(framework)?)
            }
            (_, Some(library)) => {
                let mut workshop = Workshop::new(library, &options, &self.host, &self.toolchain)?;
                (workshop.open()?, Launch::Cargo(workshop.into()))
            }
            _ => (self.host.fathomer.clone(), Launch::Native),
        };
        Ok(Contender::new(typed, name, options, program, launch).with_common(common, edited))
    }
}

/// Only its worker knows an external backend's options. If that is broken, a record will say so.
fn with_declared_options(contender: Contender) -> Result<Contender, String> {
    if !contender.options().is_empty()
        && let Ok(worker) = Worker::start(&contender, Limits::GREETING)
    {
        options::validate(contender.options(), &options::declared(&worker.hello().options))?;
    }
    Ok(contender)
}
