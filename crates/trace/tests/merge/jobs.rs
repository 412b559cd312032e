//! Simulated jobs, whose traces have known answers. Times are in microseconds.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

pub const BUCKETS: usize = 3;
pub const FORWARD: f64 = 4000.0;
/// For each bucket.
pub const BACKWARD: f64 = 2000.0;
pub const TRANSIT: f64 = 500.0;
pub const UPDATE: f64 = 1000.0;

pub fn event(category: &str, name: &str, tid: u32, [start, end]: [f64; 2], args: Value) -> Value {
    json!({"ph": "X", "cat": category, "name": name, "pid": 7, "tid": tid, "ts": start, "dur": end - start, "args": args})
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profiler {
    Gloo,
    Nccl,
    Ours,
}

/// Data parallelism, in which each bucket is summed while the next is found.
#[derive(Clone)]
pub struct Job {
    pub profiler: Profiler,
    /// What each rank's forward pass takes beyond `FORWARD`.
    pub delays: Vec<f64>,
    /// The most that chance adds to that.
    pub noise: f64,
    pub transit: f64,
    pub steps: usize,
    pub marks_steps: bool,
    pub seed: u64,
}

/// Of a rank's clock, in PyTorch's traces.
pub fn offset(rank: usize) -> f64 {
    [0.0, 250_000.0, -3e9, 40.0][rank]
}

impl Job {
    pub fn new(profiler: Profiler, delays: &[f64]) -> Self {
        let delays = delays.to_vec();
        Self {
            profiler,
            delays,
            noise: 0.0,
            transit: TRANSIT,
            steps: 10,
            marks_steps: true,
            seed: 1,
        }
    }

    pub fn traces(&self) -> Vec<Value> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        let (mut ranks, mut start) = (vec![Vec::new(); self.delays.len()], 0.0);
        for step in 0..self.steps {
            let forward =
                |delay| start + FORWARD + delay + (self.noise * random.random::<f64>()).round();
            let forwards = Vec::from_iter(self.delays.iter().map(forward));
            let (slowest, mut ends) =
                (forwards.iter().copied().fold(0.0, f64::max), [0.0; BUCKETS]);
            for bucket in 0..BUCKETS {
                let ready = slowest + BACKWARD * (bucket + 1) as f64;
                ends[bucket] = ready.max(ends[bucket.saturating_sub(1)]) + self.transit;
            }
            for (events, forward) in ranks.iter_mut().zip(forwards) {
                self.step(events, step, [start, forward], ends);
            }
            start = ends[BUCKETS - 1] + UPDATE;
        }
        let file = |(rank, mut events): (usize, Vec<Value>)| {
            if self.profiler == Profiler::Ours {
                return json!({"traceEvents": events});
            }
            // The bases differ, which is no offset.
            let base = 1_700_000_000_000_000_000 + rank as i64 * 7_000_000_000;
            for event in &mut events {
                let time = event["ts"].as_f64().unwrap();
                event["ts"] = json!(time + 4e12 + offset(rank) - rank as f64 * 7e6);
            }
            let job = json!({"rank": rank, "world_size": self.delays.len()});
            json!({"baseTimeNanoseconds": base, "distributedInfo": job, "traceEvents": events})
        };
        ranks.into_iter().enumerate().map(file).collect()
    }

    fn step(&self, out: &mut Vec<Value>, step: usize, forward: [f64; 2], ends: [f64; BUCKETS]) {
        let (start, summed) = (forward[0], ends[BUCKETS - 1]);
        let ready = |buckets: usize| forward[1] + BACKWARD * buckets as f64;
        let whole = [start, summed + UPDATE];
        if self.marks_steps {
            let name = format!("ProfilerStep#{}", step + 2);
            out.push(match self.profiler {
                Profiler::Ours => event("step", "step", 1, whole, json!({})),
                Profiler::Gloo => event("user_annotation", &name, 1, whole, json!({})),
                // The host is done long before the device.
                Profiler::Nccl => {
                    event("user_annotation", &name, 1, [start, start + 99.0], json!({}))
                }
            });
        }
        let mut launches = 0;
        let mut add = |category: &str, name: &str, tid, span, mut args: Value| {
            if category == "kernel" {
                let time = start + f64::from(launches);
                launches += 1;
                args["correlation"] = json!(step as u32 * 100 + launches);
                out.push(event(
                    "cuda_runtime",
                    "cudaLaunchKernel",
                    1,
                    [time, time + 1.0],
                    args.clone(),
                ));
            }
            out.push(event(category, name, tid, span, args));
        };
        let (work, tid) = match self.profiler {
            Profiler::Gloo => ("cpu_op", 1),
            Profiler::Nccl => ("kernel", 20),
            Profiler::Ours => ("operation", 1),
        };
        add(work, "forward", tid, forward, json!({}));
        for (bucket, &end) in ends.iter().enumerate() {
            let (found, before) =
                (ready(bucket + 1), if bucket > 0 { ends[bucket - 1] } else { 0.0 });
            add(work, "backward", tid, [ready(bucket), found], json!({}));
            let run = [found.max(before), end];
            match self.profiler {
                Profiler::Gloo => {
                    add(work, "c10d::allreduce_", 1, [found, found], json!({}));
                    add("user_annotation", "gloo:all_reduce", 2, run, json!({}));
                }
                Profiler::Nccl => {
                    let name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)";
                    add(work, name, 21, run, json!({"Process Group Name": "0"}));
                }
                Profiler::Ours => {
                    let args = json!({"exchange": bucket, "group": 0});
                    let wait = [before, end].map(|time| time.max(ready(BUCKETS)));
                    add(work, "all_reduce_start", 1, [found, found], args.clone());
                    add(work, "all_reduce_wait", 1, wait, args);
                }
            }
        }
        add(work, "update", tid, [summed, whole[1]], json!({}));
    }
}

