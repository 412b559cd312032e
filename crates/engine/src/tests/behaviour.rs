//! What the engine promises besides right numbers.

use fathomer_model::{BATCH, Builder, DType, shape};

use super::*;
use crate::EngineError;

#[test]
fn plans_are_cached_by_shape_and_share_one_state() {
    let mut specimen = specimen("gru");
    let mut engine = engine(&specimen.model, usual());
    let mut reference = Reference::new(&specimen.model);
    let mut plans = Vec::new();
    for rows in [3, 8, 3] {
        specimen.dims.insert(BATCH.to_owned(), rows);
        let (request, batch) =
            (request(TRAIN, &specimen.dims, Purpose::Step), specimen.batch(0).unwrap());
        let compiled = engine.compile(&request).unwrap();
        engine.run(compiled, &[&batch]).unwrap();
        let expected =
            reference.call(&lower(&specimen.model, &request, &Team::ALONE).unwrap(), &batch);
        assert_close(
            "loss",
            &engine.outputs(compiled)["loss"].to_f64(),
            &expected["loss"],
            1e-5,
            0.0,
        );
        plans.push(compiled);
    }
    assert!(plans[0] == plans[2] && plans[0] != plans[1]);
}

#[test]
fn learning_rates_are_inputs_and_frozen_parameters_stay() {
    let specimen = specimen("groups");
    let mut engine = engine(&specimen.model, usual());
    let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
    engine.set_learning_rate("head", 0.0).unwrap();
    let before = engine.weights().unwrap();
    engine.run(compiled, &[&specimen.batch(0).unwrap()]).unwrap();
    let changed: Vec<_> =
        engine.weights().unwrap().into_iter().filter(|(name, now)| before[name] != *now).collect();
    assert_eq!(
        changed.iter().map(|pair| &pair.0).collect::<Vec<_>>(),
        ["body.bias", "body.weight"]
    );
}

#[test]
fn assignments_all_see_the_old_state() {
    let b = Builder::new("swap");
    let [left, right] = ["left", "right"]
        .map(|name| b.parameter(name, &[5], fathomer_model::Init::FanIn { fan: 1 }));
    b.assign("swap", &[(left, right * 1.0), (right, left)]);
    let mut engine = engine(&b.finish().unwrap(), usual());
    let before = engine.weights().unwrap();
    let compiled = engine.compile(&request("swap", &Dims::new(), Purpose::Step)).unwrap();
    engine.run(compiled, &[]).unwrap();
    let after = engine.weights().unwrap();
    assert_eq!((&after["left"], &after["right"]), (&before["right"], &before["left"]));
}

#[test]
fn a_skipped_branch_is_not_computed() {
    // A lookup that must fail shows whether the branch ran.
    let b = Builder::new("skips");
    let ids = b.input("ids", DType::I64, shape![BATCH]);
    let x = b.parameter("x", &[1, 2], fathomer_model::Init::Constant(1.0));
    let y = x.stochastic_depth("skip", 0.5, || {
        ids.embed("table", [3, 2], None).0.sum(&[0]).unsqueeze(0)
    });
    b.train(&[], y.sum(&[0, 1]), fathomer_model::Optimiser::sgd(0.1, 0.0));
    let mut engine = engine(&b.finish().unwrap(), usual());
    let step = request(TRAIN, &Dims::from([(BATCH.to_owned(), 1)]), Purpose::Step);
    let compiled = engine.compile(&Request { supplied_draws: true, ..step }).unwrap();
    let mut run = |survives| {
        let inputs =
            [("ids", Tensor::i64([1], vec![3])), ("skip", Tensor::bool([], vec![survives]))];
        engine.run(compiled, &[&inputs.map(|(name, tensor)| (name.to_owned(), tensor)).into()])
    };
    assert_eq!(run(false), Ok(()));
    assert_eq!(
        run(true),
        Err(EngineError::OutOfRange { id: 3, rows: 3, place: "table".to_owned() })
    );
}

#[test]
fn draws_change_with_the_call_but_not_with_threads_or_instructions() {
    let specimen = specimen("random");
    let draws = |options| {
        let mut engine = engine(&specimen.model, options);
        let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Draw)).unwrap();
        [0; 2].map(|_| {
            engine.run(compiled, &[]).unwrap();
            engine.outputs(compiled)
        })
    };
    let [first, second] = draws(usual());
    assert!(first.len() == 3 && first.iter().all(|(name, draw)| second[name] != *draw));
    for options in every_way() {
        assert_eq!(draws(options), [first.clone(), second.clone()]);
    }
    assert_ne!(draws(Options { seed: SEED + 1, ..usual() })[0], first);
}

#[test]
fn bad_inputs_are_named() {
    let specimen = specimen("losses");
    let mut engine = engine(&specimen.model, usual());
    let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
    let batch = specimen.batch(0).unwrap();
    let mut error = |labels: Tensor| {
        engine
            .run(compiled, &[&Tensors::from([("labels".to_owned(), labels)]), &batch])
            .unwrap_err()
            .to_string()
    };
    assert!(
        error(Tensor::i64([3], vec![0, -1, 0])).contains("-1 is outside the 5 rows or classes")
    );
    assert!(error(Tensor::i64([3], vec![0, 1 << 32, 0])).contains("does not fit 32 bits"));
    assert!(error(Tensor::i64([2], vec![0, 0])).contains("`labels` is i64[2], but i64[3]"));
    assert!(matches!(engine.run(compiled, &[]), Err(EngineError::Missing(_))));

    let mut huge = request(TRAIN, &specimen.dims, Purpose::Step);
    huge.dims.insert(BATCH.to_owned(), 1 << 40);
    assert!(matches!(engine.compile(&huge), Err(EngineError::TooLarge(_))));
}

#[test]
fn a_nan_reaches_the_loss() {
    for name in ["linear", "max-pool", "attention", "gru"] {
        let specimen = specimen(name);
        let mut engine = engine(&specimen.model, usual());
        let compiled = engine.compile(&request(TRAIN, &specimen.dims, Purpose::Step)).unwrap();
        let mut batch = specimen.batch(0).unwrap();
        batch.get_mut("x").unwrap().as_f32_mut().unwrap()[1] = f32::NAN;
        engine.run(compiled, &[&batch]).unwrap();
        assert!(engine.outputs(compiled)["loss"].to_f64()[0].is_nan(), "{name}");
    }
}
