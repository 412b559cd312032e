//! Sutskever et al.'s "Sequence to Sequence Learning" (2014), with Bahdanau et al.'s attention and
//! Jean et al.'s sampled softmax, at the size of the Fathom suite's version.

use fathomer_data::{Facts, Metric, Parallel, Source};
use fathomer_model::{
    BATCH, Builder, DECODE_STEP, DType, ENCODE, IGNORED, INFER, Init, Loop, Optimiser, Reduction,
    Type, Var, shape,
};

use crate::parts::{HIDDEN_SCORE, within};
use crate::{Goal, Knob, Length, Recipe, Workload, schedule};

const SOURCE: &str = "source_length";
const TARGET: &str = "target_length";
const LANGUAGES: &str = "languages";
const SAMPLES: usize = 512;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "seq2seq",
    summary: "LSTM translation with attention on parallel text",
    suites: &["fathom"],
    batch: 64,
    knobs: &knobs(20, 25),
    source: |recipe| pairs(recipe, 40_000),
    build: |b, _, data| build(b, data, [3, 256], Optimiser::sgd(0.5, 0.0).clip_norm(5.0)),
    goal: Goal::new(Metric::Bleu, None, Length::Epochs(8.0), 16)
        .scheduled(|_, progress| 0.5_f64.powf((progress * 16.0 - 9.0).floor().max(0.0))),
    pretrained: None,
    prepare: None,
};

pub(crate) const SMALL: Workload = Workload {
    name: "seq2seq-small",
    summary: "A narrow seq2seq on Multi30k",
    suites: &["quick"],
    knobs: &knobs(16, 16),
    source: |recipe| pairs(recipe, 8_000),
    build: |b, _, data| build(b, data, [2, 160], Optimiser::adam(3e-3).clip_norm(25.0)),
    goal: Goal::new(Metric::Bleu, Some(15.0), Length::Samples(580_000), 40)
        .scheduled(schedule::warm_then_linear),
    ..WORKLOAD
};

const fn knobs(source: usize, target: usize) -> [Knob; 3] {
    [
        Knob::text(LANGUAGES, "the direction, such as de-en; otherwise into English", ""),
        Knob::dimension(SOURCE, "words of a timed sentence", source, 1..=1_000),
        Knob::dimension(TARGET, "words of a timed translation", target, 1..=1_000),
    ]
}

fn pairs(recipe: &Recipe, vocabulary: usize) -> Source {
    Source::Parallel(Parallel {
        languages: recipe.given(LANGUAGES).map(str::to_owned),
        vocabulary,
        source_length: recipe.number(SOURCE),
        target_length: recipe.number(TARGET),
        samples: SAMPLES,
    })
}

/// What attention reads: the encoder's outputs, their keys, and which of them are words.
#[derive(Clone, Copy)]
struct Memory<'b> {
    values: Var<'b>,
    keys: Var<'b>,
    is_word: Var<'b>,
}

