//! What `fathomer data check` finds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{
    DataError, Source, babi, collection, games, images, parallel, reviews, speech, squad, text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each image has one class.
    Images,
    /// Each image has any number of labels.
    MultiLabelImages,
    LabelledTexts,
    Babi,
    Speech,
    Parallel,
    Squad,
    Text,
    Atari,
    /// A folder of datasets.
    Several,
    /// Too damaged to tell.
    Unknown,
}

/// A dataset's contents, and everything that is wrong with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub kind: Kind,
    /// Where the dataset was found.
    pub path: PathBuf,
    /// The sound samples of all splits.
    pub samples: usize,
    pub classes: Vec<String>,
    /// The sound samples of each split; empty if the data has no splits.
    pub splits: BTreeMap<String, usize>,
    pub notes: Vec<String>,
    /// Each names a file, the cause and the remedy.
    pub problems: Vec<String>,
    /// The members of a folder of datasets.
    pub datasets: Vec<Survey>,
}

/// The kinds besides images. Plain text is last, as the files of the others are text too.
const OTHER_KINDS: &[fn(&Path) -> Option<Survey>] = &[
    babi::survey,
    speech::survey,
    squad::survey,
    reviews::survey,
    parallel::survey,
    games::survey,
    text::survey,
];

/// Reads all of a dataset, or of each in a folder of datasets. It fails only if there is none.
pub fn survey(path: &Path) -> Result<Survey, DataError> {
    let metadata = path.metadata().map_err(|e| DataError::unreadable(path, e))?;
    // Opening a pipe would wait for ever.
    let found = (metadata.is_dir() || metadata.is_file()).then(|| match collection::at(path) {
        Some(members) => of_several(path, &members),
        None => of_one(path),
    });
    found.flatten().ok_or_else(|| DataError::NotFound {
        dataset: "dataset",
        path: path.to_owned(),
        expected: "a folder or archive of images, texts or clips, or of a folder of datasets",
    })
}

fn of_one(path: &Path) -> Option<Survey> {
    let others = || OTHER_KINDS.iter().find_map(|survey| survey(path));
    let mut survey = match images::survey(path) {
        Ok(Some(images)) if images.classes.len() > 1 => Some(images),
        // A few stray pictures do not hide another dataset, nor a README these pictures.
        Ok(Some(images)) => others().filter(|other| other.kind != Kind::Text).or(Some(images)),
        Ok(None) => others(),
        Err(error) => {
            let problems = vec![error.to_string()];
            let other = path.is_dir().then(others).flatten().filter(|o| o.kind != Kind::Text);
            other.or(Some(Survey { problems, ..Survey::new(Kind::Unknown, path) }))
        }
    }?;
    if survey.samples == 0 && survey.problems.is_empty() {
        survey.problems.push(format!("{}: it holds no samples; add some", path.display()));
    }
    Some(survey)
}

fn of_several(path: &Path, members: &[PathBuf]) -> Option<Survey> {
    let mut all = Survey::new(Kind::Several, path);
    for member in members {
        match of_one(member) {
            Some(survey) => {
                all.samples += survey.samples;
                all.problems.extend_from_slice(&survey.problems);
                all.datasets.push(survey);
            }
            None => all.notes.push(format!("{} holds no dataset.", member.display())),
        }
    }
    (!all.datasets.is_empty()).then_some(all)
}

impl Kind {
    /// As JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Images => "images",
            Self::MultiLabelImages => "multi-label images",
            Self::LabelledTexts => "labelled texts",
            Self::Babi => "bAbI stories",
            Self::Speech => "speech",
            Self::Parallel => "parallel text",
            Self::Squad => "questions and answers",
            Self::Text => "plain text",
            Self::Atari => "Atari ROMs",
            Self::Several => "datasets",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the source reads data of this kind.
    pub fn suits(self, source: &Source) -> bool {
        match source {
            Source::Images(images) if self == Self::MultiLabelImages => {
                images.usual == crate::ImageSet::ChestXray
            }
            Source::Images(_) => self == Self::Images,
            Source::Imdb { .. } => self == Self::LabelledTexts,
            Source::Babi { .. } => self == Self::Babi,
            Source::Speech(_) => self == Self::Speech,
            Source::Parallel(_) => self == Self::Parallel,
            Source::SquadWords(_) | Source::SquadTokens(_) => self == Self::Squad,
            Source::Text(_) => self == Self::Text,
            Source::Game(crate::Game::Atari(_)) => self == Self::Atari,
            Source::Game(_) | Source::Random(_) => false,
        }
    }
}

impl Survey {
    /// Each kind of source has `fn survey(path: &Path) -> Option<Survey>`, which finds its data as
    /// `open` does, reads all of it, and starts from this.
    pub(crate) fn new(kind: Kind, path: &Path) -> Self {
        Self {
            kind,
            path: path.to_owned(),
            samples: 0,
            classes: Vec::new(),
            splits: BTreeMap::new(),
            notes: Vec::new(),
            problems: Vec::new(),
            datasets: Vec::new(),
        }
    }

    /// Counts sound samples, of a split if the data has splits.
    pub(crate) fn count(&mut self, split: Option<&str>, samples: usize) {
        self.samples += samples;
        if let Some(split) = split {
            *self.splits.entry(split.to_owned()).or_default() += samples;
        }
    }

    /// Lists an error as a problem, once.
    pub(crate) fn sound<T>(&mut self, result: Result<T, DataError>) -> Option<T> {
        let problem = result.as_ref().err().map(DataError::to_string);
        let problem = problem.filter(|problem| self.problems.last() != Some(problem));
        self.problems.extend(problem);
        result.ok()
    }
}
