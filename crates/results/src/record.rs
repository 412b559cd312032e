//! One contender's result on one task.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{
    Ceilings, Check, Clocks, Compression, Inference, Latency, Loading, Machine, Op, Origin,
    Outside, Price, Profile, Repeat, Scaling, Timelines, Timing, Training, Trial,
};

/// The stored format's version. Adding a field or an experiment does not raise it.
pub const FORMAT: u32 = 1;

/// A random identifier that no other machine will draw.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// As a record's `created`.
pub fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// Everything known about one contender on one task. Start from [`Record::new`].
///
/// Each experiment fills its own optional section (`timing` for `run`), so a new experiment adds
/// fields and changes none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Record {
    /// The stored format's version.
    pub format: u32,
    /// Random, and the same in every copy of the record.
    pub id: String,
    pub experiment: Experiment,
    /// RFC 3339, in UTC, so that text order is time order.
    pub created: String,
    /// Of the release that wrote it.
    pub fathomer_version: String,
    #[serde(flatten)]
    pub task: Task,
    /// The contender as typed, options included.
    pub backend: String,
    /// What a leaderboard calls it.
    pub name: Option<String>,
    pub status: Status,
    /// Why the status is not `ok`, in one sentence.
    pub reason: Option<String>,
    /// The end of the worker's log, kept when something went wrong.
    pub log_tail: Option<String>,
    /// Doubts about a result that stands.
    #[serde(default)]
    pub warnings: Vec<String>,

    // Headline figures. `fathomer_analysis::summarise` derives them from the sections below.
    /// The median over rounds of each round's median step. Like every headline figure, it is null unless the
    /// status is `ok`.
    pub step_ms: Option<f64>,
    /// The median over rounds of the first step.
    pub first_step_s: Option<f64>,
    /// The highest peak resident memory of any round's worker.
    pub peak_memory_bytes: Option<u64>,
    /// The same on an accelerator.
    pub device_memory_bytes: Option<u64>,
    /// The check's reference, if a check was completed.
    pub checked_against: Option<String>,
    /// The goal's metric: at the target, else at the last evaluation, or over the test set.
    pub quality: Option<f64>,
    /// DAWNBench's clock at the first evaluation that met the target.
    pub seconds_to_target: Option<f64>,
    /// Of training to the target.
    pub cost_usd: Option<f64>,
    /// Of a batch in `infer`.
    pub latency_ms: Option<Latency>,
    /// MLPerf's clock at that evaluation.
    pub mlperf_seconds_to_target: Option<f64>,
    /// Trained on up to the target.
    pub samples_to_target: Option<u64>,
    /// Of training to the target.
    pub joules_to_target: Option<f64>,
    /// Of inference on 10,000 samples.
    pub cost_per_10k_usd: Option<f64>,
    /// Of inference on one sample.
    pub joules_per_item: Option<f64>,
    /// What nine queries in ten take at most, sent one after the other.
    pub single_stream_p90_ms: Option<f64>,
    /// With all samples sent at once.
    pub offline_samples_per_s: Option<f64>,
    /// The highest rate of random arrivals that kept to the bound.
    pub server_queries_per_s: Option<f64>,
    /// Of a data loader: the median of the rounds.
    pub samples_per_s: Option<f64>,
    /// Of the time, from 0 to 1, in which a step waited for its loader.
    pub waiting_share: Option<f64>,
    /// In `compress`, of the file that the contender ran.
    pub size_bytes: Option<u64>,
    /// What compression lost of the original's quality.
    pub quality_drop: Option<f64>,
    /// Whether the quality is another program's word.
    #[serde(default)]
    pub self_reported: bool,
    /// A profile's types of operation, by falling time.
    #[serde(default)]
    pub ops: Vec<Op>,
    /// The model's FLOPs over `step_ms`.
    pub flops_per_s: Option<f64>,
    /// That rate over the machine's measured peak.
    pub ceiling_share: Option<f64>,
    /// Building and compiling the model in the task's first worker, before any cache could help.
    pub cold_setup_s: Option<f64>,
    /// The backend's own: from that set-up, and the medians of the rounds'.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, f64>,

    /// The words of the command that repeats this measurement, starting with `fathomer`.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub machine: Machine,
    /// Versions of the framework and of what it stands on, by name.
    #[serde(default)]
    pub versions: BTreeMap<String, String>,
    /// Every setting in force in the worker, defaults included.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// Absent where there is none of ours, as for a trace.
    pub model: Option<ModelInfo>,
    /// Absent where there is none, as for a trace.
    pub data: Option<DataInfo>,
    /// Its place among those that were measured together.
    pub lineup: Option<Lineup>,
    /// Absent when no check ran to its end.
    pub check: Option<Check>,
    /// The generated code that was checked and timed.
    #[serde(default)]
    pub source: Vec<SourceFile>,
    /// Of `run`, `kernels`, `compress` and `scale`.
    pub timing: Option<Timing>,
    /// The bound that its sweep's recommendation keeps to.
    pub max_latency_ms: Option<f64>,
    /// Of `train` and `infer`.
    pub goal: Option<Goal>,
    /// Of `train`, and of an import.
    pub training: Option<Training>,
    /// Of `infer`.
    pub inference: Option<Inference>,
    /// Of `profile`.
    pub profile: Option<Profile>,
    /// Of `loaders`.
    pub loading: Option<Loading>,
    /// Of `compress`.
    pub compression: Option<Compression>,
    /// Of `scale`.
    pub scaling: Option<Scaling>,
    /// Of `scale`, where traces were merged.
    pub timelines: Option<Timelines>,
    /// Measured on the task's threads, beside it.
    pub ceilings: Option<Ceilings>,
    /// The rule of each time to target.
    pub clocks: Option<Clocks>,
    /// What its costs are worked out from.
    pub price: Option<Price>,
    /// The meters whose readings make up its energy.
    #[serde(default)]
    pub meters: Vec<String>,
    /// Of a program, and of an import.
    pub outside: Option<Outside>,
    /// Of one among several seeds.
    pub repeat: Option<Repeat>,
    /// Of a run in a study.
    pub trial: Option<Trial>,
}

