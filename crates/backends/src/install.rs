//! `fathomer backends install`: a private Python environment in the user's cache, or a build there.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::python::{self, FRAMEWORKS, interpreter};
use crate::{BackendStatus, Backends, Host, Scratch, cargo, loaders, options};

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    /// Wrong usage, rather than a failure.
    #[error("{0}")]
    Unknown(String),
    #[error("there is no cache folder to install into; set HOME or XDG_CACHE_HOME")]
    NoCache,
    #[error("neither `uv` nor `python3` is on PATH; install one of them and try again")]
    NoInstaller,
    #[error("cannot write to {}: {cause}; set XDG_CACHE_HOME to another folder", folder.display())]
    Folder { folder: PathBuf, cause: io::Error },
    #[error("{0}")]
    Build(String),
    #[error("could not {step}: {cause}; nothing was installed")]
    Step { step: &'static str, cause: String },
}

impl Backends {
    /// Installs or replaces a backend's environment. Each step is announced to `notice`, and the
    /// installer's own output goes to standard error.
    pub fn install(
        &self,
        name: &str,
        notice: &mut dyn FnMut(&str),
    ) -> Result<BackendStatus, InstallError> {
        if cargo::library(name.split(':').next().unwrap_or_default()).is_some() {
            let contender = self.resolve(name).map_err(|error| InstallError::Build(error.cause))?;
            let status = BackendStatus::of(name, &contender);
            return status.problem.clone().map_or(Ok(status), |cause| {
                Err(InstallError::Step { step: "start the new backend", cause })
            });
        }
        let unknown = || {
            InstallError::Unknown(options::unknown(
                "installable backend",
                name,
                FRAMEWORKS
                    .iter()
                    .chain(loaders::ENVIRONMENTS)
                    .map(|it| &it.name)
                    .chain(cargo::LIBRARIES.iter().map(|it| &it.name)),
            ))
        };
        let (framework, loader) = python::framework(name)
            .map(|framework| (framework, None))
            .or_else(|| {
                loaders::environment(name).map(|(framework, loader)| (framework, Some(loader)))
            })
            .ok_or_else(unknown)?;
        let name = framework.name;
        let link = self.host.private_environment(name).ok_or(InstallError::NoCache)?;
        let parent = link.parent().ok_or(InstallError::NoCache)?;
        let unwritable = |cause| InstallError::Folder { folder: parent.to_owned(), cause };
        let installer = Installer::find(&self.host)?;
        fs::create_dir_all(parent).map_err(unwritable)?;
        let draft = Scratch::inside(parent, &format!("{name}-")).map_err(unwritable)?;
        let python = interpreter(draft.path());

        notice(&format!("Making an environment in {}", link.display()));
        match framework.conda {
            Some((packages, _)) => create_with_conda(&self.host, draft.path(), packages)?,
            None => installer.create(draft.path())?,
        }
        if framework.cpu_index.is_some() && !self.host.has_gpu {
            notice("There is no GPU, so installing the CPU build");
            if installer
                .install(&python, &framework.requirements[..1], framework.cpu_index)
                .is_err()
            {
                notice("The CPU build could not be had, so installing the larger default build");
            }
        }
        let packages =
            [framework.by_device[usize::from(self.host.has_gpu)], framework.requirements].concat();
        notice(&format!("Installing {}", packages.join(", ")));
        installer.install(&python, &packages, None)?;
        if let Some(package) = framework.telemetry {
            notice(&format!("Removing {package}"));
            installer.remove(&python, package)?;
        }

        notice("Trying it");
        let fresh = Backends::on(Host {
            python: Some(python),
            active_environment: None,
            cache: None,
            ..self.host.clone()
        });
        let status = match loader.map(|loader| fresh.resolve_loader(loader)) {
            None => fresh.status(name),
            Some(Ok(contender)) => BackendStatus::of(name, &contender),
            Some(Err(error)) => {
                BackendStatus { problem: Some(error.cause), ..BackendStatus::default() }
            }
        };
        if let Some(cause) = status.problem {
            return Err(InstallError::Step { step: "start the new backend", cause });
        }
        publish(draft, &link).map_err(unwritable)?;
        Ok(BackendStatus { location: Some(interpreter(&link).display().to_string()), ..status })
    }
}

