//! What a workload asks of its data: the kind of dataset, and the settings that shape its batches.
//!
//! Each kind's comment lists the tensors of a batch. A size in `code` is a dimension of the model:
//! [`Shapes::Fixed`](crate::Shapes) batches have the size that the source gives it, and bucketed ones
//! may be shorter or longer.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::DataError;

/// A label that counts towards no loss or metric.
pub const IGNORED: i64 = -100;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Images(Images),
    /// IMDB, or a folder of texts for each class: `tokens` i64 `[batch, words]`, each below
    /// `vocabulary`; `labels` i64 `[batch]`.
    Imdb {
        vocabulary: usize,
        words: usize,
    },
    /// `story` i64 `[batch, memories, words]`, most recent sentence first; `question` i64
    /// `[batch, words]`; `answer` i64 `[batch]`. Id 0 pads.
    Babi {
        task: u8,
        memories: usize,
    },
    Speech(Speech),
    Parallel(Parallel),
    /// SQuAD in words and characters.
    SquadWords(SquadWords),
    /// SQuAD as `[CLS] question [SEP] context [SEP]`, in windows that overlap by 128 tokens:
    /// `tokens` i64 and `mask` bool `[batch, length]`; `start` and `end` i64 `[batch]`, both 0 in a
    /// window without the answer.
    SquadTokens(Tokens),
    /// Plain text in windows side by side: `tokens` and `next` i64 `[batch, length]`. `next` is
    /// [`IGNORED`] past the end of the text.
    Text(Tokens),
    Game(Game),
    Random(Random),
}

/// `images` f32 `[batch, channels, side, side]`, and `labels` i64 `[batch]`; for chest X-rays,
/// `labels` f32 `[batch, classes]` of zeros and ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Images {
    pub usual: ImageSet,
    pub side: usize,
    /// The shorter side is brought to this before the centre is cut out.
    pub resize: usize,
    /// Each channel's mean and deviation. Without them, pixels are from 0 to 1.
    pub normalise: Option<[[f32; 3]; 2]>,
    pub augment: Augment,
}

/// What is looked for in a folder of datasets, fetched and imitated. Other images work as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageSet {
    /// Grey; the others have three channels.
    Mnist,
    Cifar10,
    ImageNet,
    /// Images with a table that gives each any number of labels.
    ChestXray,
}

/// Random changes to training images.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Augment {
    pub crop: Crop,
    pub flip: Flip,
    /// The side of a square that is set to zero after normalising.
    pub cutout: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crop {
    Centre,
    /// Anywhere in the resized image.
    Anywhere,
    /// Moved by up to this many pixels each way, with black coming in.
    Shifted(usize),
    /// The same, with the edge mirrored.
    Reflected(usize),
    /// 8% to 100% of the area, in an aspect from 3:4 to 4:3, stretched to the side.
    Resized,
    /// All of it, stretched by the same code, and in a test batch too.
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flip {
    Never,
    Random,
    /// Random in the first epoch, and the other way in each one after.
    Alternating,
}

/// Clips with transcripts. `features` f32 `[batch, length, (2 * context + 1) * bands]`; `lengths`
/// i64 `[batch]`; `transcript` i64 `[batch, characters]`, padded with 0, which is CTC's blank;
/// `transcript_lengths` i64 `[batch]`. Windows lie 10 ms apart, and every second one is a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speech {
    /// Clips are resampled to this.
    pub sample_rate: u32,
    pub features: Features,
    /// The windows on each side that a frame holds too.
    pub context: usize,
    pub length: usize,
    pub characters: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Features {
    /// The log power in 80 even bands, and the log energy.
    Spectrogram,
    Mfcc,
}

/// Sentences with their translations. `source` i64 `[batch, source_length]`, reversed and then
/// padded; `source_lengths` i64 `[batch]`; `previous` ([`Self::GO`] and the words) and `target` (the
/// words and [`Self::END`]) i64 `[batch, target_length]`; `samples` i64 `[samples]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parallel {
    /// Such as `de-en`. Without it, a pair of languages goes into English.
    pub languages: Option<String>,
    /// The most ids in each language, which are in order of frequency.
    pub vocabulary: usize,
    pub source_length: usize,
    pub target_length: usize,
    /// Candidates for a sampled softmax, drawn with replacement: of `n` target ids, id `k` has the
    /// probability `ln((k + 2) / (k + 1)) / ln(n + 1)`.
    pub samples: usize,
}

