//! Plain text, and what all kinds of text share.

pub(crate) mod ids;
mod lexicon;
mod sentences;
mod tokenizer;
mod windows;

use std::path::Path;

use crate::files::catalogue::{Part, some_of};
use crate::files::splits::Splits;
use crate::files::tree::{Entry, Medium, Tree};
use crate::files::{self, has_extension, is_about_the_data, without_gz};
use crate::generated::SAMPLES;
use crate::layout::lower_name;
use crate::samples::{Opened, stream};
use crate::{DataError, Facts, Kind, Split, Survey, Tokens};
pub(crate) use lexicon::Lexicon;
pub use sentences::sentences;
pub(crate) use tokenizer::Tokenizer;
use windows::Windows;

const MAX_BYTES: usize = 1 << 30;

const MEDIUM: Medium = Medium {
    noun: "text",
    is_sample: |name| has_extension(without_gz(name), &["txt", "text", "md", "raw", "tokens"]),
    is_table: |_| false,
    signature: None,
};

/// The files of a split, and the tree that they lie in.
fn texts(path: &Path, split: Split) -> Result<(Vec<String>, Tree), DataError> {
    let tree = files::find(path, "text", &MEDIUM)?.ok_or_else(|| DataError::NotFound {
        dataset: "plain text",
        path: path.to_owned(),
        expected: "a text file, or of a folder of them",
    })?;
    let (mut texts, mut bytes) = (Vec::new(), 0);
    for entry in splits(&tree).files(split) {
        let text = read(&tree, entry)?;
        bytes += text.len();
        if bytes > MAX_BYTES {
            let cause = format!("it holds more than {} GiB of text", MAX_BYTES >> 30);
            return Err(DataError::invalid(tree.root(), cause, "give a part of it"));
        }
        texts.push(text);
    }
    Ok((texts, tree))
}

pub(crate) fn open(
    source: &Tokens,
    facts: Facts,
    path: &Path,
    split: Split,
) -> Result<Opened, DataError> {
    let (texts, tree) = texts(path, split)?;
    let (splits, tokenizer) = (splits(&tree), Tokenizer::open(source)?);
    let windows = Windows::new(&texts, &tokenizer, source.length)?;
    let opened = Opened::new(tree.name(), facts, windows).encoding(tokenizer.meanings());
    Ok(Opened { unsplit: splits.is_unsplit(), notes: splits.notes, ..opened })
}

pub(crate) fn generated(source: &Tokens, facts: Facts, seed: u64) -> Opened {
    let random = &mut stream("text", [seed, 0, 0]);
    let ids = (0..=SAMPLES * source.length).map(|_| ids::zipf(source.vocabulary, random)).collect();
    Opened::generated(facts, Windows { ids, length: source.length })
}

/// A sample is a file here, since windows depend on the tokenizer.
pub(crate) fn survey(path: &Path) -> Option<Survey> {
    let tree = files::find(path, "text", &MEDIUM).ok()??;
    let is_text = |entry: &Entry| {
        (MEDIUM.is_sample)(&lower_name(Path::new(&entry.name))) || read(&tree, entry).is_ok()
    };
    tree.samples().first().filter(|entry| is_text(entry))?;
    let (splits, mut survey, mut words) = (splits(&tree), Survey::new(Kind::Text, tree.root()), 0);
    for (split, entry) in splits.all() {
        if let Some(text) = survey.sound(read(&tree, entry)) {
            survey.count(split, 1);
            words += text.split_whitespace().count();
        }
    }
    survey.notes = splits.notes;
    survey.notes.push(format!("A sample here is a file. They hold {words} words."));
    Some(survey)
}

fn splits(tree: &Tree) -> Splits<&Entry> {
    let is_text = |entry: &&Entry| tree.samples().len() == 1 || !is_about_the_data(&entry.name);
    let (texts, others): (Vec<_>, Vec<_>) = tree.samples().iter().partition(is_text);
    // A chapter may be called `testing` without being a split.
    let has_splits = texts.iter().any(|entry| Part::of_path(&entry.name) == Some(Part::Train));
    let mut splits = Splits::of(texts, |entry| if has_splits { &entry.name } else { "" });
    if !splits.is_unsplit() {
        let names: Vec<_> = splits.test.iter().map(|entry| &entry.name).collect();
        splits.notes.push(format!("The test split is {}.", some_of(&names)));
    }
    splits.leave_out("they only describe the data", others, |entry| &entry.name);
    splits
}

fn read(tree: &Tree, entry: &Entry) -> Result<String, DataError> {
    tree.read_unpacked(entry)?.lines()
}
