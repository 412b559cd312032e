use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A recipe in format 1. Every later version must read it, so it is never edited.
const RECIPE: &str = include_str!("recipe-format-1.toml");
const MODEL: &str = "mlp --set width=32 --data photos --on native:tune=off --threads 1";
const WEIGHTS: &str = "trained.safetensors";

fn trained() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    sandbox
        .run(&format!("train {MODEL} --batch 6 --epochs 5 --target none --checkpoint {WEIGHTS}"))
        .exiting(0);
    sandbox
}

fn command(options: &str) -> String {
    format!("compress {MODEL} --weights {WEIGHTS} --budget 10ms {options} --json")
}

fn records(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    serde_json::from_value(sandbox.run(command).exiting(0).json()["records"].take()).unwrap()
}

fn layers(record: &Value, field: &str) -> Vec<Value> {
    record["compression"]["layers"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

#[test]
fn the_saved_files_are_what_is_measured() {
    let sandbox = trained();
    sandbox.write("recipe.toml", RECIPE);
    let before = std::fs::read(sandbox.path(WEIGHTS)).unwrap();
    let [original, made] = &records(&sandbox, &command("--recipe recipe.toml --out small"))[..]
    else {
        panic!("not two")
    };
    assert_eq!(
        layers(made, "treatment"),
        ["75% pruned in 4x1 evenly, kmeans4", "50% pruned, int8", "unchanged"]
    );
    assert_eq!(
        made["size_bytes"],
        sandbox.path("small/model.safetensors").metadata().unwrap().len()
    );
    assert!(made["size_bytes"].as_u64().unwrap() * 8 < original["size_bytes"].as_u64().unwrap());
    assert!(made["step_ms"].is_number() && made["checked_against"] == "native:passes=off");
    let before_any = records(&sandbox, &format!("infer {MODEL} --weights {WEIGHTS} --json"));
    assert_eq!(original["quality"], before_any[0]["quality"]);
    assert_eq!(std::fs::read(sandbox.path(WEIGHTS)).unwrap(), before);

    let scored =
        &records(&sandbox, &format!("infer {MODEL} --weights small/model.safetensors --json"))[0];
    // It knows which samples the original was trained on.
    assert_eq!(scored["data"]["samples"], 2);
    assert_eq!(
        (&scored["quality"], &scored["model"]["weights_hash"]),
        (&made["quality"], &made["model"]["weights_hash"])
    );
    let profiled = sandbox.record("profile small/model.onnx --on native --budget 10ms");
    assert!(profiled["ops"].as_array().unwrap().iter().any(|it| it["name"] == "matmul_int8"));

    // The recipe that it saves is the same one, so the folder is taken as it is. Another may not replace it.
    assert!(
        sandbox
            .run(&command("--recipe small/recipe.toml --out small"))
            .exiting(0)
            .stderr
            .contains("Taking")
    );
    for other in ["--prune 10%", "--recipe recipe.toml --set learning_rate=0.5"] {
        let refused = sandbox.run(&command(&format!("{other} --out small"))).exiting(2);
        assert!(refused.stderr.contains("already there"), "{other}");
    }
    sandbox.write("small/recipe.toml", "# edited");
    sandbox.run(&command("--recipe recipe.toml --out small")).exiting(0);
    assert_eq!(std::fs::read(sandbox.path("small/recipe-1.toml")).unwrap(), b"# edited");
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    assert!(page.contains("Quality lost, by size"));
}

#[test]
fn what_cannot_be_done_is_refused_before_any_work() {
    let sandbox = trained();
    std::fs::remove_dir_all(sandbox.path("fathomer-results")).unwrap();
    sandbox.write("unmatched.toml", "prune = 0.5\n\n[layers.\"layer.7\"]\nprune = 0");
    sandbox.write("all.toml", "[layers.'*']\nquantise = 'int8'");
    sandbox.write("misspelt.toml", "\nprnue = 0.5");
    sandbox.write("kept/model.safetensors", "the user's own");
    sandbox.run("export mlp --set width=8 --to onnx --out own").exiting(0);
    for (options, phrase) in [
        ("", "nothing is asked for"),
        ("--prune 100%", "below 100%"),
        ("--prune 90", "such as 90% or 0.9"),
        ("--prune -5%", "below 100%"),
        ("--quantise int9", "int2 to int8"),
        ("--prune 99% --shape channels", "none of its 32 channels"),
        ("--prune 50% --shape channels --only fc", "no channel of fc can go"),
        ("--prune 50% --only conv*", "`conv*` matches no layer"),
        ("--prune 50% --skip *", "no layer is left"),
        ("--quantise int8 --calibration 0", "no calibration data"),
        ("--prune 50% --steps 3", "are for retraining"),
        ("--recipe all.toml --quantise int2", "overrule `int2`"),
        ("--scan --shape channels", "one by one"),
        ("--max-drop 1% --epochs 2", "does not retrain"),
        ("--recipe unmatched.toml", "unmatched.toml, line 3"),
        ("--recipe misspelt.toml", "did you mean `prune`"),
        ("--prune 50% --out kept", "already there"),
        ("--prune 50% --batch 1,2", "one batch"),
    ] {
        let stderr = sandbox.run(&command(options)).exiting(2).stderr;
        assert!(stderr.contains(phrase), "{options}: {stderr}");
    }
    assert!(
        sandbox
            .run("compress own/model.onnx --quantise int8")
            .exiting(2)
            .stderr
            .contains("no calibration data")
    );
    assert!(
        sandbox
            .run("compress own/model.onnx --prune 50% --out own")
            .exiting(2)
            .stderr
            .contains("already there")
    );
    assert!(!sandbox.path("fathomer-results").exists());
}

#[test]
fn a_killed_schedule_goes_on_to_the_same_bits() {
    let sandbox = trained();
    let options = "--prune 50% --shape channels --quantise int4 --epochs 2000 --steps 4 --out";
    sandbox.run(&command(&format!("{options} whole"))).exiting(0);
    let mut child = sandbox
        .command(&command(&format!("{options} broken")))
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while !sandbox.path("broken/checkpoint.safetensors").exists() {
        assert!(child.try_wait().unwrap().is_none(), "it ended without a checkpoint");
        std::thread::yield_now();
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(
        sandbox
            .run(&command(&format!("{options} broken")))
            .exiting(0)
            .stderr
            .contains("Going on from batch")
    );
    let [whole, broken] = ["whole", "broken"]
        .map(|it| std::fs::read(sandbox.path(&format!("{it}/model.safetensors"))).unwrap());
    assert!(whole == broken && !sandbox.path("broken/checkpoint.safetensors").exists());
}

#[test]
fn a_search_keeps_within_its_loss_and_a_files_batch_stays_open() {
    let sandbox = Sandbox::new();
    sandbox.run("export mlp --set width=24 --to onnx --out own").exiting(0);
    let pixels = (0..40 * 784).map(|at: usize| (at as f32 * 0.37).sin().abs()).collect();
    let inputs = [("images".to_owned(), fathomer_tensor::Tensor::f32([40, 1, 28, 28], pixels))];
    fathomer_tensor::save(&sandbox.path("inputs.safetensors"), &inputs.into()).unwrap();
    let search = |drop: &str| {
        let options = "--inputs inputs.safetensors --on native --threads 1 --budget 10ms --quantise int2,int8,f16 --activations none";
        records(
            &sandbox,
            &format!(
                "compress own/model.onnx {options} --max-drop {drop} --out within-{drop} --json"
            ),
        )
    };
    let (tight, loose) = (search("0.000001"), search("0.01"));
    assert_eq!(tight[0]["compression"]["scan"].as_array().unwrap().len(), 9);
    for (found, allowed) in [(&tight[1], 1e-6), (&loose[1], 0.01)] {
        assert!(
            found["compression"]["goal"]["metric"] == "cosine"
                && found["quality_drop"].as_f64().unwrap() <= allowed
        );
        assert_eq!(
            [&found["compression"]["samples"], &found["compression"]["search"]["samples"]],
            [20, 20]
        );
    }
    assert!(
        loose[1]["size_bytes"].as_u64() < tight[1]["size_bytes"].as_u64()
            && tight[1]["size_bytes"].as_u64() < tight[0]["size_bytes"].as_u64()
    );
    assert_eq!(
        sandbox.record("run within-0.01/model.onnx --batch 7 --on native --budget 10ms")["status"],
        "ok"
    );
}

#[test]
fn a_study_of_compression_shows_interactions_and_does_each_cell_once() {
    let sandbox = trained();
    let shared = format!(
        "workload = 'mlp'\nwidth = 32\ndata = 'photos'\nthreads = 1\nweights = '{WEIGHTS}'\nbudget = '10ms'"
    );
    sandbox.write(
        "study.toml",
        format!("{shared}\n[factors]\nprune = [0, '80%']\nquantise = ['none', 'f16']"),
    );
    let first = sandbox.run("study study.toml --json").exiting(0).json();
    let (cells, together) = (&first["study"]["cells"], &first["study"]["interactions"][0]);
    let smaller = |trade: &Value| trade["smaller"].as_f64().unwrap();
    let [none, half, pruned] = [0, 1, 2].map(|cell| smaller(&cells[cell]["measured"]));
    assert_eq!(cells[2]["levels"], json!({"prune": "80%", "quantise": "none"}));
    assert!((smaller(&together["predicted"]) - half * pruned / none).abs() < 1e-9);
    // The places of the weights that are left do not get narrower.
    assert!(smaller(&together["measured"]) < 0.9 * smaller(&together["predicted"]));
    assert_eq!(sandbox.run("study study.toml --json").exiting(0).json()["plan"]["runs_done"], 4);
}

#[test]
fn cheap_training_learns_and_cheap_kernels_pass_their_check() {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    let learnt = records(
        &sandbox,
        &format!(
            "train {MODEL} --batch 6 --epochs 20 --target 1 --set top_k=all,4 --set products=f32,int8 --json"
        ),
    );
    assert!(learnt.len() == 4 && learnt.iter().all(|it| it["seconds_to_target"].is_number()));
    for sizes in [
        "sparse gemm-int8 --set m=70 --set n=20 --set k=64",
        "conv-int8 --set h=8 --set w=8 --set c=6 --set k=8",
    ] {
        let timed = records(
            &sandbox,
            &format!(
                "kernels {sizes} --on native,native:vnni=off --threads 1 --budget 10ms --json"
            ),
        );
        assert!(timed.iter().all(|it| it["step_ms"].is_number() && it["ceiling_share"].is_null()));
    }
}
