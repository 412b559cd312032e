//! The sentiment classifier of Karmanov et al.'s "Rosetta Stone" comparison of frameworks.

use fathomer_data::{Facts, Metric, Source};
use fathomer_model::{BATCH, Builder, DType, LENGTH, Optimiser, shape};

use crate::parts::classify;
use crate::{Goal, Knob, Length, Recipe, Workload};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "imdb-gru",
    summary: "GRU sentiment classifier on IMDB reviews",
    suites: &["rosetta"],
    batch: 64,
    knobs: &[Knob::dimension(LENGTH, "words kept of each review", 150, 1..=10_000)],
    source: |recipe| Source::Imdb { vocabulary: 30_000, words: recipe.number(LENGTH) },
    build,
    goal: Goal::new(Metric::Top1, Some(0.85), Length::Epochs(3.0), 6),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    let tokens = b.input("tokens", DType::I64, shape![BATCH, LENGTH]);
    let (words, _) = tokens.embed("embedding", [data.vocabulary, 125], None);
    let (_, last) = words.gru("gru", 100);
    classify(b, last.linear("classifier", data.classes), Optimiser::adam(1e-3));
}
