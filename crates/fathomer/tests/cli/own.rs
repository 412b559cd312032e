//! A model of one's own, with no Python: an ONNX file that Fathomer wrote.

use fathomer_tensor::{Tensor, Tensors};

use crate::sandbox::Sandbox;

const RUN: &str = "run own/model.onnx --threads 1 --budget 10ms";

fn with_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .run("export fc --set width=8 --set input=4 --set classes=3 --to onnx --out own")
        .exiting(0);
    sandbox
}

#[test]
fn a_sweep_ends_with_a_recommendation_and_prices_give_the_cheapest() {
    let sandbox = with_model();
    let text = sandbox.run(&format!("{RUN} --batch 1,64 --max-latency 1m")).exiting(0).stdout;
    assert!(
        text.contains("For latency, choose native") && text.contains("For throughput within"),
        "{text}"
    );

    sandbox.write("prices.csv", "machine,price_per_hour\n*,0.36\n");
    let json = sandbox
        .run("report fathomer-results --prices prices.csv --results all --json")
        .exiting(0)
        .json();
    assert_eq!(json["recommendations"][0]["interleaved"], true);
    let best = &json["cheapest"][0]["cost"]["best"];
    assert!(
        (best["usd_per_million"].as_f64().unwrap() * best["samples_per_s"].as_f64().unwrap()
            - 100.0)
            .abs()
            < 1e-6
    );
    assert!(
        std::fs::read_to_string(sandbox.path("all/report.html"))
            .unwrap()
            .contains("Cheapest for own/model.onnx")
    );
}

#[test]
fn a_reports_commands_give_its_own_price_and_bound() {
    let sandbox = with_model();
    sandbox.run(&format!("{RUN} --price-per-hour 7.25 --max-latency 1m")).exiting(0);
    sandbox.run("report --price-per-hour 0.36 --max-latency 45s").exiting(0);
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    for (new, old) in [
        ("--price-per-hour 0.36", "--price-per-hour 7.25"),
        ("--max-latency 45s", "--max-latency 60s"),
    ] {
        assert!(page.contains(new) && !page.contains(old), "{new}");
    }
}

#[test]
fn a_comma_parts_names_but_not_a_path() {
    let sandbox = with_model();
    std::fs::rename(sandbox.path("own"), sandbox.path("small,old")).unwrap();
    let json = sandbox.run("run small,old/model.onnx memnet,deepq-small --mode infer --threads 1 --budget 10ms --json").exiting(0).json();
    let mut names = Vec::from_iter(
        json["records"].as_array().unwrap().iter().map(|it| it["workload"].as_str().unwrap()),
    );
    names.sort_unstable();
    assert_eq!(names, ["deepq-small", "memnet", "small,old/model.onnx"]);
}

#[test]
fn it_is_trained_profiled_and_served() {
    let sandbox = with_model();
    assert_eq!(sandbox.record("run own/model.onnx --mode train --budget 10ms")["status"], "ok");
    assert!(
        sandbox.record("profile own/model.onnx --budget 10ms")["ops"]
            .to_string()
            .contains("matmul")
    );
    assert_eq!(sandbox.record("infer own/model.onnx --limit 7")["inference"]["samples"], 7);
}

#[test]
fn what_does_not_fit_is_refused_before_measuring() {
    let sandbox = with_model();
    let save = |file: &str, names: &[&str], tensor: Tensor| {
        fathomer_tensor::save(
            &sandbox.path(file),
            &Tensors::from_iter(names.iter().map(|&name| (name.to_owned(), tensor.clone()))),
        )
        .unwrap();
    };
    save("wide.safetensors", &["x"], Tensor::f32([1, 5], vec![0.0; 5]));
    save("nan.safetensors", &["x"], Tensor::f32([1, 4], vec![f32::NAN; 4]));
    save("two.safetensors", &["a", "b"], Tensor::scalar(1.0));
    for (arguments, cause) in [
        (format!("{RUN} --inputs wide.safetensors"), "gives [1, 5]"),
        (format!("{RUN} --inputs nan.safetensors"), "NaN"),
        (format!("{RUN} --inputs two.safetensors"), "no input of the model"),
        (format!("{RUN} --dim length=3"), "length"),
        (format!("{RUN} --batch 1000000000"), "--batch"),
        ("run absent.onnx".to_owned(), "absent.onnx"),
        ("run model.py:build".to_owned(), "backends install torch"),
        ("run memnet --inputs wide.safetensors".to_owned(), "--inputs"),
        ("train own/model.onnx".to_owned(), "--mode train"),
    ] {
        let message = sandbox.run(&arguments).exiting(2).stderr;
        assert!(message.contains(cause), "{arguments}: {message}");
    }
    assert!(!sandbox.path("fathomer-results").exists());
}
