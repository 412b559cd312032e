//! Correct runs pass. These call the check alone, as timing would only add to the wait.

use std::path::PathBuf;

use fathomer_backends::{Backends, Host};
use fathomer_data::{Dataset, Split};
use fathomer_measure::Case;
use fathomer_measure::check::{Checker, REFERENCE};
use fathomer_model::{BATCH, Model};
use fathomer_results::{Check, Mode, Task};
use fathomer_tensor::Tensors;
use fathomer_zoo::{Choices, specimens};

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
        let mut checker = Checker::with_cache(&case, &reference, None);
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

/// At the workload's own batch size, on real data if `FATHOMER_DATA` has it.
fn assert_workload_passes(name: &str) {
    let workload = fathomer_zoo::select(&[name]).unwrap()[0];
    let recipe = workload.recipe(&Choices::default()).unwrap();
    let data = std::env::var_os("FATHOMER_DATA").filter(|path| !path.is_empty());
    let dataset = match data.map(PathBuf::from) {
        Some(path) => Dataset::open(&recipe.source(), &path, Split::Train).unwrap(),
        None => Dataset::generated(&recipe.source(), 0),
    };
    let model = recipe.model(dataset.facts()).unwrap();
    for seed in seeds() {
        let (batch, dims) = (workload.batch, recipe.dims(workload.batch));
        let batches: Vec<_> = dataset.shuffled(batch, seed).take(STEPS).collect();
        let task = Task { seed, batch, dims, ..Task::default() };
        for check in assert_passes(&task, &model, &batches) {
            assert_eq!(check.unchecked, [""; 0], "seed {seed}");
            let widest = check.tensors.iter().max_by(|a, b| a.tolerance.total_cmp(&b.tolerance));
            println!("{name}, seed {seed}: the widest tolerance is in {:?}", widest.unwrap());
        }
    }
}

#[test]
fn cifar_cnn() {
    assert_workload_passes("cifar-cnn");
}

#[test]
fn imdb_gru() {
    assert_workload_passes("imdb-gru");
}

#[test]
fn autoenc() {
    assert_workload_passes("autoenc");
}

#[test]
fn memnet() {
    assert_workload_passes("memnet");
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
