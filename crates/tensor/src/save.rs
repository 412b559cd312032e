//! Writes safetensors files, straight from the tensors' memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use safetensors::tensor::{self, Dtype, TensorInfo};

use crate::{DType, FileError, Metadata, Tensor, Tensors};

/// Quick enough for a file each training step. It overwrites in place, which reuses the file's
/// pages, so nothing may be reading or mapping the file meanwhile.
pub fn save(path: &Path, tensors: &Tensors) -> Result<(), FileError> {
    let overwrite = || {
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        write(&file, tensors, &Metadata::new())?;
        let length = file.stream_position()?;
        file.set_len(length)
    };
    overwrite().map_err(|cause| FileError::writing(path, cause))
}

/// For files that people keep: whatever happens, `path` is the old file or the whole new one.
pub fn save_atomically(
    path: &Path,
    tensors: &Tensors,
    metadata: &Metadata,
) -> Result<(), FileError> {
    fathomer_system::replace_file(path, |file| write(file, tensors, metadata))
        .map_err(|cause| FileError::writing(path, cause))
}

/// Where [`save`] puts each tensor, in bytes from the start of the file.
pub fn offsets(tensors: &Tensors) -> BTreeMap<String, usize> {
    let (header, ordered) = layout(tensors, &Metadata::new())
        .expect("tensors that follow one another make a sound header");
    let mut end = 8 + header.len();
    ordered
        .into_iter()
        .map(|(name, tensor)| {
            end += tensor.bytes().len();
            (name.clone(), end - tensor.bytes().len())
        })
        .collect()
}

type Named<'a> = (&'a String, &'a Tensor);

/// The header, and the tensors in the order in which they follow it.
fn layout<'a>(tensors: &'a Tensors, metadata: &Metadata) -> io::Result<(Vec<u8>, Vec<Named<'a>>)> {
    // Widest first, after a padded header, so that every tensor is aligned.
    let mut ordered: Vec<_> = tensors.iter().collect();
    ordered.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().bytes()));
    let mut end = 0;
    let places = ordered.iter().map(|&(name, tensor)| {
        let dtype = match tensor.dtype() {
            DType::F32 => Dtype::F32,
            DType::I64 => Dtype::I64,
            DType::Bool => Dtype::BOOL,
        };
        let start = end;
        end += tensor.bytes().len();
        (
            name.clone(),
            TensorInfo { dtype, shape: tensor.shape().into(), data_offsets: (start, end) },
        )
    });
    let text = (!metadata.is_empty()).then(|| metadata.clone().into_iter().collect());
    let header = tensor::Metadata::new(text, places.collect()).map_err(io::Error::other)?;
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');

    Ok((header, ordered))
}

fn write(file: &File, tensors: &Tensors, metadata: &Metadata) -> io::Result<()> {
    let (header, ordered) = layout(tensors, metadata)?;
    let mut out = BufWriter::with_capacity(64 << 10, file);
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    ordered.iter().try_for_each(|(_, tensor)| out.write_all(tensor.bytes()))?;
    out.flush()
}
