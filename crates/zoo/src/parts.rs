//! What several workloads are built from.

pub mod images;
pub mod resnet;
pub mod transformer;
pub mod whitening;

use fathomer_model::{BATCH, Builder, DType, Dim, INFER, Optimiser, Reduction, Var, shape};

/// Far enough below any score that a softmax gives it nothing.
pub const HIDDEN_SCORE: f64 = -1e9;

/// The entry points of a classifier that learns by the mean cross-entropy.
pub fn classify(b: &Builder, logits: Var<'_>, optimiser: Optimiser) {
    let outputs = [("logits", logits.label("logits"))];
    b.entry(INFER, &outputs);
    let labels = b.input("labels", DType::I64, shape![BATCH]);
    b.train(&outputs, logits.cross_entropy(labels, Reduction::Mean), optimiser);
}

/// `[batch, length]`, true up to each row's own length.
pub fn within<'b>(b: &'b Builder, lengths: Var<'b>, length: impl Into<Dim>) -> Var<'b> {
    lengths.unsqueeze(1).exceeds(b.range(length, DType::I64))
}
