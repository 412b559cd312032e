//! Records with known answers.

use fathomer_results::{
    Check, DataInfo, Lineup, Machine, Mismatch, Record, Round, SourceFile, Status, Task,
    TensorCheck, Timing, Turn, new_id,
};

/// A lineup whose contenders take about the given milliseconds a step.
pub fn lineup(workload: &str, contenders: &[(&str, f64)]) -> Vec<Record> {
    let id = new_id();
    let task = Task {
        workload: workload.to_owned(),
        batch: 64,
        threads: 2,
        precision: "f32".to_owned(),
        device: "cpu".to_owned(),
        ..Task::default()
    };
    let machine =
        Machine { cpu: "Acme 9".into(), cores: 2, os: "Linux".into(), ..Machine::default() };
    let record = |(position, &(backend, step_ms)): (usize, &(&str, f64))| {
        let mut record = Record::new(task.clone(), backend, machine.clone());
        record.lineup = Some(Lineup { id: id.clone(), position });
        record.command = ["fathomer", "run", workload].map(String::from).to_vec();
        record.cold_setup_s = Some(2.5);
        record.data = Some(DataInfo {
            name: "mnist".into(),
            generated: true,
            hash: "d".into(),
            ..DataInfo::default()
        });
        record.source = vec![SourceFile { name: "model.py".into(), text: "import torch\n".into() }];
        let loss =
            TensorCheck { kind: "loss".into(), name: "loss".into(), error: 1e-7, tolerance: 1e-5 };
        record.check = Some(Check {
            reference: "native".into(),
            self_checked: backend == "native",
            tensors: vec![loss],
            ..Check::default()
        });
        let rounds = (0..5).map(|_| round(step_ms)).collect();
        record.timing = Some(Timing { interleaved: true, budget_s: 1.0, rounds, group: None });
        fathomer_analysis::summarise(&mut record);
        record
    };
    contenders.iter().enumerate().map(record).collect()
}

fn round(step_ms: f64) -> Round {
    let step_ns = [0.98, 1.0, 1.05].map(|factor| (step_ms * factor * 1e6) as u64).to_vec();
    Round {
        setup_s: 0.5,
        first_step_s: 0.25,
        turns: (0..4).map(|cycle| Turn { cycle, step_ns: step_ns.clone() }).collect(),
        peak_memory_bytes: Some(300 << 20),
        ..Round::default()
    }
}

/// Leaves the record's figures in place, as a careless writer might.
pub fn make_mismatch(record: &mut Record) {
    record.status = Status::Mismatch;
    record.check.as_mut().unwrap().mismatch = Some(Mismatch {
        tensor: "fc1.weight".into(),
        place: "layer fc1".into(),
        detail: "the gradient is off by 0.75".into(),
    });
}

/// Records with `text` in every field that a user or a worker fills.
pub fn saying(text: &str) -> Vec<Record> {
    let mut records = lineup(text, &[(text, 1.0), (text, 2.0), (text, 3.0), (text, 4.0)]);
    make_mismatch(&mut records[2]);
    records[3].status = Status::Failed;
    let text = || text.to_owned();
    for record in &mut records {
        (record.machine.cpu, record.machine.os, record.created) = (text(), text(), text());
        (record.reason, record.log_tail) = (Some(text()), Some(text()));
        (record.task.precision, record.task.device) = (text(), text());
        record.id += &text();
        record.task.set.insert(text(), text());
        record.settings.insert(text(), text());
        record.warnings.push(text());
        record.source = vec![SourceFile { name: text(), text: text() }];
        let check = record.check.as_mut().unwrap();
        (check.reference, check.tensors[0].name, check.unchecked) = (text(), text(), vec![text()]);
        if let Some(mismatch) = &mut check.mismatch {
            *mismatch = Mismatch { tensor: text(), place: text(), detail: text() };
        }
    }
    records
}
