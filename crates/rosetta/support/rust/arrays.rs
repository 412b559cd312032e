//! Tensors in the host's memory, and their safetensors files.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
pub type Arrays = BTreeMap<String, Array>;

#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub elements: Elements,
}

#[derive(Clone, Debug)]
pub enum Elements {
    Floats(Vec<f32>),
    Integers(Vec<i64>),
    Bools(Vec<bool>),
}

impl Array {
    pub fn of_floats(shape: &[usize], floats: Vec<f32>) -> Self {
        Self { shape: shape.to_vec(), elements: Elements::Floats(floats) }
    }

    /// There are none if it holds another type.
    pub fn floats(&self) -> &[f32] {
        if let Elements::Floats(floats) = &self.elements { floats } else { &[] }
    }
}

pub fn read(path: impl AsRef<Path>) -> Result<Arrays> {
    let path = path.as_ref();
    let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut arrays = Arrays::new();
    for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        let data = view.data();
        let elements = match view.dtype() {
            Dtype::F32 => Elements::Floats(
                data.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect(),
            ),
            Dtype::I64 => Elements::Integers(
                data.as_chunks().0.iter().map(|&it| i64::from_le_bytes(it)).collect(),
            ),
            Dtype::BOOL => Elements::Bools(data.iter().map(|&it| it != 0).collect()),
            other => return Err(format!("`{name}` is of {other}").into()),
        };
        arrays.insert(name.to_owned(), Array { shape: view.shape().to_vec(), elements });
    }
    Ok(arrays)
}

pub fn write(path: impl AsRef<Path>, arrays: &Arrays) -> Result<()> {
    let bytes = |array: &Array| -> (Dtype, Vec<u8>) {
        match &array.elements {
            Elements::Floats(all) => {
                (Dtype::F32, all.iter().flat_map(|it| it.to_le_bytes()).collect())
            }
            Elements::Integers(all) => {
                (Dtype::I64, all.iter().flat_map(|it| it.to_le_bytes()).collect())
            }
            Elements::Bools(all) => (Dtype::BOOL, all.iter().map(|&it| it.into()).collect()),
        }
    };
    let (held, mut views) = (Vec::from_iter(arrays.values().map(bytes)), Vec::new());
    for ((name, array), (dtype, bytes)) in arrays.iter().zip(&held) {
        views.push((name, TensorView::new(*dtype, array.shape.clone(), bytes)?));
    }
    Ok(std::fs::write(path, safetensors::serialize(views, None)?)?)
}
