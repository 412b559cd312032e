//! Several ranks, through the command line: on this machine, and on two test hosts.

mod faults;

use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const TWO_HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ranks/two-hosts");

/// Runs a script on the first test host, where `$F` is Fathomer, in a folder that it gives too.
fn on_two_hosts(rate: &str, script: &str) -> (Output, TempDir) {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(TWO_HOSTS));
    command.args([rate, "bash", "-c", script]).env("F", env!("CARGO_BIN_EXE_fathomer"));
    (command.env_remove("HOSTS").current_dir(&folder).output().unwrap(), folder)
}

#[track_caller]
fn answer(rate: &str, arguments: &str) -> Value {
    let (output, _) = on_two_hosts(rate, &format!("$F {arguments} --threads 1 --json"));
    let answer: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    for record in answer["records"].as_array().unwrap_or_else(|| panic!("{answer}")) {
        assert_eq!(
            record["status"], "ok",
            "{} on {}: {}\n{}",
            record["workload"], record["backend"], record["reason"], record["log_tail"]
        );
    }
    answer
}

fn column<'a>(all: &'a Value, pointer: &str) -> Vec<&'a Value> {
    all.as_array().unwrap().iter().map(|it| it.pointer(pointer).unwrap_or(&Value::Null)).collect()
}

#[test]
fn two_ranks_give_the_gradients_of_one_process_on_the_doubled_batch() {
    let on = "torch,native,native:cut=decoder:micro=2";
    let records = &answer(
        "fast",
        &format!("run autoenc --mode train --ranks 2 --on {on} --budget 10ms"),
    )["records"];
    for record in records.as_array().unwrap() {
        assert_eq!(
            (&record["checked_against"], &record["settings"]["network"]),
            (&"native:passes=off".into(), &"private".into())
        );
        let tensors = record["check"]["tensors"].as_array().unwrap().iter();
        let errors = Vec::from_iter(
            tensors.filter(|it| it["kind"] == "gradient").map(|it| it["error"].as_f64().unwrap()),
        );
        assert!(errors.len() >= 12 && errors.iter().all(|&error| error < 1e-4), "{errors:?}");
    }
}

#[test]
fn the_quick_workloads_pass_the_check_as_replicas() {
    let records =
        &answer("fast", "run quick --batch 4 --ranks 2 --on native --budget 1ms")["records"];
    assert_eq!(records.as_array().unwrap().len(), 16);
}

#[test]
fn replicas_of_a_pipeline_train_and_score_as_one_process_does() {
    let run = "train fc --set width=16 --set input=8 --set depth=4 --batch 8 --limit 36 --epochs 3 --target none";
    let course = |on: &str| {
        let record = answer("fast", &format!("{run} --on {on}"))["records"][0].take();
        let losses =
            column(&record["training"]["losses"], "/loss").into_iter().chain([&record["quality"]]);
        Vec::from_iter(losses.map(|it| it.as_f64().unwrap()))
    };
    let (one, four) = (course("native"), course("native:cut=layers.2:micro=2 --ranks 4"));
    assert!(one.len() > 10 && one.len() == four.len());
    assert!(one.iter().zip(&four).all(|(a, b)| (a - b).abs() < 1e-4), "{one:?}\n{four:?}");
}

#[test]
fn stages_that_share_a_host_pass_their_tensors_on() {
    let script = "printf '10.200.0.1 slots=3\\n10.200.0.2\\n' >hosts; \
        $F run fc --set width=16 --set depth=4 --batch 4 --mode train --threads 1 --hosts hosts --budget 1ms \
        --timeout 60s --on native:cut=layers.1+layers.2+layers.3:micro=2";
    let (output, _) = on_two_hosts("fast", script);
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_slowed_link_is_measured_planned_for_and_named() {
    let answer = answer(
        "400mbit",
        "scale autoenc --hosts $HOSTS --on native --scaling strong --plan --budget 10ms --timeline t.json",
    );
    let link = &answer["placements"][0]["link"];
    assert_eq!(link["transport"], "tcp");
    assert!(link["bytes_per_s"].as_f64().unwrap() < 55e6, "{link}");
    let several =
        Vec::from_iter(answer["records"].as_array().unwrap().iter().filter(|it| it["ranks"] == 2));
    assert_eq!(
        [&several[0]["settings"]["transport"], &several[1]["settings"]["edge_transport"]],
        ["tcp"; 2]
    );
    assert_eq!(column(&several[0]["timelines"]["ranks"], "/rank"), [0, 1]);
    let mut predictions = answer["placements"][0]["predictions"].as_array().unwrap().iter();
    assert_eq!(
        predictions.find(|it| it["is_chosen"] == true).unwrap()["backend"],
        several[1]["backend"]
    );
}

#[test]
fn transfers_name_what_really_carried_them() {
    for (place, of_mpi) in [("", "shared memory"), ("--hosts $HOSTS", "tcp")] {
        let records = &answer(
            "fast",
            &format!(
                "kernels transfer allreduce --on native --set bytes=64KiB --budget 10ms {place}"
            ),
        )["records"];
        assert_eq!(column(records, "/settings/transport"), ["tcp", of_mpi, of_mpi, of_mpi]);
    }
}

#[test]
fn pytorch_runs_between_hosts_and_its_traces_merge() {
    let answer = answer(
        "fast",
        "scale memnet --hosts $HOSTS --on torch --scaling weak --budget 10ms --timeline t.json",
    );
    assert_eq!(column(&answer["scaling"], "/batch"), [64]);
    assert_eq!(answer["records"][1]["timelines"]["steps"], 12);
}
