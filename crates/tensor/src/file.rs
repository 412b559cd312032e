//! Reads and writes safetensors files.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors, View};

use crate::{DType, Tensor, Tensors};

const _: () = assert!(cfg!(target_endian = "little"), "safetensors is little-endian");

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} the tensor file {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: String,
}

impl FileError {
    fn new(action: &'static str, path: &Path, cause: impl ToString) -> Self {
        Self { action, path: path.to_owned(), cause: cause.to_string() }
    }
}

pub fn save(path: &Path, tensors: &Tensors) -> Result<(), FileError> {
    safetensors::serialize_to_file(tensors, None, path)
        .map_err(|e| FileError::new("write", path, e))
}

pub fn load(path: &Path) -> Result<Tensors, FileError> {
    let bytes = std::fs::read(path).map_err(|e| FileError::new("read", path, e))?;
    let file = SafeTensors::deserialize(&bytes).map_err(|e| {
        let cause = format!("it is not a whole safetensors file ({e}); save it in that format");
        FileError::new("read", path, cause)
    })?;
    file.iter()
        .map(|(name, view)| match decode(&view) {
            Some(tensor) => Ok((name.to_owned(), tensor)),
            None => {
                let cause = format!("`{name}` is {:?}; save it as F32, I64 or BOOL", view.dtype());
                Err(FileError::new("read", path, cause))
            }
        })
        .collect()
}

fn decode(view: &TensorView<'_>) -> Option<Tensor> {
    let (shape, bytes) = (view.shape(), view.data());
    match view.dtype() {
        Dtype::F32 => Some(Tensor::f32(shape, bytemuck::pod_collect_to_vec(bytes))),
        Dtype::I64 => Some(Tensor::i64(shape, bytemuck::pod_collect_to_vec(bytes))),
        Dtype::BOOL => Some(Tensor::bool(shape, bytes.iter().map(|&byte| byte != 0).collect())),
        _ => None,
    }
}

impl View for &Tensor {
    fn dtype(&self) -> Dtype {
        match Tensor::dtype(self) {
            DType::F32 => Dtype::F32,
            DType::I64 => Dtype::I64,
            DType::Bool => Dtype::BOOL,
        }
    }

    fn shape(&self) -> &[usize] {
        Tensor::shape(self)
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(self.bytes())
    }

    fn data_len(&self) -> usize {
        self.bytes().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_survives_a_file() {
        let tensors = Tensors::from([
            ("loss".to_owned(), Tensor::scalar(1.5)),
            ("ids".to_owned(), Tensor::i64([2, 1], vec![i64::MIN, 7])),
            ("mask".to_owned(), Tensor::bool([3], vec![true, false, true])),
            ("empty".to_owned(), Tensor::f32([0, 4], vec![])),
        ]);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.safetensors");
        save(&path, &tensors).unwrap();
        assert_eq!(load(&path).unwrap(), tensors);
    }

    #[test]
    fn a_cut_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cut.safetensors");
        save(&path, &Tensors::from([("x".to_owned(), Tensor::f32([4], vec![1.0; 4]))])).unwrap();
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() - 3]).unwrap();
        assert!(load(&path).unwrap_err().to_string().contains("cut.safetensors"));
    }
}
