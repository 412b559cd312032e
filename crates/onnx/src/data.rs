//! The elements of a constant, and how a file's tensors become them.

use std::path::Path;

use fathomer_tensor::{Elements, half_to_f32};

use crate::element::Element;
use crate::file::external::Place;
use crate::proto;

/// The most axes of any tensor.
pub const MAX_RANK: usize = 16;
/// The most elements of a stored tensor.
const MAX_STORED: usize = 1 << 40;

/// In row-major order. Bools are the integers 0 and 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Integers(Vec<i64>),
}

/// The number of elements, unless it or any size passes `most`.
pub fn count(shape: &[usize], most: usize) -> Option<usize> {
    // An empty tensor's other sizes must be sound too, as they are multiplied apart.
    let bound = shape.iter().try_fold(1_usize, |all, &size| all.checked_mul(size.max(1)))?;
    (bound <= most && shape.len() <= MAX_RANK).then(|| shape.iter().product())
}

pub fn stored_shape(dims: &[i64]) -> Result<Vec<usize>, String> {
    let shape: Option<Vec<usize>> = dims.iter().map(|&size| usize::try_from(size).ok()).collect();
    let shown = &dims[..dims.len().min(MAX_RANK + 1)];
    shape
        .filter(|shape| count(shape, MAX_STORED).is_some())
        .ok_or_else(|| format!("has the absurd shape {shown:?}"))
}

impl Data {
    pub fn of_numbers(element: Element, numbers: impl Iterator<Item = f64>) -> Self {
        match element {
            Element::DOUBLE => Self::Doubles(numbers.collect()),
            Element::BOOL => {
                Self::Integers(numbers.map(|number| i64::from(number != 0.0)).collect())
            }
            _ if element.is_float() => Self::Floats(numbers.map(|number| number as f32).collect()),
            _ => Self::of_integers(element, numbers.map(|number| number as i64)),
        }
    }

    pub fn of_integers(element: Element, integers: impl Iterator<Item = i64>) -> Self {
        match element {
            Element::DOUBLE => Self::Doubles(integers.map(|integer| integer as f64).collect()),
            _ if element.is_float() => {
                Self::Floats(integers.map(|integer| integer as f32).collect())
            }
            _ => Self::Integers(integers.map(|integer| element.wrap(integer)).collect()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Floats(all) => all.len(),
            Self::Doubles(all) => all.len(),
            Self::Integers(all) => all.len(),
        }
    }

    pub fn number(&self, at: usize) -> f64 {
        match self {
            Self::Floats(all) => all[at].into(),
            Self::Doubles(all) => all[at],
            Self::Integers(all) => all[at] as f64,
        }
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|at| self.number(at))
    }

    pub fn pick(&self, places: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Floats(all) => Self::Floats(places.map(|at| all[at]).collect()),
            Self::Doubles(all) => Self::Doubles(places.map(|at| all[at]).collect()),
            Self::Integers(all) => Self::Integers(places.map(|at| all[at]).collect()),
        }
    }

    /// # Panics
    /// If the two are not of one kind.
    pub fn append(&mut self, other: &Self) {
        match (self, other) {
            (Self::Floats(all), Self::Floats(more)) => all.extend(more),
            (Self::Doubles(all), Self::Doubles(more)) => all.extend(more),
            (Self::Integers(all), Self::Integers(more)) => all.extend(more),
            _ => unreachable!("a layer's operands are of one type"),
        }
    }

    /// The tensor must have passed the file's checks, and be of a type that has a size.
    pub fn read(tensor: &proto::Tensor, folder: &Path) -> Result<Self, String> {
        let element = Element(tensor.element);
        let half = |bits: u16| {
            if element == Element::HALF {
                half_to_f32(bits)
            } else {
                f32::from_bits(u32::from(bits) << 16)
            }
        };
        let outside = Place::of(tensor)?.map(|place| place.read(folder)).transpose()?;
        let raw: &[u8] = outside.as_deref().unwrap_or(&tensor.raw);
        let data = match element {
            Element::FLOAT if raw.is_empty() => Self::Floats(tensor.floats.clone()),
            Element::FLOAT => {
                Self::Floats(raw.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect())
            }
            Element::DOUBLE if raw.is_empty() => Self::Doubles(tensor.doubles.clone()),
            Element::DOUBLE => {
                Self::Doubles(raw.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it)).collect())
            }
            _ if element.is_float() && raw.is_empty() => {
                Self::Floats(tensor.int32s.iter().map(|&it| half(it as u16)).collect())
            }
            _ if element.is_float() => Self::Floats(
                raw.as_chunks().0.iter().map(|&it| half(u16::from_le_bytes(it))).collect(),
            ),
            _ if raw.is_empty() => {
                let wide =
                    tensor.int64s.iter().copied().chain(tensor.uint64s.iter().map(|&it| it as i64));
                Self::of_integers(
                    element,
                    tensor.int32s.iter().map(|&it| i64::from(it)).chain(wide),
                )
            }
            _ => {
                let integer = |bytes: &[u8]| {
                    bytes.iter().rev().fold(0, |all: i64, &byte| all << 8 | i64::from(byte))
                };
                Self::of_integers(element, raw.chunks(element.bytes().unwrap_or(1)).map(integer))
            }
        };
        match stored_shape(&tensor.dims)?.iter().product::<usize>() {
            due if due == data.len() => Ok(data),
            due => Err(format!(
                "`{}` holds {} elements of its type, not {due}",
                tensor.name,
                data.len()
            )),
        }
    }

    pub fn read_sparse(
        values: &proto::Tensor,
        indices: &proto::Tensor,
        shape: &[usize],
        folder: &Path,
    ) -> Result<Self, String> {
        let misplaced = || format!("the indices of the sparse `{}` do not fit it", values.name);
        if indices.element != Element::INT64.0 {
            return Err(misplaced());
        }
        let (mut known, len) = (Self::read(values, folder)?, shape.iter().product());
        let sizes = if indices.dims.len() == 1 { &[len] } else { shape };
        let indices = Vec::from_iter(Self::read(indices, folder)?.numbers());
        if indices.len() != known.len() * sizes.len() {
            return Err(misplaced());
        }
        let mut places = vec![known.len(); len];
        for (from, index) in indices.chunks(sizes.len().max(1)).enumerate() {
            let within = |flat: usize, (&at, &size): (&f64, &usize)| {
                (0.0..size as f64).contains(&at).then(|| flat * size + at as usize)
            };
            places[index.iter().zip(sizes).try_fold(0, within).ok_or_else(misplaced)?] = from;
        }
        known.append(&Self::of_integers(Element(values.element), [0].into_iter()));
        Ok(known.pick(places.into_iter()))
    }
}

impl From<&Elements> for Data {
    fn from(elements: &Elements) -> Self {
        match elements {
            Elements::F32(all) => Self::Floats(all.clone()),
            Elements::I64(all) => Self::Integers(all.clone()),
            Elements::Bool(all) => Self::Integers(all.iter().map(|&it| it.into()).collect()),
        }
    }
}
