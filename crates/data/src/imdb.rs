//! The Large Movie Review Dataset: one text file a review, in a folder for each label.

use std::cmp::Reverse;
use std::path::Path;

use foldhash::HashMap;

use crate::columns::Column;
use crate::file::{File, for_each_word};
use crate::layout::{Files, Layout};
use crate::samples::Opened;
use crate::{DataError, Source, Split};

const PADDING: u32 = 0;
const START: u32 = 1;
const UNKNOWN: u32 = 2;
/// The id of the most frequent word: its rank, 1, plus 3.
pub(crate) const FIRST_WORD: u32 = 4;

const LAYOUT: Layout = Layout {
    dataset: "IMDB",
    expected: "aclImdb_v1.tar.gz, or of the folder that holds train/pos and train/neg",
    names: &["aclimdb", "aclimdbv1", "imdb"],
    folders: &["train/neg", "train/pos", "test/neg", "test/pos"],
    owns: |name| name.ends_with(".txt"),
};

pub(crate) fn open(
    path: &Path,
    split: Split,
    vocabulary: usize,
    words: usize,
) -> Result<Opened, DataError> {
    let found =
        LAYOUT.read(path, &|folder, _| split != Split::Train || folder.starts_with("train"))?;
    let mut lexicon = Lexicon::default();
    let train = reviews(&found, "train", &mut lexicon)?;
    let ids = lexicon.ids_by_frequency(&train);
    let reviews = match split {
        Split::Train => train,
        Split::Test | Split::Scored => reviews(&found, "test", &mut lexicon)?,
    };
    Column::check_size(&found.root, reviews.len(), words)?;
    let mut tokens = Vec::with_capacity(reviews.len() * words);
    for review in &reviews {
        let known = review.words.iter().map(|&word| ids.get(word as usize).copied());
        push_review(&mut tokens, known.map(|id| id.unwrap_or(UNKNOWN)), vocabulary, words);
    }
    let labels = reviews.iter().map(|review| review.label).collect();
    let facts = Source::Imdb { vocabulary, words }.usual_facts();
    Ok(Opened::new("imdb", facts, columns(tokens, labels, words)))
}

/// Appends one row: the start mark and the review, cut at the front or padded at the end.
pub(crate) fn push_review(
    tokens: &mut Vec<u32>,
    ids: impl ExactSizeIterator<Item = u32>,
    vocabulary: usize,
    words: usize,
) {
    let excess = (1 + ids.len()).saturating_sub(words);
    let ids = ids.map(|id| if id as usize >= vocabulary { UNKNOWN } else { id });
    let row = [START].into_iter().chain(ids).skip(excess).chain(std::iter::repeat(PADDING));
    tokens.extend(row.take(words));
}

pub(crate) fn columns(tokens: Vec<u32>, labels: Vec<u32>, words: usize) -> Vec<Column> {
    vec![Column::ids("tokens", &[words], tokens), Column::ids("labels", &[], labels)]
}

struct Review {
    /// Indices in the lexicon.
    words: Vec<u32>,
    label: u32,
}

/// The negative reviews and then the positive ones, each in the order of their numbers.
fn reviews(found: &Files, split: &str, lexicon: &mut Lexicon) -> Result<Vec<Review>, DataError> {
    let mut reviews = Vec::new();
    for (label, sentiment) in [(0, "neg"), (1, "pos")] {
        let folder = Path::new(split).join(sentiment);
        let inside = |file: &&File| file.path.parent().is_some_and(|path| path.ends_with(&folder));
        let mut files: Vec<_> = found.files.iter().filter(inside).collect();
        if files.is_empty() {
            return Err(DataError::damaged(&found.root.join(folder), "there are no reviews here"));
        }
        files.sort_by_cached_key(|file| file.name().split('_').next()?.parse::<u64>().ok());
        for file in files {
            let mut words = Vec::new();
            for_each_word(&file.text()?, |word| words.push(lexicon.index(word)));
            if words.is_empty() {
                return Err(file.damaged("the review has no words"));
            }
            reviews.push(Review { words, label });
        }
    }
    Ok(reviews)
}

/// Numbers words in the order that they are met.
#[derive(Default)]
struct Lexicon(HashMap<String, u32>);

impl Lexicon {
    fn index(&mut self, word: &str) -> u32 {
        self.0.get(word).copied().unwrap_or_else(|| {
            let index = self.0.len() as u32;
            self.0.insert(word.to_owned(), index);
            index
        })
    }

    /// The id of each index. Equally frequent words stay in the order that they were met.
    fn ids_by_frequency(&self, reviews: &[Review]) -> Vec<u32> {
        let mut counts = vec![0_u32; self.0.len()];
        for &word in reviews.iter().flat_map(|review| &review.words) {
            counts[word as usize] += 1;
        }
        let mut order: Vec<_> = (0..counts.len()).collect();
        order.sort_by_key(|&word| Reverse(counts[word]));
        let mut ids = vec![UNKNOWN; counts.len()];
        for (id, word) in (FIRST_WORD..).zip(order) {
            ids[word] = id;
        }
        ids
    }
}
