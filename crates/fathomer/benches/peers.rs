//! How does `native` do against the fastest of its peers? On two threads, one screening round finds
//! each task's batch and best peer, and `fathomer run` then compares the pair.
//!
//! `cargo bench -p fathomer --bench peers -- [--results DIR] [--mode MODE] [--screen] [WHAT…]`
//!
//! It needs `torch`, `jax`, `onnxruntime` and `openvino`, and takes over an hour. Screenings are kept
//! in DIR, so that it can be stopped and repeated; `--screen` does no more. Delete them after changing
//! the machine or a peer, and the tuner's cache after changing a kernel.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use fathomer_backends::protocol::Time;
use fathomer_backends::{Backends, Fault, Worker};
use fathomer_measure::{Case, Event, Options, Subject};
use fathomer_model::BATCH;
use fathomer_results::{Mode, Task};
use fathomer_zoo::{Choices, Workload};
use serde::{Deserialize, Serialize};
use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WORKLOADS: [&str; 4] = ["fathom", "rosetta", "resnet56", "distilbert"];
const THREADS: usize = 2;
/// The batch is halved until eager PyTorch's step is shorter.
const LONGEST_STEP_SECONDS: f64 = 2.0;
const EAGER: &str = "torch";
const TRAINERS: [&str; 4] = [EAGER, "torch:layout=channels_first", "torch:compile=on", "jax"];
const RUNTIMES: [&str; 2] = ["onnxruntime", "openvino"];
const TURNS: usize = 3;
const TURN: Time = Time { min_seconds: 0.15, min_steps: 1, max_steps: 10_000 };

#[derive(Serialize, Deserialize)]
struct Screening {
    batch: usize,
    /// The fastest first.
    peers: Vec<Peer>,
}

#[derive(Serialize, Deserialize)]
struct Peer {
    name: String,
    step_seconds: f64,
    peak_memory_bytes: u64,
}