/// `context` i64 `[batch, context_length]`, `context_characters` i64 `[batch, context_length, 16]`
/// and `context_lengths` i64 `[batch]`; the same three for `question`; `start` and `end` i64
/// `[batch]`. Id 0 pads.
#[derive(Clone, Debug, PartialEq)]
pub struct SquadWords {
    pub context_length: usize,
    pub question_length: usize,
    /// A GloVe file.
    pub vectors: Option<PathBuf>,
}

/// Text as a published tokenizer cuts it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    /// The Hugging Face repository that has the tokenizer.
    pub repository: &'static str,
    /// Its `tokenizer.json`, which the caller must set before opening real data.
    pub tokenizer: Option<PathBuf>,
    pub vocabulary: usize,
    pub length: usize,
}

/// Transitions: `states` and `next_states` f32 `[batch, 4, side, side]` from 0 to 1; `actions` i64,
/// `rewards` f32 and `continues` f32 (0 where the episode ended) `[batch]`.
#[derive(Clone, Debug, PartialEq)]
pub enum Game {
    /// Built in: a paddle catches a falling ball.
    Catch,
    /// By the name of its ROM.
    Atari(String),
}

/// Always generated, with `labels` i64 `[batch]`.
#[derive(Clone, Debug, PartialEq)]
pub enum Random {
    /// `x` f32 `[batch, …]`, of these further sizes, and all of one class.
    Values(Vec<usize>),
    /// `features` f32 `[batch, width]`.
    Features { width: usize, classes: usize },
    /// `images` f32 `[batch, 3, side, side]`.
    Images { side: usize, classes: usize },
    /// `tokens` i64 `[batch, length]`, with as many classes as ids.
    Tokens { length: usize, vocabulary: usize },
}

/// What a model must know of its data. A field that does not apply is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// How many values a label can take: classes, actions, target words, or characters and a blank.
    pub classes: usize,
    /// How many ids an input word can have, padding included.
    pub vocabulary: usize,
    /// The padded length of a sentence or a review.
    pub words: usize,
    /// How many ids an input character can have.
    pub alphabet: usize,
    /// The width of the word vectors that came with the data.
    pub vector_width: usize,
}

impl Augment {
    pub const NONE: Self = Self { crop: Crop::Centre, flip: Flip::Never, cutout: 0 };
}

impl ImageSet {
    pub fn channels(self) -> usize {
        if self == Self::Mnist { 1 } else { 3 }
    }

    /// As a folder of datasets and `fathomer data fetch` spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Mnist => "mnist",
            Self::Cifar10 => "cifar10",
            Self::ImageNet => "imagenet",
            Self::ChestXray => "chestxray",
        }
    }

    fn classes(self) -> usize {
        match self {
            Self::Mnist | Self::Cifar10 => 10,
            Self::ImageNet => 1000,
            Self::ChestXray => 14,
        }
    }
}

impl Features {
    pub fn bands(self) -> usize {
        match self {
            Self::Spectrogram => 81,
            Self::Mfcc => 26,
        }
    }
}

impl Speech {
    /// The features of a frame.
    pub fn width(&self) -> usize {
        (2 * self.context + 1) * self.features.bands()
    }
}

impl Parallel {
    pub const PADDING: i64 = 0;
    pub const GO: i64 = 1;
    pub const END: i64 = 2;
    pub const UNKNOWN: i64 = 3;
}

impl SquadWords {
    pub const WORD_CHARACTERS: usize = 16;
}

