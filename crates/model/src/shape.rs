//! Tensor types, whose sizes may stay symbolic until a backend binds them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DType, ModelError};

pub const BATCH: &str = "batch";
pub const LENGTH: &str = "length";

/// The sizes of symbolic dimensions.
pub type Dims = BTreeMap<String, usize>;

/// Builds a shape from numbers, symbols and [`Dim`]s: `shape![BATCH, 3, 32, 32]`.
#[macro_export]
macro_rules! shape {
    ($($dim:expr),* $(,)?) => { vec![$($crate::Dim::from($dim)),*] };
}

/// A size: a number times any symbols, which is all that reshaping can make of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dim {
    factor: usize,
    /// Sorted, so that equal products compare equal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    symbols: Vec<String>,
}

impl Dim {
    pub fn fixed(&self) -> Option<usize> {
        self.symbols.is_empty().then_some(self.factor)
    }

    pub fn factor(&self) -> usize {
        self.factor
    }

    pub fn symbols(&self) -> &[String] {
        &self.symbols
    }

    pub fn product(dims: &[Dim]) -> Dim {
        let mut symbols: Vec<String> = dims.iter().flat_map(|dim| dim.symbols.clone()).collect();
        symbols.sort();
        Dim { factor: dims.iter().fold(1, |all, dim| dim.factor.saturating_mul(all)), symbols }
    }

    pub fn bind(&self, dims: &Dims) -> Result<usize, ModelError> {
        self.symbols.iter().try_fold(self.factor, |size, symbol| {
            let bound = dims.get(symbol).filter(|&&bound| bound > 0);
            let bound = bound.ok_or_else(|| ModelError::Unbound(symbol.clone()))?;
            size.checked_mul(*bound).ok_or_else(|| ModelError::TooLarge(self.to_string()))
        })
    }
}

impl From<usize> for Dim {
    fn from(factor: usize) -> Self {
        Self { factor, symbols: Vec::new() }
    }
}

impl From<&str> for Dim {
    fn from(symbol: &str) -> Self {
        Self { factor: 1, symbols: vec![symbol.to_owned()] }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let factor = (self.factor != 1 || self.symbols.is_empty()).then(|| self.factor.to_string());
        let parts: Vec<String> = factor.into_iter().chain(self.symbols.iter().cloned()).collect();
        f.write_str(&parts.join("*"))
    }
}

/// Shapes are logical, as in PyTorch; how a tensor lies in memory is each backend's choice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<Dim>,
}

impl Type {
    pub fn new(dtype: DType, shape: Vec<Dim>) -> Self {
        Self { dtype, shape }
    }

    pub fn f32(shape: Vec<Dim>) -> Self {
        Self::new(DType::F32, shape)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The concrete shape. Its number of elements fits a `usize`.
    pub fn bind(&self, dims: &Dims) -> Result<Vec<usize>, ModelError> {
        Dim::product(&self.shape).bind(dims)?;
        self.shape.iter().map(|dim| dim.bind(dims)).collect()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<String> = self.shape.iter().map(Dim::to_string).collect();
        write!(f, "{}[{}]", self.dtype, dims.join(", "))
    }
}
