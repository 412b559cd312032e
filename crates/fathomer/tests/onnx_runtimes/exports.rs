//! Our models as ONNX: sound by its checker, right on its runtimes, and the same once imported again.

use std::fs;

use fathomer_data::{Dataset, Shapes};
use fathomer_measure::Case;
use fathomer_measure::check::{Checker, REFERENCE};
use fathomer_model::{BATCH, Dims, INFER, Model};
use fathomer_onnx::{OnnxFile, Request, Storage, Variant, export};
use fathomer_results::{Mode, Task};
use fathomer_tensor::Tensors;
use fathomer_zoo::{Choices, DEFAULT_SUITE, WORKLOADS, Workload, specimens};

use crate::{backends, infer, python};

struct Sample {
    model: Model,
    dims: Dims,
    batches: Vec<Tensors>,
}

fn specimens() -> impl Iterator<Item = Sample> {
    specimens::all().unwrap().into_iter().map(|it| Sample {
        batches: (0..3).map(|seed| it.batch(seed).unwrap()).collect(),
        model: it.model,
        dims: it.dims,
    })
}

fn workloads(quick: bool) -> impl Iterator<Item = Sample> {
    let chosen =
        WORKLOADS.iter().filter(move |workload| workload.suites.contains(&DEFAULT_SUITE) == quick);
    chosen.map(|workload: &'static Workload| {
        let recipe = workload.recipe(&Choices::default()).unwrap();
        let dataset = Dataset::generated(&recipe.source(), 0);
        let batches =
            (0..3).map(|step| dataset.batch(2, Shapes::Fixed, 0, step).unwrap()).collect();
        Sample {
            model: recipe.model(dataset.facts()).unwrap(),
            dims: recipe.dims(2).into_iter().chain([(BATCH.to_owned(), 2)]).collect(),
            batches,
        }
    })
}

/// Goes on after a failure, so that one run shows them all.
fn assert_all(samples: impl Iterator<Item = Sample>, holds: impl Fn(&Sample)) {
    let fails = |sample: &Sample| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| holds(sample))).is_err()
    };
    assert_eq!(Vec::from_iter(samples.filter(fails).map(|sample| sample.model.name)), [""; 0]);
}

fn assert_passes(backend: &str, Sample { model, dims, batches }: &Sample) {
    let [reference, contender] = [REFERENCE, backend].map(|name| backends().resolve(name).unwrap());
    let task = Task {
        mode: Mode::Infer,
        batch: dims[BATCH],
        dims: dims.clone(),
        threads: 1,
        device: "cpu".into(),
        precision: "f32".into(),
        ..Task::default()
    };
    let case = Case::new(task, model.clone(), model.initial_weights(0), batches.clone()).unwrap();
    let check = Checker::with_cache(&case, &reference, None).unwrap().check(&contender);
    let check = check.unwrap_or_else(|fault| panic!("{}: {}", model.name, fault.message));
    assert_eq!((check.mismatch, check.tensors.is_empty()), (None, false), "{}", model.name);
}

fn assert_survives(Sample { model, dims, batches }: &Sample) {
    let (folder, weights, entry) =
        (tempfile::tempdir().unwrap(), model.initial_weights(0), model.entry(INFER).unwrap());
    let inferring =
        Vec::from_iter(model.entries.iter().filter(|it| !it.trains() && it.assignments.is_empty()));
    for entry in &inferring {
        fs::write(
            folder.path().join(format!("{}.onnx", entry.name)),
            export(model, entry, &weights, Storage::Inside, Variant::Plain).unwrap(),
        )
        .unwrap();
    }
    assert_eq!(
        python("onnxruntime", "checker.py", &[&folder.path()]).lines().count(),
        inferring.len()
    );
    let file = OnnxFile::open(&folder.path().join("infer.onnx")).unwrap();
    let shapes = &file.bind(Some(dims[BATCH]), dims, &batches[0]).unwrap().shapes;
    let imported = file
        .import(&Request { name: &model.name, shapes, steady: &Tensors::new(), trains: false })
        .unwrap();
    let expected = infer(model, &weights, &batches[0]).unwrap();
    let actual = infer(&imported.model, &imported.weights().unwrap(), &batches[0]).unwrap();
    assert_eq!(actual.len(), entry.outputs.len());
    for (name, expected) in expected {
        assert_eq!(actual[&name].shape(), expected.shape());
        let (expected, actual) = (expected.to_f64(), actual[&name].to_f64());
        let error: f64 = expected.iter().zip(&actual).map(|(a, b)| (a - b).powi(2)).sum();
        assert!(
            error <= 1e-10 * expected.iter().map(|it| it * it).sum::<f64>(),
            "{}: {name} is off by {}",
            model.name,
            error.sqrt()
        );
    }
}

#[test]
fn small_models_pass_on_onnx_runtime() {
    assert_all(specimens().chain(workloads(true)), |sample| assert_passes("onnxruntime", sample));
}

#[test]
fn small_models_survive_export_and_import() {
    assert_all(specimens().chain(workloads(true)), assert_survives);
}

#[test]
#[ignore = "needs OpenVINO"]
fn small_models_pass_on_openvino() {
    // OpenVINO 2026.5 cuts the bias of a response normalisation to an integer, which the check rightly finds.
    let samples = specimens().filter(|sample| sample.model.name != "norms").chain(workloads(true));
    assert_all(samples, |sample| assert_passes("openvino", sample));
}

/// The few draws of a small batch would not show a missing tail.
#[test]
#[ignore = "needs OpenVINO"]
fn openvinos_noise_is_normal() {
    let folder = tempfile::tempdir().unwrap();
    crate::fathomer(folder.path(), "check autoenc --mode infer --batch 128 --on openvino", 0);
}

#[test]
#[ignore = "needs OpenVINO, and takes minutes"]
fn large_models_pass_on_both_and_survive() {
    assert_all(workloads(false), |sample| {
        assert_passes("onnxruntime", sample);
        assert_passes("openvino", sample);
        assert_survives(sample);
    });
}
