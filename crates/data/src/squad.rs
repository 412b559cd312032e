//! Questions whose answers are spans of passages, as SQuAD 1.1 lays them out.

pub(crate) mod generated;
mod json;
mod passages;
mod tokens;
mod vectors;
mod vocabulary;
mod words;

use std::path::Path;

use crate::files::catalogue::Part;
use crate::files::splits::Splits;
use crate::files::tree::{Entry, Medium, Tree};
use crate::files::{self, has_extension, without_gz};
use crate::prefetch::map_in_parallel;
use crate::samples::Opened;
use crate::text::{Lexicon, Tokenizer};
use crate::{DataError, Facts, Kind, Split, SquadWords, Survey, Tokens};
use json::Parsed;
use passages::Passages;
pub(crate) use tokens::InTokens;
use vocabulary::Vocabulary;
pub(crate) use words::InWords;
use words::Words;

const NAME: &str = "squad";

const MEDIUM: Medium = Medium {
    noun: "file",
    is_sample: |name| has_extension(without_gz(name), &["json"]),
    is_table: |_| false,
    signature: None,
};

pub(crate) fn in_words(
    source: &SquadWords,
    path: &Path,
    split: Split,
) -> Result<Opened, DataError> {
    let tree = find(path)?;
    let (splits, mut lexicon) = (splits(&tree), Lexicon::default());
    // Both splits are read for either, so that each has the same ids.
    let mut numbered = |files| {
        let (mut passages, notes) = read_all(&tree, files)?;
        Ok::<_, DataError>((Words::new(&mut passages, &mut lexicon), passages, notes))
    };
    let (train, test) = (numbered(&splits.train)?, numbered(&splits.test)?);
    let uses = [train.0.passages.concat(), train.0.questions.concat()].concat();
    let Vocabulary { facts, ids, spellings, vectors, meanings, note } =
        Vocabulary::new(source, &lexicon, &uses)?;
    let (words, passages, mut notes) =
        if split == Split::Train || splits.is_unsplit() { train } else { test };
    let fixed = [source.context_length, source.question_length];
    let samples = InWords { passages, fixed, words, ids, spellings, vectors };
    notes.extend(note);
    let cut = samples.cut_when_fixed();
    let opened = Opened::new(tree.name(), facts, samples).encoding(meanings);
    Ok(Opened {
        unsplit: splits.is_unsplit(),
        cut_when_fixed: cut,
        notes: [splits.notes, notes].concat(),
        ..opened
    })
}

pub(crate) fn in_tokens(
    source: &Tokens,
    facts: Facts,
    path: &Path,
    split: Split,
) -> Result<Opened, DataError> {
    let tree = find(path)?;
    let splits = splits(&tree);
    let (mut passages, notes) = read_all(&tree, splits.files(split))?;
    let tokenizer = Tokenizer::open(source)?;
    let cuts = map_in_parallel(&passages.texts, |text| tokenizer.cut(text));
    let (passage_ids, spans): (Vec<_>, _) = cuts.into_iter().collect::<Result<_, _>>()?;
    if passage_ids.iter().any(Vec::is_empty) {
        return Err(DataError::invalid(
            tree.root(),
            "a passage has no tokens",
            "mend it, or remove it",
        ));
    }
    passages.spans = spans;
    let questions = map_in_parallel(&passages.questions, |question| tokenizer.ids(&question.text));
    let ids = [passage_ids, questions.into_iter().collect::<Result<_, _>>()?];
    let marks =
        [tokenizer.special("[CLS]")?, tokenizer.special("[SEP]")?, tokenizer.special("[PAD]")?];
    let samples = InTokens::new(passages, ids, marks, source.length);
    let opened = Opened::new(tree.name(), facts, samples).encoding(tokenizer.meanings());
    Ok(Opened { unsplit: splits.is_unsplit(), notes: [splits.notes, notes].concat(), ..opened })
}

pub(crate) fn survey(path: &Path) -> Option<Survey> {
    let tree = find(path).ok()?;
    let splits = splits(&tree);
    let has_paragraphs = |(_, entry): (_, &&Entry)| {
        let file = tree.read_unpacked(entry);
        file.is_ok_and(|file| file.decoded().is_ok_and(|text| text.contains("\"paragraphs\"")))
    };
    if !splits.all().any(has_paragraphs) {
        return None;
    }
    let mut survey =
        Survey { notes: splits.notes.clone(), ..Survey::new(Kind::Squad, tree.root()) };
    for (split, entry) in splits.all() {
        if let Some(parsed) = survey.sound(read(&tree, entry)) {
            survey.count(split, parsed.passages.questions.len());
            survey.problems.extend(parsed.problems.iter().map(DataError::to_string));
            survey.notes.extend(parsed.notes);
        }
    }
    Some(survey)
}

fn find(path: &Path) -> Result<Tree, DataError> {
    files::find(path, NAME, &MEDIUM)?.ok_or_else(|| DataError::NotFound {
        dataset: "SQuAD",
        path: path.to_owned(),
        expected: "dev-v1.1.json, or of the folder that holds it and train-v1.1.json",
    })
}

/// Beside files that name their splits, others may be anything, or repeat their questions.
fn splits(tree: &Tree) -> Splits<&Entry> {
    let names_split = |entry: &Entry| Part::of_path(&entry.name).is_some();
    let is_used = |entry: &&Entry| names_split(entry) || !tree.samples().iter().any(names_split);
    let (used, others): (Vec<_>, Vec<_>) = tree.samples().iter().partition(is_used);
    let mut splits = Splits::of(used, |entry| &entry.name);
    splits.leave_out("no split is named", others, |entry| &entry.name);
    splits
}

/// The text is not composed, since answers are placed by counting its characters.
fn read(tree: &Tree, entry: &Entry) -> Result<Parsed, DataError> {
    let file = tree.read_unpacked(entry)?;
    json::parse(&file.path, file.decoded()?.trim_matches(['\u{feff}', '\x1a']))
}

fn read_all(tree: &Tree, files: &[&Entry]) -> Result<(Passages, Vec<String>), DataError> {
    let (mut passages, mut notes) = (Passages::default(), Vec::new());
    for entry in files {
        let parsed = read(tree, entry)?;
        parsed.problems.into_iter().next().map_or(Ok(()), Err)?;
        passages.append(parsed.passages);
        notes.extend(parsed.notes);
    }
    Ok((passages, notes))
}
