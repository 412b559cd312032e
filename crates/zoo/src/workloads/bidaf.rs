//! Seo et al.'s "Bidirectional Attention Flow for Machine Comprehension" (2016).

use fathomer_data::{DataError, Dataset, Facts, Metric, Source, SquadWords};
use fathomer_model::{
    BATCH, Builder, Cell, Conv, DType, INFER, Init, Optimiser, Reduction, Var, Window, shape,
};
use fathomer_tensor::Tensors;

use crate::parts::{HIDDEN_SCORE, within};
use crate::{Goal, Knob, Length, Recipe, Workload};

const CONTEXT: &str = "context_length";
const QUESTION: &str = "question_length";
const WIDTH: usize = 100;
const DROPOUT: f64 = 0.2;
const SPELLING: Conv =
    Conv { filters: WIDTH, window: Window::new([1, 5], [1; 2], [0; 2]), bias: true };

pub(crate) const WORKLOAD: Workload = Workload {
    name: "bidaf",
    summary: "Bidirectional attention flow on SQuAD",
    suites: &["dawnbench"],
    batch: 60,
    knobs: &[
        Knob::text("vectors", "a GloVe file; otherwise word vectors are learnt", ""),
        Knob::dimension(CONTEXT, "words of a timed passage", 160, 1..=2_000),
        Knob::dimension(QUESTION, "words of a timed question", 20, 1..=200),
    ],
    source: |recipe| {
        Source::SquadWords(SquadWords {
            context_length: recipe.number(CONTEXT),
            question_length: recipe.number(QUESTION),
            vectors: recipe.given("vectors").map(Into::into),
        })
    },
    build,
    goal: Goal::new(Metric::F1, Some(0.75), Length::Epochs(12.0), 12),
    pretrained: None,
    prepare: Some(take_word_vectors),
};

fn build(b: &Builder, _: &Recipe, data: Facts) {
    let context = read(b, data, "context", CONTEXT);
    let question = b.shared(|| read(b, data, "question", QUESTION));
    let aware = b.block("attention", "AttentionFlow", || flow(b, context, question)).label("aware");
    let model = |x, name: &str| both_ways(name, x, context.lengths);
    let modelled = model(
        model(aware.dropout("dropout1", DROPOUT), "model1").dropout("dropout2", DROPOUT),
        "model2",
    );
    let ending = model(modelled.dropout("dropout3", DROPOUT), "model3");
    let [start_logits, end_logits] = [("start", modelled), ("end", ending)].map(|(name, x)| {
        let x = aware.concat(&[x], 2).dropout(&format!("{name}_dropout"), DROPOUT);
        x.linear_no_bias(&format!("{name}_head"), 1).squeeze(2).label(&format!("{name}_logits"))
    });
    let outputs = [("start_logits", start_logits), ("end_logits", end_logits)];
    b.entry(INFER, &outputs);

    let is_word = within(b, context.lengths, CONTEXT).label("in_context");
    let [start, end] = [("start", start_logits), ("end", end_logits)].map(|(name, logits)| {
        let place = b.input(name, DType::I64, shape![BATCH]);
        is_word.choose(logits, HIDDEN_SCORE).cross_entropy(place, Reduction::Mean)
    });
    b.train(&outputs, start + end, Optimiser::adam(1e-3));
}

#[derive(Clone, Copy)]
struct Text<'b> {
    words: Var<'b>,
    lengths: Var<'b>,
    is_word: Var<'b>,
}

/// Words in their context. The passage and the question have the same weights, and their own dropout.
fn read<'b>(b: &'b Builder, data: Facts, name: &str, length: &str) -> Text<'b> {
    let ids = b.input(name, DType::I64, shape![BATCH, length]);
    let spelt = shape![BATCH, length, SquadWords::WORD_CHARACTERS];
    let characters = b.input(&format!("{name}_characters"), DType::I64, spelt);
    let lengths = b.input(&format!("{name}_lengths"), DType::I64, shape![BATCH]);

    let (letters, _) = characters.embed("letters", [data.alphabet, 8], Some(0));
    let letters = letters.dropout(&format!("{name}_letter_dropout"), DROPOUT);
    let rows = letters.merge_rows().permute(&[0, 2, 1]).unsqueeze(2);
    let spelling = rows.conv("spelling", SPELLING).squeeze(2).maximum(2).relu();
    let look_up = |width| ids.embed("words", [data.vocabulary, width], Some(0)).0;
    let meaning = match data.vector_width {
        0 => look_up(WIDTH),
        width => b.frozen(|| look_up(width)),
    };
    let mut x = spelling.reshape(shape![BATCH, length, WIDTH]).concat(&[meaning], 2);
    for index in 0..2 {
        x = b.block(&format!("highways.{index}"), "Highway", || {
            let gate = x.linear("gate", x.width()).sigmoid().label("gate");
            gate * x.linear("transform", x.width()).relu() + (1.0 - gate) * x
        });
    }
    let words = both_ways("reader", x.dropout(&format!("{name}_dropout"), DROPOUT), lengths);
    let is_word = within(b, lengths, length).label(&format!("in_{name}"));
    Text { words: words.label(&format!("{name}_words")), lengths, is_word }
}

fn both_ways<'b>(name: &str, x: Var<'b>, lengths: Var<'b>) -> Var<'b> {
    x.recurrent(name, Cell::Lstm, WIDTH, true, Some(lengths)).0
}

/// Each word of the passage, with what it attends to in the question and the question in it.
fn flow<'b>(b: &'b Builder, context: Text<'b>, question: Text<'b>) -> Var<'b> {
    let (c, q) = (context.words, question.words);
    let product = b.parameter("product", &[2 * WIDTH], Init::FanIn { fan: 6 * WIDTH });
    let similarity = (c * product).matmul(q.permute(&[0, 2, 1]))
        + c.linear_no_bias("of_context", 1)
        + q.linear_no_bias("of_question", 1).permute(&[0, 2, 1]);
    let similarity =
        question.is_word.unsqueeze(1).choose(similarity, HIDDEN_SCORE).label("similarity");
    let asked = similarity.softmax(2).matmul(q).label("asked");
    let salience = context.is_word.choose(similarity.maximum(2), HIDDEN_SCORE).softmax(1);
    let summary = salience.unsqueeze(1).matmul(c).label("summary");
    c.concat(&[asked, c * asked, c * summary], 2)
}

fn take_word_vectors(data: &Dataset, weights: &mut Tensors) -> Result<(), DataError> {
    weights.extend(data.word_vectors().map(|vectors| ("words.weight".to_owned(), vectors)));
    Ok(())
}
