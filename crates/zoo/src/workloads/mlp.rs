//! The perceptron on which Sun et al. tried minimal effort back propagation, "meProp" (2017).

use fathomer_data::{Facts, Metric, Source};
use fathomer_model::{Builder, Optimiser};

use crate::parts::{classify, images};
use crate::{Goal, Knob, Length, Recipe, Workload};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "mlp",
    summary: "Perceptron on MNIST",
    suites: &[],
    batch: 128,
    knobs: &[
        Knob::number("depth", "hidden layers", 2, 1..=32),
        Knob::number("width", "units of a layer", 500, 1..=16_384),
    ],
    source: |_| Source::Images(images::MNIST),
    build,
    goal: Goal::new(Metric::Top1, Some(0.975), Length::Epochs(20.0), 80),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, recipe: &Recipe, data: Facts) {
    let mut x = images::input(b, recipe).flatten();
    for index in 0..recipe.number("depth") {
        x = b.block(&format!("layers.{index}"), "Layer", || {
            x.linear("fc", recipe.number("width")).relu()
        });
    }
    classify(b, x.linear("fc", data.classes), Optimiser::adam(1e-3));
}
