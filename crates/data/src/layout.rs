//! Finds a dataset's files from a path at, above or inside it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::file::{File, Reader};
use crate::{DataError, archive};

/// How many folders below the given path a dataset may lie.
const MAX_DEPTH: usize = 4;
/// How many folder entries a search looks at.
const MAX_ENTRIES: usize = 500_000;

/// How a publisher lays a dataset out.
pub(crate) struct Layout {
    pub dataset: &'static str,
    /// Ends the sentence "give the path of".
    pub expected: &'static str,
    /// What its folders and archives are called, best first, in lower-case letters and digits.
    pub names: &'static [&'static str],
    /// The folders under its root that hold its files.
    pub folders: &'static [&'static str],
    /// Whether a file of this lower-cased name belongs to it.
    pub owns: fn(&str) -> bool,
}

/// Chooses among a dataset's files, by folder under the root and lower-cased name.
pub(crate) type Needed<'a> = &'a dyn Fn(&str, &str) -> bool;

/// The needed files of a dataset, sorted by path.
pub(crate) struct Files {
    pub root: PathBuf,
    pub files: Vec<File>,
}

impl Files {
    /// The files whose lower-cased names match; at least one.
    pub fn matching(
        &self,
        described: &str,
        matches: impl Fn(&str) -> bool,
    ) -> Result<Vec<&File>, DataError> {
        let found: Vec<_> =
            self.files.iter().filter(|file| matches(&file.name().to_lowercase())).collect();
        match found.is_empty() {
            true => Err(DataError::damaged(&self.root, format!("{described} is missing"))),
            false => Ok(found),
        }
    }
}

impl Layout {
    pub fn read(&self, path: &Path, needed: Needed<'_>) -> Result<Files, DataError> {
        let place = self.locate(path)?;
        let mut found = match place.is_dir() {
            true => self.read_folder(place, needed)?,
            false => archive::read(&place, self, needed)?,
        };
        found.files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Ok(found)
    }

    pub fn not_found(&self, path: &Path) -> DataError {
        let Self { dataset, expected, .. } = *self;
        DataError::NotFound { dataset, path: path.to_owned(), expected }
    }

    /// The lower-cased name of a file that belongs to this dataset.
    pub fn owned_name(&self, path: &Path) -> Option<String> {
        Some(lower_name(path)).filter(|name| !is_litter(name) && (self.owns)(name))
    }

    /// The place in `names` of a folder or archive.
    pub fn rank(&self, path: &Path) -> Option<usize> {
        let name = lower_name(path);
        let stem = archive::stem(&name).unwrap_or(&name);
        let plain: String = stem.chars().filter(char::is_ascii_alphanumeric).collect();
        self.names.iter().position(|&name| name == plain)
    }

    /// The dataset's root folder, or its archive.
    fn locate(&self, path: &Path) -> Result<PathBuf, DataError> {
        let kind = fs::metadata(path).map_err(|e| DataError::unreadable(path, e))?;
        if kind.is_file() && self.owned_name(path).is_none() {
            return Ok(path.to_owned());
        }
        let mut search = Search { layout: self, start: path, entries_left: MAX_ENTRIES };
        if kind.is_dir() {
            fs::read_dir(path).map_err(|e| DataError::unreadable(path, e))?;
            if let Some(place) = search.below(path, MAX_DEPTH)? {
                return Ok(place);
            }
        }
        // The path may be one of the dataset's own files or folders, but not a neighbour of them.
        let absolute = std::path::absolute(path).map_err(|e| DataError::unreadable(path, e))?;
        let folder = if kind.is_file() { absolute.parent() } else { Some(absolute.as_path()) };
        let root = folder.and_then(|folder| {
            let mut own = self.folders.iter().flat_map(|own| Path::new(own).ancestors());
            own.find_map(|own| root_of(folder, own).filter(|root| self.is_root(root)))
        });
        root.map(Path::to_owned).ok_or_else(|| self.not_found(path))
    }

