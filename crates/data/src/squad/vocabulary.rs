//! Chooses the words and characters that have ids.

use std::collections::BTreeMap;

use fathomer_tensor::Tensor;

use super::vectors;
use super::words::{FIRST_ID, UNKNOWN};
use crate::text::Lexicon;
use crate::{DataError, Facts, Source, SquadWords};

/// A rarer word is unknown, so that the model learns what to make of unknown words.
const LEAST_USES: usize = 2;

pub(super) struct Vocabulary {
    pub facts: Facts,
    /// By the number of a word as it is written.
    pub ids: Vec<u32>,
    pub spellings: Vec<[u8; SquadWords::WORD_CHARACTERS]>,
    pub vectors: Option<Tensor>,
    /// The characters, and then the words, in the order of their ids.
    pub meanings: Vec<String>,
    pub note: Option<String>,
}

impl Vocabulary {
    /// `training` numbers words of `written`, which has those of the test split too. Vectors are
    /// not learnt, so with them every word that has one gets an id.
    pub fn new(
        source: &SquadWords,
        written: &Lexicon,
        training: &[u32],
    ) -> Result<Self, DataError> {
        let most = Source::SquadWords(source.clone()).usual_facts();
        let mut lower = Lexicon::default();
        let lowered: Vec<_> =
            written.words().iter().map(|word| lower.number(&word.to_lowercase())).collect();
        let (known, vectors) = match &source.vectors {
            Some(path) => vectors::read(path, &lower).map(|(known, table)| (known, Some(table)))?,
            None => {
                let uses = training.iter().map(|&word| &lowered[word as usize]);
                let mut known = lower.ranked(uses, LEAST_USES);
                known.truncate(most.vocabulary - FIRST_ID as usize);
                (known, None)
            }
        };
        let ids = lower.ids(&known, FIRST_ID, UNKNOWN);
        let mut alphabet = letters_by_frequency(written.spelt(training));
        alphabet.truncate(most.alphabet - FIRST_ID as usize);
        let (found, all) = (known.len(), lower.words().len());
        Ok(Self {
            facts: Facts {
                vocabulary: FIRST_ID as usize + found,
                alphabet: FIRST_ID as usize + alphabet.len(),
                vector_width: vectors.as_ref().map_or(0, |table| table.shape()[1]),
                ..Facts::default()
            },
            ids: lowered.iter().map(|&word| ids[word as usize]).collect(),
            spellings: spellings(written, &alphabet),
            note: vectors
                .as_ref()
                .map(|_| format!("Of {all} distinct words, {found} have vectors.")),
            vectors,
            meanings: [alphabet.iter().collect()]
                .into_iter()
                .chain(lower.spelt(&known).map(str::to_owned))
                .collect(),
        })
    }
}

fn letters_by_frequency<'a>(words: impl Iterator<Item = &'a str>) -> Vec<char> {
    let mut counts = foldhash::HashMap::<_, usize>::default();
    words.flat_map(str::chars).for_each(|letter| *counts.entry(letter).or_default() += 1);
    let mut letters: Vec<_> = counts.keys().copied().collect();
    letters.sort_by_key(|letter| (std::cmp::Reverse(counts[letter]), *letter));
    letters
}

fn spellings(written: &Lexicon, alphabet: &[char]) -> Vec<[u8; SquadWords::WORD_CHARACTERS]> {
    let ids: BTreeMap<_, _> = alphabet.iter().copied().zip(FIRST_ID as u8..=u8::MAX).collect();
    let spell = |word: &String| {
        let mut letters = word.chars().map(|letter| *ids.get(&letter).unwrap_or(&(UNKNOWN as u8)));
        std::array::from_fn(|_| letters.next().unwrap_or(0))
    };
    written.words().iter().map(spell).collect()
}
