//! Time and cost to a quality: seeds, prices, outside programs, leaderboards, imports and exports.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Any weights get a third of these stories right, or soon do.
const TRAIN: &str = "train memnet --data stories --batch 4 --threads 1 --target 0.3 --samples 400 --evaluate-every 8";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn seeds_have_two_clocks_a_cost_and_an_olympic_score() {
    let sandbox = Sandbox::with_stories();
    sandbox.write("prices.csv", "machine,price_per_hour\n*,7200\n");
    let answer =
        sandbox.run(&format!("{TRAIN} --seeds 3 --prices prices.csv --json")).exiting(0).json();
    let mut times = Vec::new();
    for (seed, record) in answer["records"].as_array().unwrap().iter().enumerate() {
        let evaluations = record["training"]["evaluations"].as_array().unwrap();
        let (time, scoring) = (
            number(&record["seconds_to_target"]),
            evaluations.iter().map(|it| number(&it["evaluation_seconds"])),
        );
        assert!(number(&record["mlperf_seconds_to_target"]) > time + 0.9 * scoring.sum::<f64>());
        assert!((number(&record["cost_usd"]) - 2.0 * time).abs() < 1e-9);
        assert_eq!(
            (&record["seed"], &record["samples_to_target"]),
            (&json!(seed), &json!(8 * evaluations.len()))
        );
        times.push(time);
    }
    times.sort_by(f64::total_cmp);
    assert_eq!(answer["seeds"][0]["seconds_to_target"], times[1]);

    let missed = sandbox
        .run(
            "train memnet --data stories --batch 4 --samples 4 --rate-factor 1e-9 --seeds 3 --json",
        )
        .exiting(0)
        .json();
    assert_eq!(
        (&missed["seeds"][0]["misses"], &missed["seeds"][0]["seconds_to_target"]),
        (&json!(3), &Value::Null)
    );
    sandbox.write("prices.csv", "machine,price_per_hour\nNo Such Processor,1\n");
    assert!(
        sandbox
            .run(&format!("{TRAIN} --prices prices.csv"))
            .exiting(2)
            .stderr
            .contains("no row is for")
    );
}

#[test]
fn a_resumed_runs_clocks_go_on_from_where_they_were() {
    let (sandbox, run) = (
        Sandbox::with_stories(),
        "train memnet --data stories --batch 4 --target none --samples 40",
    );
    let first = sandbox.record(&format!("{run} --max-time 1ns"))["training"].take();
    let whole = sandbox.record(&format!("{run} --resume"))["training"].take();
    assert_eq!(whole["evaluations"][0], first["evaluations"][0]);
    let gained = |clock: &str| number(&whole[clock]) - number(&first[clock]);
    assert!(gained("seconds") > 0.0 && gained("elapsed_seconds") > 0.9 * gained("seconds"));
}

#[test]
fn inference_has_a_cost_only_at_the_required_quality() {
    let (sandbox, run) =
        (Sandbox::with_stories(), "infer memnet --data stories --price-per-hour 3600");
    let valid = sandbox.record(&format!("{run} --target 0"));
    assert!(
        (number(&valid["cost_per_10k_usd"]) - 10.0 * number(&valid["latency_ms"]["mean"])).abs()
            < 1e-9
    );
    assert_eq!(
        (&valid["latency_ms"]["p50"], &sandbox.record(run)["cost_per_10k_usd"]),
        (&Value::Null, &Value::Null)
    );
    for options in [
        "--scenario server",
        "--rate 5",
        "--scenario single-stream --batch 2",
        "--price-per-hour -1",
    ] {
        sandbox.run(&format!("infer memnet --data stories {options}")).exiting(2);
    }
}

fn program(sandbox: &Sandbox, options: &str, script: &str, status: i32) -> Value {
    sandbox.write("mine.sh", script);
    sandbox.run(&format!("train {options} --json -- /bin/sh mine.sh")).exiting(status).json()["records"][0].take()
}

