//! The smallest GPT-2 of Radford et al.'s "Language Models are Unsupervised Multitask Learners" (2019).

use fathomer_data::{Facts, Metric, Source, Tokens};
use fathomer_model::{
    BATCH, Builder, DType, INFER, LENGTH, Optimiser, Reduction, Seen, Unary, Var, Weights, shape,
};
use fathomer_tensor::{Tensor, Tensors};

use crate::parts::transformer::{self, DROPOUT, WIDTH};
use crate::{Goal, Knob, Length, Pretrained, Recipe, Workload, schedule};

const REPOSITORY: &str = "openai-community/gpt2";
const POSITIONS: usize = 1024;
const EPSILON: f64 = 1e-5;

/// From the names in the `transformers` library.
const NAMES: &[(&str, &str)] = &[
    (".transformer.", "."),
    (".wte.", ".words."),
    (".wpe.", ".positions."),
    (".h.", ".layers."),
    (".ln_1.", ".norm1."),
    (".attn.c_attn.", ".to_heads."),
    (".attn.c_proj.", ".merge."),
    (".ln_2.", ".norm2."),
    (".mlp.c_fc.", ".expand."),
    (".mlp.c_proj.", ".contract."),
    (".ln_f.", ".norm."),
];

pub(crate) const WORKLOAD: Workload = Workload {
    name: "gpt2",
    summary: "GPT-2 small on plain text",
    suites: &["modern"],
    batch: 4,
    knobs: &[Knob::dimension(LENGTH, "tokens of a window", 128, 2..=POSITIONS)],
    source: |recipe| {
        let length = recipe.number(LENGTH);
        Source::Text(Tokens { repository: REPOSITORY, tokenizer: None, vocabulary: 50_257, length })
    },
    build,
    goal: Goal::new(Metric::Perplexity, None, Length::Epochs(1.0), 4)
        .scheduled(schedule::warm_then_linear),
    pretrained: Some(Pretrained { repository: Some(REPOSITORY), adapt, head: None }),
    prepare: None,
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    b.initialise(Weights::Normal(0.02));
    let tokens = b.input("tokens", DType::I64, shape![BATCH, LENGTH]);
    let (words, embedding) = tokens.embed("words", [data.vocabulary, WIDTH], None);
    let (positions, _) = b.range(LENGTH, DType::I64).embed("positions", [POSITIONS, WIDTH], None);
    let mut x = (words + positions).dropout("dropout", DROPOUT);
    for index in 0..12 {
        x = b.block(&format!("layers.{index}"), "Layer", || layer(x));
    }
    let logits = x.layer_norm("norm", EPSILON).linear_with(embedding.table).label("logits");
    b.entry(INFER, &[("logits", logits)]);

    let next = b.input("next", DType::I64, shape![BATCH, LENGTH]);
    let loss = logits.merge_rows().cross_entropy(next.merge_rows(), Reduction::Mean);
    b.train(&[("logits", logits)], loss, Optimiser::adam(1e-4).clip_norm(1.0));
}

fn layer(x: Var<'_>) -> Var<'_> {
    let heads = x.layer_norm("norm1", EPSILON).linear("to_heads", 3 * WIDTH).label("heads");
    let parts = [("query", 0), ("key", WIDTH), ("value", 2 * WIDTH)]
        .map(|(name, start)| heads.slice(2, start..start + WIDTH).label(name));
    let attended = transformer::attend(parts, Seen::Earlier).linear("merge", WIDTH);
    let x = x + attended.dropout("dropout1", DROPOUT);
    let y = x.layer_norm("norm2", EPSILON).linear("expand", 4 * WIDTH).unary(Unary::GeluTanh);
    x + y.linear("contract", WIDTH).dropout("dropout2", DROPOUT)
}

/// The published dense layers, whose names begin `c_`, keep their weights as `[in, out]`.
fn adapt(mut weights: Tensors) -> Tensors {
    for (_, tensor) in weights.iter_mut().filter(|(name, _)| name.contains(".c_")) {
        if let (&[rows, columns], Some(values)) = (tensor.shape(), tensor.as_f32()) {
            let turned = (0..values.len()).map(|at| values[at % rows * columns + at / rows]);
            *tensor = Tensor::f32([columns, rows], turned.collect());
        }
    }
    transformer::renamed(weights, NAMES)
}
