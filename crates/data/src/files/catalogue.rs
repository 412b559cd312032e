//! Which files are samples, with their labels and splits.

use std::collections::{BTreeMap, BTreeSet};

use crate::files::tree::Tree;
use crate::prefetch::map_in_parallel;
use crate::{DataError, Kind, Split, Survey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Train,
    Validation,
    Test,
}

impl Part {
    /// The split that a name such as `valid`, `Training` or `seg_test` stands for.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let part = |word: &str| match word.strip_suffix("set").unwrap_or(word) {
            "train" | "training" => Some(Self::Train),
            "val" | "valid" | "validation" | "dev" => Some(Self::Validation),
            "test" | "testing" | "eval" | "holdout" => Some(Self::Test),
            _ => None,
        };
        name.split(|letter: char| !letter.is_alphabetic()).filter_map(part).min()
    }

    /// The split that a path names. A part that is nothing but a split's name wins, the outermost
    /// first, as in `train/test_tube/1.jpg`; else the innermost, as in `training-data/my-test.csv`.
    pub fn of_path(path: &str) -> Option<Self> {
        let is_bare = |part: &&str| {
            part.split('.').next().is_some_and(|stem| stem.chars().all(char::is_alphabetic))
        };
        path.split('/')
            .filter(is_bare)
            .find_map(Self::named)
            .or_else(|| path.rsplit('/').find_map(Self::named))
    }

    /// The same, without the file's own name, which may have any word in it.
    pub fn of_folders(path: &str) -> Option<Self> {
        Self::of_path(path.rsplit_once('/')?.0)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Validation => "validation",
            Self::Test => "test",
        }
    }
}

/// Its labels are names until the classes are known, and then their numbers.
#[derive(Clone, PartialEq)]
pub(crate) struct Row<Label = u32> {
    /// The file's number in the tree.
    pub file: usize,
    pub labels: Vec<Label>,
    pub part: Option<Part>,
    /// Such as a patient, whose images are held out together.
    pub group: Option<String>,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    /// The published set that this is a part of.
    pub name: Option<&'static str>,
    pub classes: Vec<String>,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
    /// Tables that seem meant to label the samples, but name none of them.
    pub idle_tables: Vec<String>,
    /// Problems that a run can go on with.
    pub warnings: Vec<DataError>,
    /// Problems that stop a run.
    pub faults: Vec<DataError>,
}

impl Catalogue {
    /// Numbers the classes: by value if all are numbers, else in the order of their code points.
    pub fn fill(&mut self, tree: &Tree, mut rows: Vec<Row<String>>) {
        // A table that has been through floats writes 1 as 1.0.
        for label in rows.iter_mut().flat_map(|row| &mut row.labels) {
            if label.strip_suffix(".0").is_some_and(|whole| whole.parse::<i64>().is_ok()) {
                label.truncate(label.len() - 2);
            }
        }
        let names: BTreeSet<_> = rows.iter().flat_map(|row| &row.labels).collect();
        self.classes = names.into_iter().cloned().collect();
        if self.classes.iter().all(|class| class.parse::<i64>().is_ok()) {
            self.classes.sort_by_key(|class| class.parse::<i64>().ok());
        }
        let numbers: BTreeMap<_, _> = self.classes.iter().zip(0..).collect();
        rows.sort_by_key(|row| row.file);
        let numbered = |Row { file, labels, part, group }: Row<String>| {
            let labels: BTreeSet<u32> = labels.iter().map(|label| numbers[label]).collect();
            Row { file, labels: labels.into_iter().collect(), part, group }
        };
        self.rows = rows.into_iter().map(numbered).collect();
        self.warn_of_untrained_classes(tree);
    }

    fn warn_of_untrained_classes(&mut self, tree: &Tree) {
        let training =
            self.rows.iter().filter(|row| row.part.is_none_or(|part| part == Part::Train));
        let trained: BTreeSet<_> = training.flat_map(|row| &row.labels).collect();
        let untrained = self.classes.iter().zip(0..).filter(|(_, class)| !trained.contains(class));
        let untrained: Vec<_> = untrained.map(|(name, _)| format!("`{name}`")).collect();
        if !trained.is_empty() && !untrained.is_empty() {
            let noun = tree.medium.noun;
            let cause = format!("no training {noun} has the class {}", some_of(&untrained));
            let remedy = "spell each class the same in every split, or add training samples";
            self.warnings.push(DataError::invalid(tree.root(), cause, remedy));
        }
    }

