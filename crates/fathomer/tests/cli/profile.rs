use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const SMALL: &str =
    "fc --set depth=2 --set width=32 --set input=24 --set classes=8 --batch 16 --budget 10ms";

fn sum(rows: &Value, field: &str, wanted: impl Fn(&Value) -> bool) -> f64 {
    rows.as_array()
        .unwrap()
        .iter()
        .filter(|row| wanted(row))
        .map(|row| row[field].as_f64().unwrap())
        .sum()
}

#[test]
fn the_work_of_each_phase_is_the_textbooks() {
    let record = Sandbox::new().record(&format!("profile {SMALL} --mode train"));
    let products = |phase: &str| {
        sum(&record["profile"]["rows"], "flops", |row| {
            row["name"] == "matmul" && row["phase"] == phase
        })
    };
    let [first, second, last] =
        [24 * 32, 32 * 32, 32 * 8].map(|weights| f64::from(2 * 16 * weights));
    assert_eq!(products("forward").round(), first + second + last);
    // The input needs no gradient.
    assert_eq!(products("backward").round(), first + 2.0 * (second + last));
    assert!((sum(&record["ops"], "share", |_| true) - 1.0).abs() < 1e-9);
    assert!(sum(&record["ops"], "self_ms", |op| op["class"] == "optimiser") > 0.0);
}

#[test]
fn the_timeline_reads_back_and_the_list_of_operations_gives_the_projection() {
    let sandbox = Sandbox::new();
    let files = "--ops out/ops.json --timeline out/timeline.json";
    let record = sandbox.record(&format!(
        "profile {SMALL} --mode infer {files} --peak-rate 1G --bandwidth 1e18 --launch-cost 1ms"
    ));
    let operations: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("out/ops.json")).unwrap()).unwrap();
    let projected = |field: &str| record["profile"]["projection"][field].as_f64().unwrap();
    assert!((projected("compute_ms") - sum(&operations, "flops", |_| true) / 1e6).abs() < 1e-9);
    assert!((projected("launch_ms") - sum(&operations, "calls", |_| true)).abs() < 1e-9);
    let last = operations.as_array().unwrap().last().unwrap();
    assert!(!last["depends_on"].as_array().unwrap().is_empty(), "{last}");

    let again =
        sandbox.run("profile out/timeline.json --json").exiting(0).json()["records"][0].take();
    let steps = again["profile"]["steps"].as_f64().unwrap();
    assert_eq!(
        sum(&again["ops"], "calls", |_| true),
        steps * sum(&record["ops"], "calls", |_| true).round()
    );

    sandbox.record(&format!("profile {SMALL} --mode infer --ops ops.csv"));
    let table = std::fs::read_to_string(sandbox.path("ops.csv")).unwrap();
    assert_eq!(table.lines().count(), 1 + operations.as_array().unwrap().len());
    assert!(table.contains("f32[16x24]"), "{table}");
}

#[test]
fn the_list_of_operations_has_the_sizes_and_links_of_the_layers() {
    let sandbox = Sandbox::new();
    let list = |workload: &str| {
        let machine = "--peak-rate 1e18 --bandwidth 1G";
        let record =
            sandbox.record(&format!("profile {workload} --mode infer --ops ops.json {machine}"));
        let all: Vec<Value> =
            serde_json::from_slice(&std::fs::read(sandbox.path("ops.json")).unwrap()).unwrap();
        let moved =
            all.iter().map(|it| it["bytes"].as_f64().unwrap() * it["calls"].as_f64().unwrap());
        let projected = record["profile"]["projection"]["memory_ms"].as_f64().unwrap();
        assert!((projected - moved.sum::<f64>() / 1e6).abs() < 1e-9);
        all
    };
    let all = list(SMALL);
    let products: Vec<_> = all.iter().filter(|it| it["name"] == "matmul").collect();
    assert_eq!(products[0]["bytes"], 4.0 * f64::from(16 * 24 + 24 * 32 + 16 * 32));
    let next = &all[products[0]["index"].as_u64().unwrap() as usize + 1];
    assert_eq!(next["depends_on"], json!([products[0]["index"]]));
    assert_eq!(next["reuse_distance"], json!({"calls": 0, "bytes": 0.0}));

    // A round adds the state's product and a bias to its own input, and keeps the outcome.
    let all = list(
        "rnn --set cell=rnn --set width=32 --set input=7 --set classes=8 --batch 16 --budget 10ms",
    );
    let round = all.iter().find(|it| it["calls"] == 7 && it["class"] == "elementwise").unwrap();
    assert_eq!(round["bytes"], 4.0 * f64::from(3 * 16 * 32 + 32), "{round}");
}

