//! DAWNBench's CIFAR-10 baselines: He et al.'s ResNet-20 and ResNet-56 (2015), and the
//! ResNet-164 of "Identity Mappings in Deep Residual Networks" (2016).

use fathomer_data::{Facts, Metric, Source};
use fathomer_model::{Builder, Fan, Optimiser, Weights};

use crate::parts::resnet::{self, Block, Stages};
use crate::parts::{classify, images};
use crate::{Goal, Knob, Length, Recipe, Workload, schedule};

const EPOCHS: f64 = 181.0;
const STOCHASTIC: &str = "stochastic_depth";

pub(crate) const RESNET20: Workload = Workload {
    name: "resnet20",
    summary: "ResNet-20 on CIFAR-10",
    suites: &["dawnbench"],
    batch: 128,
    knobs: &[Knob::word(STOCHASTIC, "skips blocks at random in training", &["off", "on"])],
    source: |_| Source::Images(images::CIFAR),
    build: |b, recipe, data| build(b, recipe, data, Block::Basic, 3),
    goal: Goal::new(Metric::Top1, Some(0.94), Length::Epochs(EPOCHS), 181).scheduled(
        |_, progress| {
            schedule::stairs(
                &[(0.0, 0.1), (1.0, 1.0), (91.0, 0.1), (136.0, 0.01)],
                progress * EPOCHS,
            )
        },
    ),
    pretrained: None,
    prepare: None,
};

pub(crate) const RESNET56: Workload = Workload {
    name: "resnet56",
    summary: "ResNet-56 on CIFAR-10",
    build: |b, recipe, data| build(b, recipe, data, Block::Basic, 9),
    ..RESNET20
};

pub(crate) const RESNET164: Workload = Workload {
    name: "resnet164",
    summary: "Pre-activation ResNet-164 on CIFAR-10",
    build: |b, recipe, data| build(b, recipe, data, Block::Preactivated, 18),
    ..RESNET20
};

fn build(b: &Builder, recipe: &Recipe, data: Facts, block: Block, depth: usize) {
    b.initialise(Weights::He(Fan::Out));
    let stochastic = recipe.text(STOCHASTIC) == "on";
    let stages = Stages { block, depths: &[depth; 3], width: 16, stochastic };
    let x = images::input(b, recipe).conv("conv1", resnet::conv(3, 16));
    let x = match block {
        Block::Preactivated => stages.apply(b, x).batch_norm("bn").relu(),
        _ => stages.apply(b, x.batch_norm("bn1").relu()),
    };
    classify(b, resnet::head(b, x, data.classes).1, Optimiser::sgd(0.1, 0.9).weight_decay(5e-4));
}
