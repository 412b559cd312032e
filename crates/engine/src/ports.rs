//! Converts between callers' tensors and the engine's elements.

use fathomer_kernels::{from_integer, to_integer};
use fathomer_model::DType;
use fathomer_tensor::{Elements, Tensor, Tensors};

use crate::EngineError;

pub fn find<'a>(
    name: &str,
    inputs: &[&'a Tensors],
    (dtype, shape): (DType, &[usize]),
) -> Result<&'a Tensor, EngineError> {
    let tensor = inputs.iter().find_map(|tensors| tensors.get(name));
    let tensor = tensor.ok_or_else(|| EngineError::Missing(name.to_owned()))?;
    if (tensor.dtype(), tensor.shape()) != (dtype, shape) {
        let found = format!("{}{:?}", tensor.dtype(), tensor.shape());
        return Err(EngineError::WrongType {
            name: name.to_owned(),
            found,
            expected: format!("{dtype}{shape:?}"),
        });
    }
    Ok(tensor)
}

pub fn write(name: &str, tensor: &Tensor, to: &mut [f32]) -> Result<(), EngineError> {
    match tensor.elements() {
        Elements::F32(from) => to.copy_from_slice(from),
        Elements::Bool(from) => {
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = f32::from(from))
        }
        Elements::I64(from) => {
            let mut fits = true;
            for (to, &from) in to.iter_mut().zip(from) {
                fits &= i64::from(from as i32) == from;
                *to = from_integer(from as i32);
            }
            if !fits {
                return Err(EngineError::WideInteger(name.to_owned()));
            }
        }
    }
    Ok(())
}

pub fn read(dtype: DType, shape: &[usize], from: &[f32]) -> Tensor {
    match dtype {
        DType::F32 => Tensor::f32(shape, from.to_vec()),
        DType::I64 => Tensor::i64(shape, from.iter().map(|&x| to_integer(x).into()).collect()),
        DType::Bool => Tensor::bool(shape, from.iter().map(|&x| x != 0.0).collect()),
    }
}
