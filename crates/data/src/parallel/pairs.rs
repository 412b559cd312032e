//! Sentences with their translations as ids, and their batches.

use fathomer_tensor::Tensors;
use rand::Rng;
use sha2::{Digest, Sha256};

use super::words::for_each_word;
use crate::generated::SAMPLES;
use crate::samples::{Lengths, Opened, Request, Samples, stream};
use crate::text::Lexicon;
use crate::text::ids::{hash_ids, numbers, padded, zipf};
use crate::{DataError, Facts, Parallel};

const FIRST_WORD: u32 = Parallel::UNKNOWN as u32 + 1;
/// A batch holds no more of a sentence. BLEU counts all of it.
pub(super) const MAX_WORDS: usize = 200;

pub(crate) struct Pairs {
    source: Parallel,
    /// The ids that the model has, in each language.
    known: [usize; 2],
    /// A word that the model lacks has an id of its own past those, so that no guess can match it.
    pairs: Vec<[Vec<u32>; 2]>,
}

/// The words of one language.
pub(super) struct Language {
    lexicon: Lexicon,
    known: usize,
}

impl Language {
    pub fn new<'a>(training: impl Iterator<Item = &'a str>, vocabulary: usize) -> Self {
        let (mut met, mut uses) = (Lexicon::default(), Vec::new());
        training.for_each(|sentence| for_each_word(sentence, |word| uses.push(met.number(word))));
        let mut lexicon = Lexicon::default();
        met.spelt(&met.ranked(&uses, 1)).for_each(|word| _ = lexicon.number(word));
        let known = vocabulary.min(FIRST_WORD as usize + lexicon.words().len());
        Self { lexicon, known }
    }

    pub fn known_words(&self) -> &[String] {
        &self.lexicon.words()[..self.known - FIRST_WORD as usize]
    }

    fn ids(&mut self, sentence: &str) -> Vec<u32> {
        let mut ids = Vec::new();
        for_each_word(sentence, |word| ids.push(FIRST_WORD + self.lexicon.number(word)));
        ids
    }
}

impl Pairs {
    pub(super) fn new(
        source: &Parallel,
        [from, into]: &mut [Language; 2],
        text: &[[String; 2]],
    ) -> Self {
        let pairs = text.iter().map(|[said, meant]| [from.ids(said), into.ids(meant)]).collect();
        Self { source: source.clone(), known: [from.known, into.known], pairs }
    }

    pub fn reference(&self, row: usize) -> &[u32] {
        &self.pairs[row][1]
    }

    pub(super) fn facts(&self) -> Facts {
        Facts { vocabulary: self.known[0], classes: self.known[1], ..Facts::default() }
    }

    /// How many pairs have more words than these.
    pub(super) fn longer_than(&self, [source, target]: Lengths) -> usize {
        self.pairs.iter().filter(|[from, into]| from.len() > source || into.len() > target).count()
    }

    fn words(&self, row: usize, side: usize, most: usize) -> impl DoubleEndedIterator<Item = u32> {
        let known = self.known[side] as u32;
        let seen = move |&id: &u32| if id < known { id } else { Parallel::UNKNOWN as u32 };
        self.pairs[row][side].iter().take(most.min(MAX_WORDS)).map(seen)
    }
}

impl Samples for Pairs {
    fn count(&self) -> usize {
        self.pairs.len()
    }

    fn lengths(&self, row: usize) -> Option<Lengths> {
        let [source, target] = self.pairs[row].each_ref().map(|words| words.len().min(MAX_WORDS));
        Some([source, target + 1])
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        let fixed = [self.source.source_length, self.source.target_length];
        let [source_length, target_length] = request.lengths.unwrap_or(fixed);
        let rows = || request.rows.iter().copied();
        let source = || rows().map(|row| self.words(row, 0, source_length));
        let target = || rows().map(|row| self.words(row, 1, target_length));
        let previous = target().map(|words| [Parallel::GO as u32].into_iter().chain(words));
        let next = target().map(|words| words.chain([Parallel::END as u32]));
        let mut random = request.draws.map_or(stream("samples", [0; 3]), |draws| draws.for_batch());
        let samples = (0..self.source.samples).map(|_| zipf(self.known[1], &mut random) as usize);
        Ok([
            (
                "source".into(),
                padded(source().map(Iterator::rev), source_length, Parallel::PADDING),
            ),
            ("source_lengths".into(), numbers(source().map(Iterator::count))),
            ("previous".into(), padded(previous, target_length, Parallel::PADDING)),
            ("target".into(), padded(next, target_length, Parallel::PADDING)),
            ("samples".into(), numbers(samples)),
        ]
        .into())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        hasher.update(format!("parallel {:?}\n", self.known));
        rows.iter().flat_map(|&row| &self.pairs[row]).for_each(|ids| hash_ids(ids, hasher));
    }
}

/// Words by Zipf's law, from half the fixed sizes to all of them, as in one of several buckets.
pub(crate) fn generated(source: &Parallel, facts: Facts, seed: u64) -> Opened {
    let random = &mut stream("pairs", [seed, 0, 0]);
    let mut pair = || {
        let share = random.random_range(0.5..=1.0);
        [source.source_length, source.target_length - 1].map(|most| {
            let words = (share * random.random_range(0.85..1.15) * most as f64).ceil() as usize;
            let word = |_| FIRST_WORD + zipf(source.vocabulary - FIRST_WORD as usize, random);
            (0..words.min(most).max(1)).map(word).collect()
        })
    };
    let pairs = (0..SAMPLES).map(|_| pair()).collect();
    Opened::generated(facts, Pairs { source: source.clone(), known: [source.vocabulary; 2], pairs })
}
