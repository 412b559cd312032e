use std::fs;

use fathomer_results::{
    Check, MAX_RECORD_BYTES, Machine, Record, SkipCause, Store, StoreError, Task, TensorCheck,
};
use serde_json::{Value, json};

fn record() -> Record {
    let task = Task { workload: "../a b/é".repeat(50), seed: u64::MAX, ..Task::default() };
    Record::new(task, "torch:python=/old/bin/python", Machine::detect())
}

fn edited(field: &str, value: Value) -> Vec<u8> {
    let mut json = serde_json::to_value(record()).unwrap();
    json[field] = value;
    serde_json::to_vec(&json).unwrap()
}

#[test]
fn a_saved_record_is_one_file_that_reads_back_equal() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path().join("new/results")).unwrap();
    let record = record();
    let path = store.save(&record).unwrap();
    assert_eq!(path.parent().unwrap(), folder.path().join("new/results"));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    assert_eq!(store.load().unwrap().records, [record]);
}

#[test]
fn numbers_that_are_not_finite_survive() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path()).unwrap();
    let tensor = TensorCheck {
        kind: "loss".into(),
        name: "l".into(),
        error: f64::NAN,
        tolerance: f64::INFINITY,
    };
    let check = Some(Check { tensors: vec![tensor], ..Check::default() });
    let path = store.save(&Record { check, step_ms: Some(f64::NAN), ..record() }).unwrap();

    let json: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert_eq!(json["check"]["tensors"][0]["error"], "NaN");
    let loaded = store.load().unwrap().records.remove(0);
    let tensor = &loaded.check.unwrap().tensors[0];
    assert!(tensor.error.is_nan() && tensor.tolerance == f64::INFINITY && !tensor.passed());
    assert_eq!(loaded.step_ms, None);
}

#[test]
fn folders_merge_by_copying_and_a_copy_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let ours = Store::create(folder.path()).unwrap();
    let theirs = Store::create(folder.path().join("laptop")).unwrap();
    let (shared, disputed) = (record(), record());
    for store in [&ours, &theirs] {
        store.save(&shared).unwrap();
        store.save(&record()).unwrap();
    }
    ours.save(&disputed).unwrap();
    theirs.save(&Record { step_ms: Some(1.0), ..disputed }).unwrap();

    let loaded = ours.load().unwrap();
    assert_eq!(loaded.records.len(), 4);
    assert_eq!(loaded.skipped.len(), 1);
    assert_eq!(loaded.skipped[0].cause, SkipCause::Conflict);
}

#[test]
fn files_as_editors_and_later_versions_save_them_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let pretty = serde_json::to_string_pretty(&record()).unwrap().replace('\n', "\r\n");
    fs::write(folder.path().join("windows.JSON"), format!("\u{feff}{pretty}")).unwrap();
    fs::write(folder.path().join("later.json"), edited("energy", json!({"joules": [1]}))).unwrap();
    fs::write(folder.path().join("._later.json"), [0, 5, 22, 7]).unwrap();
    fs::write(folder.path().join("notes.txt"), "hello").unwrap();
    let loaded = Store::at(folder.path()).load().unwrap();
    assert_eq!((loaded.records.len(), loaded.skipped), (2, vec![]));
}

#[test]
fn unusable_files_are_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path()).unwrap();
    let whole = fs::read(store.save(&record()).unwrap()).unwrap();
    let files = [
        ("cut.json", whole[..whole.len() / 2].to_vec(), "damaged"),
        ("deep.json", [b"{\"x\":".to_vec(), vec![b'['; 100_000]].concat(), "damaged"),
        ("empty.json", vec![], "damaged"),
        ("experiment.json", edited("experiment", json!("teleport")), "newer Fathomer"),
        ("format.json", edited("format", json!(2)), "newer Fathomer (format 2)"),
        ("huge.json", vec![], "over the limit of 256 MiB"),
    ];
    for (name, bytes, _) in &files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let huge = fs::File::create(folder.path().join("huge.json")).unwrap();
    huge.set_len(MAX_RECORD_BYTES + 1).unwrap();

    let loaded = store.load().unwrap();
    assert_eq!((loaded.records.len(), loaded.skipped.len()), (1, files.len()));
    for (skipped, (name, _, cause)) in loaded.skipped.iter().zip(&files) {
        let message = skipped.to_string();
        assert!(message.starts_with(name) && message.contains(cause), "{message}");
        assert!(folder.path().join(name).exists());
    }
}

#[test]
fn an_unusable_folder_is_found_at_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(matches!(Store::create(file.path()), Err(StoreError::Write { .. })));
    assert!(matches!(Store::at(file.path().join("x")).load(), Err(StoreError::Read { .. })));
}
