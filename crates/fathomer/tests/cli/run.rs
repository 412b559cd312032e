//! Real measurements of the smallest workload. Nothing here depends on how fast they are.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const TINY: &str = "run memnet --budget 50ms --threads 1";

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn a_plain_run_gives_a_table_and_names_its_report() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&format!("{TINY} --batch 2")).exiting(0);
    for phrase in ["memnet    train", "memnet    infer", "self-checked", "generated data"] {
        assert!(outcome.stdout.contains(phrase), "{phrase} is not in {}", outcome.stdout);
    }
    assert!(outcome.stdout.ends_with("Report of 2 records: fathomer-results/report.html\n"));
    assert!(
        outcome.stderr.starts_with("Measuring 2 tasks on native. Expect "),
        "{}",
        outcome.stderr
    );
    assert!(!(outcome.stdout + &outcome.stderr).contains(['\x1b', '\r']));

    let report = sandbox.path("fathomer-results/report.html");
    let page = fs::read_to_string(&report).unwrap();
    fs::remove_file(&report).unwrap();
    sandbox.run("report").exiting(0);
    assert!(page.contains("memnet, inference") && page == fs::read_to_string(&report).unwrap());

    fs::write(sandbox.path("fathomer-results/cut.json"), "{\"format\":").unwrap();
    let outcome = sandbox.run("report --json").exiting(0);
    assert!(outcome.stderr.contains("cut.json"));
    assert_eq!(outcome.json()["record_count"], 2);
    assert_eq!(column(&outcome.json()["skipped"], "file"), json!(["cut.json"]));
}

#[test]
fn a_sweep_gives_the_promised_fields() {
    let sandbox = Sandbox::new();
    let sweep = format!("{TINY} --on native,native --mode infer --batch 1,2 --json");
    let json = sandbox.run(&sweep).exiting(0).json();
    assert_eq!(column(&json["records"], "batch"), json!([1, 1, 2, 2]));
    for record in json["records"].as_array().unwrap() {
        let words = ["workload", "backend", "status", "mode"].map(|field| &record[field]);
        assert_eq!(words, ["memnet", "native", "ok", "infer"]);
        for field in ["step_ms", "first_step_s", "peak_memory_bytes"] {
            assert!(record[field].as_f64().unwrap() > 0.0, "{field}");
        }
        assert!(record["checked_against"].as_str().unwrap().starts_with("native"));
    }
    assert_eq!(column(&json["comparisons"], "batch"), json!([1, 2]));
    for comparison in json["comparisons"].as_array().unwrap() {
        let words = ["workload", "mode", "baseline", "backend"].map(|field| &comparison[field]);
        assert_eq!(words, ["memnet", "infer", "native", "native"]);
        assert!(
            ["low", "speedup", "high"].map(|field| comparison[field].as_f64().unwrap()).is_sorted()
        );
        let verdict = comparison["verdict"].as_str().unwrap();
        assert!(["faster", "slower", "same", "unclear"].contains(&verdict));
    }
}

#[test]
fn a_records_command_repeats_it() {
    let sandbox = Sandbox::new();
    sandbox.run("export memnet --to torch --out out --seed 9").exiting(0);
    let options = "--mode infer --batch 3 --seed 7 --set task=2 --weights out/weights.safetensors";
    let first =
        sandbox.run(&format!("{TINY} {options} --json")).exiting(0).json()["records"][0].take();
    assert_eq!([&first["seed"], &first["set"]], [&json!(7), &json!({"task": "2"})]);
    assert!(first["model"]["weights_hash"].is_string());

    let command: Vec<String> = serde_json::from_value(first["command"].clone()).unwrap();
    let second = sandbox.run(&(command[1..].join(" ") + " --json")).exiting(0).json();
    for field in ["command", "model", "data", "batch", "seed", "set", "settings"] {
        assert_eq!(second["records"][0][field], first[field], "{field}");
    }
}

#[cfg(unix)]
#[test]
fn a_failed_contender_exits_1_and_the_others_are_measured() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("bin")).unwrap();
    // A shell with no input ends at once, without a word of the protocol.
    std::os::unix::fs::symlink("/bin/sh", sandbox.path("bin/fathomer-backend-mute")).unwrap();
    let arguments = format!("{TINY} --on native,mute --mode infer --batch 1 --json");
    let json = sandbox.run(&arguments).exiting(1).json();
    assert_eq!(column(&json["records"], "status"), json!(["ok", "failed"]));
    assert_eq!(json["comparisons"], json!([]));
    assert!(
        fs::read_to_string(sandbox.path("fathomer-results/report.html"))
            .unwrap()
            .contains("mute failed")
    );
}
