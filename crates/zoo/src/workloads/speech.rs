//! Hannun et al.'s "Deep Speech" (2014), without its language model.

use fathomer_data::{Facts, Features, Metric, Source, Speech};
use fathomer_model::{BATCH, Builder, DType, INFER, LENGTH, Loop, Optimiser, Type, Var, shape};

use crate::{Goal, Knob, Length, Recipe, Workload, schedule};

const CHARACTERS: &str = "characters";
const FEATURES: &str = "features";
const CEILING: f64 = 20.0;
const DROPOUT: f64 = 0.05;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "speech",
    summary: "Deep Speech on clips with transcripts",
    suites: &["fathom"],
    batch: 32,
    knobs: &knobs(&["spectrogram", "mfcc"], 200, 48),
    source: |recipe| Source::Speech(clips(recipe, 16_000, 9)),
    build: |b, recipe, data| {
        build(b, recipe, data, 2048, Optimiser::nesterov(1e-4, 0.99).clip_norm(100.0));
    },
    goal: Goal::new(Metric::WordError, None, Length::Epochs(20.0), 20)
        .scheduled(schedule::warm_then_linear),
    pretrained: None,
    prepare: None,
};

pub(crate) const SMALL: Workload = Workload {
    name: "speech-small",
    summary: "A narrow Deep Speech on spoken digits",
    suites: &["quick"],
    knobs: &knobs(&["mfcc", "spectrogram"], 48, 8),
    source: |recipe| Source::Speech(clips(recipe, 8_000, 5)),
    build: |b, recipe, data| build(b, recipe, data, 256, Optimiser::adam(1e-3).clip_norm(100.0)),
    goal: Goal::new(Metric::WordError, Some(0.2), Length::Samples(500_000), 100)
        .scheduled(schedule::warm_then_linear),
    ..WORKLOAD
};

const fn knobs(features: &'static [&'static str], frames: usize, characters: usize) -> [Knob; 3] {
    [
        Knob::word(FEATURES, "what a frame holds", features),
        Knob::dimension(LENGTH, "frames of a timed clip", frames, 1..=10_000),
        Knob::dimension(CHARACTERS, "characters of a timed transcript", characters, 1..=2_000),
    ]
}

fn clips(recipe: &Recipe, sample_rate: u32, context: usize) -> Speech {
    let features =
        if recipe.text(FEATURES) == "mfcc" { Features::Mfcc } else { Features::Spectrogram };
    let (length, characters) = (recipe.number(LENGTH), recipe.number(CHARACTERS));
    Speech { sample_rate, features, context, length, characters }
}

fn build(b: &Builder, recipe: &Recipe, data: Facts, width: usize, optimiser: Optimiser) {
    let Source::Speech(clips) = recipe.source() else { unreachable!("the source is of speech") };
    let features = b.input("features", DType::F32, shape![BATCH, LENGTH, clips.width()]);
    let lengths = b.input("lengths", DType::I64, shape![BATCH]);
    let x = (1..=3).fold(features, |x, layer| dense(x, layer, width));
    let drive = x.linear("fc4", width).label("drive");
    let x = recur(b, drive, lengths, false) + recur(b, drive, lengths, true);
    let logits = dense(x, 5, width).linear("fc6", data.classes).label("logits");
    b.entry(INFER, &[("logits", logits)]);

    let transcript = b.input("transcript", DType::I64, shape![BATCH, CHARACTERS]);
    let transcript_lengths = b.input("transcript_lengths", DType::I64, shape![BATCH]);
    b.train(&[("logits", logits)], logits.ctc(lengths, transcript, transcript_lengths), optimiser);
}

fn dense(x: Var<'_>, layer: usize, width: usize) -> Var<'_> {
    let x = x.linear(&format!("fc{layer}"), width).clip(0.0, CEILING);
    x.dropout(&format!("dropout{layer}"), DROPOUT)
}

/// Both directions have the same input weights, and recurrent ones of their own.
fn recur<'b>(b: &'b Builder, drive: Var<'b>, lengths: Var<'b>, reverse: bool) -> Var<'b> {
    let (name, width) = (if reverse { "backwards" } else { "forwards" }, drive.width());
    let initial = &[b.fill(0.0, Type::f32(shape![BATCH, width]))];
    let over = Loop { initial, sequences: &[drive], lengths: Some(lengths), reverse };
    let outputs = b.scan(over, |state, step| {
        let next = (step[0] + state[0].linear_no_bias(name, width)).clip(0.0, CEILING);
        vec![next, next]
    });
    outputs[1]
}
