use std::fs;

use crate::sandbox::Sandbox;

const EXPORT: &str = "export memnet --to torch --out out";

#[test]
fn the_weights_follow_the_seed() {
    let sandbox = Sandbox::new();
    let weights = |folder: &str, seed: u64| {
        sandbox.run(&format!("export memnet --to torch --out {folder} --seed {seed}")).exiting(0);
        fathomer_tensor::load(&sandbox.path(folder).join("weights.safetensors")).unwrap()
    };
    assert_eq!(weights("a", 1), weights("b", 1));
    assert_ne!(weights("a", 1), weights("c", 2));
}

#[test]
fn an_edited_file_is_replaced_only_by_force() {
    let sandbox = Sandbox::new();
    let json = sandbox.run(&format!("{EXPORT} --json")).exiting(0).json();
    let files = json["files"].as_array().unwrap();
    let source = sandbox.path(files[0].as_str().unwrap());
    let original = fs::read_to_string(&source).unwrap();
    assert!(original.contains("nn.Module"));
    sandbox.run(EXPORT).exiting(0);

    let edited = original.replace("torch", "TORCH");
    fs::write(&source, &edited).unwrap();
    fs::remove_file(sandbox.path("out/weights.safetensors")).unwrap();
    assert!(sandbox.run(EXPORT).exiting(2).stderr.contains("--force"));
    assert_eq!(fs::read_to_string(&source).unwrap(), edited);
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), files.len() - 1);

    sandbox.run(&format!("{EXPORT} --force")).exiting(0);
    assert_eq!(fs::read_to_string(&source).unwrap(), original);
}