impl Record {
    /// An `ok` record of `run`, stamped now, with nothing measured yet.
    pub fn new(task: Task, backend: impl Into<String>, machine: Machine) -> Self {
        Self {
            format: FORMAT,
            id: new_id(),
            experiment: Experiment::Run,
            created: now(),
            fathomer_version: env!("CARGO_PKG_VERSION").to_owned(),
            task,
            backend: backend.into(),
            name: None,
            status: Status::Ok,
            reason: None,
            log_tail: None,
            warnings: Vec::new(),
            step_ms: None,
            first_step_s: None,
            peak_memory_bytes: None,
            device_memory_bytes: None,
            checked_against: None,
            quality: None,
            seconds_to_target: None,
            cost_usd: None,
            latency_ms: None,
            mlperf_seconds_to_target: None,
            samples_to_target: None,
            joules_to_target: None,
            cost_per_10k_usd: None,
            joules_per_item: None,
            single_stream_p90_ms: None,
            offline_samples_per_s: None,
            server_queries_per_s: None,
            samples_per_s: None,
            waiting_share: None,
            size_bytes: None,
            quality_drop: None,
            self_reported: false,
            ops: Vec::new(),
            flops_per_s: None,
            ceiling_share: None,
            cold_setup_s: None,
            figures: BTreeMap::new(),
            command: Vec::new(),
            machine,
            versions: BTreeMap::new(),
            settings: BTreeMap::new(),
            model: None,
            data: None,
            lineup: None,
            check: None,
            source: Vec::new(),
            timing: None,
            max_latency_ms: None,
            goal: None,
            training: None,
            inference: None,
            profile: None,
            loading: None,
            compression: None,
            scaling: None,
            timelines: None,
            ceilings: None,
            clocks: None,
            price: None,
            meters: Vec::new(),
            outside: None,
            repeat: None,
            trial: None,
        }
    }

    pub fn origin(&self) -> Option<Origin> {
        self.outside.as_ref().map(|outside| outside.origin)
    }

    /// Whether it was read from another suite's files, and so ran on no machine of ours.
    pub fn is_imported(&self) -> bool {
        matches!(self.origin(), Some(Origin::Dawnbench | Origin::Mlperf))
    }

    pub fn credit(&self, key: &str) -> Option<&str> {
        self.outside.as_ref()?.credit.get(key).map(String::as_str)
    }

    /// As an import states it, or else the processor.
    pub fn hardware(&self) -> &str {
        self.credit("hardware").unwrap_or(&self.machine.cpu)
    }

    /// The timing, if it may be ranked: only an `ok` record's may.
    pub fn ranked_timing(&self) -> Option<&Timing> {
        self.timing.as_ref().filter(|_| self.status == Status::Ok)
    }
}

/// The command that made a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Experiment {
    Run,
    Train,
    Infer,
    Profile,
    Kernels,
    Loaders,
    Compress,
    /// Of `kernels`, between ranks.
    Transfer,
    /// Of `scale`, on a user's traces.
    Timelines,
    /// Of `scale`: ranks that compute their shares at once, and exchange nothing.
    Control,
}

impl Experiment {
    /// Whether its records are shown only in sections of their own, and never as a contest.
    pub fn stands_apart(self) -> bool {
        matches!(
            self,
            Self::Loaders | Self::Compress | Self::Transfer | Self::Timelines | Self::Control
        )
    }
}

