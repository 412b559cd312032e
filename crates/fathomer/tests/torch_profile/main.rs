//! Profiles of PyTorch, against its own profiler's totals.

#[allow(dead_code, reason = "the command line's own tests use the rest")]
#[path = "../cli/sandbox.rs"]
mod sandbox;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use sandbox::{Outcome, Sandbox};
use serde_json::Value;

fn python() -> OsString {
    std::env::var_os("FATHOMER_PYTHON").expect("set FATHOMER_PYTHON to a Python with PyTorch")
}

fn records(sandbox: &Sandbox, arguments: &str) -> Value {
    let mut command = sandbox.command(&format!("{arguments} --json"));
    Outcome::of(command.env("FATHOMER_PYTHON", python())).exiting(0).json()["records"].take()
}

#[test]
fn self_times_are_those_of_key_averages() {
    let (sandbox, script) =
        (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/torch_profile/record.py"));
    let theirs = Outcome::of(Command::new(python()).arg(script).arg(sandbox.path("trace.json.gz")))
        .exiting(0)
        .json();
    let mut ours = BTreeMap::<String, [f64; 2]>::new();
    for op in records(&sandbox, "profile trace.json.gz")[0]["ops"].as_array().unwrap() {
        let total = ours.entry(op["name"].as_str().unwrap().to_owned()).or_default();
        *total =
            [total[0] + op["self_ms"].as_f64().unwrap(), total[1] + op["calls"].as_f64().unwrap()];
    }
    let theirs: BTreeMap<String, f64> = serde_json::from_value(theirs).unwrap();
    assert!(theirs.len() > 50);
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    let mut worst = 0.0_f64;
    for (name, expected) in theirs {
        // A microsecond covers the rounding of a type that is called a few times.
        assert!(
            (ours[&name][0] - expected).abs() <= 0.02 * expected + 1e-3,
            "{name}: {:?}, not {expected}",
            ours[&name]
        );
        worst = worst.max((ours[&name][0] - expected).abs() / expected.max(0.05));
    }
    println!("the largest difference is {:.4}%", 100.0 * worst);
}

#[test]
fn both_backends_find_the_same_work_in_the_same_layers() {
    let both = records(
        &Sandbox::new(),
        "profile cifar-cnn --mode train --on native,torch --batch 4 --threads 2 --budget 10ms",
    );
    let work = |record: &Value| {
        let mut layers = BTreeMap::<_, f64>::new();
        for row in record["profile"]["rows"].as_array().unwrap() {
            if let Some(flops) = row["flops"].as_f64().filter(|&flops| {
                flops > 0.0 && (row["class"] == "convolution" || row["class"] == "matrix")
            }) {
                *layers
                    .entry(["layer", "phase", "class"].map(|key| row[key].to_string()))
                    .or_default() += flops;
            }
        }
        Vec::from_iter(layers.into_iter().map(|(key, flops)| (key, flops.round())))
    };
    assert_eq!(work(&both[0]).len(), 12);
    assert_eq!(work(&both[0]), work(&both[1]));
}

#[test]
fn only_a_steps_own_operations_are_counted() {
    let records = records(
        &Sandbox::new(),
        "profile fc --set width=8 --mode infer --on torch --threads 1 --budget 10ms",
    );
    let ops = records[0]["ops"].as_array().unwrap();
    assert!(
        ops.iter().all(|op| op["class"] != "reduction" && op["name"] != "aten::isfinite"),
        "{ops:?}"
    );
    let counted =
        ops.iter().filter(|op| op["class"] == "matrix").map(|op| op["flops"].as_f64().unwrap());
    assert_eq!(
        counted.sum::<f64>().round(),
        records[0]["model"]["flops_per_step"].as_f64().unwrap()
    );
}

#[test]
fn small_convolutions_have_their_work_too() {
    let sizes = "--set width=4 --set input=33 --set classes=8 --batch 1";
    for record in records(
        &Sandbox::new(),
        &format!("profile cnn {sizes} --on torch --threads 1 --budget 10ms"),
    )
    .as_array()
    .unwrap()
    {
        let ops = record["ops"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|op| op["class"] == "convolution" || op["class"] == "matrix");
        let counted: f64 =
            ops.map(|op| op["flops"].as_f64().unwrap_or_else(|| panic!("{op}"))).sum();
        assert_eq!(counted.round(), record["model"]["flops_per_step"].as_f64().unwrap());
    }
}

#[test]
fn each_kind_of_kernel_passes_the_check() {
    let sandbox = Sandbox::new();
    for problems in [
        "gemm --set m=33 --set n=5 --set k=70 --set transposed=none,a,b",
        "conv --set h=9 --set w=12 --set c=3 --set k=5 --set stride_w=2 --set input_gradient=on --mode train",
        "recurrent --set hidden=20 --set steps=4 --set input_gradient=on --mode train",
    ] {
        let records =
            records(&sandbox, &format!("kernels {problems} --on torch --threads 1 --budget 10ms"));
        assert!(
            records
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["status"] == "ok" && it["check"]["self_checked"] == false)
        );
    }
}
