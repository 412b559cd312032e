//! Sukhbaatar et al.'s "End-To-End Memory Networks" (2015), with position encoding, temporal
//! encoding and adjacent tying.

use fathomer_data::{Facts, Metric, Source};
use fathomer_model::{
    BATCH, Binary, Builder, DType, INFER, Init, Optimiser, Reduction, Var, Weights, shape,
};

use crate::{Goal, Knob, Length, Recipe, Workload, schedule};

const HOPS: usize = 3;
const WIDTH: usize = 20;
const MEMORIES: usize = 50;
const DEVIATION: f32 = 0.1;
const NULL_WORD: usize = 0;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "memnet",
    summary: "End-to-end memory network on bAbI",
    suites: &["quick", "fathom"],
    batch: 32,
    knobs: &[Knob::number("task", "the bAbI task", 1, 1..=20)],
    source: |recipe| Source::Babi { task: recipe.number("task") as u8, memories: MEMORIES },
    build,
    goal: Goal::new(Metric::Top1, Some(0.99), Length::Epochs(100.0), 100).scheduled(
        |_, progress| {
            schedule::stairs(&[(0.0, 1.0), (0.25, 0.5), (0.5, 0.25), (0.75, 0.125)], progress)
        },
    ),
    pretrained: None,
    prepare: None,
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    b.initialise(Weights::Normal(DEVIATION));
    let story = b.input("story", DType::I64, shape![BATCH, MEMORIES, data.words]);
    let question = b.input("question", DType::I64, shape![BATCH, data.words]);
    let position = position_encoding(b, data.words);

    // Adjacent tying: each hop's output memory is the next one's input memory.
    let encode = |index| {
        b.block(&format!("memories.{index}"), "Memory", || {
            let (words, table) =
                story.embed("embedding", [data.vocabulary, WIDTH], Some(NULL_WORD));
            let time =
                b.parameter("time", &[MEMORIES, WIDTH], Init::Normal { deviation: DEVIATION });
            (((words * position).sum(&[2]) + time).label("memory"), table)
        })
    };
    let (memories, tables): (Vec<_>, Vec<_>) = (0..=HOPS).map(encode).unzip();

    let mut state = (tables[0].lookup(question) * position).sum(&[1]).label("state");
    for hop in 0..HOPS {
        state = b.block(&format!("hops.{hop}"), "Hop", || {
            let (keys, values) = (memories[hop], memories[hop + 1]);
            let scores = state.unsqueeze(1).matmul(keys.permute(&[0, 2, 1])).label("scores");
            (state + scores.softmax(2).matmul(values).squeeze(1)).label("state")
        });
    }
    // The paper holds the null word's embedding at zero, so answers must give it no gradient.
    let is_word = b.range(data.vocabulary, DType::F32).binary(Binary::Greater, NULL_WORD as f64);
    let is_word = is_word.cast(DType::F32).label("is_word");
    let logits = (state.linear_with(tables[HOPS].table) * is_word).label("logits");
    b.entry(INFER, &[("logits", logits)]);

    let answer = b.input("answer", DType::I64, shape![BATCH]);
    let loss = logits.cross_entropy(answer, Reduction::Sum);
    b.train(&[("logits", logits)], loss, Optimiser::sgd(0.01, 0.0).clip_norm(40.0));
}

/// The weight of feature k of d in word j of J: `(1 - j/J) - (k/d)(1 - 2j/J)`, counting from one.
fn position_encoding(b: &Builder, words: usize) -> Var<'_> {
    let fractions = |count: usize| (b.range(count, DType::F32) + 1.0) / count as f64;
    let (j, k) = (fractions(words).unsqueeze(1).label("j"), fractions(WIDTH).label("k"));
    ((1.0 - j) - k * (1.0 - 2.0 * j)).label("position")
}