impl Game {
    /// The frames in a state.
    pub const FRAMES: usize = 4;

    pub fn side(&self) -> usize {
        match self {
            Self::Catch => 24,
            Self::Atari(_) => 84,
        }
    }
}

impl Source {
    /// The facts of this source's generated data.
    pub fn usual_facts(&self) -> Facts {
        let labelled = |classes| Facts { classes, ..Facts::default() };
        match self {
            Self::Images(images) => labelled(images.usual.classes()),
            &Self::Imdb { vocabulary, words } => Facts { vocabulary, words, ..labelled(2) },
            Self::Babi { .. } => Facts { vocabulary: 20, words: 6, ..labelled(20) },
            // A to Z, a space, an apostrophe and the blank.
            Self::Speech(_) => labelled(29),
            &Self::Parallel(Parallel { vocabulary, .. })
            | &Self::Text(Tokens { vocabulary, .. })
            | &Self::Random(Random::Tokens { vocabulary, .. }) => {
                Facts { vocabulary, ..labelled(vocabulary) }
            }
            Self::SquadWords(_) => Facts { vocabulary: 30_000, alphabet: 256, ..Facts::default() },
            Self::SquadTokens(tokens) => {
                Facts { vocabulary: tokens.vocabulary, ..Facts::default() }
            }
            Self::Random(Random::Values(_)) => labelled(1),
            Self::Game(Game::Catch) => labelled(3),
            Self::Game(Game::Atari(_)) => labelled(4),
            &Self::Random(Random::Features { classes, .. } | Random::Images { classes, .. }) => {
                labelled(classes)
            }
        }
    }

    /// The publisher's set that is looked for in a folder of datasets. Plain text has none, and
    /// built-in data needs none.
    pub fn usual_dataset(&self) -> Option<&'static str> {
        match self {
            Self::Images(images) => Some(images.usual.name()),
            Self::Imdb { .. } => Some("imdb"),
            Self::Babi { .. } => Some("babi"),
            Self::Speech(_) => Some("fsdd"),
            Self::Parallel(_) => Some("multi30k"),
            Self::SquadWords(_) | Self::SquadTokens(_) => Some("squad"),
            Self::Game(Game::Atari(_)) => Some("atari"),
            Self::Text(_) | Self::Game(Game::Catch) | Self::Random(_) => None,
        }
    }

    /// The published tokenizer, if the source uses one.
    pub fn tokens_mut(&mut self) -> Option<&mut Tokens> {
        match self {
            Self::SquadTokens(tokens) | Self::Text(tokens) => Some(tokens),
            _ => None,
        }
    }

    /// What generated data leaves out of the settings, if anything.
    pub fn generated_caveat(&self) -> Option<String> {
        match *self {
            Self::Babi { task: task @ 2.., .. } => Some(format!(
                "without --data, the sizes are those of bAbI's task 1, not task {task}"
            )),
            _ => None,
        }
    }

    /// Refuses settings that no dataset can have.
    pub fn validate(&self) -> Result<(), DataError> {
        let within = |name, value, range: RangeInclusive<usize>| match range.contains(&value) {
            true => Ok(()),
            false => Err(DataError::Setting { name, value, range }),
        };
        match *self {
            Self::Images(Images { side, resize, augment, .. }) => {
                within("side", side, 1..=4096)?;
                within("resize", resize, side..=8192)?;
                within("cutout", augment.cutout, 0..=side)?;
                match augment.crop {
                    Crop::Shifted(most) | Crop::Reflected(most) => {
                        within("shift", most, 0..=side - 1)
                    }
                    _ => Ok(()),
                }
            }
            Self::Imdb { vocabulary, words } => {
                within("vocabulary", vocabulary, 5..=10_000_000)?;
                within("words", words, 1..=10_000)
            }
            Self::Babi { task, memories } => {
                within("task", task.into(), 1..=20)?;
                within("memories", memories, 1..=1_000)
            }
            _ => Ok(()),
        }
    }
}
