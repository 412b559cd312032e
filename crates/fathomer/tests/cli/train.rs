//! Real training of the smallest workloads.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const MEMNET: &str = "train memnet --data stories --batch 4";

fn state(sandbox: &Sandbox, file: &str) -> fathomer_tensor::Tensors {
    fathomer_tensor::load(&sandbox.path(file)).unwrap()
}

#[test]
fn training_stops_at_the_target_and_its_checkpoint_scores_the_same() {
    let sandbox = Sandbox::with_stories();
    let record = sandbox.record(MEMNET);
    let training = &record["training"];
    assert_eq!(
        [&record["status"], &record["quality"], &training["stop"]],
        [&json!("ok"), &json!(1.0), &json!("target")]
    );
    assert_eq!([&record["name"], &record["cost_usd"]], [&json!("memnet on native"), &Value::Null]);
    assert!(
        record["seconds_to_target"].as_f64().unwrap()
            >= training["worker_seconds"].as_f64().unwrap()
    );
    assert!(training["samples"].as_u64() < training["planned_samples"].as_u64());
    let page = fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    assert!(
        page.contains("reached top-1 ≥ 99%") && page.matches("<path class=\"curve").count() == 2,
        "{page}"
    );

    let infer =
        format!("infer memnet --weights {} --data", training["checkpoint"].as_str().unwrap());
    assert_eq!(sandbox.record(&format!("{infer} stories"))["quality"], 1.0);
    let again =
        sandbox.record(&format!("{MEMNET} --weights {}", training["checkpoint"].as_str().unwrap()));
    assert_eq!(
        [&again["training"]["steps"], &again["seconds_to_target"]],
        [&json!(0), &json!(0.0)]
    );
    for split in ["train", "test"] {
        let text =
            fs::read_to_string(sandbox.path(&format!("stories/qa1_rooms_{split}.txt"))).unwrap();
        sandbox.write(&format!("other/qa1_rooms_{split}.txt"), text.replace("barn", "zoo"));
    }
    assert!(
        sandbox.run(&format!("{infer} other")).exiting(2).stderr.contains("another vocabulary")
    );
}

#[test]
fn a_missed_target_has_no_time_and_a_diverged_run_no_quality() {
    let sandbox = Sandbox::with_stories();
    let missed = sandbox.record(&format!("{MEMNET} --samples 4 --rate-factor 1e-9"));
    assert_eq!(
        [&missed["seconds_to_target"], &missed["training"]["stop"]],
        [&Value::Null, &json!("end")]
    );
    sandbox.add_photos();
    let wild = "train autoenc --data photos --batch 2 --samples 200 --rate-factor 1e12 --json";
    let record = &sandbox.run(wild).exiting(1).json()["records"][0];
    assert_eq!([&record["status"], &record["quality"]], [&json!("diverged"), &Value::Null]);
}

/// It has Adam's moments, dropout, augmentation and a schedule to get right.
#[test]
fn a_resumed_run_ends_with_the_very_weights_of_an_unbroken_one() {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    let run = "train alexnet-small --data photos --batch 4 --samples 40 --target none";
    let whole = sandbox.record(&format!("{run} --checkpoint whole.safetensors"));
    let first = sandbox.record(&format!("{run} --max-time 1ns"));
    assert_eq!(
        [&first["training"]["stop"], &first["training"]["steps"]],
        [&json!("max_time"), &json!(1)]
    );
    let file = first["training"]["checkpoint"].as_str().unwrap();
    let refusal = sandbox.run(&format!("{run} --resume {file} --seed 1")).exiting(2).stderr;
    assert!(refusal.contains("--seed 0"), "{refusal}");

    let second = sandbox.record(&format!("{run} --resume"));
    assert_eq!(state(&sandbox, file), state(&sandbox, "whole.safetensors"));
    let losses = |record: &Value| -> Vec<_> {
        record["training"]["losses"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point["loss"].clone())
            .collect()
    };
    assert_eq!((losses(&second), losses(&second).len()), (losses(&whole), 10));
    assert_eq!(second["training"]["id"], first["training"]["id"]);

    let scored = sandbox.record("infer alexnet-small --data photos --weights whole.safetensors");
    assert_eq!(
        [&scored["inference"]["samples"], &scored["quality"]],
        [&json!(2), &whole["quality"]]
    );
    let other = sandbox.run(&format!("{run} --resume --on native:fuse=off")).exiting(2).stderr;
    assert!(other.contains("no checkpoint"), "{other}");
}

#[test]
fn a_checkpoint_of_format_1_resumes() {
    let sandbox = Sandbox::with_stories();
    sandbox.write("old.safetensors", include_bytes!("checkpoint-format-1.safetensors"));
    let record = sandbox.record(&format!("{MEMNET} --resume old.safetensors"));
    assert_eq!(record["training"]["sittings"][1]["from_samples"], 4);
    assert_eq!(record["quality"], 1.0);
}

#[test]
fn a_private_checkpoint_stays_private() {
    let (sandbox, old) =
        (Sandbox::with_stories(), include_bytes!("checkpoint-format-1.safetensors"));
    sandbox.write("old.safetensors", old);
    let path = sandbox.path("old.safetensors");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    sandbox.record(&format!("{MEMNET} --resume old.safetensors"));
    assert!(fs::read(&path).unwrap() != old);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn rivals_are_ranked_though_the_page_cannot_be_written() {
    let sandbox = Sandbox::with_stories();
    fs::create_dir_all(sandbox.path("fathomer-results/report.html")).unwrap();
    sandbox.run(MEMNET).exiting(1);
    let outcome = sandbox.run(MEMNET).exiting(1);
    assert!(outcome.stdout.contains("the fastest of 2"), "{}", outcome.stdout);
}

#[test]
fn a_name_without_a_program_is_not_dropped_in_silence() {
    let outcome = Sandbox::with_stories().run(&format!("{MEMNET} --name mine")).exiting(0);
    assert!(outcome.stderr.contains("are not used"), "{}", outcome.stderr);
}

#[test]
fn a_game_is_played_and_scored() {
    let record = Sandbox::new().record("train deepq-small --batch 4 --samples 40");
    assert_eq!(
        [&record["data"]["name"], &record["training"]["steps"]],
        [&json!("catch"), &json!(10)]
    );
    assert!((0.02..0.6).contains(&record["quality"].as_f64().unwrap()), "{}", record["quality"]);
}

#[test]
fn a_score_that_may_be_of_training_samples_carries_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    let common = "alexnet-small --data photos --batch 2";
    sandbox.record(&format!("train {common} --samples 2 --target none --checkpoint c"));
    let is_doubted = |verb: &str| {
        let record = sandbox.record(&format!("{verb} {common} --weights c"));
        record["warnings"].to_string().contains("trained on any of these samples")
    };
    assert_eq!(["infer", "train --samples 2"].map(is_doubted), [false; 2]);
    std::fs::remove_file(sandbox.path("photos/dark/0.ppm")).unwrap();
    assert_eq!(["infer", "train --samples 2"].map(is_doubted), [true; 2]);
}
