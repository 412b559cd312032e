//! The engine against a naive interpreter in f64, and the interpreter's gradients against finite
//! differences. That the layers mean what PyTorch means is tested against PyTorch.

mod behaviour;
mod budgets;
mod cheap;
mod interpreter;
mod optimisations;
mod random_models;
mod teams;

use std::collections::BTreeMap;

use fathomer_model::{Dims, Model, RandomKind, TRAIN};
use fathomer_tensor::{Tensor, Tensors};
use fathomer_zoo::specimens::{self, Specimen};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::compile::{Compiler, Economy};
use crate::graph::{Program, Sink};
use crate::lower::lower;
use crate::plan::{Plan, StateLayout};
use crate::{
    Budget, Engine, Isa, Method, Options, Passes, Purpose, Request, Tactic, Tactics, Team,
};
use interpreter::{Interpreter, Numbers};

const SEED: u64 = 11;

fn request(entry: &str, dims: &Dims, purpose: Purpose) -> Request {
    Request { entry: entry.to_owned(), dims: dims.clone(), purpose, supplied_draws: false }
}

fn options(isa: Isa, threads: usize, passes: Passes) -> Options {
    Options { isa, passes: Passes { tune: false, ..passes }, ..Options::untuned(threads, SEED) }
}

fn usual() -> Options {
    Options::untuned(2, SEED)
}

fn specimen(name: &str) -> Specimen {
    specimens::all().unwrap().into_iter().find(|specimen| specimen.model.name == name).unwrap()
}

fn compiling<T>(model: &Model, options: &Options, work: impl FnOnce(Compiler<'_>) -> T) -> T {
    let (layout, tactics) = (&StateLayout::new(model, options), &Tactics::new());
    work(Compiler { model, options, layout, tactics })
}

fn plan(model: &Model, request: &Request, options: &Options) -> Plan {
    compiling(model, options, |compiler| compiler.plan(request).unwrap())
}

/// Any method that each problem allows, with sizes that the tuner would never try.
fn any_tactics(plan: &Plan, rng: &mut ChaCha8Rng) -> Tactics {
    let any = |problem: &crate::plan::Problem| {
        let method = problem.candidates[rng.random_range(0..problem.candidates.len())].method;
        let [tile, depth, sums] = [60, 40, 5].map(|most| rng.random_range(0..most));
        (problem.key.clone(), Tactic { method, tile, depth, sums, packs: rng.random() })
    };
    plan.problems.iter().map(any).collect()
}

fn engine(model: &Model, options: Options) -> Engine {
    let mut engine = Engine::new(model.clone(), options).unwrap();
    engine.load(&model.initial_weights(SEED)).unwrap();
    engine
}

/// A model's state in f64, and calls on it through the interpreter.
struct Reference<'a> {
    model: &'a Model,
    state: Vec<Numbers>,
    calls: u64,
}

impl<'a> Reference<'a> {
    fn new(model: &'a Model) -> Self {
        let weights = model.initial_weights(SEED);
        let state = model.state.iter().map(|state| match weights.get(&state.name) {
            Some(weight) => weight.to_f64(),
            None => vec![0.0; state.elements()],
        });
        Self { model, state: state.collect(), calls: 0 }
    }

    fn results(&self, program: &Program, inputs: &Tensors) -> Vec<Numbers> {
        let Self { model, state, calls } = self;
        Interpreter { model, state, inputs, seed: SEED, call: *calls }.run(&program.graph, &[])
    }

    fn call(&mut self, program: &Program, inputs: &Tensors) -> BTreeMap<String, Numbers> {
        let mut outputs = BTreeMap::new();
        for (sink, result) in program.sinks.iter().zip(self.results(program, inputs)) {
            match sink {
                Sink::Output { name, .. } => drop(outputs.insert(name.clone(), result)),
                Sink::State(id) => self.state[id.0] = result,
                Sink::Others => {}
                &Sink::Rows(id, row) => {
                    let first =
                        row * self.model.state[id.0].shape.iter().skip(1).product::<usize>();
                    self.state[id.0][first..][..result.len()].copy_from_slice(&result);
                }
            }
        }
        self.calls += 1;
        outputs
    }
}

/// By the largest error against the largest element; `floor` allows for true values of zero.
#[track_caller]
fn assert_close(what: &str, found: &[f64], expected: &[f64], tolerance: f64, floor: f64) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(floor, |scale, x| x.abs().max(scale));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "{what}[{index}]: {found}, not {expected}"
        );
    }
}

