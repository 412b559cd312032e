//! Keller Jordan's airbench94, "94% on CIFAR-10 in 3.29 Seconds on a Single GPU" (2024).

use fathomer_data::{Augment, Crop, DataError, Dataset, Facts, Flip, Images, Metric, Source};
use fathomer_model::{
    BATCH, Builder, DType, Group, INFER, Init, Norm, Optimiser, Reduction, Var, Weights, shape,
};
use fathomer_tensor::Tensors;

use crate::parts::resnet::conv;
use crate::parts::{images, whitening};
use crate::{Goal, Length, Lookahead, Recipe, Views, Workload, schedule};

const EPOCHS: f64 = 9.9;
/// For the summed loss.
const RATE: f64 = 1.465e-3;
/// What a step at the full rate takes off every weight.
const SHRINKING: f64 = 2e-3;
const NORM: Norm = Norm { epsilon: 1e-12, momentum: 0.4, learns_scale: false };
const AUGMENT: Augment = Augment { crop: Crop::Reflected(2), flip: Flip::Alternating, cutout: 0 };
const WHITENING: &str = "whitening";
const WHITENING_IMAGES: usize = 5000;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "airbench",
    summary: "The airbench94 recipe on CIFAR-10",
    suites: &["dawnbench"],
    batch: 1024,
    knobs: &[],
    source: |_| Source::Images(Images { augment: AUGMENT, ..images::CIFAR }),
    build,
    goal: Goal {
        schedule,
        lookahead: Some(Lookahead {
            every: 5,
            keep: |progress| 0.95_f64.powi(5) * progress.powi(3),
        }),
        views: Views::MirroredAndShifted,
        ..Goal::new(Metric::Top1, Some(0.94), Length::Epochs(EPOCHS), 10)
    },
    pretrained: None,
    prepare: Some(whiten),
};

fn build(b: &Builder, recipe: &Recipe, data: Facts) {
    let (images, patches) = (images::input(b, recipe), conv(2, whitening::FILTERS).padding(0));
    let x = b.frozen(|| images.conv(WHITENING, patches));
    let bias = b.group(group(WHITENING, RATE), || {
        b.parameter("whitening_bias", &[whitening::FILTERS, 1, 1], Init::Constant(0.0))
    });
    let mut x = (x + bias).gelu();

    b.initialise(Weights::Identity);
    for (stage, width) in [64, 256, 256].into_iter().enumerate() {
        x = b.block(&format!("stages.{stage}"), "Stage", || {
            let x = activate(b, "bn1", x.conv("conv1", conv(3, width)).max_pool(2));
            activate(b, "bn2", x.conv("conv2", conv(3, width)))
        });
    }
    let logits = (x.max_pool(3).flatten().linear_no_bias("fc", data.classes) / 9.0).label("logits");
    b.entry(INFER, &[("logits", logits)]);

    let labels = b.input("labels", DType::I64, shape![BATCH]);
    let loss = logits.smoothed_cross_entropy(labels, Reduction::Sum, 0.2);
    let optimiser = Optimiser::nesterov(RATE, 0.85).weight_decay(SHRINKING / RATE);
    b.train(&[("logits", logits)], loss, optimiser);
}

fn activate<'b>(b: &'b Builder, name: &str, x: Var<'b>) -> Var<'b> {
    b.group(group("norm", 64.0 * RATE), || x.batch_norm_with(name, NORM)).gelu()
}

fn group(name: &str, learning_rate: f64) -> Group {
    Group { name: name.to_owned(), learning_rate, weight_decay: SHRINKING / learning_rate }
}

fn schedule(group: &str, progress: f64) -> f64 {
    if group == WHITENING && progress * EPOCHS >= 3.0 {
        return 0.0;
    }
    schedule::through(&[(0.0, 0.2), (0.23, 1.0), (1.0, 0.07)], progress)
}

fn whiten(data: &Dataset, weights: &mut Tensors) -> Result<(), DataError> {
    let batch = data.test_batch(WHITENING_IMAGES.min(data.samples()), 0)?;
    weights.insert(format!("{WHITENING}.weight"), whitening::filters(&batch.tensors["images"]));
    Ok(())
}
