//! Each optimisation does what it says to a plan, and nothing when it is off.

use fathomer_model::{BATCH, Builder, Cell, Conv, DType, INFER, LENGTH, Optimiser, Window, shape};

use super::*;
use crate::plan::{Algorithm, Space, Work};

fn without(name: &str) -> Options {
    let mut options = usual();
    *options.passes.switches().into_iter().find(|switch| switch.0 == name).unwrap().1 = false;
    options
}

fn cnn() -> Specimen {
    let b = Builder::new("cnn");
    let conv = Conv { filters: 16, window: Window::new([3; 2], [1; 2], [1; 2]), bias: true };
    let x = b.input("x", DType::F32, shape![BATCH, 16, 16, 16]);
    let y = x.conv("a", conv).batch_norm("norm").tanh().conv("b", conv).tanh();
    b.entry(INFER, &[("y", y)]);
    b.train(&[], y.square().mean(&[0, 1, 2, 3]), Optimiser::sgd(0.1, 0.9));
    Specimen { model: b.finish().unwrap(), dims: [(BATCH.to_owned(), 16)].into() }
}

fn step(specimen: &Specimen, entry: &str, options: &Options) -> Plan {
    plan(&specimen.model, &request(entry, &specimen.dims, Purpose::Step), options)
}

#[test]
fn inference_folds_its_norms_and_packs_its_weights_once() {
    let count = |options: &Options, wanted: fn(&Work) -> usize| {
        step(&cnn(), INFER, options).body.steps.iter().map(|step| wanted(&step.work)).sum::<usize>()
    };
    let functions = |work: &Work| if let Work::Map(map) = work { map.functions.len() } else { 0 };
    let packs = |work: &Work| usize::from(matches!(work, Work::Pack(_)));
    // A bias and an activation for each convolution.
    assert_eq!([count(&usual(), functions), count(&usual(), packs)], [4, 0]);
    assert!(count(&without("fold"), functions) > 4 && count(&without("prepack"), packs) == 2);
}

#[test]
fn what_was_computed_once_follows_the_weights() {
    let specimen = cnn();
    let mut engine = engine(&specimen.model, usual());
    let [infer, train] = [INFER, TRAIN]
        .map(|entry| engine.compile(&request(entry, &specimen.dims, Purpose::Step)).unwrap());
    let batch = specimen.batch(0).unwrap();
    let output =
        |engine: &mut Engine| engine.run(infer, &[&batch]).map(|()| engine.outputs(infer)).unwrap();
    let first = output(&mut engine);
    engine.run(train, &[&batch]).unwrap();
    assert_ne!(output(&mut engine), first);
    engine.load(&specimen.model.initial_weights(SEED)).unwrap();
    assert_eq!(output(&mut engine), first);
    engine.restore(&specimen.model.initial_weights(SEED + 1)).unwrap();
    assert_ne!(output(&mut engine), first);
}

#[test]
fn a_chain_keeps_what_passes_along_it_in_scratch() {
    let [chained, apart] = [usual(), without("chain")].map(|options| step(&cnn(), INFER, &options));
    assert!(chained.body.kernels.len() <= 2 && apart.body.kernels.len() == apart.body.steps.len());
    assert!(chained.addresses.iter().any(|address| address.space == Space::Scratch));
    assert!(chained.arena_len < apart.arena_len);
    assert!(apart.text(&cnn().model).contains("not chained, as the option is off"));
}

#[test]
fn a_lone_samples_weight_gradient_is_never_whole_in_memory() {
    let b = Builder::new("wide");
    let x = b.input("x", DType::F32, shape![1, 4]).linear("a", 1024).tanh();
    let y = x.linear("b", 1024).tanh().linear("c", 4);
    b.train(&[], y.square().mean(&[0, 1]), Optimiser::sgd(0.1, 0.9));
    let specimen = Specimen { model: b.finish().unwrap(), dims: Dims::new() };
    assert!(step(&specimen, TRAIN, &usual()).arena_len < 1024 * 1024 / 4);
}

#[test]
fn summed_embeddings_are_not_stored_and_their_ids_are_still_checked() {
    let b = Builder::new("bags");
    let (rows, _) = b.input("ids", DType::I64, shape![2, 2]).embed("table", [5, 3], None);
    b.entry(INFER, &[("y", rows.sum(&[1]))]);
    let specimen = Specimen { model: b.finish().unwrap(), dims: Dims::new() };
    for (options, gathers) in [(usual(), false), (without("fuse"), true)] {
        let steps = step(&specimen, INFER, &options).body.steps;
        assert_eq!(steps.iter().any(|step| matches!(step.work, Work::Gather(_))), gathers);
    }
    let mut engine = engine(&specimen.model, usual());
    let compiled = engine.compile(&request(INFER, &specimen.dims, Purpose::Step)).unwrap();
    for id in [-1, 5] {
        let batch = Tensors::from([("ids".to_owned(), Tensor::i64([2, 2], vec![0, 4, id, 1]))]);
        let error = engine.run(compiled, &[&batch]).unwrap_err().to_string();
        assert!(error.contains(&format!("of {id} is outside the 5 rows")), "{error}");
    }
}

