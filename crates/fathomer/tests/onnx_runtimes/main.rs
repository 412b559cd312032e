//! ONNX's own tests, its checker and its runtimes as outside truth for import and export.
//!
//! The backends are those that `fathomer backends install` made. That of `onnxruntime` must also have `onnx` 1.22.

mod compressed;
mod exports;
mod files;
mod modules;
mod nodes;
mod published;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use fathomer_backends::{Backends, Host};
use fathomer_engine::{Engine, Options, Purpose, Request};
use fathomer_model::{INFER, Model, RandomLayer};
use fathomer_tensor::{Tensor, Tensors};
use serde_json::Value;

fn backends() -> Backends {
    Backends::on(Host { fathomer: env!("CARGO_BIN_EXE_fathomer").into(), ..Host::current() })
}

fn beside(name: &str) -> String {
    format!("{}/tests/onnx_runtimes/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{out:.6000}\n{err:.6000}");
    out.into_owned()
}

/// Runs a script of this folder in a backend's environment.
#[track_caller]
fn python(backend: &str, script: &str, arguments: &[&dyn AsRef<OsStr>]) -> String {
    let contender = backends().resolve(backend).unwrap();
    succeeds(Command::new(contender.program()).arg("-B").arg(beside(script)).args(arguments))
}

/// `arguments` are split at spaces. Gives the JSON of a command that exits as expected.
#[track_caller]
fn fathomer(folder: &Path, arguments: &str, status: i32) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fathomer"));
    let output =
        command.args(arguments.split(' ')).arg("--json").current_dir(folder).output().unwrap();
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    let reasons = Vec::from_iter(
        json["records"].as_array().into_iter().flatten().map(|it| (&it["reason"], &it["log_tail"])),
    );
    assert_eq!(output.status.code(), Some(status), "{arguments}: {} {reasons:#?}", json["error"]);
    json
}

/// A field of each record.
fn column<'a>(json: &'a Value, field: &str) -> Vec<&'a str> {
    json["records"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it[field].as_str().unwrap_or_default())
        .collect()
}

/// The outputs of inference on the built-in engine, by their bare names. Its draws are always the same.
fn infer(
    model: &Model,
    weights: &Tensors,
    inputs: &Tensors,
) -> Result<Tensors, Box<dyn std::error::Error>> {
    let dims = model.dims_of(model.entry(INFER)?, inputs)?;
    let draw = |layer: RandomLayer| {
        let shape = layer.draw.bind(&dims).unwrap();
        let values = (0..shape.iter().product()).map(|at: usize| (at as f32).sin()).collect();
        (layer.path, Tensor::f32(shape, values))
    };
    let draws = Tensors::from_iter(model.random_layers(model.entry(INFER)?).into_iter().map(draw));
    let mut engine = Engine::new(model.clone(), Options::untuned(1, 0))?;
    engine.load(weights)?;
    let plan = engine.compile(&Request {
        entry: INFER.to_owned(),
        dims,
        purpose: Purpose::Step,
        supplied_draws: true,
    })?;
    engine.run(plan, &[inputs, &draws])?;
    Ok(engine
        .outputs(plan)
        .into_iter()
        .map(|(name, it)| (name.replace("output/", ""), it))
        .collect())
}
