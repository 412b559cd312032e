use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A study file in format 1. Every later version must read it, so it is never edited.
const STUDY: &str = include_str!("study-format-1.toml");

fn study(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.run(&format!("study study.toml {options} --json")).exiting(0).json()
}

#[test]
fn shards_and_sittings_do_each_run_once() {
    let sandbox = Sandbox::with_stories();
    sandbox.write("study.toml", STUDY);
    let plan = study(&sandbox, "--plan")["plan"].take();
    assert!(
        plan["runs"] == 8
            && plan["longest_seconds"].as_f64() > Some(0.0)
            && !sandbox.path("fathomer-results").exists()
    );

    let ids = |answer: &Value| {
        Vec::from_iter(answer["records"].as_array().unwrap().iter().map(|it| it["id"].to_string()))
    };
    let part = ids(&study(&sandbox, "--shard 2/3"));
    let whole = study(&sandbox, "");
    assert_eq!((part.len(), &whole["plan"]["runs_done"], ids(&whole).len()), (3, &json!(3), 8));
    assert_eq!((&ids(&whole)[..3], ids(&study(&sandbox, ""))), (&part[..], ids(&whole)));

    let (found, ratio) = (&whole["study"], |it: &Value| it["ratio"].as_f64().unwrap());
    let time = |cell: usize| found["cells"][cell]["seconds_to_target"].as_f64().unwrap();
    assert_eq!(found["cells"][1]["levels"], json!({"batch": "4", "optimiser": "adam"}));
    assert!(
        (ratio(&found["interactions"][0]["predicted"]) - time(0) / time(1) * time(0) / time(2))
            .abs()
            < 1e-9
    );
    assert!(
        (ratio(&found["effects"][0]["average"]).powi(2) - time(0) / time(2) * time(1) / time(3))
            .abs()
            < 1e-9
    );
    assert!(found["effects"][0]["average"]["interval"].is_array());

    // A run that lost its record goes on from its checkpoint.
    let last = &whole["records"][7];
    let files = std::fs::read_dir(sandbox.path("fathomer-results"))
        .unwrap()
        .map(|file| file.unwrap().path());
    files
        .filter(|path| path.to_string_lossy().contains(last["id"].as_str().unwrap()))
        .for_each(|path| std::fs::remove_file(path).unwrap());
    let again = study(&sandbox, "")["records"][7].take();
    assert_eq!(
        (&again["seconds_to_target"], again["training"]["sittings"].as_array().unwrap().len()),
        (&last["seconds_to_target"], 2)
    );
}

#[test]
fn each_cell_gets_the_rate_that_did_best_in_it() {
    let sandbox = Sandbox::with_stories();
    let fixed = "workload = 'memnet'\ndata = 'stories'\nthreads = 1\nbatch = 4\nsamples = 240\noptimiser = 'adam'\ntarget = 1";
    sandbox.write(
        "study.toml",
        format!(
            "{fixed}\nseeds = 1\ntune_rate = [1e-6, 30]\n[factors]\noption.fuse = [true, false]"
        ),
    );
    let records = study(&sandbox, "")["records"].take();
    let measured: Vec<_> =
        records.as_array().unwrap().iter().filter(|it| it["trial"]["tuning"].is_null()).collect();
    assert_eq!((records.as_array().unwrap().len(), measured.len()), (6, 2));
    assert!(measured.iter().all(|it| it["training"]["rate_factor"] == 30.0
        && it["backend"].as_str().unwrap().starts_with("native:fuse=o")));
}

#[test]
fn a_mistake_is_named_with_its_line_before_anything_runs() {
    let sandbox = Sandbox::with_stories();
    for (line, cause) in [
        ("optimizer = ['sgd', 'adam']", "did you mean `optimiser`?"),
        ("optimiser = ['sgd', 'lion']", "cannot be `lion`"),
        ("optimiser = [sgd, adam]", "straight quotes"),
        ("precision = ['f32', 'bf16']", "native has no precision `bf16`"),
        ("stochastic_depth = [false, true]", "no key `stochastic_depth` for memnet"),
        ("backend = ['native', 'nativ']", "did you mean `native`?"),
        ("option.fuze = ['on', 'off']", "fuze"),
        ("batch = [4, 0]", "out of range"),
        ("batch = [4, 4]", "twice"),
        ("target = [0.5, 0.6]", "the same for all cells"),
        ("Workload = ['memnet', 'autoenc']", "on line 1 too"),
    ] {
        sandbox.write(
            "study.toml",
            format!("workload = 'memnet'\r\ndata = 'stories'\r\n[factors]\r\n{line}"),
        );
        let refusal = sandbox.run("study study.toml").exiting(2).stderr;
        assert!(refusal.contains("study.toml, line 4: ") && refusal.contains(cause), "{refusal}");
    }
    assert!(!sandbox.path("fathomer-results").exists());
}
