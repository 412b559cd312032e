//! Splits, where a whole file belongs to one.

use super::catalogue::{Part, some_of};
use crate::Split;

pub(crate) struct Splits<T> {
    /// Not empty, if there were any files.
    pub train: Vec<T>,
    /// Empty if the data has no test split.
    pub test: Vec<T>,
    pub notes: Vec<String>,
}

impl<T> Splits<T> {
    /// By the words in each file's path. One that names no split is for training. The validation
    /// split stands in for a missing one.
    pub fn of(files: impl IntoIterator<Item = T>, path: impl Fn(&T) -> &str) -> Self {
        let mut parts: [Vec<T>; 3] = Default::default();
        for file in files {
            let part = Part::of_path(path(&file)).unwrap_or(Part::Train);
            parts[part as usize].push(file);
        }
        let mut present = parts.into_iter().filter(|part| !part.is_empty());
        let train = present.next().unwrap_or_default();
        let test = present.next_back().unwrap_or_default();
        let mut splits = Self { train, test, notes: Vec::new() };
        splits.leave_out("the test split is scored", present.flatten(), path);
        splits
    }

    /// `why` follows "Left out, as".
    pub fn leave_out(
        &mut self,
        why: &str,
        files: impl IntoIterator<Item = T>,
        path: impl Fn(&T) -> &str,
    ) {
        let paths: Vec<_> = files.into_iter().map(|file| path(&file).to_owned()).collect();
        if !paths.is_empty() {
            self.notes.push(format!("Left out, as {why}: {}.", some_of(&paths)));
        }
    }

    pub fn is_unsplit(&self) -> bool {
        self.test.is_empty()
    }

    pub fn files(&self, split: Split) -> &[T] {
        if split == Split::Train || self.is_unsplit() { &self.train } else { &self.test }
    }

    /// Each file, with the name of its split if the data has splits.
    pub fn all(&self) -> impl Iterator<Item = (Option<&'static str>, &T)> {
        let named = |part: Part| Some(part.name()).filter(|_| !self.is_unsplit());
        let (train, test) = (named(Part::Train), named(Part::Test));
        self.train
            .iter()
            .map(move |file| (train, file))
            .chain(self.test.iter().map(move |file| (test, file)))
    }
}
