//! When each of the engine's operations ended, and the Chrome trace of that.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use fathomer_engine::Operation;
use serde_json::json;

pub struct Timeline {
    operations: Vec<Operation>,
    /// Each call's operation and its end. One begins when the one before it ends.
    ends: Vec<(usize, Instant)>,
    /// Each step's start and end, and how many calls had ended by then.
    steps: Vec<([Instant; 2], usize)>,
}

impl Timeline {
    pub fn new(operations: Vec<Operation>, steps: usize) -> Self {
        // The pages are touched now, so that no step pays for them.
        let mut ends =
            vec![(0, Instant::now()); steps * operations.iter().map(|it| it.calls).sum::<usize>()];
        ends.clear();
        Self { operations, ends, steps: Vec::with_capacity(steps) }
    }

    pub fn step<T>(&mut self, run: impl FnOnce(&mut dyn FnMut(usize)) -> T) -> T {
        let start = Instant::now();
        let outcome = run(&mut |operation| self.ends.push((operation, Instant::now())));
        self.steps.push(([start, Instant::now()], self.ends.len()));
        outcome
    }

    pub fn step_seconds(&self) -> Vec<f64> {
        self.steps.iter().map(|([start, end], _)| (*end - *start).as_secs_f64()).collect()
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
        let mut event = |description: &str, [start, end]: [Instant; 2]| {
            let [ts, dur] =
                [start - self.steps[0].0[0], end - start].map(|time| time.as_nanos() as f64 / 1e3);
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":{ts},\"dur\":{dur},{description}}}"
            )
        };
        let mut first = 0;
        for &(span, last) in &self.steps {
            event(r#""cat":"step","name":"step""#, span)?;
            let mut start = span[0];
            for &(operation, end) in &self.ends[std::mem::replace(&mut first, last)..last] {
                event(&descriptions[operation], [std::mem::replace(&mut start, end), end])?;
            }
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }
}