fn build(b: &Builder, data: Facts, [layers, width]: [usize; 2], optimiser: Optimiser) {
    let source = b.input("source", DType::I64, shape![BATCH, SOURCE]);
    let lengths = b.input("source_lengths", DType::I64, shape![BATCH]);
    let words_of_source = || within(b, lengths, SOURCE).label("is_word");
    let is_word = words_of_source();
    // The last context, then each layer's h and c.
    let mut state = vec![b.fill(0.0, Type::f32(shape![BATCH, width]))];
    let memory = b.block("encoder", "Encoder", || {
        let (mut x, _) = source.embed("embedding", [data.vocabulary, width], None);
        for layer in 1..=layers {
            let last;
            (x, last) = x.lstm(&format!("lstm{layer}"), width, Some(lengths));
            state.extend(last);
        }
        Memory {
            values: x.label("memory"),
            keys: x.linear_no_bias("keys", width).label("keys"),
            is_word,
        }
    });

    let previous = b.input("previous", DType::I64, shape![BATCH, TARGET]);
    let (words, table) = previous.embed("embedding", [data.classes, width], None);
    let over =
        Loop { initial: &state, sequences: &[words.label("words")], lengths: None, reverse: false };
    let outputs =
        b.scan(over, |state, word| decode(b, word[0].label("word"), state, memory))[state.len()];
    let weight = b.parameter("word_weight", &[data.classes, width], Init::FanIn { fan: width });
    let bias = b.parameter("word_bias", &[data.classes], Init::Constant(0.0));
    b.entry(INFER, &[("logits", (outputs.linear_with(weight) + bias).label("logits"))]);
    b.train(&[], sampled_loss(b, outputs, weight, bias), optimiser);

    // Translating feeds each word back, so the harness calls for one step at a time.
    let cells = (1..=layers).flat_map(|layer| [format!("h{layer}"), format!("c{layer}")]);
    let names: Vec<String> = ["context".to_owned()].into_iter().chain(cells).collect();
    let names = || names.iter().map(String::as_str);
    let read = [("memory", memory.values), ("keys", memory.keys)];
    b.entry(ENCODE, &names().zip(state).chain(read).collect::<Vec<_>>());

    let [values, keys] = read.map(|(name, like)| b.input(name, DType::F32, like.ty().shape));
    let state: Vec<_> =
        names().map(|name| b.input(name, DType::F32, shape![BATCH, width])).collect();
    let word = table.lookup(b.input("token", DType::I64, shape![BATCH]));
    let memory = Memory { values, keys, is_word: words_of_source() };
    let next = b.shared(|| decode(b, word, &state, memory));
    let token = (next[state.len()].linear_with(weight) + bias).arg_max(1);
    b.entry(DECODE_STEP, &names().zip(next).chain([("token", token)]).collect::<Vec<_>>());
}

/// The next state, and then the step's output.
fn decode<'b>(
    b: &'b Builder,
    word: Var<'b>,
    state: &[Var<'b>],
    memory: Memory<'b>,
) -> Vec<Var<'b>> {
    b.block("decoder", "Decoder", || {
        let width = word.width();
        let mut x = word.concat(&state[..1], 1).linear("merge", width);
        let mut cells = Vec::new();
        for (layer, old) in (1..).zip(state[1..].chunks(2)) {
            let [h, c] = x.lstm_cell(&format!("lstm{layer}"), [old[0], old[1]]);
            cells.extend([h, c]);
            x = h;
        }
        let query = cells[0].concat(&cells[1..], 1).linear("query", width).label("query");
        let scores =
            (memory.keys + query.unsqueeze(1)).tanh().linear_no_bias("score", 1).squeeze(2);
        let attention = memory.is_word.choose(scores, HIDDEN_SCORE).softmax(1).label("attention");
        let context = attention.unsqueeze(1).matmul(memory.values).squeeze(1).label("context");
        let output = x.concat(&[context], 1).linear("output", width).label("output");
        [&[context], &cells[..], &[output]].concat()
    })
}

/// Each right word against the batch's sampled ones, in nats a sentence.
fn sampled_loss<'b>(b: &'b Builder, outputs: Var<'b>, weight: Var<'b>, bias: Var<'b>) -> Var<'b> {
    let target = b.input("target", DType::I64, shape![BATCH, TARGET]).merge_rows().label("targets");
    let samples = b.input("samples", DType::I64, shape![SAMPLES]);
    // Less the log of the chance of being drawn; its constant divisor cancels in the softmax.
    let corrected_bias = |ids: Var<'b>| {
        let rank = ids.cast(DType::F32);
        ids.rows_of(bias.unsqueeze(1)).squeeze(1) - ((rank + 2.0) / (rank + 1.0)).log().log()
    };
    let outputs = outputs.merge_rows().label("outputs");
    let right =
        ((outputs * target.rows_of(weight)).sum(&[1]) + corrected_bias(target)).label("right");
    let drawn =
        (outputs.linear_with(samples.rows_of(weight)) + corrected_bias(samples)).label("drawn");
    let is_right = target.unsqueeze(1).equals(samples).cast(DType::F32);
    let logits = right.unsqueeze(1).concat(&[drawn + is_right * HIDDEN_SCORE], 1);
    let labels = target.equals(Parallel::PADDING as f64).cast(DType::I64) * IGNORED as f64;
    let sentences = b.fill(1.0, Type::f32(shape![BATCH])).sum(&[0]).label("sentences");
    logits.cross_entropy(labels.label("labels"), Reduction::Sum) / sentences
}
