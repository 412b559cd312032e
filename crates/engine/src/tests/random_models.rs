//! Seeded random models, large enough to be tiled and shared between threads.

use fathomer_model::{
    BATCH, Builder, Cell, Conv, DType, INFER, Init, LENGTH, Optimiser, Var, Window, shape,
};

use super::*;

fn sizes(x: Var<'_>) -> Vec<usize> {
    x.ty().shape.iter().map(|dim| dim.fixed().unwrap()).collect()
}

fn check(seeds: u64, build: impl for<'b> Fn(&'b Builder, &mut ChaCha8Rng) -> Var<'b>) {
    for seed in 0..seeds {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let b = Builder::new(&format!("seed {seed}"));
        let y = build(&b, &mut rng);
        let target = b.input("target", DType::F32, y.ty().shape);
        let loss = (y - target).square().mean(&Vec::from_iter(0..y.ty().rank()));
        b.entry(INFER, &[("y", y)]);
        b.train(&[("y", y)], loss, Optimiser::sgd(0.5, 0.9));
        let dims = Dims::from([
            (BATCH.to_owned(), rng.random_range(1..40)),
            (LENGTH.to_owned(), rng.random_range(5..9)),
        ]);
        let specimen = Specimen { model: b.finish().unwrap(), dims };
        let (model, batches) = (&specimen.model, batches(&specimen, 2));
        let inspect = request(TRAIN, &specimen.dims, Purpose::Inspect { layers: false });
        assert_matches_interpreter(model, &inspect, &batches[..1], &every_way()[..2]);
        let step = request(TRAIN, &specimen.dims, Purpose::Step);
        let mut alone = Passes::NONE;
        let mut switches = alone.switches();
        let chosen = rng.random_range(0..switches.len());
        *switches[chosen].1 = true;
        let ways = [every_way(), vec![options(Isa::best(), 2, alone)]].concat();
        assert_matches_interpreter(model, &step, &batches, &ways);

        let infer = request(INFER, &specimen.dims, Purpose::Step);
        assert_matches_interpreter(model, &infer, &batches[..1], &every_way()[..2]);
        budgets::assert_matches_in_the_least_memory(&specimen, &step, &batches);
        assert_each_pass_keeps_the_results(model, &step, &batches[0]);
        assert_each_pass_keeps_the_results(model, &infer, &batches[0]);
    }
}

/// Apart from planning and kernels, with all state in the slower tier and nothing kept.
fn assert_each_pass_keeps_the_results(model: &Model, request: &Request, batch: &Tensors) {
    let (lowered, budget) = (lower(model, request, &Team::ALONE).unwrap(), budgets::within(400));
    let mut before = Reference::new(model);
    let expected = before.call(&lowered, batch);
    for (options, kept) in [(usual(), None), (budget, Some(0))] {
        let economy = Economy { is_lean: kept.is_some(), kept };
        let check = |pass: &str, passed: &Program| {
            let (what, mut after) = (format!("{} {pass}", model.name), Reference::new(model));
            let found = after.call(passed, batch);
            let states = after.state.iter().zip(&before.state);
            for (found, expected) in found.values().zip(expected.values()).chain(states) {
                assert_close(&what, found, expected, 1e-9, 1e-3);
            }
        };
        // The interpreter is slow, so it sees only the graphs that a pass has changed.
        let mut last = None;
        compiling(model, &options, |compiler| {
            compiler.optimise(&lowered, economy, |pass, passed| {
                let text = passed.graph.text(model);
                if last.replace(text.clone()).is_some_and(|last| last != text) {
                    check(pass, passed);
                }
            })
        });
    }
}

/// A size that is often one, often small, and sometimes up to `most`.
fn size(rng: &mut ChaCha8Rng, most: usize) -> usize {
    let most = [1, most.min(9), most, most][rng.random_range(0..4)];
    rng.random_range(1..=most)
}

#[test]
fn matrix_products_of_any_shape() {
    check(10, |b, rng| {
        let x = b.input("x", DType::F32, shape![size(rng, 700), size(rng, 40)]);
        x.linear("fc1", size(rng, 200)).tanh().linear("fc2", size(rng, 80))
    });
}

