//! Datasets that are loose files in a folder or an archive.

pub(crate) mod catalogue;
pub(crate) mod folders;
pub(crate) mod sheet;
pub(crate) mod splits;
pub(crate) mod tree;

use std::path::Path;

use crate::archive::Archive;
use crate::{DataError, collection};
use tree::{Medium, Tree};

/// Of a lower-cased name.
pub(crate) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

pub(crate) fn is_named_as_table(name: &str) -> bool {
    has_extension(name, &["csv", "tsv"])
}

pub(crate) fn without_gz(name: &str) -> &str {
    name.strip_suffix(".gz").unwrap_or(name)
}

/// The samples at a path: a lone file, or those in a folder, in an archive, or in the one archive of
/// a folder that has any. A folder of datasets gives only the one named `usual`.
pub(crate) fn find(
    path: &Path,
    usual: &str,
    medium: &'static Medium,
) -> Result<Option<Tree>, DataError> {
    let metadata = path.metadata().map_err(|e| DataError::unreadable(path, e))?;
    // Opening a pipe would wait for ever.
    let place = (metadata.is_dir() || metadata.is_file()).then(|| collection::narrow(path, usual));
    let Some(place) = place.transpose()?.flatten() else { return Ok(None) };
    if place.is_file() && Archive::open(&place)?.is_none() {
        return Ok(Some(Tree::of_file(&place, medium)));
    }
    let tree = Tree::list(&place, medium)?;
    if tree.samples().iter().any(|sample| !is_about_the_data(&sample.name)) {
        return Ok(Some(tree));
    }
    let mut found: Option<Tree> = None;
    for archive in tree.archives() {
        let second = Tree::list(archive, medium)?;
        match found {
            _ if second.samples().is_empty() => {}
            None => found = Some(second),
            Some(first) => {
                return Err(DataError::Ambiguous {
                    first: first.root().into(),
                    second: archive.clone(),
                });
            }
        }
    }
    Ok(found)
}

/// Such as a README or a licence.
pub(crate) fn is_about_the_data(name: &str) -> bool {
    let stem = Path::new(name).file_stem().unwrap_or_default().to_ascii_lowercase();
    ["readme", "license", "licence", "copying", "citation", "changelog"]
        .iter()
        .any(|it| stem == *it)
}
