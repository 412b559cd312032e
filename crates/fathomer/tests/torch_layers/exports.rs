//! Every export as a user gets it: linted, formatted and run.

use std::fs;
use std::path::Path;
use std::process::Command;

use fathomer_model::Model;
use fathomer_rosetta::{Framework, WEIGHTS_FILE, export};
use fathomer_zoo::WORKLOADS;
use tempfile::TempDir;

fn models() -> Vec<Model> {
    let workloads = WORKLOADS.iter().map(|workload| {
        let recipe = workload.recipe(&Default::default()).unwrap();
        recipe.model(recipe.source().usual_facts()).unwrap()
    });
    crate::specimens().into_iter().map(|specimen| specimen.model).chain(workloads).collect()
}

/// A folder of projects.
fn export_all(with_weights: bool) -> TempDir {
    let folder = TempDir::new().unwrap();
    for model in models() {
        let name: String = model.name.chars().filter(char::is_ascii_alphanumeric).collect();
        let project = folder.path().join(name);
        fs::create_dir(&project).unwrap();
        for file in export(&model, Framework::Torch).unwrap().files() {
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
    let folder = export_all(false);
    let common = ["--isolated", "--no-cache", "."];
    let lint = ["check", "--extend-select", "ANN,B,E4,E7,F,I,SIM,UP"];
    for arguments in [&lint[..], &["format", "--diff"]] {
        assert_succeeds(Command::new("ruff").args(arguments).args(common).current_dir(&folder));
    }
}

#[test]
fn every_export_runs_as_a_script_and_begins_as_the_model_does() {
    let folder = export_all(true);
    let driver = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/torch_layers/run_exports.py");
    let printed = assert_succeeds(Command::new(crate::python()).arg(driver).arg(folder.path()));
    assert_eq!(printed.matches("step 4 loss").count(), models().len());
    assert!(!printed.contains("step 0 loss nan"), "{printed}");
}