#[test]
fn convolutions_and_pools_of_any_shape() {
    check(14, |b, rng| {
        let wide = rng.random_ratio(1, 6);
        let (images, rows, columns) =
            if wide { (1, 6, 150) } else { (size(rng, 4), 5 + size(rng, 20), 5 + size(rng, 20)) };
        let mut x = b.input("x", DType::F32, shape![images, size(rng, 4), rows, columns]);
        for (name, most) in [("conv1", 6), ("conv2", 70)] {
            let size_of = |axis: usize| sizes(x)[axis].min(3);
            let window = Window::new(
                [2, 3].map(|axis| rng.random_range(1..=size_of(axis))),
                [0; 2].map(|_| size(rng, 3)),
                [0; 2].map(|_| rng.random_range(0..3)),
            );
            x = x.conv(name, Conv { filters: size(rng, most), window, bias: rng.random() }).tanh();
        }
        x.max_pool_over(Window::new([2, 3], [size(rng, 3), size(rng, 3)], [1, 1]))
    });
}

/// Windows that Winograd's algorithm takes, or that are a matrix product, with normalisation between.
#[test]
fn normalised_convolutions_of_any_shape() {
    check(10, |b, rng| {
        let mut x = b.input(
            "x",
            DType::F32,
            shape![size(rng, 6), size(rng, 3), 6 + size(rng, 8), 6 + size(rng, 8)],
        );
        for (name, most) in [("first", 24), ("second", 36)] {
            let side = [1, 3, 3, 5][rng.random_range(0..4)].min(sizes(x)[2].min(sizes(x)[3]));
            let window = Window::new([side; 2], [1; 2], [0; 2].map(|_| rng.random_range(0..side)));
            x = x.conv(name, Conv { filters: size(rng, most), window, bias: false });
            x = x.batch_norm(&format!("{name}_norm")).tanh();
        }
        x
    });
}

#[test]
fn recurrent_layers_of_any_shape() {
    check(8, |b, rng| {
        let ids = b.input("ids", DType::I64, shape![BATCH, LENGTH]);
        let lengths = rng.random::<bool>().then(|| b.input("lengths", DType::I64, shape![BATCH]));
        let (x, _) = ids.embed("embedding", [4 + size(rng, 900), size(rng, 20)], None);
        let cell = if rng.random() { Cell::Gru } else { Cell::Lstm };
        let (all, last) = x.recurrent("rnn", cell, size(rng, 30), rng.random(), lengths);
        if rng.random() { all } else { last }
    });
}

#[test]
fn sums_of_embeddings_of_any_shape() {
    check(12, |b, rng| {
        let (count, width) = (size(rng, 9), size(rng, 40));
        let ids = b.input("ids", DType::I64, shape![BATCH, LENGTH, count]);
        let (rows, _) = ids.embed("embedding", [4 + size(rng, 90), width], None);
        let shapes = [vec![count, width], vec![count, 1], vec![width], vec![]];
        match &shapes[rng.random_range(0..4)][..] {
            [] => rows.sum(&[2]),
            shape => {
                (b.parameter("weights", shape, Init::Normal { deviation: 1.0 }) * rows).sum(&[2])
            }
        }
    });
}

/// Views, broadcasts and reductions in any order, with values used more than once: where layouts,
/// fusion and the reuse of memory can go wrong.
#[test]
fn tangles_of_small_operations() {
    check(100, |b, rng| {
        let most = if rng.random_ratio(1, 10) { 30 } else { 6 };
        let shape = [0; 3].map(|_| size(rng, most));
        let mut x = b.parameter("start", &shape, Init::Normal { deviation: 1.0 });
        let mut earlier = vec![x];
        for step in 0..12 {
            let (shape, axis) = (sizes(x), rng.random_range(0..3));
            let alike: Vec<Var<'_>> =
                earlier.iter().copied().filter(|&other| sizes(other) == shape).collect();
            let other = alike[rng.random_range(0..alike.len())];
            x = match rng.random_range(0..11) {
                0 => x.permute(&[[1, 0, 2], [2, 0, 1], [0, 2, 1]][axis]),
                1 => x.reshape(shape![shape[2], shape[0], shape[1]]),
                2 => x.slice(axis, rng.random_range(0..shape[axis])..shape[axis]),
                3 if shape[axis] < most => x.concat(&[other], axis),
                4 => x - other.mean(&[axis]).unsqueeze(axis),
                5 => x * other.mean(&[0, 2]).unsqueeze(1).sigmoid(),
                6 => x.softmax(axis) + other,
                7 => x.matmul(other.permute(&[0, 2, 1])).tanh(),
                8 => x.stochastic_depth(&format!("skip{step}"), 0.6, || (x * other).tanh()).tanh(),
                9 => x.dropout(&format!("dropout{step}"), 0.2),
                _ => {
                    (x * other).tanh()
                        + b.parameter(
                            &format!("bias{step}"),
                            &shape[axis..],
                            Init::FanIn { fan: 1 },
                        )
                }
            };
            earlier.push(x);
        }
        x
    });
}
