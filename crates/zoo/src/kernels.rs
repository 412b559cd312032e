//! DeepBench's problems, each as a model of one layer.

mod cheap;

use fathomer_data::{Metric, Random, Source};
use fathomer_model::{
    BATCH, Builder, Cell, Conv, DType, INFER, Init, Optimiser, Var, Window, shape,
};

use crate::{Choices, Goal, Knob, Length, Recipe, Workload};

const SIZES: &str = include_str!("deepbench.txt");
const MOST: usize = 1 << 20;

pub const KERNELS: &[Workload] =
    &[GEMM, CONV, RECURRENT, cheap::SPARSE, cheap::GEMM_INT8, cheap::CONV_INT8];
/// The kinds whose arithmetic is not that of the machine's f32 ceiling.
pub const CHEAP: &[Workload] = KERNELS.split_at(3).1;
pub const LISTS: [&str; 4] = ["short", "training", "server", "device"];

const GEMM: Workload = Workload {
    name: "gemm",
    summary: "A dense matrix product",
    suites: &[],
    batch: 1,
    knobs: &[
        Knob::number("m", "rows of A", 1760, 1..=MOST),
        Knob::number("n", "columns of B", 128, 1..=MOST),
        Knob::number("k", "the shared size", 1760, 1..=MOST),
        Knob::word("transposed", "which operand is", &["none", "a", "b"]),
    ],
    source: |recipe| {
        let [n, k] = ["n", "k"].map(|key| recipe.number(key));
        Source::Random(Random::Values(if recipe.text("transposed") == "b" {
            vec![k, n]
        } else {
            vec![n, k]
        }))
    },
    // DeepBench's matrices are column-major, so this row-major product is Cᵀ = BᵀAᵀ.
    build: |b, recipe, _| {
        let ([m, k], x) = (["m", "k"].map(|key| recipe.number(key)), input(b, recipe));
        let weight = |shape: [usize; 2]| b.parameter("weight", &shape, Init::FanIn { fan: k });
        let y = match recipe.text("transposed") {
            "a" => x.linear_with(weight([m, k])),
            "b" => x.permute(&[0, 2, 1]).linear_with(weight([k, m]).permute(&[1, 0])),
            _ => x.linear_with(weight([k, m]).permute(&[1, 0])),
        };
        finish(b, y);
    },
    goal: Goal::new(Metric::Top1, None, Length::Epochs(1.0), 1),
    pretrained: None,
    prepare: None,
};

const BACKWARD: Knob =
    Knob::word("input_gradient", "whether training finds it too", &["off", "on"]);

const CONV: Workload = Workload {
    name: "conv",
    summary: "A convolution",
    knobs: &[
        Knob::number("h", "rows of an image", 56, 1..=4096),
        Knob::number("w", "columns", 56, 1..=4096),
        Knob::number("c", "channels", 64, 1..=16_384),
        Knob::number("k", "filters", 64, 1..=16_384),
        Knob::number("filter_h", "rows of a filter", 3, 1..=64),
        Knob::number("filter_w", "columns", 3, 1..=64),
        Knob::number("pad_h", "rows of padding", 1, 0..=64),
        Knob::number("pad_w", "columns", 1, 0..=64),
        Knob::number("stride_h", "rows between positions", 1, 1..=64),
        Knob::number("stride_w", "columns", 1, 1..=64),
        BACKWARD,
    ],
    source: |recipe| {
        Source::Random(Random::Values(["c", "h", "w"].map(|key| recipe.number(key)).into()))
    },
    build: |b, recipe, _| {
        let conv = Conv { filters: recipe.number("k"), window: window(recipe), bias: false };
        finish(b, shifted(b, recipe).conv("conv", conv));
    },
    ..GEMM
};