/// An environment cannot be moved, so it appears all at once by a link being renamed.
fn publish(draft: Scratch, link: &Path) -> io::Result<()> {
    let replaced = fs::read_link(link).ok().filter(|target| target.parent() == Some(Path::new("")));
    let staged = draft.path().join("link");
    std::os::unix::fs::symlink(draft.path().file_name().unwrap_or_default(), &staged)?;
    fs::rename(staged, link)?;
    draft.keep();
    if let Some(old) = replaced {
        // The new one works, whether or not the old one's space comes back.
        let _ = fs::remove_dir_all(link.with_file_name(old));
    }
    Ok(())
}

fn create_with_conda(host: &Host, folder: &Path, packages: &[&str]) -> Result<(), InstallError> {
    let step = "make an environment";
    let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| host.find(name));
    let conda = conda.ok_or_else(|| InstallError::Step {
        step,
        cause: "it needs `micromamba`, `mamba` or `conda` on PATH".to_owned(),
    })?;
    // They refuse a folder that is there and not theirs.
    fs::remove_dir(folder).ok();
    run(
        step,
        Command::new(conda)
            .args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"])
            .arg(folder)
            .args(packages),
    )
}

enum Installer {
    Uv(PathBuf),
    Pip(PathBuf),
}

impl Installer {
    fn find(host: &Host) -> Result<Self, InstallError> {
        let pip = || host.find("python3").or_else(|| host.find("python")).map(Self::Pip);
        host.find("uv").map(Self::Uv).or_else(pip).ok_or(InstallError::NoInstaller)
    }

    fn create(&self, folder: &Path) -> Result<(), InstallError> {
        match self {
            Self::Uv(uv) => run(
                "make an environment",
                Command::new(uv).args(["venv", "--no-project"]).arg(folder),
            ),
            Self::Pip(python) => run(
                "make an environment (on Debian and Ubuntu that needs `python3-venv`, or `uv`)",
                Command::new(python).args(["-m", "venv"]).arg(folder),
            ),
        }
    }

    fn remove(&self, python: &Path, package: &str) -> Result<(), InstallError> {
        let step = "remove the telemetry";
        match self {
            Self::Uv(uv) => run(
                step,
                Command::new(uv).args(["pip", "uninstall", "--python"]).arg(python).arg(package),
            ),
            Self::Pip(_) => {
                run(step, Command::new(python).args(["-m", "pip", "uninstall", "--yes", package]))
            }
        }
    }

    /// Bytecode is compiled now, or every worker would pay for it as it starts.
    fn install(
        &self,
        python: &Path,
        packages: &[&str],
        index: Option<&str>,
    ) -> Result<(), InstallError> {
        let mut command;
        match self {
            Self::Uv(uv) => {
                command = Command::new(uv);
                command.args(["pip", "install", "--compile-bytecode", "--python"]).arg(python);
                command.args(index.iter().flat_map(|&index| ["--default-index", index]));
            }
            Self::Pip(_) => {
                command = Command::new(python);
                command.args(["-m", "pip", "install", "--compile", "--disable-pip-version-check"]);
                command
                    .args(index.iter().flat_map(|&index| ["--retries", "1", "--index-url", index]));
            }
        }
        run("install the packages", command.args(packages))
    }
}

fn run(step: &'static str, command: &mut Command) -> Result<(), InstallError> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    let program = command.get_program().display();
    let cause = match status {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("{program} failed ({status}), and its output above says why"),
        Err(error) => format!("cannot run {program}: {error}"),
    };
    Err(InstallError::Step { step, cause })
}
