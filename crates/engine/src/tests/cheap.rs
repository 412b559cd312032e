//! Integer and sparse products against the interpreter, which rounds and multiplies in floats.

use fathomer_model::{
    BATCH, Builder, Cheapening, DType, Dims, INFER, Init, Layer, Levels, Model, Optimiser, TRAIN,
    Type, Var, Window, Zeros, shape,
};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{assert_matches_interpreter, every_way, options, plan, request, usual};
use crate::operations::name_of;
use crate::{Isa, Options, Passes, Purpose};

fn ways() -> Vec<Options> {
    let plain = Isa::available().into_iter().filter(|isa| isa.has_vnni());
    [every_way(), plain.map(|isa| options(isa.without_vnni(), 2, Passes::ALL)).collect()].concat()
}

/// Holds the model to the interpreter, and gives the names of its plan's steps.
fn tried(model: &Model, entry: &str, batch: usize, rng: &mut ChaCha8Rng) -> Vec<String> {
    let dims = Dims::from([(BATCH.to_owned(), batch)]);
    let mut input = |(name, ty): (&str, &Type)| {
        let shape = ty.bind(&dims).unwrap();
        let values = (0..shape.iter().product()).map(|_: usize| rng.random_range(-1.0..1.0));
        (name.to_owned(), Tensor::f32(&shape[..], values.collect()))
    };
    let inputs: Tensors =
        model.inputs(model.entry(entry).unwrap()).into_iter().map(&mut input).collect();
    let purpose = if entry == TRAIN { Purpose::Inspect { layers: false } } else { Purpose::Step };
    let request = request(entry, &dims, purpose);
    assert_matches_interpreter(model, &request, &[inputs], &ways());
    plan(model, &request, &usual()).body.steps.iter().map(|step| name_of(model, step).0).collect()
}

/// A dense layer, or a convolution, of any sizes: its input, its weight's shape and its layer.
fn any_layer<'b>(
    b: &'b Builder,
    is_conv: bool,
    rng: &mut ChaCha8Rng,
) -> (Var<'b>, Vec<usize>, Layer) {
    let outputs = [1, 5, 16, 33, 70, 130][rng.random_range(0..6)];
    if !is_conv {
        let inputs = [2, 7, 64, 131, 450][rng.random_range(0..5)];
        let x = match rng.random() {
            true => b.input("x", DType::F32, shape![BATCH, inputs]),
            false => b.input("x", DType::F32, shape![inputs, BATCH]).permute(&[1, 0]),
        };
        return (x, vec![outputs, inputs], Layer::Linear);
    }
    let (channels, size) =
        ([1, 3, 8, 18][rng.random_range(0..4)], [(); 2].map(|()| rng.random_range(1..4)));
    let window = Window::new(
        size,
        [(); 2].map(|()| rng.random_range(1..3)),
        size.map(|size| rng.random_range(0..size)),
    );
    let window = if rng.random_bool(0.2) { Window::tiles(1) } else { window };
    let x = b.input("x", DType::F32, shape![BATCH, channels, 5, 6]);
    (x, vec![outputs, channels, window.size[0], window.size[1]], Layer::Conv2d(window))
}

#[test]
fn integer_products_give_what_rounded_floats_do() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for trial in 0..24 {
        let (b, is_conv) = (Builder::new("rounded"), trial % 2 == 1);
        let (x, shape, layer) = any_layer(&b, is_conv, rng);
        // Dividing by a power of two is exact, so no level depends on the precision.
        let (low, step) = [(0, 1.0 / 256.0), (-100, 1.0 / 128.0), (-255, 1.0 / 64.0)][trial % 3];
        let x = x.then(
            Layer::Quantise(Levels { low, high: low + 255, axis: 0 }),
            &[b.fill(step, Type::f32(Vec::new()))],
        );
        let powers =
            (b.range(shape[0], DType::F32) * 0.5).unary(fathomer_model::Unary::Sin).exceeds(0.0);
        let steps = powers.choose(b.fill(1.0 / 256.0, Type::f32(Vec::new())), 1.0 / 64.0);
        let weight = b.parameter("weight", &shape, Init::FanIn { fan: 1 });
        let y = x.then(layer, &[weight.then(Layer::Quantise(Levels::symmetric(8)), &[steps])]);
        let outputs = [("y", y.relu()), ("rounded", x)];
        b.entry(INFER, &outputs[..1 + trial / 12]);
        let batch = if is_conv { [1, 3, 9][trial % 3] } else { [1, 7, 110][trial / 2 % 3] };
        let names = tried(&b.finish().unwrap(), INFER, batch, rng);
        assert!(names.iter().any(|name| name.ends_with("_int8")), "{names:?}");
    }
}

#[test]
fn sparse_products_give_what_dense_ones_do() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for trial in 0..30 {
        let (b, is_conv) = (Builder::new("pruned"), trial % 5 > 2);
        let (x, shape, layer) = any_layer(&b, is_conv, rng);
        b.entry(
            INFER,
            &[("y", x.then(layer, &[b.parameter("weight", &shape, Init::FanIn { fan: 1 })]))],
        );
        let mut model = b.finish().unwrap();
        let height = Zeros::HEIGHTS[trial % 3].0;
        let batch =
            if is_conv { [1, 3][trial % 2] } else { [1, 2, 8, 21, 40, 75][rng.random_range(0..6)] };
        // With few rows it must be emptier to pay.
        let density = if is_conv {
            0.05
        } else if batch < 16 && height < 16 {
            0.035
        } else {
            0.15
        };
        model.state[0].zeros = Some(Zeros { height, density });
        let names = tried(&model, INFER, batch, rng);
        assert!(names.iter().any(|name| name.ends_with("_sparse")), "{names:?}");
    }
}

/// One dense layer whose input learns too, and whose output's gradient is the input `g`.
fn learner(width: usize, how: Cheapening) -> Model {
    let b = Builder::new("learner");
    let round = |x| match how {
        Cheapening::Rounded => Var::then(x, Layer::Quantise(Levels::symmetric(8)), &[]),
        Cheapening::Largest(_) => x,
    };
    let x = b.input("x", DType::F32, shape![BATCH, width])
        + b.parameter("shift", &[width], Init::Constant(0.0));
    let weight = b.parameter("weight", &[37, width], Init::FanIn { fan: 1 });
    let y = round(x).linear_with(round(weight)).then(Layer::CheapGradient(how), &[]);
    b.train(
        &[("y", y)],
        (y * b.input("g", DType::F32, shape![BATCH, 37])).sum(&[0, 1]),
        Optimiser::sgd(0.1, 0.0),
    );
    b.finish().unwrap()
}

#[test]
fn cheapened_gradients_take_cheap_products() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for (width, batch) in [(5, 3), (21, 40), (150, 9)] {
        for (how, name, products) in
            [(Cheapening::Largest(6), "matmul_sparse", 2), (Cheapening::Rounded, "matmul_int8", 3)]
        {
            let names = tried(&learner(width, how), TRAIN, batch, rng);
            assert_eq!(names.iter().filter(|it| *it == name).count(), products, "{names:?}");
        }
    }
}