#[test]
fn a_program_is_timed_by_our_clock_and_believed_on_its_quality() {
    let sandbox = Sandbox::new();
    let table = r"printf 'epoch\thours\ttop1Accuracy\n1\t0\t80\n'; /bin/sleep 0.2; printf '2\t0\t94.5\n3\t0\t99\n'";
    let record = program(&sandbox, "cifar10 --price-per-hour 1", table, 0);
    assert_eq!(
        (&record["quality"], &record["self_reported"], &record["goal"]["target"]),
        (&json!(0.945), &json!(true), &json!(0.94))
    );
    assert!(number(&record["seconds_to_target"]) >= 0.2 && number(&record["cost_usd"]) > 0.0);

    let stubborn = r#"echo "{\"quality\": 0.$FATHOMER_SEED}"; exec /bin/sleep 600"#;
    let record =
        program(&sandbox, "mine --metric auc --target 0.9 --seed 7 --max-time 2s", stubborn, 0);
    assert_eq!(
        (&record["quality"], &record["training"]["stop"]),
        (&json!(0.7), &json!("max_time"))
    );
    for (script, reason) in [
        ("echo hello", "no quality"),
        ("echo oops >&2; exit 3", "status 3"),
        (r#"echo '{"quality": 95}'"#, "a fraction"),
    ] {
        let record = program(&sandbox, "cifar10", script, 1);
        assert!(
            record["reason"].as_str().unwrap().contains(reason)
                && record["seconds_to_target"].is_null(),
            "{record}"
        );
    }
    for arguments in
        ["cifar10 -- /no/such/program", "cifra10 -- /bin/true", "cifar10 --on native -- /bin/true"]
    {
        sandbox.run(&format!("train {arguments}")).exiting(2);
    }
}

fn boards(sandbox: &Sandbox) -> Vec<usize> {
    let records =
        fathomer_results::Store::at(sandbox.path("fathomer-results")).load().unwrap().records;
    let mut sizes: Vec<_> = fathomer_analysis::leaderboard::boards(&records)
        .iter()
        .map(|it| it.standings.len())
        .collect();
    sizes.sort_unstable();
    sizes
}

#[test]
fn only_runs_on_the_same_data_and_target_share_a_board() {
    let sandbox = Sandbox::with_stories();
    sandbox.run(TRAIN).exiting(0);
    program(
        &sandbox,
        "memnet --data stories --target 30% --name =1+1|<b>",
        r#"echo '{"quality": 1}'"#,
        0,
    );
    assert_eq!(boards(&sandbox), [2]);
    sandbox.run(&format!("{TRAIN} --limit 6")).exiting(0);
    sandbox.run(&TRAIN.replace("0.3", "0.2")).exiting(0);
    program(&sandbox, "memnet --target 0.3", r#"echo '{"quality": 1}'"#, 0);
    assert_eq!(boards(&sandbox), [1, 1, 1, 2]);

    for (format, file, inert) in
        [("csv", "leaderboards.csv", ",'=1+1|<b>,"), ("markdown", "tables.md", r"| =1+1\|\<b\> |")]
    {
        sandbox.run(&format!("report --to {format}")).exiting(0);
        let text =
            std::fs::read_to_string(sandbox.path(&format!("fathomer-{format}/{file}"))).unwrap();
        assert!(text.contains(inert), "{text}");
    }
}

#[test]
fn exports_read_back_and_importing_twice_adds_nothing() {
    let sandbox = Sandbox::with_stories();
    let own =
        sandbox.run(&format!("{TRAIN} --price-per-hour 2 --json")).exiting(0).json()["records"][0]
            .take();
    for (format, field, within) in
        [("dawnbench", "seconds_to_target", 1e-9), ("mlperf", "mlperf_seconds_to_target", 1.1e-3)]
    {
        sandbox.run(&format!("report --to {format} --author Us")).exiting(0);
        let import = || {
            sandbox
                .run(&format!("import fathomer-{format} --results {format} --json"))
                .exiting(0)
                .json()
        };
        let (first, second) = (import(), import());
        assert_eq!((&first["added"], &second["added"]), (&json!(1), &json!(0)));
        let record = &first["records"][0];
        assert!((number(&record[field]) - number(&own[field])).abs() < within, "{record}");
        assert!((number(&record["quality"]) - number(&own["quality"])).abs() < 1e-9);
        assert_eq!(
            (&record["goal"], &record["outside"]["credit"]["author"]),
            (&own["goal"], &json!("Us"))
        );
    }
    assert_eq!(sandbox.run("import fathomer-dawnbench --json").exiting(0).json()["added"], 0);
    sandbox.write("fathomer-dawnbench/broken.json", "{");
    assert!(
        sandbox.run("import fathomer-dawnbench").exiting(1).stderr.contains("broken.json, line 1")
    );
    sandbox.run("import stories").exiting(2);
}

#[test]
fn resumed_seeds_are_of_one_set_and_one_recipe() {
    let sandbox = Sandbox::with_stories();
    sandbox.run(&format!("{TRAIN} --seeds 3")).exiting(0);
    sandbox.run(&format!("{TRAIN} --seeds 2 --rate-factor 2")).exiting(0);
    let answer = sandbox.run(&format!("{TRAIN} --seeds 3 --resume --json")).exiting(0).json();
    let runs = answer["records"].as_array().unwrap().iter().map(|it| &it["training"]);
    let runs =
        runs.map(|it| (number(&it["rate_factor"]), it["sittings"].as_array().unwrap().len()));
    assert_eq!(Vec::from_iter(runs), [(2.0, 2), (2.0, 2), (2.0, 1)]);
    assert_eq!((&answer["seeds"][0]["misses"], boards(&sandbox)), (&json!(0), vec![2]));
}
