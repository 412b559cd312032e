//! Reads safetensors files a tensor at a time, so that no file is in memory twice.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use safetensors::tensor::{Dtype, Metadata as Header, TensorInfo};

use crate::{Elements, FileError, Metadata, Tensor, Tensors};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const AGAIN: &str = "download or save it again";

/// Floats of any usual width become f32 and integers i64. Bytes that are all 0 or 1 are a mask.
pub fn load(path: &Path) -> Result<Tensors, FileError> {
    Ok(load_with_metadata(path)?.0)
}

pub fn load_with_metadata(path: &Path) -> Result<(Tensors, Metadata), FileError> {
    let read = || {
        let (header, mut file) = open(path)?;
        let places = header.tensors();
        let mut tensors = Tensors::new();
        for name in header.offset_keys() {
            let place = places[&name];
            let elements = elements(&mut file, &name, place)?;
            tensors.insert(name, Tensor::new(place.shape.clone(), elements));
        }
        Ok((tensors, metadata(&header)))
    };
    read().map_err(|cause: io::Error| FileError::reading(path, cause))
}

/// Reads only the file's header.
pub fn load_metadata(path: &Path) -> Result<Metadata, FileError> {
    let (header, _) = open(path).map_err(|cause| FileError::reading(path, cause))?;
    Ok(metadata(&header))
}

/// A file whose f32 tensors are read a piece at a time, so that none need be in memory whole.
pub struct FloatFile {
    path: PathBuf,
    header: Header,
    file: BufReader<File>,
    first_byte: u64,
}

impl FloatFile {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let opened = open(path).and_then(|(header, mut file)| {
            Ok(Self { path: path.to_owned(), header, first_byte: file.stream_position()?, file })
        });
        opened.map_err(|cause| FileError::reading(path, cause))
    }

    pub fn holds(&self, name: &str, shape: &[usize]) -> bool {
        self.header
            .info(name)
            .is_some_and(|place| place.dtype == Dtype::F32 && place.shape == shape)
    }

    /// The elements, from an index on, of a tensor that it holds.
    pub fn read(&mut self, name: &str, first: usize, to: &mut [f32]) -> Result<(), FileError> {
        let start = self.header.info(name).expect("it holds the tensor").data_offsets.0;
        let at = self.first_byte + (start + first * size_of::<f32>()) as u64;
        let sought = self.file.seek(io::SeekFrom::Start(at));
        let read = sought.and_then(|_| self.file.read_exact(bytemuck::cast_slice_mut(to)));
        read.map_err(|cause| FileError::reading(&self.path, cause))
    }
}

fn metadata(header: &Header) -> Metadata {
    header.metadata().clone().into_iter().flatten().collect()
}

/// A header that accounts for the whole file, and the file at its first tensor.
fn open(path: &Path) -> io::Result<(Header, BufReader<File>)> {
    let about = std::fs::metadata(path)?;
    if !about.is_file() {
        return Err(io::Error::other("it is not a file; name the .safetensors file itself"));
    }
    let mut file = BufReader::new(File::open(path)?);
    let mut start = Vec::new();
    file.by_ref().take(64).read_to_end(&mut start)?;
    let header_bytes = match start.split_first_chunk() {
        Some((length, [b'{', ..])) => u64::from_le_bytes(*length),
        _ => u64::MAX,
    };
    if header_bytes > MAX_HEADER_BYTES {
        return Err(io::Error::other(what_instead(&start)));
    }
    let wrong_size = |expected: u64| {
        let how = if about.len() < expected { "cut short" } else { "too long" };
        let found = about.len();
        io::Error::other(format!("it is {how}: {found} bytes, not {expected}; {AGAIN}"))
    };
    if about.len() < 8 + header_bytes {
        return Err(wrong_size(8 + header_bytes));
    }
    file.seek(io::SeekFrom::Start(8))?;
    let header: Header = serde_json::from_slice(&read(&mut file, header_bytes as usize)?)
        .map_err(|cause| io::Error::other(format!("its header is damaged ({cause}); {AGAIN}")))?;
    let expected = (8 + header_bytes).saturating_add(header.data_len() as u64);
    if about.len() == expected { Ok((header, file)) } else { Err(wrong_size(expected)) }
}

/// What people have when they think that they have a safetensors file.
fn what_instead(start: &[u8]) -> &'static str {
    match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start() {
        [] => "it is empty; download or save it again",
        text if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository"
        }
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "it is a PyTorch checkpoint or another pickle or zip file, not safetensors; convert it \
             in Python with `safetensors.torch.save_file(torch.load(OLD, weights_only=True), NEW)`"
        }
        [b'<', b'!' | b'?' | b'h' | b'H', ..] => {
            "it is a web page, not safetensors; download the file itself (on Hugging Face, its \
             address has `/resolve/` in place of `/blob/`), or give its `hf:` name"
        }
        _ => "it is not in the safetensors format; name a .safetensors file",
    }
}

fn elements(file: &mut impl Read, name: &str, place: &TensorInfo) -> io::Result<Elements> {
    use Elements::{Bool, F32, I64};
    let count = place.shape.iter().product();
    Ok(match place.dtype {
        Dtype::F32 => F32(read(file, count)?),
        Dtype::F64 => F32(converted(file, count, |value: f64| value as f32)?),
        Dtype::F16 => F32(converted(file, count, half_to_f32)?),
        Dtype::BF16 => {
            F32(converted(file, count, |top: u16| f32::from_bits(u32::from(top) << 16))?)
        }
        Dtype::I64 => I64(read(file, count)?),
        Dtype::I32 => I64(converted::<i32, _>(file, count, i64::from)?),
        Dtype::I16 => I64(converted::<i16, _>(file, count, i64::from)?),
        Dtype::I8 => I64(converted::<i8, _>(file, count, i64::from)?),
        Dtype::U32 => I64(converted::<u32, _>(file, count, i64::from)?),
        Dtype::U16 => I64(converted::<u16, _>(file, count, i64::from)?),
        Dtype::BOOL => Bool(converted(file, count, |byte: u8| byte != 0)?),
        Dtype::U8 => match read::<u8>(file, count)? {
            mask if mask.iter().all(|&byte| byte <= 1) => {
                Bool(mask.into_iter().map(|byte| byte == 1).collect())
            }
            bytes => I64(bytes.into_iter().map(i64::from).collect()),
        },
        other => {
            let remedy = "save it as F32, F16, BF16, I64 or BOOL";
            return Err(io::Error::other(format!("`{name}` is {other}; {remedy}")));
        }
    })
}

fn read<T: Pod>(file: &mut impl Read, count: usize) -> io::Result<Vec<T>> {
    let mut values = bytemuck::try_zeroed_vec(count).map_err(|()| io::ErrorKind::OutOfMemory)?;
    file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

fn converted<T: Pod, U>(
    file: &mut impl Read,
    count: usize,
    convert: impl Fn(T) -> U,
) -> io::Result<Vec<U>> {
    Ok(read(file, count)?.into_iter().map(convert).collect())
}

/// Exact. Written out, since the `half` crate would bring a macro crate in for these lines.
pub fn half_to_f32(bits: u16) -> f32 {
    let (exponent, fraction) = (u32::from(bits >> 10 & 0x1f), bits & 0x3ff);
    let magnitude = match exponent {
        0 => f32::from(fraction) / (1 << 24) as f32,
        31 => f32::from_bits(0xff << 23 | u32::from(fraction) << 13),
        _ => f32::from_bits((exponent + 127 - 15) << 23 | u32::from(fraction) << 13),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}
