//! Specimens of the losses and the optimisers.

use fathomer_model::{
    BATCH, Builder, DType, Group, IGNORED, Method, Optimiser, Reduction, SYNC_TARGET, shape,
};

use super::{STEPS, finish, lengths, sequences, squared_error};

pub fn losses(b: &Builder) {
    let logits = sequences(b).mean(&[1]).linear("fc", STEPS) * 20.0;
    let labels = b.input("labels", DType::I64, shape![BATCH]);
    let targets = b.input("targets", DType::F32, shape![BATCH, STEPS]).sigmoid();
    let loss = logits.cross_entropy(labels, Reduction::Mean)
        + logits.cross_entropy(labels, Reduction::Sum)
        + logits.binary_cross_entropy(targets, Some(Reduction::Mean))
        + logits.binary_cross_entropy(targets, Some(Reduction::Sum))
        + logits.binary_cross_entropy(targets, None).mean(&[0, 1]);
    finish(b, logits, loss, Optimiser::adam(0.01).weight_decay(0.1).clip_norm(1.0));
}

pub fn groups(b: &Builder) {
    let x = b.frozen(|| sequences(b).linear("frozen", 5)).linear("body", 5);
    let head = Group { name: "head".to_owned(), learning_rate: 0.02, weight_decay: 0.0 };
    let y = b.group(head, || x.linear("head", 5)) + x.linear("target_head", 5).detach();
    let optimiser = Optimiser::new(Method::Sgd { momentum: 0.8, nesterov: true }, 0.1);
    finish(b, y, squared_error(b, y), optimiser.weight_decay(0.05));
}

pub fn ignored_labels(b: &Builder) {
    let logits = (sequences(b).linear("fc", STEPS) * 5.0).merge_rows();
    let labels = b.input("labels", DType::I64, shape![BATCH, fathomer_model::LENGTH]).merge_rows();
    let labels = labels + (labels.equals(2.0).cast(DType::I64) * (IGNORED - 2) as f64);
    let loss = logits.cross_entropy(labels, Reduction::Mean)
        + logits.smoothed_cross_entropy(labels, Reduction::Mean, 0.2)
        + logits.smoothed_cross_entropy(labels, Reduction::Sum, 0.1);
    let method = Method::RmsProp { decay: 0.9, epsilon: 0.1, momentum: 0.8, centred: false };
    finish(b, logits, loss, Optimiser::new(method, 0.01));
}

/// Some rows repeat a label, have none, or have too few frames for theirs.
pub fn ctc(b: &Builder) {
    let logits = sequences(b).linear("fc", 3) * 3.0;
    let labels = b.input("labels", DType::I64, shape![BATCH, STEPS - 1]).exceeds(1.0);
    let used = b.input("used", DType::I64, shape![BATCH]);
    let used = used - used.exceeds(2.0).cast(DType::I64) * 2.0;
    let loss = logits.ctc(lengths(b), labels.cast(DType::I64) + 1.0, used);
    finish(b, logits, loss, Optimiser::sgd(0.05, 0.0));
}

pub fn target_network(b: &Builder) {
    let x = sequences(b);
    let network = |name| b.block(name, "Network", || x.linear("fc", 4) * 2.0);
    let (values, target) = (network("online"), b.frozen(|| network("target")));
    let method = Method::RmsProp { decay: 0.95, epsilon: 0.01, momentum: 0.0, centred: true };
    finish(b, values, values.huber(target.detach()), Optimiser::new(method, 0.01));
    let copies: Vec<_> =
        b.state_within("target").into_iter().zip(b.state_within("online")).collect();
    b.assign(SYNC_TARGET, &copies);
}
