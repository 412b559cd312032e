//! Compressed files pass ONNX's checker, and ONNX Runtime computes from them what `native` does from the weights.

use super::{column, fathomer, python};

#[test]
fn every_format_runs_alike_on_both() {
    let folder = tempfile::tempdir().unwrap();
    let model = "cnn --set width=8 --set input=40 --set classes=10 --limit 16 --threads 1 --budget 10ms --on native:tune=off,onnxruntime";
    // With 7 bits, no sum of two products saturates on a processor without VNNI.
    for options in [
        "--prune 95% --quantise none,f16,kmeans4",
        "--prune 50% --shape channels --quantise int7 --scale tensor,channel --activations none,6,8",
    ] {
        let json = fathomer(folder.path(), &format!("compress {model} {options}"), 0);
        assert!(column(&json, "status").iter().all(|status| *status == "ok"));
        let records = json["records"].as_array().unwrap();
        let (ours, theirs) = records.split_at(records.len() / 2);
        for (ours, theirs) in ours.iter().zip(theirs).skip(1) {
            let [a, b] = [ours, theirs].map(|it| it["quality_drop"].as_f64().unwrap());
            assert!((a - b).abs() < 1e-5 + 0.02 * a, "{}: {a} and {b}", ours["name"]);
            let path = theirs["compression"]["files"][1]["path"].as_str().unwrap();
            python("onnxruntime", "checker.py", &[&folder.path().join(path).with_file_name("")]);
            let run = fathomer(
                folder.path(),
                &format!("run {path} --on native:tune=off --threads 1 --budget 10ms"),
                0,
            );
            assert_eq!(column(&run, "checked_against"), ["onnxruntime:optimise=off"]);
            assert_eq!(column(&run, "status"), ["ok"]);
        }
    }
}
