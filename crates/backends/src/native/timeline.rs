//! The times of the engine's operations, as a Chrome trace that lays them end to end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use fathomer_engine::{Operation, Watched};
use serde_json::json;

pub struct Timeline {
    operations: Vec<Operation>,
    pub steps: Vec<Watched>,
}

impl Timeline {
    pub fn new(operations: Vec<Operation>) -> Self {
        Self { operations, steps: Vec::new() }
    }

    pub fn step_seconds(&self) -> Vec<f64> {
        self.steps.iter().map(|step| step.whole.as_secs_f64()).collect()
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        let describe =
            |Operation { name, class, layer, phase, flops, bytes, index, .. }: &Operation| {
                let arguments = json!({"class": class, "layer": layer, "phase": phase, "flops": flops, "bytes": bytes, "index": index});
                format!(r#""cat":"operation","name":{},"args":{arguments}"#, json!(name))
            };
        let descriptions: Vec<_> = self.operations.iter().map(describe).collect();
        let mut out = BufWriter::new(File::create(path)?);
        let title = r#"{"ph":"M","name":"process_name","pid":1,"tid":1,"args":{"name":"native"}}"#;
        write!(out, "{{\"traceEvents\":[\n{title}")?;
        let mut event = |description: &str, span: [Duration; 2]| {
            let [ts, dur] = span.map(|time| time.as_nanos() as f64 / 1e3);
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":{ts},\"dur\":{dur},{description}}}"
            )
        };
        let mut began = Duration::ZERO;
        for Watched { whole, calls } in &self.steps {
            event(r#""cat":"step","name":"step""#, [began, *whole])?;
            let mut start = began;
            for &(operation, time) in calls {
                event(&descriptions[operation], [start, time])?;
                start += time;
            }
            began += *whole;
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }
}
