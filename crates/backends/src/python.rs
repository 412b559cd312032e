//! Finds an interpreter that has a framework, and runs the embedded worker in it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::options::{self, Allowed, Options};
use crate::{Host, Scratch};

/// A backend that lives in a Python environment.
#[derive(Debug)]
pub struct Framework {
    pub name: &'static str,
    pub module: &'static str,
    /// What its worker imports.
    pub packages: &'static [&'static str],
    /// What an installation gets: the versions that are tested, and what not every user needs.
    pub requirements: &'static [&'static str],
    /// What it gets besides without a GPU, and with one.
    pub by_device: [&'static [&'static str]; 2],
    /// What it needs from conda-forge, and the program of those that must lie beside its interpreter.
    pub conda: Option<(&'static [&'static str], &'static str)>,
    /// What comes with those, and only reports on its use.
    pub telemetry: Option<&'static str>,
    /// Where a build without gigabytes of CUDA libraries is to be had.
    pub cpu_index: Option<&'static str>,
    pub options: fn() -> Allowed,
    /// What `settings=default` stands for.
    pub as_it_comes: &'static [(&'static str, &'static str)],
    /// Guesses, for planning: the seconds until its worker is ready, and the bytes that it then holds.
    pub start_seconds: f64,
    pub idle_bytes: u64,
}

const ONNX_RUNTIME: Framework = Framework {
    name: "onnxruntime",
    module: "fathomer_worker.onnxruntime_worker",
    packages: &["onnxruntime", "numpy", "safetensors"],
    requirements: &["numpy", "safetensors"],
    by_device: [&["onnxruntime==1.32.0"], &["onnxruntime-gpu[cuda,cudnn]==1.32.0"]],
    as_it_comes: &[("shapes", "dynamic")],
    conda: None,
    telemetry: None,
    cpu_index: None,
    options: options::onnx_runtime,
    start_seconds: 1.0,
    idle_bytes: 150 << 20,
};

pub const TORCH: Framework = Framework {
    name: "torch",
    module: "fathomer_worker.torch_worker",
    packages: &["torch", "numpy", "safetensors"],
    requirements: &["torch==2.16.0", "numpy", "safetensors", "onnx", "onnxscript"],
    by_device: [&[]; 2],
    as_it_comes: &[
        ("autograd", "no_grad"),
        ("autotune", "off"),
        ("denormals", "keep"),
        ("layout", "channels_first"),
        ("update", "plain"),
    ],
    conda: None,
    telemetry: None,
    cpu_index: Some("https://download.pytorch.org/whl/cpu"),
    options: options::torch,
    start_seconds: 3.0,
    idle_bytes: 600 << 20,
};

