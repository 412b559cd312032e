//! Exports as a user gets them: formatted, linted and run.

use std::fs;
use std::process::Command;

use fathomer_rosetta::export;
use fathomer_zoo::{WORKLOADS, specimens};

use crate::{Folder, cargo, exits, on, python, variants};

/// Takes `ruff` from `PATH`.
#[test]
fn every_export_in_python_passes_ruff() {
    let folder = Folder::new();
    let workloads = WORKLOADS.iter().flat_map(variants::of);
    for (at, model) in
        specimens::all().unwrap().into_iter().map(|it| it.model).chain(workloads).enumerate()
    {
        for framework in ["jax", "keras"] {
            let project = folder.path(&format!("{framework}-{at}"));
            fs::create_dir(&project).unwrap();
            for file in export(&model, framework.parse().unwrap()).unwrap().files() {
                fs::write(project.join(&file.name), &file.text).unwrap();
            }
        }
    }
    // Each project is its own root, where its modules are first party.
    let own = "lint.isort.known-first-party = ['layers', 'training']";
    let lint = [
        "check",
        "--extend-select",
        "ANN,B,E4,E7,F,I,SIM,UP",
        "--ignore",
        "ANN401",
        "--config",
        own,
    ];
    for arguments in [&lint[..], &["format", "--diff"]] {
        exits(
            Command::new("ruff")
                .args(arguments)
                .args(["--isolated", "--no-cache", "."])
                .current_dir(folder.path("")),
            true,
        );
    }
}

#[track_caller]
fn assert_learns(printed: &str) {
    let losses = Vec::from_iter(
        printed
            .lines()
            .filter(|line| line.starts_with("step "))
            .map(|line| line.split(' ').nth(3).unwrap().parse::<f64>().unwrap()),
    );
    assert!(losses.len() == 5 && losses[4] < losses[0], "{printed}");
}

fn a_python_project_trains(backend: &str) {
    let folder = Folder::new();
    folder.fathomer(&format!("export imdb-gru --to {backend} --out ."), 0);
    assert_learns(&exits(Command::new(python(backend)).arg(folder.path("model.py")), true));
}

fn crates_are_clean_and_train(backend: &str) {
    for workload in [
        "imdb-gru",
        "residual-small",
        "seq2seq-small",
        "memnet",
        "speech-small",
        "deepq-small",
        "autoenc",
        "alexnet-small",
    ] {
        let folder = Folder::new();
        folder.fathomer(&format!("export {workload} --to {backend} --out ."), 0);
        let in_project = |arguments: &str| {
            exits(cargo(backend, &folder.path("")).args(arguments.split(' ')), true)
        };
        in_project("fmt --check");
        in_project("clippy --release --quiet -- -D warnings");
        if workload == "imdb-gru" {
            assert_learns(&in_project("run --release --quiet"));
        }
    }
}

on!(quick_jax "jax": a_python_project_trains);
on!(#[ignore] keras "keras": a_python_project_trains);
on!(#[ignore] burn "burn": crates_are_clean_and_train);
on!(#[ignore] candle "candle": crates_are_clean_and_train);

/// R's environment must also have `r-lintr` and `r-styler`.
#[test]
#[ignore]
fn r_projects_are_clean_and_train() {
    let (folder, python) = (Folder::new(), python("r"));
    let r = |project: &str, arguments: &[&str]| {
        let mut command = Command::new(python.with_file_name("Rscript"));
        exits(
            command
                .args(arguments)
                .env("RETICULATE_PYTHON", &python)
                .current_dir(folder.path(project)),
            true,
        )
    };
    for workload in ["cifar-cnn", "imdb-gru", "resnet50", "densenet121"] {
        folder.fathomer(&format!("export {workload} --to r --out {workload}"), 0);
    }
    r(
        "",
        &[
            "-e",
            "styler::style_dir(dry = 'fail'); print(found <- lintr::lint_dir()); stopifnot(length(found) == 0)",
        ],
    );
    assert_learns(&r("imdb-gru", &["model.R"]));
}
