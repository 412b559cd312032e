//! Krizhevsky et al.'s AlexNet (2012), in the single tower of "One weird trick" (2014).

use fathomer_data::Source;
use fathomer_model::{Builder, Conv, Fan, LocalResponse, Optimiser, Var, Weights};

use crate::Workload;
use crate::parts::classify;
use crate::parts::images::{self, OVERLAPPING};

/// The paper's α of 10⁻⁴ multiplies a sum over five channels, and this one their mean.
const RESPONSE: LocalResponse = LocalResponse { size: 5, alpha: 5e-4, beta: 0.75, offset: 2.0 };

pub(crate) const WORKLOAD: Workload = Workload {
    name: "alexnet",
    summary: "AlexNet on ImageNet",
    suites: &["fathom"],
    batch: 64,
    knobs: &[],
    source: |_| Source::Images(images::IMAGENET),
    build: |b, recipe, data| {
        let first = Conv::same(11, 64).stride(4).padding(2);
        let x = network(b, images::input(b, recipe), first, [192, 384, 256, 256, 4096]);
        classify(b, x.linear("fc3", data.classes), Optimiser::sgd(0.01, 0.9).weight_decay(5e-4));
    },
    goal: images::imagenet_goal(None),
    pretrained: None,
    prepare: None,
};

pub(crate) const SMALL: Workload = Workload {
    name: "alexnet-small",
    summary: "A narrow AlexNet on CIFAR-10",
    suites: &["quick"],
    source: |_| Source::Images(images::SMALL),
    build: |b, recipe, data| {
        let x = network(b, images::input(b, recipe), Conv::same(5, 16), [48, 96, 64, 64, 512]);
        classify(b, x.linear("fc3", data.classes), Optimiser::adam(1e-3));
    },
    goal: images::SMALL_GOAL,
    ..WORKLOAD
};

fn network<'b>(b: &'b Builder, images: Var<'b>, first: Conv, widths: [usize; 5]) -> Var<'b> {
    b.initialise(Weights::He(Fan::In));
    let x = images.conv("conv1", first).relu();
    let x = x.local_response_norm(RESPONSE).max_pool_over(OVERLAPPING);
    let x = x.conv("conv2", Conv::same(5, widths[0])).relu();
    let x = x.local_response_norm(RESPONSE).max_pool_over(OVERLAPPING);
    let x = x.conv("conv3", Conv::same(3, widths[1])).relu();
    let x = x.conv("conv4", Conv::same(3, widths[2])).relu();
    let x = x.conv("conv5", Conv::same(3, widths[3])).relu().max_pool_over(OVERLAPPING);
    b.initialise(Weights::FanIn);
    let x = x.flatten().linear("fc1", widths[4]).relu().dropout("dropout1", 0.5);
    x.linear("fc2", widths[4]).relu().dropout("dropout2", 0.5)
}
