//! Stands between a model and its own `random.rs`, for the check.

use burn::tensor::{Tensor, TensorData};

use crate::arrays::Array;
use crate::{draws, own_random};

fn shaped_as<const D: usize>(x: &Tensor<D>, values: Vec<f32>) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, x.dims()), &x.device())
}

pub fn dropout<const D: usize>(x: Tensor<D>, rate: f64) -> Tensor<D> {
    let seen = draws::is_watched();
    match draws::supplied() {
        None if !seen => own_random::dropout(x, rate),
        None => {
            let scaled = own_random::dropout(x.ones_like(), rate);
            draws::show_mask(&x.dims(), scaled.to_data().iter::<f32>());
            x * scaled
        }
        // The source's own scale is used, so that the check sees a wrong one.
        Some(kept) => {
            let scale = own_random::dropout(Tensor::<1>::ones([draws::SAMPLE], &x.device()), rate)
                .max()
                .into_scalar::<f32>();
            shaped_as(&x, kept) * x * scale
        }
    }
}

pub fn normal_like<const D: usize>(x: &Tensor<D>) -> Tensor<D> {
    let drawn =
        draws::supplied().map_or_else(|| own_random::normal_like(x), |given| shaped_as(x, given));
    draws::show(|| Array::of_floats(&x.dims(), drawn.to_data().iter().collect()));
    drawn
}

pub fn survives(probability: f64) -> bool {
    draws::survival(own_random::survives(probability))
}
