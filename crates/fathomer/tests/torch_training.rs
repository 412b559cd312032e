//! `train` and `infer` on PyTorch, against the built-in engine.

#[allow(dead_code, reason = "the command line's own tests use the rest")]
#[path = "cli/sandbox.rs"]
mod sandbox;

use sandbox::{Outcome, Sandbox};
use serde_json::Value;

fn records(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let python =
        std::env::var_os("FATHOMER_PYTHON").expect("set FATHOMER_PYTHON to a Python with PyTorch");
    let mut command = sandbox.command(&format!("{arguments} --threads 1 --json"));
    let json = Outcome::of(command.env("FATHOMER_PYTHON", python)).exiting(0).json();
    json["records"].as_array().unwrap().clone()
}

fn losses(record: &Value) -> Vec<f64> {
    let points = record["training"]["losses"].as_array().unwrap();
    points.iter().map(|point| point["loss"].as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_same_course(a: &Value, b: &Value, steps: usize) {
    let (a, b) = (losses(a), losses(b));
    assert_eq!([a.len(), b.len()], [steps; 2]);
    assert!(a.iter().zip(&b).all(|(x, y)| (x - y).abs() < 2e-3 * a[0]), "{a:?}\n{b:?}");
}

/// It has buckets of several lengths, a schedule, Adam and clipping, and no random layer.
#[test]
fn translation_takes_the_same_course_on_both_and_can_change_over() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "pairs/train.de",
        "ein hund\nein mann läuft sehr weit weg\nzwei\nein mann\nzwei hunde\n",
    );
    sandbox.write("pairs/train.en", "a dog\na man runs very far away\ntwo\na man\ntwo dogs\n");
    sandbox.write("pairs/test.de", "ein mann läuft sehr weit weg\nein hund\n");
    sandbox.write("pairs/test.en", "a man runs very far away\na dog\n");
    let run = "train seq2seq-small --data pairs --batch 2 --samples 80 --target none";
    let both = records(&sandbox, &format!("{run} --on native,torch"));
    assert_same_course(&both[0], &both[1], 40);
    assert!(both[0]["quality"].as_f64().unwrap() > 0.0 && both[0]["quality"] == both[1]["quality"]);

    for (first, second) in [("torch", "native"), ("native", "torch")] {
        let run = format!("{run} --checkpoint {first}.safetensors");
        records(&sandbox, &format!("{run} --on {first} --max-time 1ns"));
        let resumed = &records(&sandbox, &format!("{run} --on {second} --resume"))[0];
        assert_same_course(resumed, &both[0], 40);
        assert!(resumed["warnings"].to_string().contains("no time to target"));
    }
}

#[test]
fn a_game_takes_the_same_course_on_both() {
    let both =
        records(&Sandbox::new(), "train deepq-small --batch 4 --samples 24 --on native,torch");
    assert_same_course(&both[0], &both[1], 6);
}

#[test]
fn pytorch_resumes_with_its_own_draws_and_the_engine_scores_its_weights_alike() {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    let run = "train alexnet-small --data photos --batch 4 --samples 24 --target none --on torch";
    let whole = &records(&sandbox, &format!("{run} --checkpoint whole.safetensors"))[0];
    records(&sandbox, &format!("{run} --max-time 1ns"));
    assert_eq!(losses(&records(&sandbox, &format!("{run} --resume"))[0]), losses(whole));
    let scored = records(
        &sandbox,
        "infer alexnet-small --data photos --weights whole.safetensors --on native,torch",
    );
    assert_eq!(scored[0]["inference"]["scores"], scored[1]["inference"]["scores"]);
}

/// Its loss is a sum, which DistributedDataParallel would average.
#[test]
fn two_ranks_take_the_course_of_one_process() {
    let (sandbox, run) = (
        Sandbox::with_stories(),
        "train memnet --data stories --batch 4 --samples 80 --target none",
    );
    let path = std::env::var_os("PATH").unwrap();
    std::os::unix::fs::symlink(
        std::env::split_paths(&path).find(|it| it.join("env").exists()).unwrap(),
        sandbox.path("bin"),
    )
    .unwrap();
    let (one, two) = (
        records(&sandbox, &format!("{run} --on native")),
        records(&sandbox, &format!("{run} --on torch --ranks 2")),
    );
    assert_same_course(&one[0], &two[0], 20);
    assert_eq!(two[0]["settings"]["collectives"], "gloo");
}
