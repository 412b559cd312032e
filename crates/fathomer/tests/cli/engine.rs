//! The options of `native` that involve files.

use crate::sandbox::Sandbox;

const TASK: &str = "run autoenc --mode train --batch 8 --budget 10ms";

#[test]
fn tuning_happens_once_and_a_pinned_plan_travels() {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    let tuned = |record: &serde_json::Value| record["figures"]["tuning_s"].as_f64().unwrap() > 0.0;
    let [first, again] = [0; 2].map(|_| here.record(&format!("{TASK} --on native")));
    assert!(tuned(&first) && !tuned(&again));
    assert_eq!(first["settings"], again["settings"]);
    for cache in std::fs::read_dir(here.path(".cache/fathomer/tuning")).unwrap() {
        let path = cache.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(path, text.replace(": \"tiles\"", ": \"winograd\"")).unwrap();
    }
    assert!(tuned(&here.record(&format!("{TASK} --on native"))));

    let pinned = format!("{TASK} --on native:plan=plan.json");
    let made = here.record(&pinned);
    there.write("plan.json", std::fs::read(here.path("plan.json")).unwrap());
    let followed = there.record(&pinned);
    assert!(tuned(&made) && !tuned(&followed) && made["settings"]["tactics"].is_string());
    assert_eq!(made["settings"], followed["settings"]);

    let mut frozen = std::fs::metadata(there.path("plan.json")).unwrap().permissions();
    frozen.set_readonly(true);
    there.write("frozen.json", "");
    std::fs::set_permissions(there.path("frozen.json"), frozen).unwrap();
    let refused = there.run(&format!("{TASK} --on native:plan=frozen.json")).exiting(1);
    assert!(refused.stdout.contains("read-only"), "{}", refused.stdout);

    there.write("plan.json", "notes");
    let refused = there.run(&pinned).exiting(1);
    assert!(refused.stdout.contains("plan.json: it is not a plan"), "{}", refused.stdout);
    assert_eq!(std::fs::read(there.path("plan.json")).unwrap(), b"notes");
}

#[test]
fn a_budget_is_kept_reported_or_refused() {
    let sandbox = Sandbox::new();
    let record = sandbox.record(&format!("{TASK} --on native:memory=5MB:tune=off:dump=graphs"));
    let figure = |name: &str| record["figures"][name].as_f64().unwrap();
    assert!(record["status"] == "ok" && figure("planned_bytes") <= 5e6);
    assert!(figure("copied_bytes_per_step") > 5e6 && figure("hidden_copy_share") <= 1.0);

    let dumps = std::fs::read_dir(sandbox.path("graphs")).unwrap().map(|file| file.unwrap().path());
    let texts = Vec::from_iter(dumps.map(|path| std::fs::read_to_string(path).unwrap()));
    for word in ["MatMul", "Fetch", "Fused", "transfer_wait"] {
        assert!(texts.iter().any(|text| text.contains(word)), "{word}");
    }

    let refused = sandbox.run(&format!("{TASK} --on native:memory=200kB")).exiting(1);
    assert!(refused.stdout.contains("raise `memory`"), "{}", refused.stdout);
}
