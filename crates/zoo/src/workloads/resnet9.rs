//! David Page's DAWNBench entry, from "How to Train Your ResNet" (2018).

use fathomer_data::{Augment, Crop, Facts, Flip, Images, Metric, Source};
use fathomer_model::{Builder, Optimiser, Var};

use crate::parts::{classify, images, resnet};
use crate::{Goal, Length, Recipe, Workload, schedule};

const AUGMENT: Augment = Augment { crop: Crop::Reflected(4), flip: Flip::Random, cutout: 8 };

pub(crate) const WORKLOAD: Workload = Workload {
    name: "resnet9",
    summary: "Nine-layer residual network on CIFAR-10",
    suites: &["dawnbench"],
    batch: 512,
    knobs: &[],
    source: |_| Source::Images(Images { augment: AUGMENT, ..images::CIFAR }),
    build,
    goal: Goal::new(Metric::Top1, Some(0.94), Length::Epochs(24.0), 24).scheduled(|_, progress| {
        schedule::through(&[(0.0, 0.0), (5.0 / 24.0, 1.0), (1.0, 0.0)], progress)
    }),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, recipe: &Recipe, data: Facts) {
    let x = unit(b, "prepare", images::input(b, recipe), 64);
    let x = residual(b, "residual1", unit(b, "layer1", x, 128).max_pool(2));
    let x = unit(b, "layer2", x, 256).max_pool(2);
    let x = residual(b, "residual3", unit(b, "layer3", x, 512).max_pool(2));
    let logits = x.max_pool(4).flatten().linear_no_bias("fc", data.classes) * 0.125;
    classify(b, logits, Optimiser::nesterov(0.4, 0.9).weight_decay(5e-4));
}

fn unit<'b>(b: &'b Builder, name: &str, x: Var<'b>, width: usize) -> Var<'b> {
    b.block(name, "Unit", || x.conv("conv", resnet::conv(3, width)).batch_norm("bn").relu())
}

fn residual<'b>(b: &'b Builder, name: &str, x: Var<'b>) -> Var<'b> {
    let width = x.size(1);
    b.block(name, "Residual", || x + unit(b, "second", unit(b, "first", x, width), width))
}
