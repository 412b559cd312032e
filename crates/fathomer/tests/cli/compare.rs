//! The gate, on stored records whose times are set here.

use std::fs;

use fathomer_results::{Record, Store};

use crate::sandbox::Sandbox;

const TINY: &str = "run memnet --mode infer --batch 2 --threads 1 --budget 10ms";

/// A copy of the one record, with steps of about so many milliseconds.
fn store_copy(sandbox: &Sandbox, folder: &str, ms: u64, change: fn(&mut Record)) {
    let mut record = Store::at(sandbox.path("fathomer-results")).load().unwrap().records.remove(0);
    for (at, round) in record.timing.as_mut().unwrap().rounds.iter_mut().enumerate() {
        round.machine_flops_per_s = Some(1e11);
        round
            .turns
            .iter_mut()
            .for_each(|turn| turn.step_ns.fill(ms * 1_000_000 + 1000 * at as u64));
    }
    (record.id, record.lineup) = (fathomer_results::new_id(), None);
    change(&mut record);
    fathomer_analysis::summarise(&mut record);
    Store::create(sandbox.path(folder)).unwrap().save(&record).unwrap();
}

#[test]
fn only_a_regression_beyond_the_allowance_fails() {
    let sandbox = Sandbox::new();
    sandbox.run(TINY).exiting(0);
    store_copy(&sandbox, "before", 100, |_| {});
    store_copy(&sandbox, "after", 110, |record| record.machine.cpu = "<b>|other".into());
    store_copy(&sandbox, "unrelated", 100, |record| record.task.batch = 9);

    let json = sandbox.run("compare before after --markdown comment.md --json").exiting(1).json();
    assert!((json["gate"]["changes"][0]["slowdown"].as_f64().unwrap() - 1.1).abs() < 1e-3);
    let comment = fs::read_to_string(sandbox.path("comment.md")).unwrap();
    assert!(
        ["+10.0%", "regressed", "machines differ", "not interleaved"]
            .iter()
            .all(|it| comment.contains(it))
            && !comment.contains(" <b>|"),
        "{comment}"
    );
    sandbox.run("compare before after --fail-if-slower 12%").exiting(0);
    sandbox.run("compare after before").exiting(0);
    for arguments in ["before unrelated", "before absent", "before after --fail-if-slower 0.05"] {
        sandbox.run(&format!("compare {arguments}")).exiting(2);
    }
}

#[test]
fn a_run_gates_on_its_first_contender() {
    let sandbox = Sandbox::new();
    let json = sandbox
        .run(&format!("{TINY} --on native,native:fuse=off --fail-if-slower 10000% --json"))
        .exiting(0)
        .json();
    let change = &json["gate"]["changes"][0];
    assert!(
        (change["slowdown"].as_f64().unwrap()
            * json["comparisons"][0]["speedup"].as_f64().unwrap()
            - 1.0)
            .abs()
            < 1e-9
    );
    assert!(
        sandbox
            .run(&format!("{TINY} --on native --fail-if-slower 5%"))
            .exiting(2)
            .stderr
            .contains("--on")
    );
}
