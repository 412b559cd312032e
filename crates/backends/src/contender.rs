//! A contender: a backend with its options, `NAME[:option=value…]`, ready to start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::options::Options;
use crate::{Scratch, python};

/// Made by [`crate::Backends::resolve`].
#[derive(Clone, Debug)]
pub struct Contender {
    pub(crate) typed: String,
    pub(crate) name: String,
    pub(crate) options: Options,
    pub(crate) program: PathBuf,
    pub(crate) launch: Launch,
    pub(crate) edited_source: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Launch {
    Native,
    Python { module: &'static str, package: Arc<Scratch> },
    External,
}

impl Contender {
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

    /// The text of `source=FILE`, read once, so that what is checked is what is timed.
    pub fn edited_source(&self) -> Option<&str> {
        self.edited_source.as_deref()
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub(crate) fn compiles(&self) -> bool {
        self.options.get("compile").is_some_and(|value| value != "off")
    }

    pub(crate) fn command(&self, threads: usize) -> Command {
        let mut command = Command::new(&self.program);
        match &self.launch {
            Launch::Native => drop(command.arg("worker")),
            Launch::Python { module, package } => python::configure(&mut command, module, package),
            Launch::External => {}
        }
        // Libraries size their pools as they load, before the framework's own API can be called.
        for variable in ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"] {
            command.env(variable, threads.to_string());
        }
        command
    }
}
