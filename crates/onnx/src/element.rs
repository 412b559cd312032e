//! The types of ONNX's elements.

use std::fmt;

use fathomer_model::DType;

/// By the format's own number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element(pub i32);

const NAMES: &str = "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 complex64 \
    complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2";

impl Element {
    pub const FLOAT: Self = Self(1);
    pub const UINT8: Self = Self(2);
    pub const INT8: Self = Self(3);
    pub const INT32: Self = Self(6);
    pub const INT64: Self = Self(7);
    pub const BOOL: Self = Self(9);
    pub const HALF: Self = Self(10);
    pub const DOUBLE: Self = Self(11);
    pub const BFLOAT: Self = Self(16);

    /// An integer's bits, and whether it has a sign.
    pub fn integer(self) -> Option<(u32, bool)> {
        let bits = match self.0 {
            2 | 3 => 8,
            4 | 5 => 16,
            6 | 12 => 32,
            7 | 13 => 64,
            _ => return None,
        };
        Some((bits, matches!(self.0, 3 | 5 | 6 | 7)))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::FLOAT | Self::HALF | Self::DOUBLE | Self::BFLOAT)
    }

    /// What holds it in a tensor of ours, if anything can.
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::BOOL => Some(DType::Bool),
            _ if self.is_float() => Some(DType::F32),
            _ => self.integer().map(|_| DType::I64),
        }
    }

    /// Known for those that have a [`Self::dtype`].
    pub fn bytes(self) -> Option<usize> {
        match self {
            Self::BOOL => Some(1),
            Self::HALF | Self::BFLOAT => Some(2),
            Self::FLOAT => Some(4),
            Self::DOUBLE => Some(8),
            _ => self.integer().map(|(bits, _)| bits as usize / 8),
        }
    }

    /// What an integer of this type keeps of a wider one.
    pub fn wrap(self, value: i64) -> i64 {
        match self.integer() {
            Some((bits, true)) => value << (64 - bits) >> (64 - bits),
            Some((bits, false)) => ((value as u64) << (64 - bits) >> (64 - bits)) as i64,
            None => i64::from(value != 0),
        }
    }
}

impl From<DType> for Element {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::F32 => Self::FLOAT,
            DType::I64 => Self::INT64,
            DType::Bool => Self::BOOL,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match usize::try_from(self.0).ok().and_then(|at| NAMES.split_whitespace().nth(at)) {
            Some(name) => f.write_str(name),
            None => write!(f, "the type {}", self.0),
        }
    }
}