pub const FRAMEWORKS: &[Framework] = &[
    TORCH,
    Framework {
        name: "jax",
        module: "fathomer_worker.jax_worker",
        packages: &["jax", "flax", "optax", "numpy", "safetensors"],
        requirements: &["flax==0.12.8", "optax==0.2.9", "safetensors"],
        by_device: [&["jax==0.10.2"], &["jax[cuda12]==0.10.2"]],
        options: options::jax,
        as_it_comes: &[("dispatch", "async")],
        start_seconds: 5.0,
        idle_bytes: 400 << 20,
        ..ONNX_RUNTIME
    },
    Framework {
        name: "keras",
        module: "fathomer_worker.keras_worker",
        packages: &["keras", "numpy", "safetensors"],
        requirements: &["keras==3.16.0", "safetensors"],
        by_device: [&["tensorflow==2.22.0"], &["tensorflow[and-cuda]==2.22.0"]],
        options: options::keras,
        as_it_comes: &[],
        start_seconds: 8.0,
        idle_bytes: 700 << 20,
        ..ONNX_RUNTIME
    },
    ONNX_RUNTIME,
    Framework {
        name: "openvino",
        module: "fathomer_worker.openvino_worker",
        packages: &["openvino", "numpy", "safetensors"],
        requirements: &["openvino==2026.5.1", "numpy", "safetensors"],
        by_device: [&[]; 2],
        telemetry: Some("openvino-telemetry"),
        options: options::openvino,
        ..ONNX_RUNTIME
    },
    Framework {
        name: "r",
        module: "fathomer_worker.r_launcher",
        packages: &["tensorflow", "tf_keras", "numpy", "safetensors"],
        requirements: &["tensorflow==2.15.1", "tf-keras==2.15.1", "safetensors"],
        by_device: [&[]; 2],
        conda: Some((&["r-keras=2.16.1", "python=3.11", "pip"], "Rscript")),
        options: options::r,
        as_it_comes: &[],
        start_seconds: 8.0,
        idle_bytes: 700 << 20,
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

fn keras_backend(options: &Options) -> &str {
    options.get("backend").map_or("tensorflow", String::as_str)
}

impl Framework {
    /// The interpreter that these options name, or else the first that will do.
    pub fn interpreter(&self, host: &Host, options: &Options) -> Result<PathBuf, String> {
        let beneath = (self.name == "keras").then(|| keras_backend(options));
        self.interpreter_with(host, options, beneath.as_slice())
    }

    /// The same, for a worker that imports further packages.
    pub fn interpreter_with(
        &self,
        host: &Host,
        options: &Options,
        more: &[&str],
    ) -> Result<PathBuf, String> {
        let search = Search {
            name: self.name,
            program: self.conda.map(|(_, program)| program),
            packages: [self.packages, more].concat(),
        };
        options
            .get("python")
            .map_or_else(|| search.find(host), |named| search.accept(host, named.as_ref()))
    }
}

struct Search<'a> {
    name: &'a str,
    program: Option<&'a str>,
    packages: Vec<&'a str>,
}

impl Search<'_> {
    /// The interpreter to use, or why there is none and what to do about it.
    fn find(&self, host: &Host) -> Result<PathBuf, String> {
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
                _ if self.lacked_program(&python).is_some() => {}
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
    fn accept(&self, host: &Host, named: &Path) -> Result<PathBuf, String> {
        let python = host.find(named).or_else(|| host.find(interpreter(named)));
        let python = python.ok_or_else(|| {
            format!(
                "{} is not a program; name an interpreter, such as env/bin/python",
                named.display()
            )
        })?;
        if let Some(program) = self.lacked_program(&python) {
            return Err(format!(
                "there is no {}; run `fathomer backends install {}`",
                program.display(),
                self.name
            ));
        }
        let missing = self.missing(&python)?;
        if missing.is_empty() { Ok(python) } else { Err(lacks(&python, &missing)) }
    }

    fn lacked_program(&self, python: &Path) -> Option<PathBuf> {
        self.program.map(|name| python.with_file_name(name)).filter(|path| !path.exists())
    }

    fn missing(&self, python: &Path) -> Result<Vec<String>, String> {
        let answer = output(Command::new(python).args(["-c", PROBE]).args(&self.packages));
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
    let (listed, packages) = (missing.join(", "), missing.join(" "));
    // An environment that uv has made has no pip.
    format!(
        "{python} lacks {listed}; run `{python} -m pip install {packages}` \
         (without pip, `uv pip install --python {python} {packages}`)"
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

pub fn configure(command: &mut Command, module: &str, package: &Scratch, options: &Options) {
    // Frameworks read these as they are imported, before any job is known.
    command.env("FATHOMER_OPTIONS", serde_json::json!(options).to_string());
    command.env("KERAS_BACKEND", keras_backend(options)).env("KERAS_HOME", package.path());
    command.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false").env("TF_FORCE_GPU_ALLOW_GROWTH", "true");
    if options.get("autotune").is_some_and(|value| value == "off") {
        let flags = std::env::var("XLA_FLAGS").unwrap_or_default() + " --xla_gpu_autotune_level=0";
        command.env("TF_CUDNN_USE_AUTOTUNE", "0").env("XLA_FLAGS", flags.trim_start());
    }
    // `-m` imports from the working folder first, so a user's own `torch.py` must not be in it.
    command.args(["-m", module]).current_dir(package.path()).env_remove("PYTHONSAFEPATH");
    command.env("PYTHONUNBUFFERED", "1").env("PYTHONFAULTHANDLER", "1");
    command.env("ORT_DISABLE_TELEMETRY", "1").env("HF_HUB_DISABLE_TELEMETRY", "1");
}
