//! The parts of the user's environment that say where programs, interpreters and the cache are.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::system;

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
        let user_cache = user_cache(variable, std::env::home_dir());
        Self {
            fathomer: std::env::current_exe().unwrap_or_else(|_| "fathomer".into()),
            path: std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
            python: variable("FATHOMER_PYTHON"),
            active_environment: variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX")),
            cache: user_cache.map(|folder| folder.join("fathomer")),
            has_gpu: system().has_gpu(),
        }
    }

    /// Finds a program as a shell would. Links are kept: they make a Python environment what it is.
    pub fn find(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        let program = Path::new(&program);
        let found = if program.components().count() > 1 {
            Some(program.to_owned()).filter(|path| is_executable(path))
        } else {
            self.path.iter().map(|dir| dir.join(program)).find(|path| is_executable(path))
        };
        std::path::absolute(found?).ok()
    }

    /// The interpreters to try for a backend when the user has named none, in order.
    pub fn interpreters(&self, backend: &str) -> Vec<PathBuf> {
        let environments = [
            self.active_environment.clone(),
            self.own_environment(),
            self.private_environment(backend),
        ];
        let usual = environments.into_iter().flatten().map(|folder| interpreter_in(&folder));
        let mut found =
            Vec::from_iter(usual.chain(["python3".into()]).filter_map(|it| self.find(it)));
        found.dedup();
        found
    }

    /// The one that Fathomer's wheel was installed in, which need not be active.
    pub fn own_environment(&self) -> Option<PathBuf> {
        // pipx puts only a link on `PATH`.
        let folder = self.fathomer.canonicalize().ok()?.ancestors().nth(2)?.to_owned();
        ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists()).then_some(folder)
    }

    /// Where `backends install` puts the environment of a backend.
    pub fn private_environment(&self, backend: &str) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("environments").join(backend))
    }
}

/// The folder of every program's cache. A relative one is void, as the XDG specification has it.
pub fn user_cache(
    variable: impl Fn(&'static str) -> Option<PathBuf>,
    home: Option<PathBuf>,
) -> Option<PathBuf> {
    let stated = variable("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
    stated.or_else(|| Some(home?.join(".cache")))
}

pub fn interpreter_in(environment: &Path) -> PathBuf {
    environment.join("bin").join("python")
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
