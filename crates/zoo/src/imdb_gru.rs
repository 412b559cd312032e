//! The sentiment classifier of Karmanov et al.'s "Rosetta Stone" comparison of frameworks.

use fathomer_data::{Facts, Source};
use fathomer_model::{BATCH, Builder, DType, INFER, LENGTH, Optimiser, Reduction, shape};

use crate::{Knob, KnobKind, Recipe, Workload};

const WORDS: Knob = Knob {
    kind: KnobKind::Dimension,
    key: LENGTH,
    meaning: "words kept of each review",
    default: 150,
    range: 1..=10_000,
};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "imdb-gru",
    summary: "GRU sentiment classifier on IMDB reviews",
    suites: &["rosetta"],
    batch: 64,
    knobs: &[WORDS],
    source: |recipe| Source::Imdb { vocabulary: 30_000, words: recipe.get(&WORDS) },
    build,
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    let tokens = b.input("tokens", DType::I64, shape![BATCH, LENGTH]);
    let (words, _) = tokens.embed("embedding", [data.vocabulary, 125], None);
    let (_, last) = words.gru("gru", 100);
    let logits = last.linear("classifier", data.classes).label("logits");
    b.entry(INFER, &[("logits", logits)]);

    let labels = b.input("labels", DType::I64, shape![BATCH]);
    let loss = logits.cross_entropy(labels, Reduction::Mean);
    b.train(&[("logits", logits)], loss, Optimiser::adam(1e-3));
}
