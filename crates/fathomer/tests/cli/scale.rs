//! What `scale` and `--ranks` do without MPI or PyTorch.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const SMALL: &str = "fc --set width=64 --set input=16 --set depth=4 --batch 8 --on native";

#[test]
fn plans_for_a_stated_link_are_predictions_whose_contenders_can_be_typed() {
    let sandbox = Sandbox::new();
    let command = format!(
        "scale {SMALL} --ranks 1 --threads 1 --budget 10ms --link 1us,1Mbit --predict 2,1024 --json"
    );
    let answer = sandbox.run(&command).exiting(0).json();
    let placement = &answer["placements"][0];
    assert_eq!(placement["link"]["transport"], Value::Null);
    let chosen = |ranks: u64| {
        let mut all = placement["predictions"].as_array().unwrap().iter();
        all.find(|it| it["ranks"] == ranks && it["is_chosen"] == true).unwrap()
    };
    // So slow a link cannot carry the weights' gradients, and 1,024 ranks cannot share 8 samples.
    assert_eq!((&chosen(2)["stages"], &chosen(1024)["batch"]), (&json!(2), &json!(8192)));
    let typed = chosen(2)["backend"].as_str().unwrap();
    assert_eq!(
        sandbox
            .record(&format!("run {} --mode train --budget 10ms", SMALL.replace("native", typed)))
            ["status"],
        "ok"
    );
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    assert!(page.contains("predicted step") && !page.contains("measured step"));
}

#[test]
fn parts_of_a_batch_are_checked_against_the_whole_unless_they_are_normalised() {
    let sandbox = Sandbox::new();
    let reference = |what: &str| {
        let command =
            format!("run {what} --batch 4 --mode train --on native:micro=2 --budget 10ms");
        sandbox.record(&command)["checked_against"].take()
    };
    assert_eq!(reference("memnet"), "native:passes=off");
    assert_eq!(reference("residual-small"), "native:passes=off:micro=2");
}

#[test]
fn what_ranks_cannot_do_is_refused_before_any_work() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.txt", "a slots=2\n");
    for (arguments, expected) in [
        ("run memnet --on native --ranks 0", "from 1 to 1024"),
        ("run memnet --on native --ranks 3", "give a batch of 33"),
        ("run memnet --on native --ranks 4 --hosts hosts.txt", "the slots of hosts.txt"),
        ("train memnet --on native --hosts absent.txt", "absent.txt"),
        ("run autoenc --on native:cut=decodr --ranks 2", "did you mean `decoder`?"),
        ("run autoenc --on native:cut=decoder+noise --ranks 3", "in the model's order"),
        ("run autoenc --on native:cut=decoder --ranks 3", "no multiple"),
        ("scale memnet --on native --ranks 1 --plan", "--link 50us,10Gbit"),
        ("scale memnet --link 50us,10", "each with its unit"),
        ("scale memnet --on native:cut=x --plan --ranks 1", "without `cut`"),
        ("kernels gemm transfer", "one sort"),
        ("kernels transfer --set bytes=2GB", "up to 1GiB"),
    ] {
        let refusal = sandbox.run(arguments).exiting(2).stderr;
        assert!(refusal.contains(expected), "{arguments}: {refusal}");
    }
    assert!(!sandbox.path("fathomer-results").exists());
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_says_how_to_get_it() {
    let record = Sandbox::new().record("run memnet --mode train --on native --ranks 2");
    assert_eq!(record["status"], "unsupported");
    assert!(record["reason"].as_str().unwrap().contains("--features mpi"));
}
