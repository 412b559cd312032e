//! What Candle can do here.

use candle_core::{DType, Device, Tensor};
use serde_json::{Value, json};

use crate::channel::Result;

pub fn hello() -> Result<Value> {
    let computes =
        |device: Device| Tensor::ones(2, DType::F32, &device)?.sum_all()?.to_scalar::<f32>();
    computes(Device::Cpu)?;
    let devices = if Device::new_cuda(0).and_then(computes).is_ok() {
        &["cpu", "cuda"][..]
    } else {
        &["cpu"]
    };
    let requests = ["call", "save", "restore"];
    Ok(
        json!({ "name": "candle", "source": "candle", "jobs": ["model"], "requests": requests, "devices": devices, "precisions": ["f32"] }),
    )
}