const RECURRENT: Workload = Workload {
    name: "recurrent",
    summary: "A recurrent layer",
    knobs: &[
        Knob::number("hidden", "its width, and its input's", 512, 1..=16_384),
        Knob::number("steps", "the length of a sequence", 25, 1..=10_000),
        Knob::word("cell", "the kind of layer", &["lstm", "gru", "rnn"]),
        BACKWARD,
    ],
    source: |recipe| {
        Source::Random(Random::Values(["steps", "hidden"].map(|key| recipe.number(key)).into()))
    },
    build: |b, recipe, _| {
        let cell = match recipe.text("cell") {
            "lstm" => Cell::Lstm,
            "gru" => Cell::Gru,
            _ => Cell::Tanh,
        };
        finish(
            b,
            shifted(b, recipe).recurrent("rnn", cell, recipe.number("hidden"), false, None).0,
        );
    },
    ..GEMM
};

fn window(recipe: &Recipe) -> Window {
    let [size, padding, stride] = ["filter", "pad", "stride"]
        .map(|key| ["h", "w"].map(|axis| recipe.number(&format!("{key}_{axis}"))));
    Window::new(size, stride, padding)
}

fn input<'b>(b: &'b Builder, recipe: &Recipe) -> Var<'b> {
    let Source::Random(Random::Values(sizes)) = recipe.source() else {
        unreachable!("a kernel's source is of values")
    };
    b.input(
        "x",
        DType::F32,
        shape![BATCH].into_iter().chain(sizes.into_iter().map(Into::into)).collect(),
    )
}

/// A learnt shift makes the input's gradient needed.
fn shifted<'b>(b: &'b Builder, recipe: &Recipe) -> Var<'b> {
    let x = input(b, recipe);
    if recipe.text(BACKWARD.key) == "on" {
        x + b.parameter("shift", &[1], Init::Constant(0.0))
    } else {
        x
    }
}

fn finish(b: &Builder, y: Var<'_>) {
    b.entry(INFER, &[("y", y)]);
    let axes: Vec<_> = (0..y.ty().rank()).collect();
    b.train(&[], y.square().mean(&axes), Optimiser::sgd(1e-3, 0.0));
}

pub struct Problem {
    pub recipe: Recipe,
    pub batch: usize,
    /// DeepBench lists a product's gradients as products of their own.
    pub trains: bool,
}

/// Those of some of [`LISTS`].
pub fn problems(lists: &[impl AsRef<str>]) -> Vec<Problem> {
    let problem = |(line, suffix): (&str, &str)| {
        let [kind, list, batch, values @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let workload = KERNELS.iter().find(|kernel| kernel.name == format!("{kind}{suffix}"))?;
        (suffix.is_empty() || !list.ends_with("training")).then_some(())?;
        lists.iter().find(|wanted| list.starts_with(wanted.as_ref()))?;
        let trains = list.ends_with("training") && workload.name != GEMM.name;
        let values = values.iter().chain(trains.then_some(&"on"));
        let settings = workload
            .knobs
            .iter()
            .zip(values)
            .map(|(knob, &value)| (knob.key.to_owned(), value.to_owned()));
        let recipe =
            workload.recipe(&Choices { settings: settings.collect(), ..Choices::default() });
        Some(Problem {
            recipe: recipe.expect("the listed sizes are in range"),
            batch: batch.parse().ok()?,
            trains,
        })
    };
    // DeepBench asks for its problems of inference in 8 bits too.
    let all =
        ["", "-int8"].into_iter().flat_map(|suffix| SIZES.lines().map(move |line| (line, suffix)));
    all.filter_map(problem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// DeepBench's own counts, less its repeated convolutions.
    #[test]
    fn the_lists_are_whole() {
        for (list, counts) in [
            ("training", [160, 90, 53, 0, 0, 0]),
            ("server", [75, 103, 69, 24, 75, 103]),
            ("device", [13, 15, 3, 8, 13, 15]),
        ] {
            let all = problems(&[list]);
            let count = |kind: &Workload| {
                all.iter().filter(|it| it.recipe.workload.name == kind.name).count()
            };
            assert_eq!(Vec::from_iter(KERNELS.iter().map(count)), counts, "{list}");
        }
    }
}
