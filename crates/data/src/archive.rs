//! Reads the members of a zip or tar archive, without unpacking it to disk.

use std::fs;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;
use zip::result::ZipError;

use crate::DataError;
use crate::file::{GZIP, cut_or_damaged, decompressed, refuse_placeholder};
use crate::layout::is_litter;

/// The most bytes of a compressed tar, after decompression. It can be read only from its start.
const MAX_STREAM_BYTES: u64 = 2 << 30;
const BLOCK: u64 = 512;
const UNPACK: &str = "unpack it and give the folder";

pub(crate) struct Archive {
    path: PathBuf,
    format: Format,
}

enum Format {
    Zip(ZipArchive<BufReader<fs::File>>),
    Tar(fs::File),
    CompressedTar(fs::File),
}

/// A file in an archive, unless it is litter.
pub(crate) struct Member<'a> {
    pub path: PathBuf,
    pub size: u64,
    /// What [`Archive::member`] finds it by. A compressed tar has none.
    pub position: Option<u64>,
    pub content: &'a mut dyn Read,
}

type Visit<'a> = &'a mut dyn FnMut(Member<'_>) -> Result<(), DataError>;

/// A lower-cased archive's name without its extension.
pub(crate) fn stem(name: &str) -> Option<&str> {
    [".tar.gz", ".tgz", ".tar", ".zip"].iter().find_map(|ending| name.strip_suffix(ending))
}

impl Archive {
    /// `None` for a file that is no archive, and is not named as one.
    pub fn open(path: &Path) -> Result<Option<Self>, DataError> {
        let mut file = fs::File::open(path).map_err(|e| DataError::unreadable(path, e))?;
        let damaged = |error| cut_or_damaged(path, &error);
        let (mut start, mut header) = (Vec::new(), Vec::new());
        (&file).take(BLOCK).read_to_end(&mut start).map_err(damaged)?;
        let unpacked = decompressed(start.as_slice().chain(&file));
        unpacked.and_then(|all| all.take(BLOCK).read_to_end(&mut header)).map_err(damaged)?;
        file.rewind().map_err(damaged)?;
        let is_named_so = stem(&path.to_string_lossy().to_lowercase()).is_some();
        if is_named_so {
            refuse_placeholder(path, &header)?;
        }
        let format = if start.starts_with(b"PK\x03\x04") {
            Format::Zip(ZipArchive::new(BufReader::new(file)).map_err(|e| bad_zip(path, e))?)
        } else if [&b"BZh9"[..], b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!\x1a", b"\x28\xb5\x2f\xfd"]
            .iter()
            .any(|signature| start.starts_with(signature))
        {
            return Err(DataError::invalid(path, "this is neither zip, tar nor gzip", UNPACK));
        } else if !is_named_so && header.get(257..262) != Some(b"ustar") {
            return Ok(None);
        } else if start.starts_with(GZIP) {
            Format::CompressedTar(file)
        } else {
            Format::Tar(file)
        };
        Ok(Some(Self { path: path.to_owned(), format }))
    }

    /// Visits each member, once after opening.
    pub fn for_each(&mut self, visit: Visit<'_>) -> Result<(), DataError> {
        let path = &self.path;
        let damaged = |error| cut_or_damaged(path, &error);
        match &mut self.format {
            Format::Zip(zip) => (0..zip.len()).try_for_each(|index| {
                let mut file = zip.by_index(index).map_err(|e| bad_zip(path, e))?;
                let name = inner_path(&file.name().map_err(|e| bad_zip(path, e))?);
                let (size, position) = (file.size(), Some(index as u64));
                name.filter(|_| file.is_file()).map_or(Ok(()), |path| {
                    visit(Member { path, size, position, content: &mut file })
                })
            }),
            Format::Tar(file) => {
                let mut tar = tar::Archive::new(&*file);
                let end = visit_tar(tar.entries_with_seek(), true, path, visit)?;
                // Seeking does not notice an early end, but a whole tar closes with empty blocks.
                match end + BLOCK <= file.metadata().map_err(damaged)?.len() {
                    true => Ok(()),
                    false => Err(DataError::damaged(path, "the archive is cut short")),
                }
            }
            Format::CompressedTar(file) => {
                let stream = MultiGzDecoder::new(BufReader::new(&*file));
                let mut tar = tar::Archive::new(stream.take(MAX_STREAM_BYTES));
                let visited = visit_tar(tar.entries(), false, path, visit);
                // The checksum of a gzip stream is at its very end.
                let mut rest = tar.into_inner();
                let whole =
                    visited.and_then(|_| io::copy(&mut rest, &mut io::sink()).map_err(damaged));
                if rest.limit() == 0 {
                    let cause = format!("it holds more than {} GiB", MAX_STREAM_BYTES >> 30);
                    return Err(DataError::invalid(path, cause, UNPACK));
                }
                whole.map(drop)
            }
        }
    }

    /// The content of the member that had this position and size.
    pub fn member(&mut self, position: u64, size: u64) -> io::Result<Box<dyn Read + '_>> {
        match &mut self.format {
            Format::Zip(zip) => Ok(Box::new(zip.by_index(position as usize)?)),
            Format::Tar(file) | Format::CompressedTar(file) => {
                file.seek(SeekFrom::Start(position))?;
                Ok(Box::new(file.take(size)))
            }
        }
    }
}

/// Returns where the last entry ends.
fn visit_tar<R: Read>(
    entries: io::Result<tar::Entries<'_, R>>,
    can_seek: bool,
    archive: &Path,
    visit: Visit<'_>,
) -> Result<u64, DataError> {
    let damaged = |error| cut_or_damaged(archive, &error);
    let mut end = 0;
    for entry in entries.map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let (start, size, kind) =
            (entry.raw_file_position(), entry.size(), entry.header().entry_type());
        end = start.saturating_add(size);
        let Some(path) = inner_path(&String::from_utf8_lossy(&entry.path_bytes())) else {
            continue;
        };
        if kind.is_file() {
            visit(Member { path, size, position: can_seek.then_some(start), content: &mut entry })?;
        } else if kind.is_hard_link() || kind.is_symlink() {
            let cause = format!("{} is a link", path.display());
            return Err(DataError::invalid(archive, cause, UNPACK));
        }
    }
    Ok(end)
}

/// `None` for litter. Some Windows programs write backslashes.
fn inner_path(name: &str) -> Option<PathBuf> {
    let parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | ".."));
    (!parts.clone().any(is_litter)).then(|| parts.collect())
}

fn bad_zip(path: &Path, error: ZipError) -> DataError {
    match error {
        ZipError::Io(_) | ZipError::InvalidArchive(_) => cut_or_damaged(path, &error.into()),
        _ => DataError::invalid(path, format!("this kind of zip cannot be read ({error})"), UNPACK),
    }
}
