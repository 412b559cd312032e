//! Finds an interpreter that has a framework, and runs the embedded worker in it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::options::{self, Allowed};
use crate::{Host, Scratch};

/// A backend that lives in a Python environment.
#[derive(Debug)]
pub struct Framework {
    pub name: &'static str,
    pub module: &'static str,
    /// What its worker imports, each under the name that it is installed by.
    pub packages: &'static [&'static str],
    /// What an installation gets besides, for work that not every user needs.
    pub extras: &'static [&'static str],
    /// What comes with those, and only reports on its use.
    pub telemetry: Option<&'static str>,
    /// Where a build without gigabytes of CUDA libraries is to be had.
    pub cpu_index: Option<&'static str>,
    pub options: fn() -> Allowed,
    /// Guesses, for planning: the seconds until its worker is ready, and the bytes that it then holds.
    pub start_seconds: f64,
    pub idle_bytes: u64,
}

const ONNX_RUNTIME: Framework = Framework {
    name: "onnxruntime",
    module: "fathomer_worker.onnxruntime_worker",
    packages: &["onnxruntime", "numpy", "safetensors"],
    extras: &[],
    telemetry: None,
    cpu_index: None,
    options: options::onnx_runtime,
    start_seconds: 1.0,
    idle_bytes: 150 << 20,
};

pub const FRAMEWORKS: &[Framework] = &[
    Framework {
        name: "torch",
        module: "fathomer_worker.torch_worker",
        packages: &["torch", "numpy", "safetensors"],
        extras: &["onnx", "onnxscript"],
        telemetry: None,
        cpu_index: Some("https://download.pytorch.org/whl/cpu"),
        options: options::torch,
        start_seconds: 3.0,
        idle_bytes: 600 << 20,
    },
    ONNX_RUNTIME,
    Framework {
        name: "openvino",
        module: "fathomer_worker.openvino_worker",
        packages: &["openvino", "numpy", "safetensors"],
        telemetry: Some("openvino-telemetry"),
        options: options::openvino,
        ..ONNX_RUNTIME
    },
];

pub fn framework(name: &str) -> Option<&'static Framework> {
    FRAMEWORKS.iter().find(|framework| framework.name == name)
}

/// Each file's name and text.
const WORKER_FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/worker_files.rs"));

const PROBE_DEADLINE: Duration = Duration::from_secs(30);

/// Prints which of its arguments cannot be imported, without the seconds that importing takes.
const PROBE: &str = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; \
                     print('missing:', *[m for m in sys.argv[1:] if not u.find_spec(m)])";

impl Framework {
    /// The interpreter to use, or why there is none and what to do about it.
    pub fn find(&self, host: &Host) -> Result<PathBuf, String> {
        if let Some(python) = &host.python {
            let named =
                self.accept(host, python).map_err(|cause| format!("FATHOMER_PYTHON: {cause}"));
            // The variable names PyTorch's interpreter, which need not have the others too.
            let elsewhere = |refusal| {
                if self.name == "torch" {
                    Err(refusal)
                } else {
                    self.find(&Host { python: None, ..host.clone() })
                }
            };
            return named.or_else(elsewhere);
        }
        let environments = [host.active_environment.clone(), host.private_environment(self.name)];
        let candidates = environments.into_iter().flatten().map(|folder| interpreter(&folder));
        let mut nearly = None;
        for python in candidates.chain(["python3".into()]).filter_map(|python| host.find(python)) {
            match self.missing(&python) {
                Ok(missing) if missing.is_empty() => return Ok(python),
                Ok(missing) if missing.iter().any(|package| package == self.name) => {}
                Ok(missing) => nearly = nearly.or(Some(lacks(&python, &missing))),
                Err(cause) => nearly = nearly.or(Some(cause)),
            }
        }
        let name = self.name;
        Err(match nearly {
            Some(cause) => format!("{cause}, or run `fathomer backends install {name}`"),
            None => format!(
                "not installed; run `fathomer backends install {name}`, \
                 or set FATHOMER_PYTHON to an interpreter that has it"
            ),
        })
    }

    /// An interpreter, or an environment's folder, that the user named.
    pub fn accept(&self, host: &Host, named: &Path) -> Result<PathBuf, String> {
        let python = host.find(named).or_else(|| host.find(interpreter(named)));
        let python = python.ok_or_else(|| {
            format!(
                "{} is not a program; name an interpreter, such as env/bin/python",
                named.display()
            )
        })?;
        let missing = self.missing(&python)?;
        if missing.is_empty() { Ok(python) } else { Err(lacks(&python, &missing)) }
    }

    fn missing(&self, python: &Path) -> Result<Vec<String>, String> {
        let answer = output(Command::new(python).args(["-c", PROBE]).args(self.packages));
        let broken = |cause| {
            format!(
                "{} does not run as Python ({cause}); name a Python 3 interpreter",
                python.display()
            )
        };
        let answer = answer.map_err(|error| broken(error.to_string()))?;
        let missing = answer.lines().find_map(|line| line.strip_prefix("missing:"));
        let missing = missing.ok_or_else(|| broken("it gave no answer".to_owned()))?;
        Ok(missing.split_whitespace().map(str::to_owned).collect())
    }
}

pub fn interpreter(environment: &Path) -> PathBuf {
    environment.join("bin").join("python")
}

fn lacks(python: &Path, missing: &[String]) -> String {
    let python = python.display();
    format!(
        "{python} lacks {}; run `{python} -m pip install {}`",
        missing.join(", "),
        missing.join(" ")
    )
}

/// What a short command prints. A file takes it, since a pipe could be held open for ever.
fn output(command: &mut Command) -> io::Result<String> {
    let mut file = tempfile::tempfile()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(Stdio::null()).spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > PROBE_DEADLINE {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    io::Seek::rewind(&mut file)?;
    let mut bytes = Vec::new();
    file.take(64 << 10).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Writes the worker's package to a temporary folder.
pub fn unpack() -> io::Result<Scratch> {
    let scratch = Scratch::new()?;
    let package = scratch.path().join("fathomer_worker");
    std::fs::create_dir(&package)?;
    for (name, text) in WORKER_FILES {
        std::fs::write(package.join(name), text)?;
    }
    Ok(scratch)
}

pub fn configure(command: &mut Command, module: &str, package: &Scratch) {
    // `-m` imports from the working folder first, so a user's own `torch.py` must not be in it.
    command.args(["-m", module]).current_dir(package.path()).env_remove("PYTHONSAFEPATH");
    command.env("PYTHONUNBUFFERED", "1").env("PYTHONFAULTHANDLER", "1");
    command.env("ORT_DISABLE_TELEMETRY", "1").env("HF_HUB_DISABLE_TELEMETRY", "1");
}
