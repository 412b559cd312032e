//! The commands that measure nothing, and wrong usage.

use std::fs;
use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn list_gives_the_published_parameter_counts() {
    let sandbox = Sandbox::new();
    let json = sandbox.run("list --json").exiting(0).json();
    let workloads = json["workloads"].as_array().unwrap();
    for (name, parameters) in [("cifar-cnn", 3_441_592), ("imdb-gru", 3_818_302)] {
        let workload = workloads.iter().find(|workload| workload["name"] == name).unwrap();
        assert_eq!(workload["parameters"], parameters);
    }
    let narrow = Outcome::of(sandbox.command("list").env("COLUMNS", "50")).exiting(0).stdout;
    assert!(narrow.contains("3,441,592") && narrow.contains("task=1"), "{narrow}");
    assert!(narrow.lines().all(|line| line.chars().count() <= 50), "{narrow}");
}

#[test]
fn help_fits_a_narrow_terminal_and_hides_the_internal_commands() {
    let sandbox = Sandbox::new();
    for arguments in ["--help", "run --help", "data --help"] {
        let help = Outcome::of(sandbox.command(arguments).env("COLUMNS", "72")).exiting(0).stdout;
        assert!(help.lines().all(|line| line.chars().count() <= 72), "{help}");
        assert!(help.contains("Examples:") && !help.contains("  worker  "), "{help}");
    }
}

#[test]
fn bash_completes_commands_options_and_workloads() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("bin")).unwrap();
    for name in ["own", "ow$(echo ch)"] {
        let path = sandbox.path(&format!("bin/fathomer-backend-{name}"));
        std::os::unix::fs::symlink("/bin/sh", path).unwrap();
    }
    sandbox.write("script", sandbox.run("completions bash").exiting(0).stdout);
    let offered = |typed: &str| {
        let script = "source \"$0\"; COMP_WORDS=(fathomer \"$@\"); COMP_CWORD=$#; \
            _fathomer fathomer \"${COMP_WORDS[$#]}\" \"${COMP_WORDS[$#-1]}\"; echo ${COMPREPLY[*]}";
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).arg(sandbox.path("script")).args(typed.split(' '));
        Outcome::of(&mut bash).exiting(0).stdout.trim().to_owned()
    };
    assert_eq!(offered("r"), "run report");
    assert_eq!(offered("run --fail"), "--fail-if-slower");
    assert_eq!(offered("run --mode tr"), "train");
    assert_eq!(offered("train memn"), "memnet");
    assert_eq!(offered("run --on onn"), "onnxruntime");
    assert_eq!(offered("run --on ow"), "own");
    assert_eq!(offered("loaders --on ff"), "ffcv");
    assert_eq!(offered("run --device cu"), "cuda");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        let script = sandbox.run(&format!("completions {shell}")).exiting(0).stdout;
        assert!(script.contains("fail-if-slower") && !script.contains("agent"), "{shell}");
    }
}

#[test]
fn backends_says_how_to_get_what_is_missing() {
    let sandbox = Sandbox::new();
    let json = sandbox.run("backends --json").exiting(0).json();
    let states: Vec<_> =
        json["backends"].as_array().unwrap().iter().map(|b| b["ready"] == true).collect();
    assert_eq!(states, [&[true][..], &[false; 9]].concat(), "{json}");
    let text = Outcome::of(sandbox.command("backends").env("COLUMNS", "500")).stdout;
    assert!(text.contains("fathomer backends install torch"), "{text}");
}

#[test]
fn wrong_usage_exits_2_with_a_remedy_and_measures_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("file"), "text").unwrap();
    for (arguments, remedy) in [
        ("lsit", "'list'"),
        ("run memnett", "did you mean `memnet`?"),
        ("check memnt", "did you mean `memnet`?"),
        ("run memnet --on nativ", "did you mean `native`?"),
        ("run memnet --on torch", "backends install torch"),
        ("run memnet --on native,", "native"),
        ("run memnet --mode trian", "'train'"),
        ("run memnet --bugdet 1s", "'--budget'"),
        ("run memnet --budget soon", "30s"),
        ("run memnet --budget 0s", "above zero"),
        ("run memnet --batch 0", "from 1 to"),
        ("run memnet --device gpu", "cuda"),
        ("run memnet --set task", "`=`"),
        ("run memnet --set tsak=2", "did you mean `task`?"),
        ("run memnet --set task=1 --set task=2", "twice"),
        ("run memnet --dim batch=2", "--batch"),
        ("run memnet --data absent", "absent"),
        ("run memnet --weights file", "file"),
        ("run memnet --results file/results", "--results"),
        ("run vgg --batch 100000", "would fit"),
        ("run fc --set width=16384 --set depth=128", "no batch would fit"),
        ("train", "WHAT"),
        ("train fc --target 99", "0.94"),
        ("train memnet --target high", "`none`"),
        ("train memnet --data file", "found no bAbI"),
        ("train fc --epochs 0", "above zero"),
        ("train fc --resume", "no checkpoint of fc"),
        ("train fc --resume file", "file"),
        ("train fc --checkpoint file", "already there"),
        ("train deepq-small --epochs 1", "--samples"),
        ("train memnet --data absent", "make that folder"),
        ("train gpt2", "text file"),
        ("infer fc --features f.npy", "resnet50"),
        ("infer fc --limit 0", "above zero"),
        ("infer fc --weights hf:gpt2", "hf:OWNER/NAME"),
        ("data fetch imagenet", "register"),
        ("data check absent", "absent"),
        ("export quick --to torch --out out", "is a suite"),
        ("export memnet --to pytorch --out out", "torch"),
        ("export memnet --to torch --out file", "--out"),
        ("report", "fathomer run"),
        ("report --results .", "no usable record"),
        ("check --markdown file/support.md", "name another file"),
        ("completions dash", "bash"),
        ("backends install trch", "did you mean `torch`?"),
    ] {
        let plain = sandbox.run(arguments).exiting(2);
        assert!(plain.stdout.is_empty(), "{arguments}: {}", plain.stdout);
        assert!(plain.stderr.contains(remedy), "{arguments}: {}", plain.stderr);
        let json = sandbox.run(&format!("{arguments} --json")).exiting(2).json();
        assert!(json["error"].as_str().unwrap().contains(remedy), "{arguments}: {json}");
    }
    assert_eq!(fs::read_dir(sandbox.path(".")).unwrap().count(), 1);
}

#[test]
fn the_data_variable_is_read_and_the_option_wins() {
    let sandbox = Sandbox::new();
    let with_variable =
        |arguments, value| Outcome::of(sandbox.command(arguments).env("FATHOMER_DATA", value));
    assert!(with_variable("run memnet", "one").exiting(2).stderr.contains("read one"));
    assert!(with_variable("run memnet --data two", "one").exiting(2).stderr.contains("read two"));
    with_variable("export memnet --to torch --out out", "").exiting(0);
}

#[test]
fn typed_control_characters_are_not_echoed() {
    for arguments in ["run \x1b[2J", "run --mode \x1b[2J", "\x1b[2J"] {
        assert!(!Sandbox::new().run(arguments).exiting(2).stderr.contains('\x1b'), "{arguments:?}");
    }
}

#[test]
fn closed_pipes_leave_the_status_alone() {
    let sandbox = Sandbox::new();
    for (arguments, status) in [("list", 0), ("--help", 0), ("run nothing --json", 2), ("rnu", 2)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(status), "{arguments}");
    }
}