#[test]
fn several_profiles_are_analysed_together() {
    let sandbox = Sandbox::new();
    let sweep = "memnet autoenc --batch 2 --budget 10ms --threads 1,2 --on native,native:fuse=off";
    let text = sandbox.run(&format!("profile {sweep}")).exiting(0).stdout;
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    for title in [
        "Side by side",
        "Training against inference",
        "Over threads",
        "Types of operation",
        "Similarity",
        "Roofline",
    ] {
        assert!(text.contains(title) && page.contains(title), "{title}\n{text}");
    }
}

fn event(name: &str, ts: u32, dur: u32) -> Value {
    json!({"ph": "X", "cat": "cpu_op", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur})
}

#[test]
fn a_trace_gives_self_times_and_its_names_stay_text() {
    let sandbox = Sandbox::new();
    let events = [
        event("aten::linear", 0, 4000),
        event("aten::addmm", 500, 3000),
        event("<b>\u{1b}[2J", 5000, 1000),
    ];
    sandbox.write("mine.json", json!({ "traceEvents": events }).to_string());
    let record = sandbox.run("profile mine.json --json").exiting(0).json()["records"][0].take();
    assert_eq!(
        record["ops"][0],
        json!({"name": "aten::addmm", "class": "matrix", "share": 0.6, "calls": 1.0, "self_ms": 3.0, "flops": null, "bytes": null})
    );
    assert_eq!((&record["batch"], &record["step_ms"]), (&Value::Null, &Value::Null));

    let text = sandbox.run("profile mine.json").exiting(0).stdout;
    assert!(text.contains("nearest reference workload") && !text.contains('\u{1b}'), "{text}");
    // Without its 4 of 6 milliseconds in the class matrix, it would be three times as quick.
    assert!(
        text.lines().any(|line| line.starts_with("matrix") && line.ends_with("3.00×")),
        "{text}"
    );
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>\\u"));
}

#[test]
fn a_failed_read_leaves_no_result() {
    let sandbox = Sandbox::new();
    sandbox.write("sound.json", json!([event("aten::mm", 0, 5)]).to_string());
    sandbox.write("empty.json", "[]");
    for (arguments, cause) in [
        ("sound.json empty.json", "empty.json: it holds no operation"),
        ("absent.json", "absent.json: it cannot be read"),
        ("sound.json memnet", "give traces alone"),
        ("sound.json,memnet", "give traces alone"),
        ("sound.json --threads 2", "give traces alone"),
        ("memnet --ops ops.csv", "one --mode"),
        ("memnet --mode infer --ops ops.txt", ".json or .csv"),
        ("memnet --mode infer --ops a.json --timeline a.json", "the same file"),
        ("memnet --peak-rate 1TB/s --bandwidth 1G", "such as 100T"),
        ("memnet --peak-rate 0 --bandwidth 1G", "such as 100T"),
    ] {
        let outcome = sandbox.run(&format!("profile {arguments}")).exiting(2);
        assert!(outcome.stderr.contains(cause) && outcome.stdout.is_empty(), "{}", outcome.stderr);
    }
    assert!(!sandbox.path("fathomer-results").exists());
}
