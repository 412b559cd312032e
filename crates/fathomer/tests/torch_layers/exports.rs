//! Every export as a user gets it: linted, formatted and run.

use std::fs;
use std::path::Path;
use std::process::Command;

use fathomer_model::Model;
use fathomer_rosetta::{Framework, WEIGHTS_FILE, export};
use fathomer_zoo::{DEFAULT_SUITE, WORKLOADS, Workload};
use tempfile::TempDir;

use crate::variants;

fn specimens() -> impl Iterator<Item = Model> {
    crate::specimens().into_iter().map(|specimen| specimen.model)
}

fn workloads(quick: bool) -> impl Iterator<Item = Model> {
    let chosen = move |workload: &&Workload| workload.suites.contains(&DEFAULT_SUITE) == quick;
    WORKLOADS.iter().filter(chosen).flat_map(variants::of)
}

/// A folder of projects.
fn export_all(models: &[Model], with_weights: bool) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (index, model) in models.iter().enumerate() {
        let name: String = model.name.chars().filter(char::is_ascii_alphanumeric).collect();
        let project = folder.path().join(format!("{name}-{index}"));
        fs::create_dir(&project).unwrap();
        for file in export(model, Framework::Torch).unwrap().files() {
            fs::write(project.join(&file.name), &file.text).unwrap();
        }
        if with_weights {
            fathomer_tensor::save(&project.join(WEIGHTS_FILE), &model.initial_weights(0)).unwrap();
        }
    }
    folder
}

fn assert_succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{out}\n{err}");
    out.into_owned()
}

/// Takes `ruff` from `PATH`.
#[test]
fn every_export_passes_ruff() {
    let models: Vec<Model> = specimens().chain(workloads(true)).chain(workloads(false)).collect();
    let folder = export_all(&models, false);
    let common = ["--isolated", "--no-cache", "."];
    let lint = ["check", "--extend-select", "ANN,B,E4,E7,F,I,SIM,UP"];
    for arguments in [&lint[..], &["format", "--diff"]] {
        assert_succeeds(Command::new("ruff").args(arguments).args(common).current_dir(&folder));
    }
}

fn assert_run_as_scripts_and_begin_alike(models: &[Model]) {
    let folder = export_all(models, true);
    let driver = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/torch_layers/run_exports.py");
    let printed = assert_succeeds(Command::new(crate::python()).arg(driver).arg(folder.path()));
    assert_eq!(printed.matches("step 4 loss").count(), models.len());
    assert!(!printed.contains("step 0 loss nan"), "{printed}");
}

#[test]
fn small_exports_run_as_scripts_and_begin_as_their_models_do() {
    assert_run_as_scripts_and_begin_alike(&Vec::from_iter(specimens().chain(workloads(true))));
}

#[test]
#[ignore = "takes minutes"]
fn large_exports_run_as_scripts_and_begin_as_their_models_do() {
    workloads(false).for_each(|model| assert_run_as_scripts_and_begin_alike(&[model]));
}
