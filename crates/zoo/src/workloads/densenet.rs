//! Huang et al.'s DenseNet-121 (2016) with a sigmoid for each label, as in CheXNet (2017).

use fathomer_data::{Augment, Crop, Facts, ImageSet, Images, Metric, Source};
use fathomer_model::{BATCH, Builder, DType, INFER, Optimiser, Reduction, Var, shape};

use crate::parts::images;
use crate::parts::resnet::{self, conv};
use crate::{Goal, Length, Recipe, Workload};

const GROWTH: usize = 32;
const DEPTHS: [usize; 4] = [6, 12, 24, 16];
const X_RAYS: Images = Images {
    usual: ImageSet::ChestXray,
    resize: 264,
    augment: Augment { crop: Crop::Anywhere, ..images::MIRRORED },
    ..images::IMAGENET
};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "densenet121",
    summary: "DenseNet-121 on images with several labels",
    suites: &["rosetta"],
    batch: 64,
    knobs: &[],
    source: |_| Source::Images(X_RAYS),
    build,
    goal: Goal::new(Metric::Auc, Some(0.80), Length::Epochs(5.0), 5),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, recipe: &Recipe, data: Facts) {
    let mut x = resnet::stem(b, images::input(b, recipe), conv(7, 2 * GROWTH).stride(2));
    for (stage, depth) in DEPTHS.into_iter().enumerate() {
        if stage > 0 {
            x = b.block(&format!("transition{stage}"), "Transition", || {
                x.batch_norm("bn").relu().conv("conv", conv(1, x.size(1) / 2)).avg_pool(2)
            });
        }
        for index in 0..depth {
            x = b.block(&format!("block{}.{index}", stage + 1), "DenseLayer", || grow(x));
        }
    }
    let (_, logits) = resnet::head(b, x.batch_norm("bn").relu(), data.classes);
    b.entry(INFER, &[("logits", logits)]);

    let labels = b.input("labels", DType::F32, shape![BATCH, data.classes]);
    let loss = logits.binary_cross_entropy(labels, Some(Reduction::Mean));
    b.train(&[("logits", logits)], loss, Optimiser::adam(1e-4));
}

fn grow(x: Var<'_>) -> Var<'_> {
    let y = x.batch_norm("bn1").relu().conv("conv1", conv(1, 4 * GROWTH));
    x.concat(&[y.batch_norm("bn2").relu().conv("conv2", conv(3, GROWTH))], 1)
}
