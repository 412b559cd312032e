//! He et al.'s ImageNet networks, "Deep Residual Learning for Image Recognition" (2015).

use fathomer_data::{Facts, Source};
use fathomer_model::{BATCH, Builder, DType, INFER, Optimiser, Reduction, Var, shape};

use crate::parts::images;
use crate::parts::resnet::{self, Block, Stages};
use crate::{Pretrained, Recipe, Workload};

const DEPTHS: [usize; 4] = [3, 4, 6, 3];

pub(crate) const RESIDUAL: Workload = Workload {
    name: "residual",
    summary: "ResNet-34 on ImageNet",
    suites: &["fathom"],
    batch: 16,
    knobs: &[],
    source: |_| Source::Images(images::IMAGENET),
    build: |b, recipe, data| build(b, recipe, data, Stages::usual(Block::Basic, &DEPTHS)),
    goal: images::imagenet_goal(None),
    pretrained: Some(Pretrained { repository: None, adapt: |weights| weights, head: Some("fc") }),
    prepare: None,
};

pub(crate) const RESNET50: Workload = Workload {
    name: "resnet50",
    summary: "ResNet-50 on ImageNet",
    suites: &["rosetta"],
    batch: 32,
    build: |b, recipe, data| build(b, recipe, data, Stages::usual(Block::Bottleneck, &DEPTHS)),
    goal: images::imagenet_goal(Some(0.93)),
    ..RESIDUAL
};

pub(crate) const RESNET152: Workload = Workload {
    name: "resnet152",
    summary: "ResNet-152 on ImageNet",
    suites: &["dawnbench"],
    build: |b, recipe, data| {
        build(b, recipe, data, Stages::usual(Block::Bottleneck, &[3, 8, 36, 3]))
    },
    ..RESNET50
};

pub(crate) const RESIDUAL_SMALL: Workload = Workload {
    name: "residual-small",
    summary: "A narrow ResNet-34 on CIFAR-10",
    suites: &["quick"],
    batch: 64,
    source: |_| Source::Images(images::SMALL),
    build: |b, recipe, data| {
        let x = resnet::stem(b, images::input(b, recipe), resnet::conv(3, 16));
        let x = Stages { width: 16, ..Stages::usual(Block::Basic, &DEPTHS) }.apply(b, x);
        learn(b, resnet::head(b, x, data.classes), 0.03);
    },
    goal: images::SMALL_GOAL,
    ..RESIDUAL
};

fn build(b: &Builder, recipe: &Recipe, data: Facts, stages: Stages<'_>) {
    // The paper's rate is 0.1 for a batch of 256.
    let rate = 0.1 * recipe.workload.batch as f64 / 256.0;
    learn(b, stages.network(b, images::input(b, recipe), data.classes), rate);
}

fn learn<'b>(b: &'b Builder, (features, logits): (Var<'b>, Var<'b>), rate: f64) {
    let outputs = [("logits", logits), ("features", features)];
    b.entry(INFER, &outputs);

    let labels = b.input("labels", DType::I64, shape![BATCH]);
    let optimiser = Optimiser::sgd(rate, 0.9).weight_decay(1e-4);
    b.train(&outputs, logits.cross_entropy(labels, Reduction::Mean), optimiser);
}
