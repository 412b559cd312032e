//! Wang et al.'s ParaDnn (2019): families of models on random data, to sweep by `--set`.

use fathomer_data::{Facts, Metric, Random, Source};
use fathomer_model::{BATCH, Builder, Cell, DType, Fan, Method, Optimiser, Weights, shape};

use crate::parts::classify;
use crate::parts::resnet::{Block, Stages};
use crate::{Goal, Knob, Length, Recipe, Workload};

pub(crate) const FC: Workload = Workload {
    name: "fc",
    summary: "Dense networks of any size",
    suites: &["paradnn"],
    batch: 256,
    knobs: &[
        Knob::number("depth", "hidden layers", 4, 1..=128),
        Knob::number("width", "units of a layer", 1024, 1..=16_384),
        Knob::number("input", "features of a sample", 2000, 1..=100_000),
        Knob::number("classes", "outputs", 200, 2..=100_000),
    ],
    source: |recipe| {
        Source::Random(Random::Features {
            width: recipe.number("input"),
            classes: recipe.number("classes"),
        })
    },
    build: dense,
    goal: Goal::new(Metric::Top1, None, Length::Epochs(10.0), 10),
    pretrained: None,
    prepare: None,
};

pub(crate) const CNN: Workload = Workload {
    name: "cnn",
    summary: "Residual networks of any size",
    batch: 64,
    knobs: &[
        Knob::number("depth", "blocks in each of four stages", 1, 1..=32),
        Knob::number("width", "filters of the first stage", 32, 1..=512),
        Knob::number("input", "pixels of an image's side", 100, 33..=1024),
        Knob::number("classes", "outputs", 500, 2..=100_000),
        Knob::word("cell", "the kind of block", &["basic", "bottleneck"]),
    ],
    source: |recipe| {
        Source::Random(Random::Images {
            side: recipe.number("input"),
            classes: recipe.number("classes"),
        })
    },
    build: convolutional,
    ..FC
};

pub(crate) const RNN: Workload = Workload {
    name: "rnn",
    summary: "Recurrent networks of any size",
    batch: 64,
    knobs: &[
        Knob::number("depth", "recurrent layers", 1, 1..=32),
        Knob::number("width", "units of a layer and of the embedding", 500, 1..=8192),
        Knob::number("input", "tokens of a sample", 50, 1..=10_000),
        Knob::number("classes", "distinct tokens, and outputs", 1024, 2..=100_000),
        Knob::word("cell", "the kind of layer", &["lstm", "gru", "rnn"]),
    ],
    source: |recipe| {
        Source::Random(Random::Tokens {
            length: recipe.number("input"),
            vocabulary: recipe.number("classes"),
        })
    },
    build: recurrent,
    ..FC
};

fn optimiser() -> Optimiser {
    Optimiser::new(Method::RmsProp { decay: 0.9, epsilon: 1.0, momentum: 0.9, centred: false }, 0.1)
}

fn dense(b: &Builder, recipe: &Recipe, data: Facts) {
    b.initialise(Weights::He(Fan::In));
    let mut x = b.input("features", DType::F32, shape![BATCH, recipe.number("input")]);
    for index in 0..recipe.number("depth") {
        x = b.block(&format!("layers.{index}"), "Layer", || {
            x.linear("fc", recipe.number("width")).relu()
        });
    }
    b.initialise(Weights::FanIn);
    classify(b, x.linear("fc", data.classes), optimiser());
}

fn convolutional(b: &Builder, recipe: &Recipe, data: Facts) {
    let side = recipe.number("input");
    let images = b.input("images", DType::F32, shape![BATCH, 3, side, side]);
    let block = if recipe.text("cell") == "basic" { Block::Basic } else { Block::Bottleneck };
    let depths = &[recipe.number("depth"); 4];
    let stages = Stages { block, depths, width: recipe.number("width"), stochastic: false };
    classify(b, stages.network(b, images, data.classes).1, optimiser());
}

fn recurrent(b: &Builder, recipe: &Recipe, data: Facts) {
    let cell = match recipe.text("cell") {
        "lstm" => Cell::Lstm,
        "gru" => Cell::Gru,
        _ => Cell::Tanh,
    };
    let (depth, width) = (recipe.number("depth"), recipe.number("width"));
    let tokens = b.input("tokens", DType::I64, shape![BATCH, recipe.number("input")]);
    let (mut x, _) = tokens.embed("embedding", [data.vocabulary, width], None);
    for index in 1..depth {
        x = b.block(&format!("layers.{}", index - 1), "Layer", || {
            x.recurrent("rnn", cell, width, false, None).0
        });
    }
    let (_, last) = x.recurrent("rnn", cell, width, false, None);
    classify(b, last.linear("fc", data.classes), optimiser());
}
