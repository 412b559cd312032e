//! The VGG-style network of Karmanov et al.'s "Rosetta Stone" comparison of frameworks.

use fathomer_data::{Augment, Facts, Images, Metric, Source};
use fathomer_model::{Builder, Conv, Optimiser, Weights};

use crate::parts::{classify, images};
use crate::{Goal, Length, Recipe, Workload};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "cifar-cnn",
    summary: "VGG-style convolutional network on CIFAR-10",
    suites: &["rosetta"],
    batch: 64,
    knobs: &[],
    source: |_| Source::Images(Images { normalise: None, augment: Augment::NONE, ..images::CIFAR }),
    build,
    goal: Goal::new(Metric::Top1, Some(0.75), Length::Epochs(10.0), 10),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, recipe: &Recipe, data: Facts) {
    b.initialise(Weights::Glorot);
    let mut x = images::input(b, recipe);
    for (stage, filters) in [50, 100].into_iter().enumerate() {
        x = b.block(&format!("stages.{stage}"), "ConvStage", || {
            let x = x.conv("conv1", Conv::same(3, filters)).relu();
            let x = x.conv("conv2", Conv::same(3, filters)).relu();
            x.max_pool(2).dropout("dropout", 0.25)
        });
    }
    let x = x.flatten().linear("fc1", 512).relu().dropout("dropout", 0.5);
    classify(b, x.linear("fc2", data.classes), Optimiser::sgd(0.01, 0.9));
}
