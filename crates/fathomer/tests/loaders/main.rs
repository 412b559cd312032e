//! The outside loaders, through the command line.
//!
//! PyTorch's tests are quick. The ignored ones need all of `backends install`'s loaders, and an S3
//! server with a bucket `fathomer`, which `AWS_ENDPOINT_URL` and the keys name.

use std::process::Command;

use serde_json::Value;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const ALL: &str = "native,torch,webdataset,tf-data,datasets,deeplake,ffcv,torchdata";

/// Gives the records, and all that was printed.
#[track_caller]
fn loaders(arguments: &str, variables: &[(&str, &str)], status: i32) -> (Vec<Value>, String) {
    let folder = tempfile::tempdir().unwrap();
    for (source, name) in [
        ("tests/loaders/planted.py", "planted.py"),
        ("tests/loaders/format-1/with_pillow.py", "format-1.py"),
        ("../../examples/loader/with_pillow.py", "pillow.py"),
    ] {
        std::fs::copy(format!("{HERE}/{source}"), folder.path().join(name)).unwrap();
    }
    let record = |n: usize| {
        [n as u8 % 10].into_iter().chain((0..3072).map(move |at| (at * (n + 1) % 253) as u8))
    };
    for file in 0..5 {
        let records = Vec::from_iter((64 * file..64 * (file + 1)).flat_map(record));
        std::fs::write(folder.path().join(format!("data_batch_{}.bin", file + 1)), records)
            .unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_fathomer"));
    command
        .arg("loaders")
        .args(arguments.split(' '))
        .args(["--batch", "16", "--budget", "100ms", "--json"]);
    let output = command.current_dir(&folder).envs(variables.iter().copied()).output().unwrap();
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    let records = json["records"].as_array().cloned().unwrap_or_default();
    let reasons =
        Vec::from_iter(records.iter().map(|it| (&it["backend"], &it["reason"], &it["log_tail"])));
    assert_eq!(output.status.code(), Some(status), "{} {reasons:#?}", json["error"]);
    let page = std::fs::read(folder.path().join("fathomer-results/report.html")).unwrap();
    (records, String::from_utf8_lossy(&[output.stdout, output.stderr, page].concat()).into_owned())
}

fn unsupported(records: &[Value]) -> Vec<&str> {
    let others = records.iter().filter(|record| record["status"] != "ok");
    others.map(|record| record["backend"].as_str().unwrap()).collect()
}

#[test]
fn pytorch_and_ours_pass_and_are_compared() {
    let (records, printed) =
        loaders("random --limit 64 --side 32 --on torch,native --workers 1", &[], 0);
    assert_eq!((records.len(), unsupported(&records)), (2, vec![]));
    assert!(printed.contains(r#""baseline":"torch""#));
}

#[test]
fn each_planted_fault_is_caught_and_named() {
    let faults = [
        ("duplicating", "mismatch", "more than once in an epoch"),
        ("unshuffled", "mismatch", "it hardly shuffles"),
        ("unchanging", "mismatch", "does not shuffle anew"),
        ("bgr", "mismatch", "levels of 255"),
        ("unflipped", "mismatch", "that it mirrors is 0.0%"),
        ("uncropped", "mismatch", "mean area"),
        ("short", "failed", "an epoch had 48 samples while it was timed, not 64"),
        ("dying", "failed", "DataLoader worker"),
        ("leaking", "failed", "bad key [hidden]"),
    ];
    let on = faults.map(|(fault, ..)| format!("planted.py:fault={fault}")).join(",");
    let secret = ("AWS_SECRET_ACCESS_KEY", "never-to-be-seen");
    let (records, printed) =
        loaders(&format!("random --limit 64 --side 32 --workers 2 --on {on}"), &[secret], 1);
    for (record, (fault, status, phrase)) in records.iter().zip(faults) {
        let reason = record["reason"].as_str().unwrap_or_default();
        assert!(record["status"] == status && reason.contains(phrase), "{fault}: {reason}");
        assert!(record["samples_per_s"].is_null());
    }
    assert!(!printed.contains(secret.1));
}

#[test]
fn a_file_written_for_the_first_release_still_loads() {
    let (records, _) = loaders("random --limit 64 --side 32 --on format-1.py --workers 1", &[], 0);
    assert_eq!((records.len(), unsupported(&records)), (1, vec![]));
}

#[test]
#[ignore = "needs every loader"]
fn all_pass_on_a_disk() {
    for data in [". --classes bird,cat,deer", "random --limit 128 --side 64 --ranks 2"] {
        let (records, _) = loaders(&format!("{data} --on {ALL},pillow.py"), &[], 0);
        assert_eq!((records.len(), unsupported(&records)), (9, vec![]));
    }
}

#[test]
#[ignore = "needs every loader, and an S3 server"]
fn those_that_can_pass_on_s3_and_show_no_key() {
    let keys =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| std::env::var(name).expect(name));
    let (records, printed) = loaders(
        &format!("random --limit 128 --side 64 --store s3://fathomer/test --delay 5ms --on {ALL}"),
        &[],
        0,
    );
    assert_eq!(unsupported(&records), ["tf-data", "ffcv"]);
    assert!(
        keys.iter().all(|key| !printed.contains(key)) && !printed.contains("still in the store")
    );
}
