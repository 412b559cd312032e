//! Reads a dataset out of a tar archive, compressed or not, without unpacking it to disk.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::DataError;
use crate::file::{File, Reader, cut_or_damaged, decompressed, refuse_placeholder};
use crate::layout::{Files, Layout, Needed, is_litter, root_of};

/// The most bytes of an archive, after decompression.
const MAX_BYTES: u64 = 2 << 30;
const HEADER_BYTES: u64 = 512;

/// An archive's name without its extension. Zip files count, so that we can say what to do.
pub(crate) fn stem(name: &str) -> Option<&str> {
    [".tar.gz", ".tgz", ".tar", ".zip"].iter().find_map(|ending| name.strip_suffix(ending))
}

pub(crate) fn read(path: &Path, layout: &Layout, needed: Needed<'_>) -> Result<Files, DataError> {
    let mut archive = tar::Archive::new(open(path, layout)?.take(MAX_BYTES));
    let roots = files_by_root(&mut archive, path, layout, needed);
    // The checksum of a gzip stream is at its very end.
    let mut rest = archive.into_inner();
    let roots = roots.and_then(|roots| {
        io::copy(&mut rest, &mut io::sink()).map(|_| roots).map_err(|e| cut_or_damaged(path, &e))
    });
    if rest.limit() == 0 {
        let cause = format!("the archive holds more than {} GiB", MAX_BYTES >> 30);
        return Err(DataError::invalid(path, cause, "unpack it and give the folder"));
    }
    let rank = |root: &Path| {
        let ranks = root.ancestors().filter_map(|folder| layout.rank(folder));
        ranks.min().unwrap_or(usize::MAX)
    };
    let mut roots: Vec<_> = roots?.into_iter().collect();
    roots.sort_by_key(|(root, _)| rank(root));
    if let [(first, _), (second, _), ..] = &roots[..]
        && rank(first) == rank(second)
    {
        let cause = format!("it holds both {} and {}", first.display(), second.display());
        return Err(DataError::invalid(path, cause, "unpack it and give the path of one"));
    }
    let (root, files) = roots.into_iter().next().ok_or_else(|| layout.not_found(path))?;
    Ok(Files { root: path.join(root), files })
}

fn open(path: &Path, layout: &Layout) -> Result<impl Read, DataError> {
    let file = std::fs::File::open(path).map_err(|e| DataError::unreadable(path, e))?;
    let damaged = |error| cut_or_damaged(path, &error);
    let mut stream = decompressed(file).map_err(damaged)?;
    let mut header = Vec::new();
    stream.by_ref().take(HEADER_BYTES).read_to_end(&mut header).map_err(damaged)?;
    refuse_placeholder(path, &header)?;
    if header.starts_with(b"PK\x03\x04") {
        return Err(DataError::invalid(
            path,
            "this is a zip file",
            "unpack it and give the folder",
        ));
    }
    let named_as_archive = stem(&path.to_string_lossy().to_lowercase()).is_some();
    if !named_as_archive && header.get(257..262) != Some(b"ustar") {
        return Err(layout.not_found(path));
    }
    Ok(io::Cursor::new(header).chain(stream))
}

fn files_by_root(
    archive: &mut tar::Archive<impl Read>,
    path: &Path,
    layout: &Layout,
    needed: Needed<'_>,
) -> Result<BTreeMap<PathBuf, Vec<File>>, DataError> {
    let damaged = |error| cut_or_damaged(path, &error);
    let mut reader = Reader::new();
    let mut roots = BTreeMap::<_, Vec<_>>::new();
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let member = entry.path().map_err(damaged)?;
        let member: PathBuf =
            member.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        let litter = member.iter().any(|part| is_litter(&part.to_string_lossy()));
        if litter || !entry.header().entry_type().is_file() {
            continue;
        }
        let (Some(name), Some(folder)) = (layout.owned_name(&member), member.parent()) else {
            continue;
        };
        let place = |own: &&'static str| Some((root_of(folder, Path::new(own))?, *own));
        let Some((root, own)) = layout.folders.iter().find_map(place) else { continue };
        let files = roots.entry(root.to_owned()).or_default();
        if needed(own, &name) {
            files.push(reader.read(path.join(&member), &mut entry)?);
        }
    }
    Ok(roots)
}
