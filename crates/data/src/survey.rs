//! What `fathomer data check` finds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{DataError, Source};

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
        self.problems.extend(problem.filter(|problem| self.problems.last() != Some(problem)));
        result.ok()
    }
}
