//! Sentences with their translations: a file for each language, or a table with a column for each.

mod corpus;
mod pairs;
mod words;

use std::path::Path;

use crate::samples::Opened;
use crate::{DataError, Kind, Parallel, Split, Survey};
use corpus::{Corpus, Part};
use pairs::{Language, MAX_WORDS};
pub(crate) use pairs::{Pairs, generated};

pub(crate) fn open(source: &Parallel, path: &Path, split: Split) -> Result<Opened, DataError> {
    let corpus =
        Corpus::find(path, source.languages.as_deref())?.ok_or_else(|| DataError::NotFound {
            dataset: "parallel text",
            path: path.to_owned(),
            expected: "a folder with a file for each language, such as train.de and train.en, or of a .tsv or .csv table with a column for each",
        })?;
    let mut notes = corpus.splits.notes.clone();
    let mut read = |parts: &[Part]| {
        let pairs = parts.iter().map(|part| corpus.read(part, &mut notes));
        Ok::<_, DataError>(pairs.collect::<Result<Vec<_>, _>>()?.concat())
    };
    let train = read(&corpus.splits.train)?;
    let mut languages =
        [0, 1].map(|side| Language::new(train.iter().map(|pair| &*pair[side]), source.vocabulary));
    let unsplit = corpus.splits.is_unsplit();
    let text = if split == Split::Train || unsplit { train } else { read(&corpus.splits.test)? };
    let pairs = Pairs::new(source, &mut languages, &text);
    if let long @ 1.. = pairs.longer_than([MAX_WORDS; 2]) {
        notes.push(format!("Pairs that are cut to {MAX_WORDS} words: {long}."));
    }
    let cut_when_fixed = pairs.longer_than([source.source_length, source.target_length - 1]);
    let meanings = languages.iter().flat_map(Language::known_words);
    let opened = Opened::new(corpus.name(), pairs.facts(), pairs).encoding(meanings);
    Ok(Opened { unsplit, notes, cut_when_fixed, ..opened })
}

pub(crate) fn survey(path: &Path) -> Option<Survey> {
    let mut survey = Survey::new(Kind::Parallel, path);
    let found = Corpus::find(path, None);
    if !matches!(found, Ok(Some(_)) | Err(DataError::Languages { .. })) {
        return None;
    }
    let Some(corpus) = survey.sound(found).flatten() else { return Some(survey) };
    survey.notes.clone_from(&corpus.splits.notes);
    for (split, part) in corpus.splits.all() {
        let pairs = corpus.read(part, &mut survey.notes);
        let sound = survey.sound(pairs).map_or(0, |pairs| pairs.len());
        survey.count(split, sound);
    }
    Some(survey)
}