/// Fathomer's pipelines of two stages, from what each pass of each stage takes. A transfer takes 100,
/// and a sum 200. The stages of one number sum together.
pub fn pipelines(passes: &[[f64; 2]], steps: usize) -> Vec<Value> {
    let done = |stage: usize, [first, second]: [f64; 2]| match stage {
        0 => 2.0 * (first + second) + 200.0,
        _ => first + 2.0 * second + 100.0,
    };
    let summed = |stage| passes.iter().map(|&it| done(stage, it)).fold(0.0, f64::max) + 200.0;
    let trace = |rank: usize| {
        let (stage, own @ [first, second]) = (rank % 2, passes[rank / 2]);
        let edge = |edge: usize| json!({"exchange": edge, "peer": rank ^ 1});
        let bucket = json!({"exchange": 0, "group": stage});
        let mut ends = match stage {
            0 => vec![
                ("forward", first, json!({})),
                ("send", first, edge(0)),
                ("receive_wait", done(0, own) - first, edge(1)),
                ("backward", done(0, own), json!({})),
            ],
            _ => vec![
                ("receive_wait", first + 100.0, edge(0)),
                ("forward", first + 100.0 + second, json!({})),
                ("backward", done(1, own), json!({})),
                ("send", done(1, own), edge(1)),
            ],
        };
        ends.push(("all_reduce_start", done(stage, own), bucket.clone()));
        ends.push(("all_reduce_wait", summed(stage), bucket));
        let whole = summed(0) + 10.0;
        ends.push(("barrier_wait", whole, json!({})));
        // Each rank's steps are a little longer than those of the rank before, so its clock drifts.
        let (mut events, length) = (Vec::new(), whole + rank as f64 * 20.0);
        for start in (0..steps).map(|step| step as f64 * length) {
            events.push(event("step", "step", 1, [start, start + length], json!({})));
            let mut now = start;
            for (name, end, args) in &ends {
                events.push(event("operation", name, 1, [now, start + end], args.clone()));
                now = start + end;
            }
        }
        json!({"traceEvents": events})
    };
    (0..2 * passes.len()).map(trace).collect()
}
