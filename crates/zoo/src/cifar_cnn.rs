//! The VGG-style network of Karmanov et al.'s "Rosetta Stone" comparison of frameworks.

use fathomer_data::{Facts, Source};
use fathomer_model::{BATCH, Builder, Conv, DType, INFER, Optimiser, Reduction, Weights, shape};

use crate::{Recipe, Workload};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "cifar-cnn",
    summary: "VGG-style convolutional network on CIFAR-10",
    suites: &["rosetta"],
    batch: 64,
    knobs: &[],
    source: |_| Source::Cifar10,
    build,
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    b.initialise(Weights::Glorot);
    let mut x = b.input("images", DType::F32, shape![BATCH, 3, 32, 32]);
    for (stage, filters) in [50, 100].into_iter().enumerate() {
        x = b.block(&format!("stages.{stage}"), "ConvStage", || {
            let x = x.conv("conv1", Conv::same(3, filters)).relu();
            let x = x.conv("conv2", Conv::same(3, filters)).relu();
            x.max_pool(2).dropout("dropout", 0.25)
        });
    }
    let x = x.flatten().linear("fc1", 512).relu().dropout("dropout", 0.5);
    let logits = x.linear("fc2", data.classes).label("logits");
    b.entry(INFER, &[("logits", logits)]);

    let labels = b.input("labels", DType::I64, shape![BATCH]);
    let loss = logits.cross_entropy(labels, Reduction::Mean);
    b.train(&[("logits", logits)], loss, Optimiser::sgd(0.01, 0.9));
}
