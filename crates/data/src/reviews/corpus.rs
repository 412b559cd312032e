//! Finds labelled texts.

use std::borrow::Cow;
use std::path::Path;

use super::table;
use crate::files::catalogue::{Catalogue, Row};
use crate::files::tree::{Medium, Tree};
use crate::files::{self, folders, has_extension, is_named_as_table, without_gz};
use crate::layout::Layout;
use crate::{DataError, collection};

const IMDB: &str = "imdb";
/// IMDB's reviews without a label.
const UNLABELLED: &str = "unsup";

const LAYOUT: Layout = Layout {
    dataset: "IMDB",
    expected: "aclImdb_v1.tar.gz, a folder of texts for each class, or a table with the columns \
               `text` and `label`",
    names: &["aclimdb", "aclimdbv1", "imdb"],
    folders: &["train/neg", "train/pos", "test/neg", "test/pos"],
    owns: |name| name.ends_with(".txt"),
};

const FILES: Medium = Medium {
    noun: "text",
    is_sample: |name| has_extension(name, &["txt", "text", "md"]),
    is_table: |_| false,
    signature: None,
};
const TABLES: Medium = Medium { is_sample: |name| is_named_as_table(without_gz(name)), ..FILES };

pub(super) struct Corpus {
    pub tree: Tree,
    pub texts: Texts,
    pub catalogue: Catalogue,
}

/// What a row's `file` counts.
pub(super) enum Texts {
    Files,
    Cells(Vec<String>),
}

impl Corpus {
    pub fn find(path: &Path) -> Result<Self, DataError> {
        // The publisher's layout is found from inside it too, and among any other files.
        let place = match LAYOUT.locate(path) {
            Err(DataError::NotFound { .. }) => path.to_owned(),
            located => located?,
        };
        let by_folder = files::find(&place, IMDB, &FILES)?
            .filter(|tree| !tree.is_one_file())
            .map(Self::of_files);
        if by_folder.as_ref().is_none_or(|corpus| corpus.catalogue.classes.len() < 2)
            && let Some(tree) = files::find(&place, IMDB, &TABLES)?
            && let Some((texts, catalogue)) = table::read(&tree)?
        {
            return Ok(Self { tree, texts: Texts::Cells(texts), catalogue });
        }
        by_folder.ok_or_else(|| LAYOUT.not_found(path))
    }

    fn of_files(tree: Tree) -> Self {
        let name = |row: &Row| &tree.samples()[row.file].name;
        let mut catalogue = folders::catalogue(&tree);
        let first = tree.path(catalogue.rows.first().map_or("", |row| name(row)));
        let is_named_so =
            first.ancestors().any(|folder| collection::known_as(folder) == Some(IMDB));
        if catalogue.classes == ["neg", "pos", UNLABELLED] {
            let (unlabelled, rows): (Vec<_>, _) =
                catalogue.rows.drain(..).partition(|row| row.labels == [2]);
            catalogue.rows = rows;
            catalogue.classes.pop();
            catalogue.leave_out(
                "reviews without a label",
                &unlabelled.iter().map(name).collect::<Vec<_>>(),
            );
        }
        catalogue.name = Some(IMDB).filter(|_| is_named_so && catalogue.classes == ["neg", "pos"]);
        // The publisher's order is that of the numbers that the names start with.
        let number =
            |row: &Row| name(row).rsplit('/').next()?.split(['_', '.']).next()?.parse::<u64>().ok();
        catalogue.rows.sort_by_cached_key(|row| (row.labels[0], number(row)));
        Self { catalogue, tree, texts: Texts::Files }
    }
}

impl Texts {
    /// It has a word.
    pub fn read(&self, tree: &Tree, row: &Row) -> Result<Cow<'_, str>, DataError> {
        let Self::Cells(cells) = self else {
            let file = tree.read_unpacked(&tree.samples()[row.file])?;
            let text = file.text()?.into_owned();
            return match text.contains(char::is_alphanumeric) {
                true => Ok(text.into()),
                false => Err(DataError::invalid(
                    &file.path,
                    "it has no words",
                    "replace it or remove it",
                )),
            };
        };
        Ok(cells[row.file].as_str().into())
    }
}
