use std::cell::Cell;
use std::path::Path;

use fathomer_backends::{Fault, FaultKind};
use fathomer_model::{BATCH, Dims, INFER, Optimiser, TRAIN};
use fathomer_results::{Check, Mismatch, TensorCheck};
use fathomer_tensor::{Tensor, Tensors};

use super::toy::{self, Bug, Edit, Toy};
use crate::check::cache::Cache;
use crate::check::exam::Exam;
use crate::check::paper::Paper;

struct Setup<'a> {
    optimiser: Optimiser,
    entry: &'a str,
    seed: u64,
    reference: Option<Bug>,
    cache: Option<&'a Path>,
    /// Counts the questions put to the reference.
    asked: Cell<usize>,
}

fn training() -> Setup<'static> {
    let optimiser = Optimiser::adam(1e-3);
    Setup { optimiser, entry: TRAIN, seed: 0, reference: None, cache: None, asked: Cell::new(0) }
}

impl Setup<'_> {
    fn check(&self, bug: Option<Bug>) -> Result<Check, Fault> {
        let model = &toy::model(self.optimiser.clone());
        let (entry, weights) =
            (model.entry(self.entry).unwrap(), &model.initial_weights(self.seed));
        let dims = &Dims::from([(BATCH.to_owned(), toy::ROWS)]);
        let paper = Paper { model, entry, dims, weights, seed: self.seed, rounding: 1e-6 };
        let reference = Toy::new(model, weights, entry.trains(), self.reference, &self.asked);
        let mut exam = Exam::new(paper, reference, Cache::new(self.cache, self.seed.to_string()));
        exam.sit(&mut Toy::new(model, weights, entry.trains(), bug, &Cell::new(0)))
    }

    #[track_caller]
    fn assert_caught(&self, bug: Bug, tensor: &str, place: &str, phrase: &str) {
        let check = self.check(Some(bug)).unwrap();
        assert!(!check.tensors.iter().all(TensorCheck::passed));
        let found = check.mismatch.unwrap_or_else(|| panic!("{bug:?} passed"));
        let Mismatch { detail, .. } = &found;
        assert_eq!((&*found.tensor, &*found.place), (tensor, place), "{detail}");
        assert!(detail.contains(phrase), "{detail}");
    }
}

fn edit(key: &'static str, change: fn(&mut Tensors, &str)) -> Bug {
    Bug::Edit(Edit { key, change })
}

fn spoil(answer: &mut Tensors, key: &str) {
    answer.get_mut(key).unwrap().as_f32_mut().unwrap()[0] = f32::NAN;
}

#[test]
fn correct_runs_pass_whatever_their_rounding() {
    let clipped = Optimiser::sgd(0.01, 0.9).clip_norm(2.0).weight_decay(5e-4);
    for seed in 0..6 {
        let optimiser = if seed % 2 == 0 { clipped.clone() } else { Optimiser::adam(1e-3) };
        for entry in [TRAIN, INFER] {
            let setup = Setup { seed, entry, optimiser: optimiser.clone(), ..training() };
            let check = setup.check(Some(Bug::OtherRounding)).unwrap();
            assert_eq!((check.mismatch, check.unchecked), (None, vec![]), "seed {seed}");
            assert!(check.tensors.iter().any(|tensor| tensor.error > 0.0));
        }
    }
}

#[test]
fn everything_is_compared() {
    let check = training().check(None).unwrap();
    let count = |kind| check.tensors.iter().filter(|tensor| tensor.kind == kind).count();
    let kinds =
        ["draws", "output", "loss", "gradient", "update", "stepped weight", "stepped output"];
    assert_eq!(kinds.map(count), [1, 1, 4, 4, 4, 4, 1]);
}

#[test]
fn a_flip_that_no_nudge_shows_is_no_mismatch() {
    let setup = training();
    let check = setup.check(Some(Bug::OneFlip)).unwrap();
    assert_eq!(check.mismatch, None);
    assert!(check.tensors.iter().all(TensorCheck::passed));
    assert!(setup.asked.get() > 3, "the flip was too small to need a second trial");
}

#[test]
fn a_scaled_gradient_is_caught_at_the_first_layer_that_it_reaches() {
    for (factor, phrase) in [(0.25, "0.250 times"), (1.01, "1.010 times")] {
        let bug = Bug::HiddenGradientTimes(factor);
        training().assert_caught(bug, "gradient/fc1.bias", "fc1", phrase);
    }
}

#[test]
fn a_forward_fault_is_traced_to_its_layer() {
    for entry in [TRAIN, INFER] {
        Setup { entry, ..training() }.assert_caught(
            Bug::InputsReversed,
            "output/y",
            "fc1",
            "`fc1`",
        );
    }
    training().assert_caught(Bug::LossIsMean, "loss", "loss", "0.021 times");
}

