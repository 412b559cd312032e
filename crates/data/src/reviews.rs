//! Labelled texts, such as IMDB's reviews: a folder of files for each class, or a table.

mod corpus;
mod table;

use std::path::Path;

use crate::columns::Column;
use crate::file::for_each_word;
use crate::files::catalogue::Row;
use crate::samples::Opened;
use crate::text::Lexicon;
use crate::{DataError, Facts, Kind, Split, Survey};
use corpus::Corpus;

const PADDING: u32 = 0;
const START: u32 = 1;
const UNKNOWN: u32 = 2;
/// The id of the most frequent word: its rank, 1, plus 3.
pub(crate) const FIRST_WORD: u32 = 4;

pub(crate) fn open(
    path: &Path,
    split: Split,
    vocabulary: usize,
    words: usize,
) -> Result<Opened, DataError> {
    let Corpus { tree, texts, mut catalogue } = Corpus::find(path)?;
    catalogue.require_sound()?;
    catalogue.require_classes(&tree)?;
    let mut lexicon = Lexicon::default();
    let mut numbered = |rows: &[Row]| {
        let mut number = |row: &Row| {
            let mut words = Vec::new();
            for_each_word(&texts.read(&tree, row)?, |word| words.push(lexicon.number(word)));
            Ok(words)
        };
        rows.iter().map(&mut number).collect::<Result<Vec<_>, DataError>>()
    };
    let (train, _) = catalogue.take(Split::Train);
    let (rows, unsplit) = catalogue.take(split);
    Column::check_size(tree.root(), rows.len(), words)?;
    let training = numbered(&train)?;
    let test = (rows != train).then(|| numbered(&rows)).transpose()?;

    let mut known = lexicon.ranked(training.iter().flatten(), 1);
    known.truncate(vocabulary - FIRST_WORD as usize);
    let ids = lexicon.ids(&known, FIRST_WORD, UNKNOWN);
    let mut tokens = Vec::with_capacity(rows.len() * words);
    for text in test.as_ref().unwrap_or(&training) {
        push_review(&mut tokens, text.iter().map(|&word| ids[word as usize]), vocabulary, words);
    }
    let labels = rows.iter().map(|row| row.labels[0]).collect();
    // A part of IMDB keeps the published model.
    let vocabulary =
        if catalogue.name.is_some() { vocabulary } else { FIRST_WORD as usize + known.len() };
    let classes = catalogue.classes.len();
    let facts = Facts { classes, vocabulary, words, ..Facts::default() };
    let name = catalogue.name.map_or_else(|| tree.name(), str::to_owned);
    let meanings = catalogue.classes.iter().map(String::as_str).chain(lexicon.spelt(&known));
    let opened = Opened::new(name, facts, columns(tokens, labels, words)).encoding(meanings);
    Ok(Opened { unsplit, is_sorted: true, notes: catalogue.into_notes(), ..opened })
}

pub(crate) fn survey(path: &Path) -> Option<Survey> {
    let Corpus { tree, texts, catalogue } = Corpus::find(path).ok()?;
    let is_labelled = catalogue.classes.len() > 1;
    is_labelled.then(|| {
        catalogue.survey(Kind::LabelledTexts, &tree, |row| texts.read(&tree, row).map(drop))
    })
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
