//! tract's tensors, to and from the protocol's files.

use std::collections::BTreeMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tract_onnx::prelude::*;

use crate::channel::Result;

pub type Tensors = BTreeMap<String, Tensor>;

pub fn read(path: &str) -> Result<Tensors> {
    let (bytes, mut tensors) = (std::fs::read(path)?, Tensors::new());
    for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        let (shape, data) = (view.shape(), view.data());
        let tensor = match view.dtype() {
            Dtype::F32 => Tensor::from_shape(
                shape,
                &Vec::from_iter(data.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it))),
            ),
            Dtype::I64 => Tensor::from_shape(
                shape,
                &Vec::from_iter(data.as_chunks().0.iter().map(|&it| i64::from_le_bytes(it))),
            ),
            _ => Tensor::from_shape(shape, &Vec::from_iter(data.iter().map(|&it| it != 0))),
        };
        tensors.insert(name.to_owned(), tensor?);
    }
    Ok(tensors)
}

fn elements<T: Datum + Copy>(tensor: &Tensor) -> Result<Vec<T>> {
    Ok(tensor.cast_to::<T>()?.to_plain_array_view::<T>()?.iter().copied().collect())
}

pub fn is_finite(tensor: &Tensor) -> bool {
    !tensor.datum_type().is_float()
        || elements::<f32>(tensor).is_ok_and(|all| all.iter().all(|it| it.is_finite()))
}

pub fn write(path: &str, tensors: impl IntoIterator<Item = (String, TValue)>) -> Result<()> {
    let mut held = Vec::new();
    for (name, tensor) in tensors {
        let (dtype, bytes): (_, Vec<u8>) = match tensor.datum_type() {
            DatumType::Bool => {
                (Dtype::BOOL, elements::<bool>(&tensor)?.into_iter().map(u8::from).collect())
            }
            kind if kind.is_float() => (
                Dtype::F32,
                elements::<f32>(&tensor)?.into_iter().flat_map(f32::to_le_bytes).collect(),
            ),
            _ => (
                Dtype::I64,
                elements::<i64>(&tensor)?.into_iter().flat_map(i64::to_le_bytes).collect(),
            ),
        };
        held.push((name, dtype, tensor.shape().to_vec(), bytes));
    }
    let views = held.iter().map(|(name, dtype, shape, bytes)| {
        Ok((name, TensorView::new(*dtype, shape.clone(), bytes)?))
    });
    Ok(std::fs::write(path, safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?)?)
}
