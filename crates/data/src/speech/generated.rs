//! Seeded stand-ins for clips: smooth features, and transcripts with English's letters.

use rand::Rng;
use rand::seq::IndexedRandom;
use sha2::{Digest, Sha256};

use super::clips::{Clip, Clips, frames, spellable};
use crate::generated::SAMPLES;
use crate::samples::{Opened, stream};
use crate::{Facts, Speech};

/// Each letter about as often as in English.
const LETTERS: &[u8] = b"eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrr\
    ddddllllcccuuummwwffggyyppbvkjxqz'";
/// How much of a band's value carries over to the next window.
const SMOOTHNESS: f32 = 0.9;

/// From three quarters of the fixed sizes to all of them, as in a batch of clips sorted by length.
pub(crate) fn generated(source: &Speech, facts: Facts, seed: u64) -> Opened {
    let clip = |row: usize| {
        let random = &mut stream("clip", [seed, row as u64, 0]);
        let share = random.random_range(0.75..=1.0);
        let part = |whole: usize| (share * whole as f64).ceil() as usize;
        let (windows, mut text) = (part(2 * source.length), String::new());
        for left in (0..part(source.characters)).rev() {
            let inside_word = left > 0 && text.ends_with(|letter| letter != ' ');
            let letter = *LETTERS.choose(random).expect("there are letters");
            text.push(if inside_word && random.random_bool(0.22) { ' ' } else { letter.into() });
        }
        text.truncate(spellable(&text, frames(windows)));
        text.truncate(text.trim_end().len());
        let digest = Sha256::digest(format!("{seed} {row} {windows}")).into();
        Clip { text, windows, features: None, digest }
    };
    let clips: Vec<_> = (0..SAMPLES).map(clip).collect();
    let windows: Vec<_> = clips.iter().map(|clip| clip.windows).collect();
    let bands = source.features.bands();
    let extract = Box::new(move |row: usize| Ok(features(windows[row], bands, [seed, row as u64])));
    let alphabet = [' ', '\''].into_iter().chain('a'..='z').collect();
    Opened::generated(facts, Clips { source: *source, alphabet, clips, extract })
}

/// With a mean of 0 and a variance of 1, as real features have.
fn features(windows: usize, bands: usize, [seed, row]: [u64; 2]) -> Vec<f32> {
    let random = &mut stream("features", [seed, row, 0]);
    let mut noise = || (random.random::<f32>() - 0.5) * 12_f32.sqrt();
    let mut values: Vec<_> = (0..bands).map(|_| noise()).collect();
    let fresh = (1.0 - SMOOTHNESS * SMOOTHNESS).sqrt();
    for at in 0..(windows - 1) * bands {
        values.push(SMOOTHNESS * values[at] + fresh * noise());
    }
    values
}
