//! Kingma and Welling's variational autoencoder, "Auto-Encoding Variational Bayes" (2013).

use fathomer_data::{Facts, Metric, Source};
use fathomer_model::{Builder, INFER, Optimiser};

use crate::parts::images;
use crate::{Goal, Length, Recipe, Workload};

const PIXELS: usize = 28 * 28;
const HIDDEN: usize = 500;
const LATENT: usize = 20;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "autoenc",
    summary: "Variational autoencoder on MNIST",
    suites: &["quick", "fathom"],
    batch: 128,
    knobs: &[],
    source: |_| Source::Images(images::MNIST),
    build,
    goal: Goal::new(Metric::Elbo, Some(110.0), Length::Samples(3_000_000), 50),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, recipe: &Recipe, _: Facts) {
    let images = images::input(b, recipe);
    let (mean, log_variance) = b.block("encoder", "Encoder", || {
        let x = images.flatten().linear("fc1", HIDDEN).relu().linear("fc2", HIDDEN).relu();
        let mean = x.linear("mean", LATENT).label("mean");
        (mean, x.linear("log_variance", LATENT).label("log_variance"))
    });
    let latent = (mean + (0.5 * log_variance).exp() * mean.normal_like("noise")).label("latent");
    let logits = b.block("decoder", "Decoder", || {
        let x = latent.linear("fc1", HIDDEN).relu().linear("fc2", HIDDEN).relu();
        x.linear("pixels", PIXELS).label("logits")
    });
    let outputs = [("logits", logits), ("mean", mean), ("log_variance", log_variance)];
    b.entry(INFER, &outputs);

    // The negative evidence lower bound, in nats an image.
    let pixel_losses = logits.binary_cross_entropy(images.flatten(), None);
    let reconstruction = pixel_losses.sum(&[1]).label("reconstruction");
    let spread = (mean.square() + log_variance.exp() - log_variance - 1.0).sum(&[1]);
    let divergence = (0.5 * spread).label("divergence");
    b.train(&outputs, (reconstruction + divergence).mean(&[0]), Optimiser::adam(1e-3));
}
