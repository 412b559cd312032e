//! Stands between a model and its own `random.rs`, for the check.

use candle_core::{DType, Tensor};

use crate::training::{Result, to_array};
use crate::{draws, own_random};

pub fn dropout(x: &Tensor, rate: f64) -> Result<Tensor> {
    let seen = draws::is_watched();
    match draws::supplied() {
        None if !seen => own_random::dropout(x, rate),
        None => {
            let scaled = own_random::dropout(&x.ones_like()?, rate)?;
            draws::show_mask(x.dims(), scaled.flatten_all()?.to_vec1::<f32>()?);
            Ok((x * scaled)?)
        }
        // The source's own scale is used, so that the check sees a wrong one.
        Some(kept) => {
            let scale =
                own_random::dropout(&Tensor::ones(draws::SAMPLE, DType::F32, x.device())?, rate)?
                    .max_all()?;
            Ok((x * Tensor::from_vec(kept, x.shape(), x.device())?.broadcast_mul(&scale)?)?)
        }
    }
}

pub fn normal_like(x: &Tensor) -> Result<Tensor> {
    if let Some(given) = draws::supplied() {
        return Ok(Tensor::from_vec(given, x.shape(), x.device())?);
    }
    let drawn = own_random::normal_like(x)?;
    draws::is_watched()
        .then(|| to_array(&drawn))
        .transpose()?
        .into_iter()
        .for_each(|array| draws::show(|| array));
    Ok(drawn)
}

pub fn survives(probability: f64) -> Result<bool> {
    Ok(draws::survival(own_random::survives(probability)?))
}