    fn is_root(&self, folder: &Path) -> bool {
        self.folders.iter().filter_map(|own| fs::read_dir(folder.join(own)).ok()).any(|entries| {
            let mut paths = entries.flatten().take(MAX_ENTRIES).map(|entry| entry.path());
            paths.any(|path| self.owned_name(&path).is_some() && !path.is_dir())
        })
    }

    fn read_folder(&self, root: PathBuf, needed: Needed<'_>) -> Result<Files, DataError> {
        let mut reader = Reader::new();
        let mut files = Vec::new();
        for own in self.folders {
            let folder = root.join(own);
            if !folder.exists() {
                continue;
            }
            for entry in fs::read_dir(&folder).map_err(|e| DataError::unreadable(&folder, e))? {
                let path = entry.map_err(|e| DataError::unreadable(&folder, e))?.path();
                if !self.owned_name(&path).is_some_and(|name| needed(own, &name)) {
                    continue;
                }
                let unreadable = |e| DataError::unreadable(&path, e);
                // Opening a pipe would wait for ever.
                if fs::metadata(&path).map_err(unreadable)?.is_file() {
                    let stream = fs::File::open(&path).map_err(unreadable)?;
                    files.push(reader.read(path, stream)?);
                }
            }
        }
        Ok(Files { root, files })
    }
}

struct Search<'a> {
    layout: &'a Layout,
    start: &'a Path,
    entries_left: usize,
}

impl Search<'_> {
    fn below(&mut self, folder: &Path, depth: usize) -> Result<Option<PathBuf>, DataError> {
        if self.layout.is_root(folder) {
            return Ok(Some(folder.to_owned()));
        }
        if depth == 0 {
            return Ok(None);
        }
        let (mut named, mut others) = (Vec::new(), Vec::new());
        for path in self.folders_and_archives(folder)? {
            match self.layout.rank(&path) {
                Some(rank) => named.push((rank, path)),
                None if path.is_dir() => others.push(path),
                None => {}
            }
        }
        named.sort();
        for (_, path) in &named {
            let place =
                if path.is_dir() { self.below(path, depth - 1)? } else { Some(path.clone()) };
            if place.is_some() {
                return Ok(place);
            }
        }
        // An empty `mnist` must not quietly give way to its neighbour `fashion-mnist`.
        if !named.is_empty() {
            return Ok(None);
        }
        others.sort();
        let mut found: Option<PathBuf> = None;
        for path in others {
            let Some(second) = self.below(&path, depth - 1)? else { continue };
            if let Some(first) = found {
                return Err(DataError::Ambiguous { first, second });
            }
            found = Some(second);
        }
        Ok(found)
    }

    /// A folder that cannot be listed, such as `lost+found`, holds none.
    fn folders_and_archives(&mut self, folder: &Path) -> Result<Vec<PathBuf>, DataError> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            self.entries_left = self.entries_left.checked_sub(1).ok_or_else(|| {
                let cause = format!("no {} in its first {MAX_ENTRIES} files", self.layout.dataset);
                DataError::invalid(self.start, cause, "give the path of the dataset itself")
            })?;
            let path = entry.path();
            let name = lower_name(&path);
            let plain_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            let archive = archive::stem(&name).is_some() && path.is_file();
            if !is_litter(&name) && (archive || !plain_file && path.is_dir()) {
                paths.push(path);
            }
        }
        Ok(paths)
    }
}

/// `folder` without its ending `own`.
pub(crate) fn root_of<'a>(folder: &'a Path, own: &Path) -> Option<&'a Path> {
    folder.ends_with(own).then(|| folder.ancestors().nth(own.components().count()))?
}

pub(crate) fn is_litter(name: &str) -> bool {
    name.starts_with(['.', '#', '~']) || name.eq_ignore_ascii_case("__macosx")
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
