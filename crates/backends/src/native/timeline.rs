//! The times of the engine's operations, as a Chrome trace that lays them end to end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use fathomer_engine::{Exchange, Operation, Team, Watched};
use serde_json::json;

use crate::protocol::Setup;

pub struct Timeline {
    operations: Vec<Operation>,
    pub steps: Vec<Watched>,
    rank: usize,
    replicas: usize,
}

impl Timeline {
    pub fn new(operations: Vec<Operation>, team: &Team, setup: &Setup) -> Self {
        let rank = setup.rank.as_ref().map_or(0, |rank| rank.index);
        Self { operations, steps: Vec::new(), rank, replicas: team.replicas }
    }

    /// What ties an exchange to its other end in another rank's trace.
    fn ties(&self, exchange: Exchange) -> Option<[(&'static str, usize); 2]> {
        let (stage, replica) = (self.rank / self.replicas, self.rank % self.replicas);
        let of_edge =
            |number, stage| [("exchange", number), ("peer", stage * self.replicas + replica)];
        match exchange {
            Exchange::BeginSum { bucket } | Exchange::AwaitSum { bucket } => {
                Some([("exchange", bucket), ("group", stage)])
            }
            Exchange::Send(edge) => Some(of_edge(edge.number, edge.to)),
            Exchange::Receive(edge) => Some(of_edge(edge.number, edge.from)),
            Exchange::AwaitSends | Exchange::Barrier => None,
        }
    }

    pub fn step_seconds(&self) -> Vec<f64> {
        self.steps.iter().map(|step| step.whole.as_secs_f64()).collect()
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        let describe = |Operation {
                            name,
                            class,
                            layer,
                            phase,
                            flops,
                            bytes,
                            index,
                            exchange,
                            ..
                        }: &Operation| {
            let mut arguments = json!({"class": class, "layer": layer, "phase": phase, "flops": flops, "bytes": bytes, "index": index});
            for (key, number) in exchange.and_then(|it| self.ties(it)).into_iter().flatten() {
                arguments[key] = json!(number);
            }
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
