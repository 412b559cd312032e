//! Clips with their transcripts, and their batches.

use std::borrow::Cow;

use fathomer_tensor::{Tensor, Tensors};
use sha2::{Digest, Sha256};

use crate::samples::{Lengths, Request, Samples};
use crate::{DataError, Speech};

/// Windows from one frame to the next.
const STRIDE: usize = 2;

/// Gives `[windows, bands]` of a clip, by its row.
pub(super) type Extract = Box<dyn Fn(usize) -> Result<Vec<f32>, DataError> + Send + Sync>;

pub(crate) struct Clips {
    pub(super) source: Speech,
    /// In order; the first has id 1.
    pub alphabet: Vec<char>,
    pub(super) clips: Vec<Clip>,
    /// For the clips whose features are not kept.
    pub(super) extract: Extract,
}

pub(super) struct Clip {
    /// Not empty, and no more than its frames can spell.
    pub text: String,
    pub windows: usize,
    pub features: Option<Vec<f32>>,
    /// Of the sound, as features may differ in their last bits from one machine to another.
    pub digest: [u8; 32],
}

pub(super) fn frames(windows: usize) -> usize {
    windows.div_ceil(STRIDE)
}

/// How many characters of a text fit in so many frames. CTC needs a blank between two equal ones.
pub(super) fn spellable(text: &str, frames: usize) -> usize {
    let (mut needed, mut last) = (0, None);
    let fits = |&letter: &char| {
        needed += 1 + usize::from(last.replace(letter) == Some(letter));
        needed <= frames
    };
    text.chars().take_while(fits).count()
}

impl Clips {
    pub fn text(&self, row: usize) -> &str {
        &self.clips[row].text
    }

    /// How many clips do not fit the fixed shape.
    pub(super) fn cut_when_fixed(&self) -> usize {
        let cut = |clip: &&Clip| clip.within(self.fixed()) != clip.lengths();
        self.clips.iter().filter(cut).count()
    }

    fn fixed(&self) -> Lengths {
        [self.source.length, self.source.characters]
    }

    fn id(&self, letter: char) -> i64 {
        1 + self.alphabet.binary_search(&letter).expect("the alphabet is of all texts") as i64
    }

    /// Each frame is a window among its neighbours, with zeros past the ends of the clip.
    fn stack(&self, features: &[f32], frames: &mut [f32]) {
        let (bands, context) = (self.source.features.bands(), self.source.context);
        for (frame, values) in frames.chunks_mut(self.source.width()).enumerate() {
            let first = (frame * STRIDE).saturating_sub(context);
            let end = ((frame * STRIDE + context + 1) * bands).min(features.len());
            let heard = &features[first * bands..end];
            let before = context + first - frame * STRIDE;
            values[before * bands..][..heard.len()].copy_from_slice(heard);
        }
    }
}

impl Clip {
    fn lengths(&self) -> Lengths {
        [frames(self.windows), self.text.chars().count()]
    }

    /// What a shape keeps: of a clip that is cut, the same share of the transcript.
    fn within(&self, [length, characters]: Lengths) -> Lengths {
        let [frames, letters] = self.lengths();
        let kept = frames.min(length);
        let share = (letters * kept).div_ceil(frames);
        [kept, share.min(characters).min(spellable(&self.text, kept))]
    }
}

impl Samples for Clips {
    fn count(&self) -> usize {
        self.clips.len()
    }

    fn lengths(&self, row: usize) -> Option<Lengths> {
        Some(self.clips[row].lengths())
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        let shape @ [length, characters] = request.lengths.unwrap_or(self.fixed());
        let (size, width) = (request.rows.len(), self.source.width());
        let mut features = vec![0.0; size * length * width];
        let mut transcript = vec![0; size * characters];
        let (mut lengths, mut transcript_lengths) = (Vec::new(), Vec::new());
        for (place, &row) in request.rows.iter().enumerate() {
            let clip = &self.clips[row];
            let [frames, letters] = clip.within(shape);
            let windows = match &clip.features {
                Some(kept) => Cow::from(kept),
                None => (self.extract)(row)?.into(),
            };
            self.stack(&windows, &mut features[place * length * width..][..frames * width]);
            let ids = &mut transcript[place * characters..][..letters];
            ids.iter_mut().zip(clip.text.chars()).for_each(|(id, letter)| *id = self.id(letter));
            lengths.push(frames as i64);
            transcript_lengths.push(letters as i64);
        }
        Ok([
            ("features".into(), Tensor::f32([size, length, width], features)),
            ("lengths".into(), Tensor::i64([size], lengths)),
            ("transcript".into(), Tensor::i64([size, characters], transcript)),
            ("transcript_lengths".into(), Tensor::i64([size], transcript_lengths)),
        ]
        .into())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        let Speech { sample_rate, features, context, .. } = self.source;
        hasher.update(format!("speech {sample_rate} {} {context}\n", features.bands()));
        for &row in rows {
            hasher.update(self.clips[row].digest);
            hasher.update(format!("{}\n", self.text(row)));
        }
    }
}
