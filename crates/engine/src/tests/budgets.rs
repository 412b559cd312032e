//! A memory budget changes where tensors wait and how often they are made, and no result.

use fathomer_model::{BATCH, Builder, Conv, DType, INFER, Optimiser, Window, shape};

use super::*;
use crate::EngineError;
use crate::graph::Op;

pub fn within(bytes: usize) -> Options {
    Options { budget: Some(Budget { bytes, folder: std::env::temp_dir() }), ..usual() }
}

/// With supplied draws a plan need not fit, so a budget of nothing gives the most frugal one.
pub fn assert_matches_in_the_least_memory(
    specimen: &Specimen,
    request: &Request,
    batches: &[Tensors],
) {
    let (mut rng, mut batches) = (ChaCha8Rng::seed_from_u64(SEED), batches.to_vec());
    batches.iter_mut().for_each(|batch| batch.extend(supplied_draws(specimen, &mut rng)));
    let request = Request { supplied_draws: true, ..request.clone() };
    let state = specimen.model.state.iter().map(|state| 4 * state.elements()).sum::<usize>();
    assert_matches_interpreter(
        &specimen.model,
        &request,
        &batches,
        &[within(state), within(2 * state + 8), Options { threads: 3, ..within(state) }],
    );
}

#[test]
fn every_layer_matches_the_interpreter_in_the_least_memory() {
    for specimen in specimens::all().unwrap() {
        for entry in &specimen.model.entries {
            let request = request(&entry.name, &specimen.dims, Purpose::Step);
            assert_matches_in_the_least_memory(&specimen, &request, &batches(&specimen, 3));
        }
    }
}

/// Gives the bytes that the plan holds, the bytes copied, and the weights after two calls.
fn course(
    specimen: &Specimen,
    entry: &str,
    options: Options,
) -> Result<(usize, u64, Tensors), EngineError> {
    let mut engine = engine(&specimen.model, options);
    let compiled = engine.compile(&request(entry, &specimen.dims, Purpose::Step))?;
    batches(specimen, 2).iter().try_for_each(|batch| engine.run(compiled, &[batch]))?;
    let mut results = engine.weights()?;
    results.extend(engine.outputs(compiled));
    Ok((engine.bytes(compiled), engine.copying().bytes, results))
}

fn assert_same(found: &Tensors, expected: &Tensors) {
    for (name, expected) in expected {
        assert_close(name, &found[name].to_f64(), &expected.to_f64(), 1e-4, 0.02);
    }
}

#[test]
fn a_deep_model_trains_in_a_third_of_its_memory() {
    let b = Builder::new("deep");
    let mut x = b.input("x", DType::F32, shape![BATCH, 8, 16, 16]);
    for block in 0..24 {
        let conv = Conv { filters: 8, window: Window::new([3; 2], [1; 2], [1; 2]), bias: false };
        x = x + x.batch_norm(&format!("norm{block}")).tanh().conv(&format!("conv{block}"), conv);
    }
    b.train(&[], x.square().mean(&[0, 1, 2, 3]), Optimiser::sgd(0.01, 0.9));
    let specimen = Specimen { model: b.finish().unwrap(), dims: [(BATCH.to_owned(), 32)].into() };
    let (free, _, expected) = course(&specimen, TRAIN, usual()).unwrap();
    let (held, _, found) = course(&specimen, TRAIN, within(free / 3)).unwrap();
    assert!(held <= free / 3);
    assert_same(&found, &expected);

    let lowered =
        lower(&specimen.model, &request(TRAIN, &specimen.dims, Purpose::Step), &Team::ALONE)
            .unwrap();
    let economy = Economy { is_lean: true, kept: Some(0) };
    let frugal =
        compiling(&specimen.model, &usual(), |it| it.optimise(&lowered, economy, |_, _| {}));
    assert!(frugal.graph.nodes.iter().any(|node| node.op == Op::Spill(None)));
    let Err(EngineError::OverBudget(least)) = course(&specimen, TRAIN, within(free / 100)) else {
        panic!()
    };
    assert!(least < free / 3 && course(&specimen, TRAIN, within(least)).is_ok());
}

#[test]
fn weights_stream_through_a_budget_that_is_smaller_than_one_of_them() {
    let b = Builder::new("wide");
    let y = b.input("x", DType::F32, shape![BATCH, 1000]).linear("a", 1200).tanh().linear("b", 600);
    b.entry(INFER, &[("y", y)]);
    b.train(&[], y.square().mean(&[0, 1]), Optimiser::sgd(0.1, 0.9));
    let specimen = Specimen { model: b.finish().unwrap(), dims: [(BATCH.to_owned(), 4)].into() };
    let weights = 4 * (1200 * 1001 + 600 * 1201);
    let without_slots =
        course(&specimen, INFER, Options { trains: false, ..within(5 * weights / 2) });
    assert_eq!(without_slots.unwrap().1, 0);
    for entry in [INFER, TRAIN] {
        let (held, copied, found) = course(&specimen, entry, within(3_000_000)).unwrap();
        assert!(held <= 3_000_000 && copied >= 2 * 4 * 1200 * 1600, "{held} {copied}");
        assert_same(&found, &course(&specimen, entry, usual()).unwrap().2);
    }
}

#[test]
fn state_is_not_overwritten_while_it_is_being_spilled() {
    let b = Builder::new("swap");
    let init = fathomer_model::Init::FanIn { fan: 1 };
    b.entry(INFER, &[("big", b.parameter("big", &[1_000_000], init))]);
    let [left, right] = ["left", "right"].map(|name| b.parameter(name, &[100_000], init));
    b.assign("swap", &[(left, right), (right, left)]);
    let mut engine = engine(&b.finish().unwrap(), within(2_400_000));
    let before = engine.weights().unwrap();
    let compiled = engine.compile(&request("swap", &Dims::new(), Purpose::Step)).unwrap();
    (0..9).for_each(|_| engine.run(compiled, &[]).unwrap());
    let after = engine.weights().unwrap();
    assert!(
        engine.copying().bytes > 0
            && after["left"] == before["right"]
            && after["right"] == before["left"]
    );
}

#[test]
fn a_folder_that_cannot_be_used_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let budget = Some(Budget { bytes: 1 << 20, folder: file.path().to_owned() });
    let error = Engine::new(specimen("linear").model, Options { budget, ..usual() }).err().unwrap();
    assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
}
