//! The parts of the user's environment that say where backends are.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::system;

const EXTERNAL_PREFIX: &str = "fathomer-backend-";

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The `fathomer` program, which is also the native worker.
    pub fathomer: PathBuf,
    /// The folders of `PATH`.
    pub path: Vec<PathBuf>,
    /// `FATHOMER_PYTHON`.
    pub python: Option<PathBuf>,
    /// The active virtual or conda environment.
    pub active_environment: Option<PathBuf>,
    /// Fathomer's folder in the user's cache.
    pub cache: Option<PathBuf>,
    pub has_gpu: bool,
}

impl Host {
    pub fn current() -> Self {
        let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let user_cache = variable("XDG_CACHE_HOME")
            .filter(|folder| folder.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Self {
            fathomer: std::env::current_exe().unwrap_or_else(|_| "fathomer".into()),
            path: std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
            python: variable("FATHOMER_PYTHON"),
            active_environment: variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX")),
            cache: user_cache.map(|folder| folder.join("fathomer")),
            has_gpu: system::has_gpu(),
        }
    }

    /// Finds a program as a shell would. Links are kept: they make a Python environment what it is.
    pub(crate) fn find(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        let program = Path::new(&program);
        let found = if program.components().count() > 1 {
            Some(program.to_owned()).filter(|path| system::is_executable(path))
        } else {
            self.path.iter().map(|dir| dir.join(program)).find(|path| system::is_executable(path))
        };
        std::path::absolute(found?).ok()
    }

    /// Each `fathomer-backend-NAME` on `PATH`, by name.
    pub(crate) fn external_backends(&self) -> BTreeMap<String, PathBuf> {
        let files = self.path.iter().flat_map(std::fs::read_dir).flatten().flatten();
        files
            .filter_map(|file| {
                let program = file.file_name();
                let name = program.to_str()?.strip_prefix(EXTERNAL_PREFIX)?;
                let can_be_typed = !name.is_empty() && !name.contains([':', ',', '=']);
                can_be_typed.then_some((name.to_owned(), self.find(&program)?))
            })
            .collect()
    }

    /// Where `backends install` puts the environment of a backend.
    pub(crate) fn private_environment(&self, backend: &str) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("environments").join(backend))
    }
}
