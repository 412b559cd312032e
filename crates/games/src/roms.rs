//! Finds Atari ROMs among a user's data.

use std::fs;
use std::path::{Path, PathBuf};

use crate::GameError;

const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 500_000;
/// A cartridge has from 2 to 64 KiB.
const BYTES: std::ops::RangeInclusive<u64> = 2 << 10..=64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rom {
    /// In lower-case letters and digits, so that `SpaceInvaders` is `space_invaders`.
    pub game: String,
    /// `None` for the one that comes with ale-py.
    pub path: Option<PathBuf>,
}

impl Rom {
    pub(crate) fn find(game: &str, data: Option<&Path>) -> Result<Self, GameError> {
        let game = plain(game);
        let is_wanted =
            |path: &PathBuf| plain(&path.file_stem().unwrap_or_default().to_string_lossy()) == game;
        let found = data.map(find_roms).transpose()?.unwrap_or_default();
        let path = found.iter().find(|path| is_wanted(path)).cloned();
        if let (Some(file), None) = (data.filter(|data| data.is_file()), &path) {
            let (cause, remedy) = match found.is_empty() {
                true => {
                    ("it is not a .bin or .a26 file".to_owned(), "unpack it and give the folder")
                }
                false => (
                    format!("it is not named after `{game}`"),
                    "name its game with --set game=NAME",
                ),
            };
            return Err(GameError::Rom { path: file.to_owned(), cause, remedy });
        }
        path.as_deref().map(read_rom).transpose()?;
        Ok(Self { game, path })
    }
}

/// Each `.bin` and `.a26` file at or below `path`, nearest first. Where a folder holds one named
/// `atari` or `roms`, its other folders are other datasets and are left alone.
pub fn find_roms(path: &Path) -> Result<Vec<PathBuf>, GameError> {
    if !fs::metadata(path).map_err(|cause| unreadable(path, cause))?.is_dir() {
        return Ok(Vec::from_iter(is_named_as_rom(path).then(|| path.to_owned())));
    }
    fs::read_dir(path).map_err(|cause| unreadable(path, cause))?;
    let (mut roms, mut level, mut entries_left) = (Vec::new(), vec![path.to_owned()], MAX_ENTRIES);
    for _ in 0..=MAX_DEPTH {
        for folder in std::mem::take(&mut level) {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(entries_left);
            let (mut files, mut folders) = (Vec::new(), Vec::new());
            for entry in entries {
                entries_left -= 1;
                let (path, name) =
                    (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
                if name.starts_with(['.', '#', '~']) || name == "__macosx" {
                    continue;
                }
                if !entry.file_type().is_ok_and(|kind| kind.is_file()) && path.is_dir() {
                    folders.push((matches!(&*name, "atari" | "roms"), path));
                } else if is_named_as_rom(&path) {
                    files.push(path);
                }
            }
            if entries_left == 0 {
                let cause = format!("it holds more than {MAX_ENTRIES} files");
                let remedy = "give the folder of ROMs itself";
                return Err(GameError::Rom { path: path.to_owned(), cause, remedy });
            }
            files.sort();
            roms.extend(files);
            folders.sort();
            let has_named = folders.iter().any(|(is_named, _)| *is_named);
            level.extend(folders.into_iter().filter(|f| f.0 == has_named).map(|f| f.1));
        }
    }
    Ok(roms)
}

/// Refuses a file that no cartridge could hold.
pub fn read_rom(path: &Path) -> Result<Vec<u8>, GameError> {
    let bytes = fs::metadata(path).map_err(|cause| unreadable(path, cause))?.len();
    if !BYTES.contains(&bytes) {
        let cause = format!("it has {bytes} bytes, but an Atari 2600 ROM has from 2 to 64 KiB");
        return Err(GameError::Rom { path: path.to_owned(), cause, remedy: REPLACE });
    }
    fs::read(path).map_err(|cause| unreadable(path, cause))
}

pub(crate) const REPLACE: &str = "replace it, or remove it to use the ROM that comes with ale-py";

fn unreadable(path: &Path, cause: std::io::Error) -> GameError {
    let remedy = "check the path and its permissions";
    GameError::Rom { path: path.to_owned(), cause: cause.to_string(), remedy }
}

fn is_named_as_rom(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("bin") || end.eq_ignore_ascii_case("a26"))
}

fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}
