//! Correct runs pass. These call the check alone, as timing would only add to the wait.

use std::path::PathBuf;

use fathomer_backends::{Backends, Host};
use fathomer_data::{Dataset, Shapes, Split};
use fathomer_measure::Case;
use fathomer_measure::check::{Checker, REFERENCE};
use fathomer_model::{BATCH, Model};
use fathomer_results::{Check, Mode, Task};
use fathomer_tensor::Tensors;
use fathomer_zoo::{Choices, DEFAULT_SUITE, WORKLOADS, Workload, specimens};

const STEPS: usize = 3;

fn seeds() -> std::ops::Range<u64> {
    let count = std::env::var("FATHOMER_TEST_SEEDS").map_or(Ok(1), |count| count.parse());
    0..count.expect("FATHOMER_TEST_SEEDS is a number")
}

/// Checks PyTorch and the built-in engine, and returns PyTorch's checks: training, then inference.
fn assert_passes(task: &Task, model: &Model, batches: &[Tensors]) -> [Check; 2] {
    let fathomer = env!("CARGO_BIN_EXE_fathomer").into();
    let backends =
        Backends::on(Host { fathomer, python: Some(crate::python()), ..Host::current() });
    let [reference, torch, native] =
        [REFERENCE, "torch", "native"].map(|name| backends.resolve(name).unwrap());
    [Mode::Train, Mode::Infer].map(|mode| {
        let task = Task {
            mode,
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(2)),
            device: "cpu".to_owned(),
            precision: "f32".to_owned(),
            ..task.clone()
        };
        let label = format!("{} {mode}, seed {}", model.name, task.seed);
        let weights = model.initial_weights(task.seed);
        let case = Case::new(task, model.clone(), weights, batches.to_vec()).unwrap();
        let mut checker = Checker::with_cache(&case, &reference, None).unwrap();
        let [torch, native] = [&torch, &native].map(|contender| {
            let check =
                checker.check(contender).unwrap_or_else(|fault| panic!("{label}: {fault:?}"));
            assert_eq!(check.mismatch, None, "{label}, {}", contender.typed());
            check
        });
        assert_eq!((torch.self_checked, native.self_checked), (false, true));
        torch
    })
}

/// On real data if `FATHOMER_DATA` has it. Gives the names of what was too noisy to check.
fn assert_workload_passes(
    workload: &'static Workload,
    choices: &Choices,
    batch: usize,
) -> Vec<String> {
    let recipe = workload.recipe(choices).unwrap();
    let data = std::env::var_os("FATHOMER_DATA").filter(|path| !path.is_empty());
    let real = data
        .and_then(|path| Dataset::open(&recipe.source(), &PathBuf::from(path), Split::Train).ok());
    let dataset = real.unwrap_or_else(|| Dataset::generated(&recipe.source(), 0));
    let model = recipe.model(dataset.facts()).unwrap();
    let mut unchecked = Vec::new();
    for seed in seeds() {
        let step = |step| dataset.batch(batch, Shapes::Fixed, seed, step).unwrap();
        let batches: Vec<_> = (0..STEPS as u64).map(step).collect();
        let task = Task { seed, batch, dims: recipe.dims(batch), ..Task::default() };
        for check in assert_passes(&task, &model, &batches) {
            let widest = check.tensors.iter().max_by(|a, b| a.tolerance.total_cmp(&b.tolerance));
            let (name, data) = (workload.name, dataset.name());
            println!(
                "{name} on {data}, seed {seed}: the widest tolerance is in {:?}",
                widest.unwrap()
            );
            println!("    {} of {} unchecked", check.unchecked.len(), check.tensors.len());
            unchecked.extend(check.unchecked);
        }
    }
    unchecked
}

/// At the workload's own batch size.
fn assert_wholly_checked(name: &str) {
    let workload = fathomer_zoo::select(&[name]).unwrap()[0];
    assert_eq!(assert_workload_passes(workload, &Choices::default(), workload.batch), [""; 0]);
}

/// Goes on after a failure, so that one run shows them all.
fn assert_all_pass(cases: impl Iterator<Item = (&'static Workload, Choices)>, batch: usize) {
    let fails = |(workload, choices): &(&'static Workload, Choices)| {
        std::panic::catch_unwind(|| assert_workload_passes(workload, choices, batch)).is_err()
    };
    let failed: Vec<_> =
        cases.filter(fails).map(|(workload, choices)| (workload.name, choices.settings)).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

fn workloads(quick: bool) -> impl Iterator<Item = (&'static Workload, Choices)> {
    let chosen = move |workload: &&Workload| workload.suites.contains(&DEFAULT_SUITE) == quick;
    WORKLOADS.iter().filter(chosen).map(|workload| (workload, Choices::default()))
}

#[test]
fn cifar_cnn() {
    assert_wholly_checked("cifar-cnn");
}

#[test]
fn imdb_gru() {
    assert_wholly_checked("imdb-gru");
}

#[test]
fn autoenc() {
    assert_wholly_checked("autoenc");
}

#[test]
fn memnet() {
    assert_wholly_checked("memnet");
}

#[test]
fn every_quick_workload() {
    assert_all_pass(workloads(true), 8);
}

#[test]
#[ignore = "takes many minutes and several gigabytes"]
fn every_other_workload() {
    let variants = [
        ("resnet20", "stochastic_depth", "on"),
        ("resnet164", "stochastic_depth", "on"),
        ("cnn", "cell", "bottleneck"),
        ("rnn", "cell", "gru"),
        ("rnn", "cell", "rnn"),
    ];
    let variants = variants.map(|(name, key, value)| {
        let settings = [(key.to_owned(), value.to_owned())].into();
        (fathomer_zoo::select(&[name]).unwrap()[0], Choices { settings, ..Choices::default() })
    });
    assert_all_pass(workloads(false).chain(variants), 2);
}

#[test]
fn running_statistics_and_skipped_branches() {
    let all = specimens::all().unwrap();
    for name in ["batch-norm", "stochastic-depth"] {
        let specimen = all.iter().find(|s| s.model.name == name).unwrap();
        let batches: Vec<_> = (0..STEPS as u64).map(|seed| specimen.batch(seed).unwrap()).collect();
        for seed in seeds() {
            let (batch, dims) = (specimen.dims[BATCH], specimen.dims.clone());
            let task = Task { seed, batch, dims, ..Task::default() };
            let [training, _] = assert_passes(&task, &specimen.model, &batches);
            assert!(training.tensors.iter().any(|tensor| tensor.kind == "stepped buffer"));
        }
    }
}