struct Pair {
    peer: String,
    /// With its interval.
    speedup: [f64; 3],
    /// The peer's, then ours.
    step_ms: [f64; 2],
    peak_memory_bytes: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// A worker that has taken its first step, and is suspended.
fn warm(case: &Case, name: &str) -> Result<Worker> {
    let mut worker = case.start(&Backends::discover().resolve(name)?)?.worker;
    worker.time(Time::exactly(1))?;
    worker.suspend()?;
    Ok(worker)
}

/// Its median step, and its peak memory.
fn turn(worker: &mut Worker) -> std::result::Result<(f64, u64), Fault> {
    worker.resume()?;
    let timed = worker.time(TURN)?;
    worker.suspend()?;
    Ok((median(timed.step_seconds), timed.peak_memory_bytes))
}

fn screen(workload: &'static Workload, mode: Mode) -> Result<Screening> {
    let recipe = workload.recipe(&Choices::default())?;
    let mut dims = recipe.dims(workload.batch);
    dims.remove(BATCH);
    let subject = Subject::timed(recipe, &Options::default(), &mut |_: Event<'_>| {})?;
    let mut task = Task {
        workload: workload.name.to_owned(),
        batch: workload.batch,
        threads: THREADS,
        precision: "f32".to_owned(),
        device: "cpu".to_owned(),
        mode,
        dims,
        ..Task::default()
    };
    let (case, eager) = loop {
        let case = subject.case(&task, None)?;
        let mut eager = warm(&case, EAGER)?;
        let excess = turn(&mut eager)?.0 / LONGEST_STEP_SECONDS;
        if task.batch == 1 || excess < 1.0 {
            break (case, eager);
        }
        // Half the batch takes half the time at best, so no fewer halvings would do.
        task.batch = (task.batch >> (excess.log2() as u32).max(1)).max(1);
    };
    let mut workers = vec![(EAGER, eager, Vec::new())];
    for &name in TRAINERS[1..].iter().chain(RUNTIMES.iter().filter(|_| mode == Mode::Infer)) {
        workers.push((name, warm(&case, name)?, Vec::new()));
    }
    // Each is judged by its best turn, so that a slow spell of the machine hides no peer.
    let there_and_back = (0..workers.len()).chain((0..workers.len()).rev());
    for at in there_and_back.cycle().take(TURNS * workers.len()) {
        let (_, worker, turns) = &mut workers[at];
        turns.push(turn(worker)?);
    }
    let mut peers = Vec::from_iter(workers.iter().map(|(name, _, turns)| Peer {
        name: name.to_string(),
        step_seconds: turns.iter().map(|turn| turn.0).fold(f64::MAX, f64::min),
        peak_memory_bytes: turns[TURNS - 1].1,
    }));
    peers.sort_by(|a, b| a.step_seconds.total_cmp(&b.step_seconds));
    Ok(Screening { batch: task.batch, peers })
}

fn screening(workload: &'static Workload, mode: Mode, results: &Path) -> Result<Screening> {
    let path = results.join(format!("{}-{mode}.screening", workload.name));
    if !path.exists() {
        std::fs::write(&path, serde_json::to_vec(&screen(workload, mode)?)?)?;
    }
    let found: Screening = serde_json::from_slice(&std::fs::read(&path)?)?;
    let times = found.peers.iter().map(|it| format!("{} {:.2}", it.name, it.step_seconds * 1e3));
    eprintln!("{} {mode} {}: {} ms", workload.name, found.batch, Vec::from_iter(times).join(", "));
    Ok(found)
}

/// Against the fastest peer that passes the check.
fn compare(name: &str, mode: Mode, screening: &Screening, results: &Path) -> Result<Pair> {
    for Peer { name: peer, .. } in &screening.peers {
        let (batch, mut command) = (screening.batch, Command::new(env!("CARGO_BIN_EXE_fathomer")));
        let line = format!("run {name} --mode {mode} --batch {batch} --on {peer},native");
        command.args(line.split(' ')).args(["--threads", &THREADS.to_string(), "--json"]);
        let answer: Value =
            serde_json::from_slice(&command.arg("--results").arg(results).output()?.stdout)?;
        let [theirs, ours] = [0, 1].map(|at| &answer["records"][at]);
        if ours["status"] != "ok" {
            return Err(format!("{line}: {} {}", answer["error"], ours["reason"]).into());
        } else if theirs["status"] != "ok" {
            eprintln!("{line}: {peer} is {}: {}", theirs["status"], theirs["reason"]);
            continue;
        }
        let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
        return Ok(Pair {
            peer: peer.clone(),
            speedup: ["speedup", "low", "high"].map(|it| number(&answer["comparisons"][0][it])),
            step_ms: [theirs, ours].map(|record| number(&record["step_ms"])),
            peak_memory_bytes: number(&ours["peak_memory_bytes"]),
        });
    }
    Err(format!("no peer passes the check of {name}").into())
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

fn table(workloads: &[&'static Workload], mode: Mode, results: &Path) -> Result<()> {
    println!("\n| Workload | Batch | Best peer | Its step, ms | Ours | Speed-up | Memory |");
    let (mut speedups, mut shares) = (Vec::new(), Vec::new());
    for workload in workloads {
        let found = screening(workload, mode, results)?;
        let pair = compare(workload.name, mode, &found, results)?;
        let eager = found.peers.iter().find(|it| it.name == EAGER).ok_or("no eager PyTorch")?;
        let share = pair.peak_memory_bytes / eager.peak_memory_bytes as f64;
        let Pair { peer, speedup: [speedup, low, high], step_ms: [theirs, ours], .. } = pair;
        println!(
            "| `{}` | {} | `{peer}` | {theirs:.2} | {ours:.2} | {speedup:.2} ({low:.2}–{high:.2}) | {share:.2} |",
            workload.name, found.batch
        );
        speedups.push(speedup);
        shares.push(share);
    }
    let (mean, least) = (geometric_mean(&speedups), speedups.into_iter().fold(f64::MAX, f64::min));
    let memory = shares.iter().sum::<f64>() / shares.len() as f64;
    println!(
        "{mode}: geometric mean {mean:.2}, least {least:.2}; mean memory {memory:.2} of PyTorch's"
    );
    Ok(())
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, but without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut results = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let (mut modes, mut names, mut only_screens) = (vec![Mode::Train, Mode::Infer], vec![], false);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
        match argument.as_str() {
            "--results" => results = value()?.into(),
            "--mode" => modes = vec![serde_json::from_value(value()?.into())?],
            "--screen" => only_screens = true,
            "--bench" => {}
            _ => names.push(argument),
        }
    }
    let workloads = match names.is_empty() {
        true => fathomer_zoo::select(&WORKLOADS)?,
        false => fathomer_zoo::select(&names)?,
    };
    std::fs::create_dir_all(&results)?;
    modes.into_iter().try_for_each(|mode| match only_screens {
        true => workloads.iter().try_for_each(|it| screening(it, mode, &results).map(drop)),
        false => table(&workloads, mode, &results),
    })
}
