//! How a contender's numbers compared with the reference's.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The contender that gave the expected values.
    pub reference: String,
    /// The reference is the contender's own engine, so a fault in both would pass.
    pub self_checked: bool,
    /// Every comparison made, in order.
    #[serde(default)]
    pub tensors: Vec<TensorCheck>,
    /// Names of tensors too sensitive to rounding for any tolerance to mean something.
    #[serde(default)]
    pub unchecked: Vec<String>,
    /// The first difference found.
    pub mismatch: Option<Mismatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorCheck {
    /// What sort of value it is, in a word or two: `output`, `loss`, `gradient`.
    pub kind: String,
    pub name: String,
    #[serde(with = "crate::float")]
    pub error: f64,
    #[serde(with = "crate::float")]
    pub tolerance: f64,
}

impl TensorCheck {
    /// False for an error that is not a number.
    pub fn passed(&self) -> bool {
        self.error <= self.tolerance
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    /// The first tensor that differs.
    pub tensor: String,
    /// Where the fault lies: a layer's scope path, or a stage such as the optimiser.
    pub place: String,
    /// What differs and by how much, in one sentence.
    pub detail: String,
}
