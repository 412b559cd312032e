//! How far one answer lies from another.

use std::borrow::Cow;
use std::collections::HashMap;

use fathomer_tensor::{Tensor, Tensors};

/// Some true gradients are zero, and only rounding is left of them. So a tensor counts as at least
/// this share of the largest of its kind in its layer,
const LAYER_SHARE: f64 = 1e-2;
/// and this share of the largest in the model.
const MODEL_SHARE: f64 = 1e-4;

/// Each of up to four updates may round a weight the other way.
const WEIGHT_ROUNDING: f64 = 4.0 * f32::EPSILON as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Output,
    Loss,
    Buffer,
    Gradient,
    /// The part of a gradient's error that lies along the gradient. A ReLU that flips hardly moves
    /// it, so it shows a wrong factor that the whole error's tolerance would hide.
    GradientScale,
    SteppedWeight,
    SteppedBuffer,
    SteppedOutput,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Output => "output",
            Self::Loss => "loss",
            Self::Buffer => "buffer",
            Self::Gradient => "gradient",
            Self::GradientScale => "gradient scale",
            Self::SteppedWeight => "stepped weight",
            Self::SteppedBuffer => "stepped buffer",
            Self::SteppedOutput => "stepped output",
        }
    }

    /// Whether it is an output or a loss, and so belongs to no layer.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Output | Self::Loss | Self::SteppedOutput)
    }

    /// State moves little in a step, so it is its change that is compared.
    fn is_state(self) -> bool {
        matches!(self, Self::Buffer | Self::SteppedWeight | Self::SteppedBuffer)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Quantity {
    pub kind: Kind,
    pub name: String,
    /// The tensor's name in an answer.
    pub key: String,
}

impl Quantity {
    /// The scope path of the layer that owns this state; at the top level, the state's own name.
    pub fn layer(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(layer, _)| layer)
    }
}

/// An answer, and the weights from which it was computed.
#[derive(Clone, Copy)]
pub(super) struct Answer<'a> {
    pub tensors: &'a Tensors,
    pub start: &'a Tensors,
}

/// Why a tensor cannot be compared at all.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("is missing")]
    Missing,
    #[error("is {actual}, not {expected}")]
    Misshapen { expected: String, actual: String },
    #[error("is not finite")]
    NotFinite,
}

/// Sums over the elements of an expected tensor and of another's difference from it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    expected_squares: f64,
    difference_squares: f64,
    products: f64,
}

impl Sums {
    pub fn of_values(expected: &[f32], actual: &[f32]) -> Self {
        let mut sums = Self::default();
        for (&expected, &actual) in expected.iter().zip(actual) {
            sums.add(expected.into(), f64::from(actual) - f64::from(expected));
        }
        sums
    }

    /// Adds one weight's change, forgiving what rounding the weight itself can explain.
    /// Each argument is the weight before and after.
    pub fn add_change(&mut self, expected: (f32, f32), actual: (f32, f32)) {
        let change = |(before, after): (f32, f32)| f64::from(after) - f64::from(before);
        let rounding = WEIGHT_ROUNDING * f64::from(expected.0.abs().max(expected.1.abs()));
        let difference = change(actual) - change(expected);
        self.add(change(expected), difference - difference.clamp(-rounding, rounding));
    }

    fn add(&mut self, expected: f64, difference: f64) {
        self.expected_squares += expected * expected;
        self.difference_squares += difference * difference;
        self.products += expected * difference;
    }

    pub fn size(&self) -> f64 {
        self.expected_squares.sqrt()
    }

    /// The L2 distance as a share of the expected size, or of `least_size` if that is more.
    pub fn distance(&self, least_size: f64) -> f64 {
        self.difference_squares.sqrt() / self.divisor(least_size)
    }

    /// The multiple of the expected tensor that is nearest to the other.
    pub fn factor(&self, least_size: f64) -> f64 {
        1.0 + self.products / self.divisor(least_size).powi(2)
    }

    fn divisor(&self, least_size: f64) -> f64 {
        // Workers flush anything smaller to zero.
        self.size().max(least_size).max(f32::MIN_POSITIVE.into())
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Difference {
    pub error: f64,
    pub factor: f64,
    /// The expected tensor is no more than rounding, beside the rest of its layer.
    pub negligible: bool,
}

/// One difference for each quantity. `expected` has them all, finite.
pub(super) fn differences(
    quantities: &[Quantity],
    expected: Answer<'_>,
    actual: Answer<'_>,
) -> Vec<Result<Difference, Flaw>> {
    let sums: Vec<_> = quantities.iter().map(|q| sums(q, expected, actual)).collect();
    let mut least_sizes = HashMap::new();
    for (quantity, sums) in quantities.iter().zip(&sums).filter(|(q, _)| !q.kind.is_result()) {
        let size = sums.as_ref().map_or(0.0, Sums::size);
        for (scope, share) in [(quantity.layer(), LAYER_SHARE), ("", MODEL_SHARE)] {
            let least: &mut f64 = least_sizes.entry((quantity.kind, scope)).or_default();
            *least = least.max(share * size);
        }
    }
    let difference = |quantity: &Quantity, sums: Sums| {
        let least = |scope| least_sizes.get(&(quantity.kind, scope)).copied().unwrap_or(0.0);
        let least = least(quantity.layer()).max(least(""));
        let factor = sums.factor(least);
        let error = match quantity.kind {
            Kind::GradientScale => (factor - 1.0).abs(),
            _ => sums.distance(least),
        };
        Difference { error, factor, negligible: sums.size() < LAYER_SHARE * least }
    };
    quantities.iter().zip(sums).map(|(quantity, sums)| Ok(difference(quantity, sums?))).collect()
}

fn sums(quantity: &Quantity, expected: Answer<'_>, actual: Answer<'_>) -> Result<Sums, Flaw> {
    let like = &expected.tensors[&quantity.key];
    let given = values(matching(actual.tensors.get(&quantity.key), like)?);
    if !quantity.kind.is_state() {
        return Ok(Sums::of_values(&values(like), &given));
    }
    let starts = [expected, actual].map(|answer| values(&answer.start[&quantity.name]));
    let mut sums = Sums::default();
    for (index, (&expected, &actual)) in values(like).iter().zip(given.iter()).enumerate() {
        sums.add_change((starts[0][index], expected), (starts[1][index], actual));
    }
    Ok(sums)
}

/// The tensor, if it is there, finite, and of the type and shape of `like`.
pub(super) fn matching<'a>(tensor: Option<&'a Tensor>, like: &Tensor) -> Result<&'a Tensor, Flaw> {
    let tensor = tensor.ok_or(Flaw::Missing)?;
    let [actual, expected] = [tensor, like].map(|t| format!("{}{:?}", t.dtype(), t.shape()));
    if actual != expected {
        Err(Flaw::Misshapen { expected, actual })
    } else if !tensor.as_f32().unwrap_or_default().iter().all(|value| value.is_finite()) {
        Err(Flaw::NotFinite)
    } else {
        Ok(tensor)
    }
}

pub(super) fn values(tensor: &Tensor) -> Cow<'_, [f32]> {
    match tensor.as_f32() {
        Some(values) => values.into(),
        None => tensor.to_f64().into_iter().map(|value| value as f32).collect(),
    }
}
