use std::process::Command;

use crate::{Folder, cargo, exits, on, python, rows};

fn the_telling_layers_pass(backend: &str) {
    Folder::new().passes(&format!("check conv2d batch_norm gru ctc --trials 2 --on {backend}"));
}

fn every_layer_passes(backend: &str) {
    Folder::new().passes(&format!("check layers --on {backend}"));
}

fn every_specimen_passes(backend: &str) {
    Folder::new().passes(&format!("check specimens --on {backend}"));
}

fn the_quick_suite_passes(backend: &str) {
    Folder::new().passes(&format!("check quick --batch 2 --on {backend}"));
}

fn the_rosetta_suite_passes(backend: &str) {
    Folder::new().passes(&format!("check rosetta --batch 2 --on {backend}"));
}

on!(quick_jax "jax": the_telling_layers_pass);
on!(#[ignore] jax "jax": every_specimen_passes, the_quick_suite_passes, the_rosetta_suite_passes);
on!(#[ignore] keras "keras": every_layer_passes, every_specimen_passes, the_quick_suite_passes, the_rosetta_suite_passes);
on!(#[ignore] burn "burn": every_layer_passes, every_specimen_passes, the_quick_suite_passes, the_rosetta_suite_passes);
on!(#[ignore] candle "candle": every_layer_passes, every_specimen_passes, the_quick_suite_passes, the_rosetta_suite_passes);
on!(#[ignore] tract "tract": the_rosetta_suite_passes);
on!(#[ignore] r "r": the_rosetta_suite_passes);

#[test]
fn a_fault_in_an_edited_export_is_caught() {
    let folder = Folder::new();
    folder.fathomer("export memnet --to jax --out mine", 0);
    let layers = folder.path("mine/layers.py");
    let source = std::fs::read_to_string(&layers).unwrap();
    std::fs::write(
        layers,
        source.replace("optax.softmax_cross_entropy_with", "2 * optax.softmax_cross_entropy_with"),
    )
    .unwrap();
    let json = folder.fathomer("check memnet --mode train --on jax:source=mine", 1);
    assert_eq!(rows(&json)[0]["status"], "mismatch");
}

#[test]
#[ignore]
fn jax_passes_every_layer_but_a_convolution_that_crashes_its_compiler() {
    let folder = Folder::new();
    let json = folder.fathomer("check layers --on jax", 1);
    let failed = Vec::from_iter(rows(&json).iter().filter(|it| it["status"] != "ok"));
    assert!(failed.len() == 1 && failed[0]["what"] == "conv2d", "{failed:?}");
    let project = folder.path(failed[0]["reproducer"].as_str().unwrap());
    let printed = exits(Command::new(python("jax")).arg(project.join("reproduce.py")), false);
    assert!(printed.contains("algebraic_simplifier"), "{printed}");
}

#[test]
#[ignore]
fn candles_own_faults_are_found_and_shrunk_to_programs() {
    let folder = Folder::new();
    let json = folder.fathomer(
        "check max_pool2d softmax layer_norm --mode train --on candle:workarounds=off",
        1,
    );
    assert!(
        rows(&json).iter().all(|it| it["status"] != "ok" && it["reproducer"].is_string()),
        "{json}"
    );
    let pooling = rows(&json).iter().find(|it| it["what"] == "max_pool2d").unwrap();
    assert!(
        pooling["sizes"].as_object().unwrap().values().all(|size| size.as_u64() <= Some(2)),
        "{pooling}"
    );
    let project = folder.path(pooling["reproducer"].as_str().unwrap());
    let printed = exits(cargo("candle", &project).args(["run", "--release", "--quiet"]), false);
    assert!(printed.contains("gradient/x_offset"), "{printed}");
}

#[test]
fn the_example_of_a_backend_is_checked_and_timed() {
    let folder = Folder::new();
    let (example, python) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/backend"), python("onnxruntime"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_fathomer"));
    command.args(
        "run autoenc memnet --on numpy:overflow=raise --batch 4 --budget 50ms --json".split(' '),
    );
    command
        .env("PATH", format!("{example}:{}", python.parent().unwrap().display()))
        .current_dir(folder.path(""));
    let json = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let seen = Vec::from_iter(
        rows(&json).iter().map(|it| (it["status"].as_str().unwrap(), it["step_ms"].is_null())),
    );
    assert_eq!(seen, [("unsupported", true), ("ok", false)].repeat(2), "{json}");
}

#[test]
#[ignore]
fn tract_passes_the_quick_suite_but_for_loops() {
    let json = Folder::new().fathomer("check quick --mode infer --batch 2 --on tract", 0);
    let others = Vec::from_iter(
        rows(&json).iter().filter(|it| it["status"] != "ok").map(|it| &it["reason"]),
    );
    assert_eq!(others, ["it has no operator `Loop`"; 2]);
}
