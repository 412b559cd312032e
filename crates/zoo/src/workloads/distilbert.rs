//! Sanh et al.'s DistilBERT (2019), with a head that finds the span of an answer.

use fathomer_data::{Facts, Metric, Source, Tokens};
use fathomer_model::{
    BATCH, Builder, DType, INFER, LENGTH, Optimiser, Reduction, Seen, Var, Weights, shape,
};

use crate::parts::transformer::{self, DROPOUT, WIDTH};
use crate::{Goal, Knob, Length, Pretrained, Recipe, Workload, schedule};

const REPOSITORY: &str = "distilbert/distilbert-base-cased-distilled-squad";
const POSITIONS: usize = 512;
const EPSILON: f64 = 1e-12;

/// From the names in the `transformers` library.
const NAMES: &[(&str, &str)] = &[
    (".distilbert.", "."),
    (".embeddings.word_embeddings.", ".words."),
    (".embeddings.position_embeddings.", ".positions."),
    (".embeddings.LayerNorm.", ".norm."),
    (".transformer.layer.", ".layers."),
    (".attention.q_lin.", ".to_query."),
    (".attention.k_lin.", ".to_key."),
    (".attention.v_lin.", ".to_value."),
    (".attention.out_lin.", ".merge."),
    (".sa_layer_norm.", ".norm1."),
    (".ffn.lin1.", ".expand."),
    (".ffn.lin2.", ".contract."),
    (".output_layer_norm.", ".norm2."),
    (".qa_outputs.", ".span."),
];

pub(crate) const WORKLOAD: Workload = Workload {
    name: "distilbert",
    summary: "DistilBERT answering questions on SQuAD",
    suites: &["modern"],
    batch: 8,
    knobs: &[Knob::dimension(LENGTH, "tokens of a window", 384, 200..=POSITIONS)],
    source: |recipe| {
        let length = recipe.number(LENGTH);
        Source::SquadTokens(Tokens {
            repository: REPOSITORY,
            tokenizer: None,
            vocabulary: 28_996,
            length,
        })
    },
    build,
    goal: Goal::new(Metric::F1, Some(0.75), Length::Epochs(2.0), 8)
        .scheduled(schedule::warm_then_linear),
    pretrained: Some(Pretrained {
        repository: Some(REPOSITORY),
        adapt: |weights| transformer::renamed(weights, NAMES),
        head: Some("span"),
    }),
    prepare: None,
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    b.initialise(Weights::Normal(0.02));
    let tokens = b.input("tokens", DType::I64, shape![BATCH, LENGTH]);
    let mask = b.input("mask", DType::Bool, shape![BATCH, LENGTH]);
    let (words, _) = tokens.embed("words", [data.vocabulary, WIDTH], Some(0));
    let (positions, _) = b.range(LENGTH, DType::I64).embed("positions", [POSITIONS, WIDTH], None);
    let seen = mask.unsqueeze(1).unsqueeze(1).label("seen");
    let mut x = (words + positions).layer_norm("norm", EPSILON).dropout("dropout", DROPOUT);
    for index in 0..6 {
        x = b.block(&format!("layers.{index}"), "Layer", || layer(x, seen));
    }
    let span = x.dropout("span_dropout", DROPOUT).linear("span", 2).label("span");
    let outputs = [("start_logits", 0), ("end_logits", 1)]
        .map(|(name, side)| (name, span.slice(2, side..side + 1).squeeze(2).label(name)));
    b.entry(INFER, &outputs);

    let [start, end] = [("start", outputs[0].1), ("end", outputs[1].1)].map(|(name, logits)| {
        logits.cross_entropy(b.input(name, DType::I64, shape![BATCH]), Reduction::Mean)
    });
    b.train(&outputs, (start + end) / 2.0, Optimiser::adam(3e-5).clip_norm(1.0));
}

fn layer<'b>(x: Var<'b>, seen: Var<'b>) -> Var<'b> {
    let parts = ["to_query", "to_key", "to_value"].map(|name| x.linear(name, WIDTH));
    let attended = transformer::attend(parts, Seen::Where(seen)).linear("merge", WIDTH);
    let x = (attended + x).layer_norm("norm1", EPSILON);
    let y = x.linear("expand", 4 * WIDTH).gelu().linear("contract", WIDTH);
    (y.dropout("dropout", DROPOUT) + x).layer_norm("norm2", EPSILON)
}