/// What `quality` measures, and what it should reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Goal {
    /// Such as `top1` or `bleu`.
    pub metric: String,
    pub higher_is_better: bool,
    pub target: Option<f64>,
}

impl Goal {
    /// The metric's value among some scores.
    pub fn quality(&self, scores: &BTreeMap<String, f64>) -> Option<f64> {
        scores.get(&self.metric).copied()
    }

    /// The score as a number that is greater when it is better.
    pub fn merit(&self, quality: f64) -> f64 {
        if self.higher_is_better { quality } else { -quality }
    }

    /// False if there is no target.
    pub fn is_met(&self, scores: &BTreeMap<String, f64>) -> bool {
        let known = self.quality(scores).zip(self.target);
        known.is_some_and(|(quality, target)| self.merit(quality) >= self.merit(target))
    }
}

/// What was asked for. Contenders are compared only on equal tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Task {
    /// A workload's name, or the file of a model or a trace.
    pub workload: String,
    pub mode: Mode,
    /// Samples in a step, over all ranks. Null, like the next three, where it is not known.
    #[serde(with = "crate::unknown")]
    #[cfg_attr(test, schemars(with = "Option<usize>"))]
    pub batch: usize,
    /// Of each rank.
    #[serde(with = "crate::unknown")]
    #[cfg_attr(test, schemars(with = "Option<usize>"))]
    pub threads: usize,
    /// Such as `f32`.
    #[serde(with = "crate::unknown")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub precision: String,
    /// Such as `cpu`.
    #[serde(with = "crate::unknown")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub device: String,
    /// Of the weights, the batches and the random draws.
    pub seed: u64,
    /// The values of `--set`.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    /// Sizes of the model's named dimensions other than the batch.
    #[serde(default)]
    pub dims: BTreeMap<String, usize>,
    /// If several share the batch, each with so many `threads`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<usize>,
    /// Each rank's, unless all are on the record's machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
}

impl Task {
    pub fn rank_count(&self) -> usize {
        self.ranks.unwrap_or(1)
    }

    pub fn host_count(&self) -> usize {
        self.hosts.chunk_by(|a, b| a == b).count().max(1)
    }

    pub fn threads_in_all(&self) -> usize {
        self.threads * self.rank_count()
    }
}

/// Whether a step trains or only infers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Train,
    Infer,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Train => "train",
            Self::Infer => "infer",
        })
    }
}

/// Only `ok` is ranked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    /// It computes something other than the reference does.
    Mismatch,
    /// The backend says that it cannot do this task.
    Unsupported,
    Failed,
    Timeout,
    /// Its loss or outputs stopped being finite.
    Diverged,
}

impl Status {
    /// Whether the measurement went wrong. A backend that declines a task has not.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Ok | Self::Unsupported)
    }

    /// A failure or a timeout may not happen again, so resuming repeats it.
    pub fn is_worth_retrying(self) -> bool {
        matches!(self, Self::Failed | Self::Timeout)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Mismatch => "mismatch",
            Self::Unsupported => "unsupported",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Diverged => "diverged",
        })
    }
}

/// The model that was measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelInfo {
    /// SHA-256 of the model's definition, in hexadecimal.
    pub hash: String,
    pub parameters: u64,
    /// Floating-point operations in one step of the task's mode and batch; zero if they are not known.
    pub flops_per_step: u64,
    /// Of every layer's inputs and outputs, as if each were moved once.
    pub bytes_per_step: Option<u64>,
    /// SHA-256 of the weights given with `--weights`; absent when they were drawn from the seed.
    pub weights_hash: Option<String>,
    /// `onnx` or `pytorch`, for a user's own model.
    pub format: Option<String>,
    /// Its outermost blocks and layers in inference, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
}

/// A box of the model's diagram.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Stage {
    pub name: String,
    pub kind: String,
    /// Of what it gives.
    pub shape: Vec<usize>,
    pub parameters: u64,
    /// The earlier stages that it reads, by place.
    pub inputs: Vec<usize>,
}

/// The samples that were used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DataInfo {
    /// Such as `cifar10` or `generated`.
    pub name: String,
    pub generated: bool,
    /// SHA-256 of the batches that the contender was checked on, and in `run` timed on.
    pub hash: String,
    /// The size and SHA-256 of the whole split that they came from; absent for generated data.
    pub samples: Option<u64>,
    pub dataset_hash: Option<String>,
    /// The same of the split that `train` scores on.
    pub test_samples: Option<u64>,
    pub test_hash: Option<String>,
    /// Sentences that count whatever was held out, left out or cut.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// A record's place among the contenders that were measured together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Lineup {
    /// Shared by the records of one comparison.
    pub id: String,
    /// The index in `--on`. Position 0 is the baseline.
    pub position: usize,
}

/// A file of generated code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}