#[test]
fn independent_kernels_share_a_wave_only_on_persistent_threads() {
    let [persistent, apart] =
        [usual(), without("persistent")].map(|options| step(&cnn(), TRAIN, &options).body);
    assert!(persistent.waves.len() < persistent.kernels.len());
    assert_eq!(apart.waves.len(), apart.kernels.len());
}

#[test]
fn a_recurrent_layer_is_one_kernel_each_way() {
    let b = Builder::new("rnn");
    let x = b.input("x", DType::F32, shape![BATCH, LENGTH, 8]);
    let (_, last) = x.recurrent("rnn", Cell::Lstm, 32, false, None);
    b.train(&[], last.square().mean(&[0, 1]), Optimiser::sgd(0.1, 0.9));
    let dims = [(BATCH.to_owned(), 32), (LENGTH.to_owned(), 9)].into();
    let specimen = Specimen { model: b.finish().unwrap(), dims };
    for (options, expected) in [(usual(), 2), (without("loops"), 0)] {
        let kernels = step(&specimen, TRAIN, &options).body.kernels;
        assert_eq!(kernels.iter().filter(|kernel| kernel.whole_loop.is_some()).count(), expected);
    }
}

#[test]
fn a_convolutions_algorithm_can_be_named_or_ruled_out() {
    let uses_winograd = |options: Options| {
        step(&cnn(), INFER, &options).body.steps.iter().any(|step| {
            matches!(&step.work, Work::Correlate(conv) if matches!(conv.algorithm, Algorithm::Winograd(_)))
        })
    };
    let im2col = Options { conv: Some(Method::Im2col), ..usual() };
    assert_eq!([usual(), without("winograd"), im2col].map(uses_winograd), [true, false, false]);
}

#[test]
fn adam_leaves_a_weight_whose_gradient_is_truly_zero() {
    let b = Builder::new("sparse");
    let conv = Conv { filters: 16, window: Window::new([3; 2], [1; 2], [1; 2]), bias: false };
    let y = b.input("x", DType::F32, shape![4, 16, 8, 8]).conv("a", conv);
    // The loss sees only the top row, over which the filters' own top row lies on the padding.
    b.train(&[], y.slice(2, 0..1).square().sum(&[0, 1, 2, 3]), Optimiser::adam(0.01));
    let specimen = Specimen { model: b.finish().unwrap(), dims: Dims::new() };
    let mut engine = engine(&specimen.model, usual());
    let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
    let before = engine.weights().unwrap()["a.weight"].to_f64();
    engine.run(compiled, &[&specimen.batch(0).unwrap()]).unwrap();
    let after = engine.weights().unwrap()["a.weight"].to_f64();
    assert!(
        before.iter().zip(after).enumerate().all(|(at, (&old, new))| (old == new) == (at % 9 < 3))
    );
}

#[test]
fn tuned_tactics_give_the_same_bits_again_without_tuning() {
    let specimen = cnn();
    let course = |tactics: Tactics| {
        let mut engine = engine(&specimen.model, Options { passes: Passes::ALL, ..usual() });
        engine.tactics = tactics;
        engine.tune(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
        let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
        batches(&specimen, 3).iter().for_each(|batch| engine.run(compiled, &[batch]).unwrap());
        (engine.weights().unwrap(), engine.tactics_of(compiled), engine.tuning_time())
    };
    let (weights, tactics, time) = course(Tactics::new());
    assert!(tactics.len() == 3 && !time.is_zero(), "{tactics:?}");
    assert_eq!(course(tactics.clone()), (weights, tactics, std::time::Duration::ZERO));
}

#[test]
fn far_more_threads_than_cores_give_the_right_results() {
    for name in ["batch-norm", "gru", "attention"] {
        let specimen = specimen(name);
        let request = request(TRAIN, &specimen.dims, Purpose::Step);
        assert_matches_interpreter(
            &specimen.model,
            &request,
            &batches(&specimen, 2),
            &[Options::untuned(40, SEED)],
        );
    }
    let specimen = cnn();
    let [few, many] = [2, 40].map(|threads| {
        let mut engine = engine(&specimen.model, Options::untuned(threads, SEED));
        let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
        batches(&specimen, 3).iter().for_each(|batch| engine.run(compiled, &[batch]).unwrap());
        engine.weights().unwrap()["a.weight"].to_f64()
    });
    assert_close("weights", &many, &few, 1e-4, 0.02);
}
