//! DeepBench's sparse products, and its products and convolutions in 8 bits.

use fathomer_data::{Random, Source};
use fathomer_model::{Builder, Init, Layer, Levels, Type, Var, Zeros};

use super::{CONV, GEMM, MOST, finish, input, window};
use crate::{Knob, Workload};

/// Covers four deviations of the generated inputs.
const INPUT_STEP: f64 = 4.0 / 127.0;

pub(super) const SPARSE: Workload = Workload {
    name: "sparse",
    summary: "A product with a sparse matrix",
    knobs: &[
        Knob::number("m", "rows of the sparse A", 7680, 1..=MOST),
        Knob::number("n", "columns of B", 1500, 1..=MOST),
        Knob::number("k", "the shared size", 2560, 1..=MOST),
        Knob::number("sparsity", "per cent of A that is zero", 90, 0..=99),
        Knob::word("block", "rows of A that are zero together", &["1", "4", "16"]),
    ],
    source: |recipe| {
        Source::Random(Random::Values(["n", "k"].map(|key| recipe.number(key)).into()))
    },
    build: |b, recipe, _| {
        let zeros = Zeros {
            height: recipe.number("block"),
            density: 1.0 - recipe.number("sparsity") as f32 / 100.0,
        };
        finish(
            b,
            input(b, recipe).linear_with(b.sparse_parameter(
                "weight",
                ["m", "k"].map(|key| recipe.number(key)),
                zeros,
            )),
        );
    },
    ..GEMM
};

pub(super) const GEMM_INT8: Workload = Workload {
    name: "gemm-int8",
    summary: "A dense matrix product in 8 bits",
    knobs: GEMM.knobs.split_at(3).0,
    source: SPARSE.source,
    build: |b, recipe, _| {
        let shape = ["m", "k"].map(|key| recipe.number(key));
        finish(b, rounded(b, input(b, recipe), INPUT_STEP).linear_with(weight(b, &shape)));
    },
    ..GEMM
};

pub(super) const CONV_INT8: Workload = Workload {
    name: "conv-int8",
    summary: "A convolution in 8 bits",
    knobs: CONV.knobs.split_at(CONV.knobs.len() - 1).0,
    build: |b, recipe, _| {
        let window = window(recipe);
        let shape = [recipe.number("k"), recipe.number("c"), window.size[0], window.size[1]];
        let y = rounded(b, input(b, recipe), INPUT_STEP)
            .then(Layer::Conv2d(window), &[weight(b, &shape)]);
        // ONNX Runtime convolves in integers only if the result is rounded too.
        finish(b, rounded(b, y, INPUT_STEP));
    },
    ..CONV
};

fn rounded<'b>(b: &'b Builder, x: Var<'b>, step: f64) -> Var<'b> {
    x.then(
        Layer::Quantise(Levels { low: -128, high: 127, axis: 0 }),
        &[b.fill(step, Type::f32(Vec::new()))],
    )
}

fn weight<'b>(b: &'b Builder, shape: &[usize]) -> Var<'b> {
    let fan = shape[1..].iter().product();
    rounded(
        b,
        b.parameter("weight", shape, Init::FanIn { fan }),
        (fan as f64).sqrt().recip() / 127.0,
    )
}
