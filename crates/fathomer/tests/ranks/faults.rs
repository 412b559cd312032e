//! Ranks that die, lose their link or differ. Each script leaves Fathomer's answers in files.

use serde_json::Value;

use super::on_two_hosts;

/// `start` trains in the background until there is a checkpoint; `finish` notes how long it then takes to end, and what is left.
const PRELUDE: &str = r#"
train() { $F train fc --set width=16 --set input=8 --batch 8 --limit 64 --target none --hosts $HOSTS --threads 1 --on $ON --json "$@"; }
start() {
  train --samples 1000000000 --max-time 5m --checkpoint state.safetensors >first.json 2>first.log &
  job=$!
  until [ -e state.safetensors ]; do kill -0 $job || { cat first.json first.log >&2; exit; }; sleep 0.2; done
}
worker() { for pid in $(ip netns pids second); do grep -qaE 'worker.?$' /proc/$pid/cmdline && echo $pid; done; }
here() { for it in /proc/[0-9]*; do [ $it/ns/net -ef /proc/$$/ns/net ] && grep -qaE 'fathomer|mpirun' $it/cmdline && echo $it; done; }
finish() {
  SECONDS=0
  wait $job
  while [ -n "$(ip netns pids second)$(here 2>/dev/null)" ] && ((SECONDS < 60)); do sleep 0.2; done
  echo $SECONDS >number
}
"#;

/// The first record of each answer, and the number that the script notes: after `finish`, the seconds until no process was left.
fn scene(on: &str, script: &str) -> ([Value; 2], Option<u64>) {
    // From a file, so that the shell's own command line is not taken for one of Fathomer's.
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("ON={on}{PRELUDE}{script}")).unwrap();
    let (output, folder) = on_two_hosts("fast", &format!("exec bash {}", file.path().display()));
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap_or_default();
    let record =
        |name| serde_json::from_str::<Value>(&read(name)).unwrap_or_default()["records"][0].clone();
    (["first.json", "second.json"].map(record), read("number").trim().parse().ok())
}

const RESUME: &str = "train --resume state.safetensors --max-time 1s >second.json";

#[track_caller]
fn assert_failed(record: &Value, words: &[&str]) {
    assert_eq!(record["status"], "failed", "{}", record["reason"]);
    let said = format!("{} {}", record["reason"], record["log_tail"]);
    assert!(words.iter().all(|word| said.contains(word)), "{said}");
}

#[track_caller]
fn assert_resumed(record: &Value) {
    assert_eq!(record["status"], "ok", "{}", record["reason"]);
    assert!(record["training"]["sittings"][1]["from_samples"].as_u64() > Some(0));
}

#[test]
fn a_rank_that_dies_ends_the_job_with_its_log_and_training_resumes() {
    for on in ["native", "torch"] {
        let script = format!(
            "start; pid=$(worker); echo last words >/proc/$pid/fd/2; kill -KILL $pid; finish; {RESUME}"
        );
        let ([first, second], seconds) = scene(on, &script);
        assert_failed(&first, &["rank 1 on second", "SIGKILL", "last words"]);
        assert!(seconds.unwrap() <= 5, "{on}: {seconds:?}");
        assert_resumed(&second);
    }
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides_and_training_resumes() {
    for on in ["native", "native:cut=layers.1", "torch"] {
        let script = format!("start; ip link set near down; finish; ip link set near up; {RESUME}");
        let ([first, second], seconds) = scene(on, &script);
        assert_failed(&first, &["rank 1 on second", "link"]);
        assert!(seconds.unwrap() <= 15, "{on}: {seconds:?}");
        assert_resumed(&second);
    }
}

#[test]
fn no_rank_outlives_fathomer() {
    let script = "start; kill -KILL $(cat /proc/$job/task/$job/children); finish";
    assert!(scene("native", script).1.unwrap() <= 5);
}

#[test]
fn a_rank_with_another_model_or_version_is_refused() {
    // In the second host's own view of the files, each case's model is an empty one.
    let other_model = r#"mkdir tmp; export TMPDIR=$PWD/tmp
        ON_SECOND="for file in $TMPDIR/*/model.json; do mount --bind /dev/null \$file; done" train >first.json"#;
    assert_failed(
        &scene("native", other_model).0[0],
        &["rank 1 on second", "another model", "TMPDIR"],
    );
    let other_version = r#"echo 'import torch; torch.__version__ = "1.0"' >sitecustomize.py
        ON_SECOND="export PYTHONPATH=$PWD" train >first.json"#;
    assert_failed(
        &scene("torch", other_version).0[0],
        &["rank 1 on second has", "torch 1.0", "install the same"],
    );
}

#[test]
fn local_ranks_have_no_address_but_loopback() {
    let script = r#"$F train fc --set width=16 --limit 64 --batch 8 --samples 1000000000 --max-time 5s --target none --ranks 2 --on $ON --json >first.json 2>log &
        until grep -q Checkpoints log; do kill -0 $! || exit; sleep 0.1; done
        ss --no-header --listening --tcp --udp | wc -l >number; wait"#;
    let ([record, _], listeners) = scene("native", script);
    assert_eq!((&record["status"], listeners), (&"ok".into(), Some(0)));
}
