//! A recipe as a TOML file. `docs/compression.md` gives the format.

use std::path::{Path, PathBuf};

use fathomer_compress::Recipe;
use fathomer_exchange::FileError;

use crate::toml::{self, Key};

const LAYERS: &str = "layers";

#[derive(Clone)]
pub struct RecipeFile {
    pub(super) path: PathBuf,
    pub recipe: Recipe,
    /// Of its keys and its patterns.
    lines: Vec<(String, usize)>,
}

impl RecipeFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut file = Self { path: path.to_owned(), recipe: Recipe::default(), lines: Vec::new() };
        for key in toml::read(path)? {
            file.take(&key).map_err(|cause| FileError::new(path, key.line, cause))?;
        }
        Ok(file)
    }

    fn take(&mut self, Key { name, tables, values, line }: &Key) -> Result<(), String> {
        if values.len() > 1 && !matches!(&**name, "only" | "skip") {
            return Err(format!(
                "`{name:.40}` has several values; give one, and sweep with flags such as --prune 50%,90%"
            ));
        }
        match &tables[..] {
            [] => {
                self.lines.push((name.clone(), *line));
                self.recipe.set(name, &values.join(","))
            }
            // Without its quotes, a pattern is read as tables within tables.
            [first, parts @ ..] if toml::plain(&first.0) == LAYERS && !parts.is_empty() => {
                let pattern = Vec::from_iter(parts.iter().map(|part| &*part.0)).join(".");
                self.lines.push((pattern.clone(), parts[parts.len() - 1].1));
                self.recipe.set_for(&pattern, name, &values[0])
            }
            [first, ..] => Err(format!(
                "`{name:.40}` is under [{:.40}]; put it at the top, or under a line such as [{LAYERS}.\"fc*\"]",
                first.0
            )),
        }
    }

    /// If the key or the pattern is one of the file's.
    pub(super) fn refusal(&self, key: &str, cause: &str) -> Option<FileError> {
        let (_, line) = self.lines.iter().find(|it| it.0 == key)?;
        Some(FileError::new(&self.path, *line, cause))
    }
}
