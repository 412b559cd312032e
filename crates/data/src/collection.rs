//! Tells a folder of datasets from a dataset, so that one is never read in place of another.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::layout::{is_litter, lower_name, plain_name};
use crate::{DataError, archive, images};

/// How many folders, each holding nothing but the next, are looked through.
const MAX_WRAPPERS: usize = 4;
/// A folder with more entries is a dataset.
const MAX_ENTRIES: usize = 10_000;

/// Each known dataset's own name, and then how other names for it begin.
const KNOWN: &[&[&str]] = &[
    &["mnist"],
    &["fashionmnist"],
    &["cifar100"],
    &["cifar10"],
    &["imagenette"],
    &["imagenetclasses"],
    &["imagenet", "ilsvrc"],
    &["chestxray", "nihchest"],
    &["imdb", "aclimdb"],
    &["babi", "tasks120"],
    &["multi30k"],
    &["fsdd", "freespokendigit"],
    &["squad"],
    &["atari"],
];

/// The dataset that a folder or archive is named after.
pub(crate) fn known_as(path: &Path) -> Option<&'static str> {
    let plain = plain_name(path);
    KNOWN
        .iter()
        .find(|names| names.iter().any(|name| plain.starts_with(name)))
        .map(|names| names[0])
}

/// The folders and archives in a folder of datasets: one that holds two known datasets, or a folder
/// with the very name of one.
pub(crate) fn at(path: &Path) -> Option<Vec<PathBuf>> {
    let mut folder = std::path::absolute(path).ok()?;
    let mut members = members_of(path)?;
    for _ in 0..=MAX_WRAPPERS {
        // `mnist` may hold `MNIST`, and a class may be called `atari`.
        let other = |member: &&PathBuf| known_as(member) != known_as(&folder);
        let known = members.iter().filter(other).filter_map(|m| Some((known_as(m)?, m)));
        let known: Vec<_> = known.filter(|(_, member)| !holds_pictures(member)).collect();
        let names: BTreeSet<_> = known.iter().map(|(name, _)| name).collect();
        if names.len() > 1 || known.iter().any(|(name, m)| m.is_dir() && plain_name(m) == *name) {
            return Some(members);
        }
        let [only] = <[_; 1]>::try_from(members).ok()?;
        members = members_of(&only)?;
        folder = only;
    }
    None
}

/// In a folder of datasets, the one of this name if it is there; else the path itself. A folder wins
/// over the archives beside it.
pub(crate) fn narrow(path: &Path, name: &str) -> Result<Option<PathBuf>, DataError> {
    let Some(mut places) = at(path) else { return Ok(Some(path.to_owned())) };
    places.retain(|place| known_as(place) == Some(name));
    if places.iter().any(|place| place.is_dir()) {
        places.retain(|place| place.is_dir());
    }
    let mut places = places.into_iter();
    match (places.next(), places.next()) {
        (Some(first), Some(second)) => Err(DataError::Ambiguous { first, second }),
        (first, _) => Ok(first),
    }
}

/// Whether a dataset may be put here without mixing with, or being taken for, the user's own: the
/// path is a folder of datasets, or one without files.
pub fn has_room_for_a_dataset(path: &Path) -> bool {
    at(path).is_some() || is_bare(path, MAX_WRAPPERS)
}

fn is_bare(folder: &Path, depth: usize) -> bool {
    let is_nothing =
        |path: PathBuf| is_litter(&lower_name(&path)) || depth > 0 && is_bare(&path, depth - 1);
    fs::read_dir(folder)
        .is_ok_and(|entries| entries.flatten().map(|entry| entry.path()).all(is_nothing))
}

fn members_of(folder: &Path) -> Option<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).ok()?.flatten().take(MAX_ENTRIES).map(|entry| entry.path());
    let is_member = |path: &PathBuf| {
        let name = lower_name(path);
        !is_litter(&name) && (path.is_dir() || archive::stem(&name).is_some() && path.is_file())
    };
    let mut members: Vec<_> = paths.filter(is_member).collect();
    members.sort();
    Some(members)
}

fn holds_pictures(folder: &Path) -> bool {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let names: Vec<_> = names.map(|e| lower_name(&e.path())).filter(|n| !is_litter(n)).collect();
    !names.is_empty() && names.iter().all(|name| images::is_named_as_image(name))
}
