//! Finds a dataset's files from a path at, above or inside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::DataError;
use crate::archive::{self, Archive};
use crate::file::{File, Reader};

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
            false => self.read_archive(&place, needed)?,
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
        let plain = plain_name(path);
        self.names.iter().position(|&name| name == plain)
    }

    /// The dataset's root folder, or its archive.
    pub fn locate(&self, path: &Path) -> Result<PathBuf, DataError> {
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

    fn read_archive(&self, path: &Path, needed: Needed<'_>) -> Result<Files, DataError> {
        let mut reader = Reader::new();
        let mut roots = BTreeMap::<_, Vec<_>>::new();
        Archive::open(path)?.ok_or_else(|| self.not_found(path))?.for_each(&mut |member| {
            let folder = member.path.parent().unwrap_or(Path::new(""));
            let place = |own: &&'static str| Some((root_of(folder, Path::new(own))?, *own));
            if let Some(name) = self.owned_name(&member.path)
                && let Some((root, own)) = self.folders.iter().find_map(place)
            {
                let files = roots.entry(root.to_owned()).or_default();
                if needed(own, &name) {
                    files.push(reader.read(path.join(&member.path), member.content)?);
                }
            }
            Ok(())
        })?;
        let rank = |root: &Path| {
            let ranks = root.ancestors().filter_map(|folder| self.rank(folder));
            ranks.min().unwrap_or(usize::MAX)
        };
        let mut roots: Vec<_> = roots.into_iter().collect();
        roots.sort_by_key(|(root, _)| rank(root));
        if let [(first, _), (second, _), ..] = &roots[..]
            && rank(first) == rank(second)
        {
            let cause = format!("it holds both {} and {}", first.display(), second.display());
            return Err(DataError::invalid(path, cause, "unpack it and give the path of one"));
        }
        let (root, files) = roots.into_iter().next().ok_or_else(|| self.not_found(path))?;
        Ok(Files { root: path.join(root), files })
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
                let (dataset, path) = (self.layout.dataset, self.start.to_owned());
                DataError::Crowded { dataset, path, files: MAX_ENTRIES }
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

/// Whether a file or folder is one that systems and editors leave behind.
pub(crate) fn is_litter(name: &str) -> bool {
    const NAMES: [&str; 10] = [
        "__MACOSX",
        "Icon\r",
        "Thumbs.db",
        "ehthumbs.db",
        "desktop.ini",
        "$RECYCLE.BIN",
        "System Volume Information",
        "@eaDir",
        "lost+found",
        "__pycache__",
    ];
    [".", "~$"].iter().any(|start| name.starts_with(start))
        || ["~", ".bak", ".orig", ".swp", "Zone.Identifier"].iter().any(|end| name.ends_with(end))
        || name.starts_with('#') && name.ends_with('#')
        || NAMES.iter().any(|litter| litter.eq_ignore_ascii_case(name))
}

/// A folder's or archive's name in lower-case letters and digits, without the archive's extension.
pub(crate) fn plain_name(path: &Path) -> String {
    let name = lower_name(path);
    archive::stem(&name).unwrap_or(&name).chars().filter(char::is_ascii_alphanumeric).collect()
}

pub(crate) fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
