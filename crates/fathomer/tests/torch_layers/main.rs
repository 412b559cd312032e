//! PyTorch as outside truth for the engine, and the engine as outside truth for the exports.

#[path = "../../../rosetta/tests/awkward/mod.rs"]
mod awkward;
mod exports;
mod trial;
#[path = "../../../rosetta/tests/variants/mod.rs"]
mod variants;

use std::path::PathBuf;

use fathomer_backends::{Backends, Contender, Host, Limits, Worker};
use fathomer_model::{BATCH, Dims, INFER, TRAIN};
use fathomer_tensor::Tensors;
use fathomer_zoo::specimens::{self, Specimen};
use trial::Trial;

/// Of a tensor's largest magnitude. Both sides round in f32, in different orders.
const RELATIVE: f64 = 2e-5;
/// For tensors that are zero but for rounding, such as a bias's gradient before a batch norm.
const ABSOLUTE: f64 = 2e-6;

fn python() -> PathBuf {
    std::env::var_os("FATHOMER_PYTHON")
        .expect("set FATHOMER_PYTHON to a Python with PyTorch")
        .into()
}

/// It holds the files of its workers, so it must outlive them.
fn contender(name: &str) -> Contender {
    let fathomer = env!("CARGO_BIN_EXE_fathomer").into();
    let backends = Backends::on(Host { fathomer, python: Some(python()), ..Host::current() });
    backends.resolve(name).unwrap()
}

fn start(contender: &Contender) -> Worker {
    Worker::start(contender, Limits { threads: trial::threads(), timeout: None }).unwrap()
}

fn specimens() -> Vec<Specimen> {
    let mut all = specimens::all().unwrap();
    let dims = all[0].dims.clone();
    all.extend(awkward::all().into_iter().map(|model| Specimen { model, dims: dims.clone() }));
    all
}

fn differences(expected: &Tensors, actual: &Tensors) -> Vec<String> {
    let extra = actual.keys().filter(|name| !expected.contains_key(*name));
    let mut found: Vec<String> = extra.map(|name| format!("{name} is only PyTorch's")).collect();
    for (name, expected) in expected {
        let Some(actual) = actual.get(name).filter(|actual| actual.shape() == expected.shape())
        else {
            found.push(format!("{name} is missing or misshapen"));
            continue;
        };
        let (expected, actual) = (expected.to_f64(), actual.to_f64());
        let allowed = ABSOLUTE + RELATIVE * expected.iter().fold(0.0, |a, b| b.abs().max(a));
        let mut pairs = expected.iter().zip(&actual);
        let is_near = |a: f64, b: f64| (a - b).abs() <= allowed;
        if let Some((a, b)) = pairs.find(|&(&a, &b)| !is_near(a, b)) {
            found.push(format!("{name} has {a} in the engine and {b} in PyTorch"));
        }
    }
    found
}

/// One PyTorch process serves them all, since its worker takes `load` more than once.
fn assert_agreement(specimens: &[Specimen], options: &[(&str, &str)]) {
    let contenders = ["native", "torch"].map(contender);
    let mut torch = start(&contenders[1]);
    let mut failures = Vec::new();
    for specimen in specimens {
        for entry in [TRAIN, INFER] {
            let trial = Trial::new(specimen, entry);
            let mut expected = trial.results(&mut start(&contenders[0]), &[]);
            let mut actual = trial.results(&mut torch, options);
            let mut native = start(&contenders[0]);
            trial.load(&mut native, &[]);
            expected.extend(trial.timed_losses(&mut native));
            actual.extend(trial.timed_losses(&mut torch));
            assert!(expected.len() >= 2, "{} gave nothing to compare", specimen.model.name);
            let place = |difference| format!("{:?}, {entry}: {difference}", specimen.model.name);
            failures.extend(differences(&expected, &actual).into_iter().map(place));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn only(names: &[&str]) -> Vec<Specimen> {
    let mut chosen = specimens();
    chosen.retain(|specimen| names.contains(&specimen.model.name.as_str()));
    assert_eq!(chosen.len(), names.len());
    chosen
}

#[test]
fn every_layer_agrees_with_the_engine() {
    assert_agreement(&specimens(), &[]);
}

#[test]
fn further_entry_points_agree_with_the_engine() {
    let sizes = [(BATCH, 3), ("source_length", 6), ("target_length", 4)];
    let dims = Dims::from(sizes.map(|(name, size)| (name.to_owned(), size)));
    let workloads = fathomer_zoo::select(&["seq2seq-small", "deepq-small"]).unwrap().into_iter();
    let workloads =
        workloads.flat_map(variants::of).map(|model| Specimen { model, dims: dims.clone() });
    let contenders = ["native", "torch"].map(contender);
    let mut torch = start(&contenders[1]);
    for specimen in only(&["decoder", "target-network", "tangled"]).into_iter().chain(workloads) {
        assert!(specimen.model.entries.len() > 2);
        let trial = Trial::new(&specimen, TRAIN);
        let found = differences(&trial.calls(&mut start(&contenders[0])), &trial.calls(&mut torch));
        assert!(found.is_empty(), "{}: {}", specimen.model.name, found.join("\n"));
    }
}

#[test]
fn compiled_steps_take_the_supplied_draws() {
    assert_agreement(
        &only(&["random", "masked-attention"]),
        &[("compile", "on"), ("layout", "channels_first")],
    );
}

#[test]
fn own_draws_are_named_by_layer_and_move_on() {
    let contender = contender("torch");
    let mut torch = start(&contender);
    for specimen in only(&["random", "stochastic-depth", "masked-attention"])
        .into_iter()
        .chain(specimens().pop())
    {
        for entry in [TRAIN, INFER] {
            let trial = Trial::new(&specimen, entry);
            trial.load(&mut torch, &[]);
            let passes: Vec<Tensors> = (0..24).map(|_| trial.draw(&mut torch)).collect();
            let layers = specimen.model.random_layers(specimen.model.entry(entry).unwrap());
            assert_eq!(passes[0].len(), layers.len());
            for layer in layers {
                let name = format!("draw/{}", layer.path);
                assert_eq!(passes[0][&name].shape(), layer.draw.bind(&specimen.dims).unwrap());
                // As bytes, since what could not be observed is NaN, which never equals itself.
                assert!(
                    passes.iter().any(|pass| pass[&name].bytes() != passes[0][&name].bytes()),
                    "{name}"
                );
            }
        }
    }
}
