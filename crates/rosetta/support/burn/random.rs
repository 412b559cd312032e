//! Every random draw of a model.

use burn::tensor::{Device, Distribution, Tensor};

pub fn dropout<const D: usize>(x: Tensor<D>, rate: f64) -> Tensor<D> {
    let kept = x.random_like(Distribution::Bernoulli(1.0 - rate));
    x * kept * (1.0 / (1.0 - rate))
}

pub fn normal_like<const D: usize>(x: &Tensor<D>) -> Tensor<D> {
    x.random_like(Distribution::Normal(0.0, 1.0))
}

/// Drawn on the CPU, so that a GPU is not waited for.
pub fn survives(probability: f64) -> bool {
    Tensor::<1>::random([1], Distribution::Default, &Device::flex()).into_scalar::<f64>()
        < probability
}
