//! Whether each large model learns: on a few real samples, its loss must halve within 30 steps.
//!
//! `FATHOMER_DATA=DIR cargo bench -p fathomer --bench learning [-- WORKLOAD…]`, where DIR is a
//! folder of datasets with `imagenet`, `cifar10`, `fsdd`, `multi30k` and `squad`.

use std::process::{Command, ExitCode};

use serde_json::Value;

const STEPS: usize = 30;

/// Each workload, its samples, and the factor that suits its rate to so small a batch.
const TRIALS: [(&str, usize, f64); 19] = [
    ("alexnet", 4, 0.1),
    ("vgg", 2, 1.0),
    ("residual", 4, 1.0),
    ("speech", 4, 1.0),
    ("seq2seq", 4, 1.0),
    ("resnet50", 4, 0.1),
    ("densenet121", 4, 1.0),
    ("resnet20", 8, 1.0),
    ("resnet56", 8, 0.1),
    ("resnet164", 8, 1.0),
    ("resnet9", 8, 0.1),
    ("airbench", 8, 5.0),
    ("resnet152", 2, 0.1),
    ("bidaf", 4, 1.0),
    ("distilbert", 2, 1.0),
    ("gpt2", 2, 1.0),
    ("fc", 8, 1.0),
    ("cnn", 8, 1.0),
    ("rnn", 8, 1.0),
];

fn losses(workload: &str, samples: usize, factor: f64) -> Result<Vec<f64>, String> {
    let data = std::env::var("FATHOMER_DATA").map_err(|_| "set FATHOMER_DATA")?;
    let data = match workload {
        "densenet121" => format!("{data}/imagenet"),
        "gpt2" => concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/workloads.md").to_owned(),
        _ => data,
    };
    let results = tempfile::tempdir().map_err(|error| error.to_string())?;
    let options =
        format!("--limit {samples} --batch {samples} --epochs {STEPS} --rate-factor {factor}");
    let mut command = Command::new(env!("CARGO_BIN_EXE_fathomer"));
    command
        .args(["train", workload, "--on", "native", "--target", "none", "--json", "--data", &data]);
    let output = command.args(options.split(' ')).arg("--results").arg(results.path()).output();
    let answer: Value = serde_json::from_slice(&output.map_err(|error| error.to_string())?.stdout)
        .map_err(|error| error.to_string())?;
    let record = &answer["records"][0];
    let points = record["training"]["losses"].as_array().filter(|_| record["status"] == "ok");
    let points = points.ok_or_else(|| format!("{} {}", answer["error"], record["reason"]))?;
    Ok(points.iter().filter_map(|point| point["loss"].as_f64()).collect())
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, but without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut all_learn = true;
    println!("| Workload | Samples | Rate factor | First loss | Last loss | Halved at step |");
    for (workload, samples, factor) in TRIALS {
        if !named.is_empty() && !named.iter().any(|name| name == workload) {
            continue;
        }
        let outcome = losses(workload, samples, factor).and_then(|losses| {
            let (first, last) = (losses[0], losses[STEPS - 1]);
            let halved =
                losses.iter().position(|&loss| loss <= first / 2.0).filter(|_| last <= first / 2.0);
            Ok(format!("{first:.3} | {last:.3} | {}", 1 + halved.ok_or(format!("{losses:.2?}"))?))
        });
        all_learn &= outcome.is_ok();
        let outcome = outcome.unwrap_or_else(|cause| format!("FAILED: {cause}"));
        println!("| `{workload}` | {samples} | {factor} | {outcome} |");
    }
    if all_learn { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
