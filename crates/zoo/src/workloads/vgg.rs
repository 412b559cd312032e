//! Simonyan and Zisserman's VGG-19, "Very Deep Convolutional Networks" (2014).

use fathomer_data::Source;
use fathomer_model::{Builder, Conv, Fan, Optimiser, Var, Weights};

use crate::Workload;
use crate::parts::{classify, images};

const DEPTHS: [usize; 5] = [2, 2, 4, 4, 4];

pub(crate) const WORKLOAD: Workload = Workload {
    name: "vgg",
    summary: "VGG-19 on ImageNet",
    suites: &["fathom"],
    batch: 8,
    knobs: &[],
    source: |_| Source::Images(images::IMAGENET),
    build: |b, recipe, data| {
        let x = network(b, images::input(b, recipe), [64, 128, 256, 512, 512], 4096);
        // The paper's rate is 0.01 for a batch of 256.
        classify(b, x.linear("fc3", data.classes), Optimiser::sgd(1e-3, 0.9).weight_decay(5e-4));
    },
    goal: images::imagenet_goal(None),
    pretrained: None,
    prepare: None,
};

pub(crate) const SMALL: Workload = Workload {
    name: "vgg-small",
    summary: "A narrow VGG-19 on CIFAR-10",
    suites: &["quick"],
    batch: 64,
    source: |_| Source::Images(images::SMALL),
    build: |b, recipe, data| {
        let x = network(b, images::input(b, recipe), [16, 32, 64, 64, 64], 256);
        classify(b, x.linear("fc3", data.classes), Optimiser::adam(5e-4));
    },
    goal: images::SMALL_GOAL,
    ..WORKLOAD
};

fn network<'b>(b: &'b Builder, mut x: Var<'b>, widths: [usize; 5], hidden: usize) -> Var<'b> {
    b.initialise(Weights::He(Fan::In));
    for (stage, (depth, width)) in DEPTHS.into_iter().zip(widths).enumerate() {
        let kind = if depth == DEPTHS[0] { "ShortStage" } else { "LongStage" };
        x = b.block(&format!("stages.{stage}"), kind, || {
            let conv = |x: Var<'b>, n| x.conv(&format!("conv{n}"), Conv::same(3, width)).relu();
            (1..=depth).fold(x, conv).max_pool(2)
        });
    }
    b.initialise(Weights::FanIn);
    let x = x.flatten().linear("fc1", hidden).relu().dropout("dropout1", 0.5);
    x.linear("fc2", hidden).relu().dropout("dropout2", 0.5)
}
