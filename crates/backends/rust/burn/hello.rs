//! What Burn can do here.

use burn::tensor::{Device, Tensor};
use serde_json::{Value, json};

use crate::channel::Result;

fn computes(device: Device) -> bool {
    Tensor::<1>::ones([2], &device).sum().into_scalar::<f32>() == 2.0
}

pub fn hello() -> Result<Value> {
    let devices = computes(Device::flex()).then_some("cpu").into_iter();
    #[cfg(feature = "cuda")]
    let devices = devices.chain(
        std::panic::catch_unwind(|| computes(Device::cuda(0))).is_ok_and(|it| it).then_some("cuda"),
    );
    let (devices, requests) = (Vec::from_iter(devices), ["call", "save", "restore"]);
    Ok(
        json!({ "name": "burn", "source": "burn", "jobs": ["model"], "requests": requests, "devices": devices, "precisions": ["f32"] }),
    )
}
