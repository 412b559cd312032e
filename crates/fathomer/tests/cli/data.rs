#[allow(dead_code, reason = "the downloads' own tests use the rest")]
#[path = "../../../fetch/tests/downloads/server.rs"]
mod server;

use serde_json::json;

use crate::sandbox::{Outcome, Sandbox};
use server::Server;

#[test]
fn a_check_gives_the_promised_fields_and_fails_on_a_problem() {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    let sound = sandbox.run("data check photos --json").exiting(0).json();
    assert_eq!(
        [&sound["samples"], &sound["classes"], &sound["problems"]],
        [&json!(20), &json!(["dark", "light"]), &json!([])]
    );
    sandbox.write("photos/dark/cut.jpg", b"\xff\xd8\xff\xe0");
    let text = sandbox.run("data check photos").exiting(1).stdout;
    assert!(
        text.contains("cut.jpg") && text.contains("20 sound samples") && text.contains("resnet50"),
        "{text}"
    );
    assert!(sandbox.run("train cifar-cnn --data photos").exiting(2).stderr.contains("cut.jpg"));
}

#[test]
fn what_is_missing_is_asked_of_the_mirror_and_must_be_the_published_file() {
    let (sandbox, mirror) =
        (Sandbox::new(), Server::start(|request, _| request.answer(b"other", "")));
    std::fs::create_dir(sandbox.path("new")).unwrap();
    for (arguments, status) in
        [("data fetch babi", 1), ("train memnet", 2), ("infer memnet --data new", 2)]
    {
        let outcome =
            Outcome::of(sandbox.command(arguments).env("FATHOMER_MIRROR", &mirror.address))
                .exiting(status);
        assert!(outcome.stderr.contains("it has 5 bytes, not 11745123"), "{}", outcome.stderr);
    }
    let paths: Vec<_> = mirror.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/babi/tasks_1-20_v1-2.tar.gz"; 3]);
}

#[test]
fn a_suite_is_timed_on_the_datasets_that_are_there() {
    let sandbox = Sandbox::with_stories();
    std::fs::create_dir(sandbox.path("sets")).unwrap();
    std::fs::rename(sandbox.path("stories"), sandbox.path("sets/babi")).unwrap();
    let json = sandbox
        .run("run --data sets --mode infer --batch 1 --threads 1 --budget 5ms --json")
        .exiting(0)
        .json();
    let records = json["records"].as_array().unwrap();
    let (generated, real): (Vec<_>, Vec<_>) =
        records.iter().partition(|record| record["data"]["generated"] == true);
    assert_eq!(
        real.iter().map(|record| &record["workload"]).collect::<Vec<_>>(),
        ["memnet", "deepq-small"]
    );
    assert!(
        generated.len() == 6
            && generated.iter().all(|record| record["warnings"].to_string().contains("found no"))
    );
    sandbox.run("run autoenc --data sets").exiting(2);
}