/// Every output and the state after each of some calls, against the interpreter on the graph as it
/// was before any pass. Ways with three threads get random tactics.
fn assert_matches_interpreter(
    model: &Model,
    request: &Request,
    batches: &[Tensors],
    all: &[Options],
) {
    let program = lower(model, request, &Team::ALONE).unwrap();
    let mut reference = Reference::new(model);
    let expected: Vec<_> = batches.iter().map(|batch| reference.call(&program, batch)).collect();
    let mut rng = ChaCha8Rng::seed_from_u64(program.graph.nodes.len() as u64);
    for options in all {
        let mut engine = engine(model, options.clone());
        if options.threads == 3 {
            engine.tactics = any_tactics(&plan(model, request, options), &mut rng);
        }
        let what = format!("{} {request:?} {options:?} {:?}", model.name, engine.tactics);
        let compiled = engine.compile(request).unwrap();
        for (batch, expected) in batches.iter().zip(&expected) {
            engine.run(compiled, &[batch]).unwrap();
            let outputs = engine.outputs(compiled);
            assert!(outputs.keys().eq(expected.keys()), "{what}");
            for (name, output) in outputs {
                assert_close(
                    &format!("{what} {name}"),
                    &output.to_f64(),
                    &expected[&name],
                    1e-4,
                    0.02,
                );
            }
        }
        let weights = engine.weights().unwrap();
        for (state, expected) in
            model.state.iter().zip(&reference.state).filter(|pair| pair.0.is_weight())
        {
            assert_close(
                &format!("{what} {}", state.name),
                &weights[&state.name].to_f64(),
                expected,
                1e-4,
                0.02,
            );
        }
    }
}

/// Each instruction set, some passes, and none.
fn every_way() -> Vec<Options> {
    let all = Isa::available().into_iter().map(|isa| options(isa, 3, Passes::ALL));
    let some = [0, 1].map(|parity| {
        let mut passes = Passes::NONE;
        passes.switches().into_iter().skip(parity).step_by(2).for_each(|(_, on)| *on = true);
        options(Isa::best(), 2 - parity, passes)
    });
    [usual()]
        .into_iter()
        .chain(all)
        .chain(some)
        .chain([options(Isa::best(), 1, Passes::NONE)])
        .collect()
}

fn batches(specimen: &Specimen, count: u64) -> Vec<Tensors> {
    (0..count).map(|seed| specimen.batch(seed).unwrap()).collect()
}

#[test]
fn every_layer_matches_the_interpreter() {
    for specimen in specimens::all().unwrap() {
        let steps = specimen.model.entries.iter().map(|entry| (&*entry.name, Purpose::Step));
        for (entry, purpose) in steps.chain([(TRAIN, Purpose::Inspect { layers: true })]) {
            let request = request(entry, &specimen.dims, purpose);
            assert_matches_interpreter(
                &specimen.model,
                &request,
                &batches(&specimen, 4),
                &every_way(),
            );
        }
    }
}

fn supplied_draws(specimen: &Specimen, rng: &mut ChaCha8Rng) -> Tensors {
    let layers = specimen.model.random_layers(specimen.model.entry(TRAIN).unwrap());
    let draw = |(index, layer): (usize, fathomer_model::RandomLayer)| {
        let shape = layer.draw.bind(&specimen.dims).unwrap();
        let elements = 0..shape.iter().product();
        let tensor = match layer.kind {
            RandomKind::Normal => Tensor::f32(shape, elements.map(|_| rng.random()).collect()),
            RandomKind::Dropout { .. } => {
                Tensor::bool(shape, elements.map(|_| rng.random()).collect())
            }
            RandomKind::Survival { .. } => Tensor::bool(shape, vec![index % 2 == 0]),
        };
        (layer.path, tensor)
    };
    layers.into_iter().enumerate().map(draw).collect()
}

#[test]
fn every_gradient_matches_finite_differences() {
    const STEP: f64 = 1e-6;
    let mut rng = ChaCha8Rng::seed_from_u64(SEED);
    for specimen in specimens::all().unwrap() {
        let model = &specimen.model;
        let mut inputs = specimen.batch(0).unwrap();
        inputs.extend(supplied_draws(&specimen, &mut rng));
        let inspect = request(TRAIN, &specimen.dims, Purpose::Inspect { layers: false });
        let program =
            lower(model, &Request { supplied_draws: true, ..inspect }, &Team::ALONE).unwrap();
        let gradients = Reference::new(model).call(&program, &inputs);

        let trained = model.trained(model.entry(TRAIN).unwrap());
        // A detached path changes the loss yet has no gradient, so what feeds one is left out.
        let detached = |name: &str| model.name == "groups" && name.starts_with("body.");
        for id in trained.into_iter().filter(|id| !detached(&model.state[id.0].name)) {
            let state = &model.state[id.0];
            let gradient = &gradients[&format!("gradient/{}", state.name)];
            for _ in 0..3 {
                let mut direction: Numbers =
                    gradient.iter().map(|_| rng.random_range(-1.0..1.0)).collect();
                // Nor do lookups of the padding row.
                if let Some(row) = state.zero_row {
                    direction[row * state.shape[1]..][..state.shape[1]].fill(0.0);
                }
                let loss = |step: f64| {
                    let mut moved = Reference::new(model);
                    moved.state[id.0].iter_mut().zip(&direction).for_each(|(w, d)| *w += step * d);
                    moved.call(&program, &inputs)["loss"][0]
                };
                let measured = (loss(STEP) - loss(-STEP)) / (2.0 * STEP);
                let derived = gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
                assert_close(
                    &format!("{} {}", model.name, state.name),
                    &[derived],
                    &[measured],
                    1e-5,
                    1e-2,
                );
            }
        }
    }
}
