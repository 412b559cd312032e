//! Every random draw of a model.

use candle_core::{Device, Tensor};

use crate::training::Result;

pub fn dropout(x: &Tensor, rate: f64) -> Result<Tensor> {
    Ok(candle_nn::ops::dropout(x, rate as f32)?)
}

pub fn normal_like(x: &Tensor) -> Result<Tensor> {
    Ok(x.randn_like(0.0, 1.0)?)
}

/// Drawn on the CPU, so that a GPU is not waited for.
pub fn survives(probability: f64) -> Result<bool> {
    Ok(Tensor::rand(0.0, 1.0, (), &Device::Cpu)?.to_scalar::<f64>()? < probability)
}
