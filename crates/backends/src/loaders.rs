//! Which data loaders there are, and how a typed name becomes one.

use std::path::Path;

use crate::contender::Launch;
use crate::options::{self, Options};
use crate::python::{self, Framework};
use crate::{Backends, Contender, ContenderError};

struct Loader {
    name: &'static str,
    /// What its file imports, besides NumPy and safetensors.
    packages: &'static [&'static str],
    environment: &'static Framework,
}

const BASE: Framework = Framework {
    name: "loaders",
    module: "fathomer_worker.loader_worker",
    packages: &["numpy", "safetensors"],
    requirements: &[
        "torch==2.16.0",
        "torchvision==0.29.2",
        "webdataset==1.0.2",
        "datasets==5.2.0",
        "deeplake==4.7.4",
        "torchdata==0.11.0",
        "s3fs==2026.9.0",
        "boto3",
        "safetensors",
    ],
    options: options::of::loader,
    as_it_comes: &[],
    start_seconds: 5.0,
    ..python::TORCH
};

const TF_DATA: Framework = Framework {
    name: "tf-data",
    requirements: &["tensorflow==2.22.0", "safetensors"],
    cpu_index: None,
    ..BASE
};

const FFCV: Framework = Framework {
    name: "ffcv",
    requirements: &["torch==2.16.0", "torchvision==0.29.2", "ffcv==1.0.2", "safetensors"],
    start_seconds: 20.0,
    ..BASE
};

pub(crate) const ENVIRONMENTS: [&Framework; 3] = [&BASE, &TF_DATA, &FFCV];

/// Each is the file `loader_NAME.py`.
const LOADERS: &[Loader] = &[
    Loader { name: "torch", packages: &["torch", "torchvision"], environment: &BASE },
    Loader { name: "webdataset", packages: &["webdataset", "torchvision"], environment: &BASE },
    Loader { name: "tf-data", packages: &["tensorflow"], environment: &TF_DATA },
    Loader { name: "datasets", packages: &["datasets", "torchvision"], environment: &BASE },
    Loader { name: "deeplake", packages: &["deeplake", "torchvision"], environment: &BASE },
    Loader { name: "ffcv", packages: &["ffcv"], environment: &FFCV },
    Loader { name: "torchdata", packages: &["torchdata", "torchvision"], environment: &BASE },
];

/// The environment that `backends install` makes for a name, and a loader to try it with.
pub(crate) fn environment(name: &str) -> Option<(&'static Framework, &'static str)> {
    let loader = LOADERS.iter().find(|it| it.name == name || it.environment.name == name)?;
    Some((loader.environment, loader.name))
}

impl Backends {
    /// The built-in ones, installed or not.
    pub fn loader_names() -> Vec<&'static str> {
        ["native"].into_iter().chain(LOADERS.iter().map(|loader| loader.name)).collect()
    }

    /// The names of `native` and of whatever other loaders are installed.
    pub fn installed_loaders(&self) -> Vec<String> {
        let is_found = |it: &&Loader| {
            it.environment.interpreter_with(&self.host, &Options::new(), it.packages).is_ok()
        };
        let found = LOADERS.iter().filter(is_found).map(|loader| loader.name);
        ["native"].into_iter().chain(found).map(str::to_owned).collect()
    }

    /// A built-in loader, a user's Python file, or an external backend.
    pub fn resolve_loader(&self, typed: &str) -> Result<Contender, ContenderError> {
        self.loader(typed).map_err(|cause| ContenderError { typed: typed.to_owned(), cause })
    }

    fn loader(&self, typed: &str) -> Result<Contender, String> {
        let (name, mut options) = options::parse(typed)?;
        let (framework, packages, file) = match LOADERS.iter().find(|loader| loader.name == name) {
            Some(loader) => {
                options::validate(&options, &options::of::loader())?;
                (loader.environment, loader.packages, format!("loader_{}", name.replace('-', "_")))
            }
            None if name.ends_with(".py") => {
                let path = std::path::absolute(name).ok().filter(|_| Path::new(name).is_file());
                let path = path.and_then(|path| path.into_os_string().into_string().ok());
                (&BASE, &[][..], path.ok_or("there is no such file; check the path")?)
            }
            None if name == "native" => {
                options::validate(&options, &options::Allowed::new())?;
                return self.contender(typed);
            }
            None if self.external().contains_key(name) => {
                return self.contender(typed);
            }
            None => {
                return Err(options::unknown("loader", name, &Self::loader_names()));
            }
        };
        let program = framework.interpreter_with(&self.host, &options, packages)?;
        options.insert("loader".to_owned(), file);
        Ok(Contender::new(typed, name, options, program, Launch::python(framework)?))
    }
}
