//! Models that others have published.

use std::fs;

use serde_json::Value;

use crate::{beside, column, fathomer, python};

const MINILM: &str = "hf:Xenova/all-MiniLM-L6-v2/onnx/model";

/// A check of constant outputs, or one that rounding has widened, would show little.
fn assert_closely_checked(json: &Value, count: usize) {
    assert_eq!(column(json, "status"), vec!["ok"; count]);
    for record in json["records"].as_array().unwrap() {
        let tensors = record["check"]["tensors"].as_array().unwrap();
        let worst =
            tensors.iter().map(|it| it["error"].as_f64().unwrap()).reduce(f64::max).unwrap();
        println!("{}: {worst:.1e}", record["name"]);
        assert!(
            worst < 1e-4 && !record["warnings"].to_string().contains("same for different inputs"),
            "{}",
            record["name"]
        );
    }
}

#[test]
#[ignore = "takes minutes"]
fn the_light_models_agree() {
    let folder = tempfile::tempdir().unwrap();
    let names = Vec::from_iter(
        python("onnxruntime", "published.py", &[&folder.path()]).lines().map(str::to_owned),
    );
    assert_closely_checked(
        &fathomer(folder.path(), &format!("run {} --on native --budget 10ms", names.join(",")), 0),
        9,
    );
}

#[test]
#[ignore = "needs torchvision, and takes minutes"]
fn torchvisions_models_agree() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(beside("vision.py"), folder.path().join("vision.py")).unwrap();
    let arguments = "run vision.py:mobilenet,vision.py:efficientnet,vision.py:vit --on onnxruntime,native --budget 10ms";
    assert_closely_checked(&fathomer(folder.path(), arguments, 0), 6);
}

#[test]
#[ignore = "needs OpenVINO and Hugging Face"]
fn minilm_agrees_everywhere_and_runs_quantised() {
    let folder = tempfile::tempdir().unwrap();
    let run = |file: &str| {
        fathomer(
            folder.path(),
            &format!(
                "run {MINILM}{file} --on onnxruntime,openvino,native,torch --batch 2 --budget 10ms"
            ),
            0,
        )
    };
    assert_closely_checked(&run(".onnx"), 4);
    assert_eq!(
        column(&run("_quantized.onnx"), "status"),
        ["ok", "ok", "unsupported", "unsupported"]
    );
}