    /// Counts files that are not samples. `why` follows "Left out, as".
    pub fn leave_out(&mut self, why: &str, names: &[impl AsRef<str>]) {
        if !names.is_empty() {
            self.notes.push(format!("Left out, as {why}: {} ({}).", names.len(), some_of(names)));
        }
    }

    pub fn require_classes(&self, tree: &Tree) -> Result<(), DataError> {
        let noun = tree.medium.noun;
        let cause = match &self.classes[..] {
            [] => format!("none of its {noun}s has a label"),
            [only] => format!("all its {noun}s are of one class, `{only}`"),
            _ => return Ok(()),
        };
        if !self.idle_tables.is_empty() {
            let tables = some_of(&self.idle_tables);
            let cause = format!("{cause}, as no row of {tables} has one's name beside a label");
            return Err(DataError::invalid(tree.root(), cause, "correct the names in the table"));
        }
        let remedy = "give the folder that holds a folder for each class, or add a label table \
                      in CSV form";
        Err(DataError::invalid(tree.root(), cause, remedy))
    }

    pub fn require_one_label_each(&self, tree: &Tree) -> Result<(), DataError> {
        let Some(row) = self.rows.iter().find(|row| row.labels.len() != 1) else { return Ok(()) };
        let cause = format!("it has {} labels, and this workload takes one", row.labels.len());
        let remedy = "give each image one class, or use a multi-label workload such as densenet121";
        Err(DataError::invalid(&tree.path(&tree.samples()[row.file].name), cause, remedy))
    }

    /// The rows of a split; or, if the data lacks one of its own, all rows and `true`. A row
    /// that names no split is for training.
    pub fn take(&mut self, split: Split) -> (Vec<Row>, bool) {
        let is_in = |row: &Row, part| row.part.unwrap_or(Part::Train) == part;
        let count = |part| self.rows.iter().filter(|row| is_in(row, part)).count();
        let [train, validation, test] = [Part::Train, Part::Validation, Part::Test].map(count);
        let held = if test > 0 { Part::Test } else { Part::Validation };
        let is_unsplit = train == 0 && (validation == 0 || test == 0) || validation + test == 0;
        let unused = format!("Left out, as the test split is scored: {validation} (validation).");
        if train > 0 && validation > 0 && test > 0 && !self.notes.contains(&unused) {
            self.notes.push(unused);
        }
        let wanted = match split {
            Split::Train if train == 0 => Part::Validation,
            Split::Train => Part::Train,
            Split::Test | Split::Scored => held,
        };
        let rows = self.rows.iter().filter(|row| is_unsplit || is_in(row, wanted));
        (rows.cloned().collect(), is_unsplit)
    }

    /// Fails with the first fault.
    pub fn require_sound(&mut self) -> Result<(), DataError> {
        self.faults.drain(..).next().map_or(Ok(()), Err)
    }

    /// The warnings and the notes, as a dataset's notes.
    pub fn into_notes(self) -> Vec<String> {
        self.warnings.iter().map(|warning| format!("{warning}.")).chain(self.notes).collect()
    }

    /// Reads every sample, and counts the sound ones.
    pub fn survey(
        mut self,
        kind: Kind,
        tree: &Tree,
        read: impl Fn(&Row) -> Result<(), DataError> + Sync,
    ) -> Survey {
        let mut survey = Survey::new(kind, tree.root());
        survey.problems.extend(self.faults.iter().chain(&self.warnings).map(DataError::to_string));
        for (row, outcome) in self.rows.iter().zip(map_in_parallel(&self.rows, read)) {
            if survey.sound(outcome).is_some() {
                survey.count(row.part.map(Part::name), 1);
            }
        }
        self.take(Split::Train);
        Survey { classes: self.classes, notes: self.notes, ..survey }
    }
}

/// From 0, without gaps. A row without a group is one of its own.
pub(crate) fn number_groups(rows: &[Row]) -> Vec<usize> {
    let mut numbers = BTreeMap::new();
    let keys = rows.iter().map(|row| row.group.as_ref().ok_or(row.file));
    keys.map(|key| {
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    })
    .collect()
}

/// The first few of a list.
pub(crate) fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
