//! `format-1/` holds records as the first versions wrote them. Every later one must read them, so they are
//! never edited.

use fathomer_results::{Mode, Status, Store};
use serde_json::Value;

/// Whether `new` holds all that `old` does. It may hold more.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(old, new))
        }
        _ => old == new,
    }
}

#[test]
fn format_1_is_read_and_written_without_loss() {
    let loaded = Store::at(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1")).load().unwrap();
    assert_eq!(loaded.skipped, []);
    let record = loaded.records.iter().find(|record| record.task.workload == "memnet").unwrap();
    assert_eq!((record.task.mode, record.status), (Mode::Train, Status::Ok));
    assert_eq!(record.ranked_timing().unwrap().rounds.len(), 5);

    let files = [
        include_str!("format-1/compress.json"),
        include_str!("format-1/import.json"),
        include_str!("format-1/infer.json"),
        include_str!("format-1/loaders.json"),
        include_str!("format-1/memnet.json"),
        include_str!("format-1/own.json"),
        include_str!("format-1/scan.json"),
        include_str!("format-1/stages.json"),
        include_str!("format-1/study.json"),
        include_str!("format-1/profile.json"),
        include_str!("format-1/trace.json"),
        include_str!("format-1/control.json"),
        include_str!("format-1/placement.json"),
        include_str!("format-1/timelines.json"),
        include_str!("format-1/transfer.json"),
    ];
    for stored in files.map(|text| serde_json::from_str::<Value>(text).unwrap()) {
        let record = loaded.records.iter().find(|record| record.id == stored["id"]).unwrap();
        assert!(keeps(&stored, &serde_json::to_value(record).unwrap()));
    }
}