#[test]
fn dropout_in_the_wrong_mode_is_named() {
    training().assert_caught(Bug::NoDropout, "draw/dropout", "dropout", "left out");
    let inference = Setup { entry: INFER, ..training() };
    inference.assert_caught(Bug::DropoutAtInference, "draw/dropout", "dropout", "`infer`");
}

#[test]
fn each_part_of_an_optimiser_is_checked() {
    let sgd = || Optimiser::sgd(0.01, 0.9);
    for (optimiser, bug) in [
        (Optimiser::adam(1e-3), Bug::EpsilonInsideRoot),
        (sgd().clip_norm(1e4), Bug::NoClipping),
        (sgd().weight_decay(1e-4), Bug::NoWeightDecay),
    ] {
        let setup = Setup { optimiser, ..training() };
        setup.assert_caught(bug, "weight/fc2.bias", "optimiser", "`fc2.bias`");
    }
}

#[test]
fn a_fault_in_the_timed_code_alone_is_caught() {
    let sgd = Setup { optimiser: Optimiser::sgd(0.001, 0.0), ..training() };
    sgd.assert_caught(Bug::StepsKeepOldGradients, "loss/step 3", "timed step", "step 3");
    let inference = Setup { entry: INFER, ..training() };
    inference.assert_caught(Bug::StepsReuseFirstBatch, "output/y", "timed step", "`y`");
}

#[test]
fn a_missing_misshapen_or_spoilt_tensor_is_a_mismatch() {
    let remove = |answer: &mut Tensors, key: &str| drop(answer.remove(key));
    let flatten = |answer: &mut Tensors, key: &str| {
        let values = answer[key].as_f32().unwrap().to_vec();
        answer.insert(key.to_owned(), Tensor::f32([values.len()], values));
    };
    for (key, place) in [("gradient/fc1.weight", "fc1"), ("weight/fc1.weight", "optimiser")] {
        training().assert_caught(edit(key, remove), key, place, "is missing");
        training().assert_caught(edit(key, flatten), key, place, "is f32[384], not f32[64, 6]");
        training().assert_caught(edit(key, spoil), key, place, "is not finite");
    }
    training().assert_caught(edit("loss/step 3", remove), "loss/step 3", "timed step", "missing");
}

#[test]
fn a_result_that_is_not_finite_has_diverged() {
    for key in ["output/y", "loss", "loss/step 2"] {
        let fault = training().check(Some(edit(key, spoil))).unwrap_err();
        assert_eq!((fault.kind, &*fault.log_tail), (FaultKind::Diverged, "the toy's log"));
    }
}

#[test]
fn nothing_passes_against_a_broken_reference() {
    let bug = Some(edit("gradient/fc2.bias", spoil));
    let fault = Setup { reference: bug, ..training() }.check(bug).unwrap_err();
    assert_eq!(fault.kind, FaultKind::Failed);
    assert!(fault.message.contains("the reference failed: `gradient/fc2.bias` is not finite"));
}

#[test]
fn a_gradient_that_any_nudge_scrambles_is_reported_as_unchecked() {
    let scramble = |answer: &mut Tensors, key: &str| {
        let values = answer.get_mut(key).unwrap().as_f32_mut().unwrap();
        values.iter_mut().for_each(|value| *value = (*value * 1e9).sin());
    };
    let setup = Setup { reference: Some(edit("gradient/fc1.bias", scramble)), ..training() };
    let check = setup.check(None).unwrap();
    assert_eq!(check.mismatch, None);
    assert!(check.unchecked.contains(&"gradient fc1.bias".to_owned()), "{:?}", check.unchecked);
    assert!(check.unchecked.iter().all(|name| name.ends_with("fc1.bias")));
}

#[test]
fn calibration_is_cached_and_a_damaged_entry_is_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let run = |seed, cache: &Path| {
        let setup = Setup { seed, cache: Some(cache), ..training() };
        (setup.check(Some(Bug::HiddenGradientTimes(0.5))).unwrap(), setup.asked.get())
    };
    let cold = run(0, folder.path());
    assert_eq!(cold.1, 3 * (1 + 4), "three trials, each with four nudges");
    assert_eq!(run(0, folder.path()), (cold.0.clone(), 3));
    let entries = std::fs::read_dir(folder.path().join("calibrations")).unwrap();
    let entries: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    for damage in [|bytes: &mut Vec<u8>| bytes[47] ^= 0x10, |bytes: &mut Vec<u8>| bytes.truncate(9)]
    {
        for entry in &entries {
            let mut bytes = std::fs::read(entry).unwrap();
            damage(&mut bytes);
            std::fs::write(entry, bytes).unwrap();
        }
        assert_eq!(run(0, folder.path()), cold);
    }
    assert_eq!(run(1, folder.path()).1, cold.1);
    assert_eq!(run(0, &entries[0]), cold, "a file is in the cache folder's place");
}
