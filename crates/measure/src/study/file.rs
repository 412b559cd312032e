//! A study file as keys, of which some are factors. `docs/studies.md` gives the format.

use std::collections::HashMap;
use std::path::Path;

use fathomer_exchange::FileError;

use crate::toml;

const FACTORS: &str = "factors";

#[derive(Clone, Debug)]
pub(super) struct Key {
    /// In lower case, with `_` for `-`.
    pub name: String,
    pub line: usize,
    /// As they would be typed after a flag.
    pub values: Vec<String>,
    pub is_factor: bool,
}

pub(super) fn read(path: &Path) -> Result<Vec<Key>, FileError> {
    let (mut keys, mut lines) = (Vec::new(), HashMap::new());
    for toml::Key { mut name, tables, line, values } in toml::read(path)? {
        let is_factor = tables.first().is_some_and(|table| toml::plain(&table.0) == FACTORS);
        match &tables[usize::from(is_factor)..] {
            [] => {}
            [only] if toml::plain(&only.0) == "option" => name.insert_str(0, "option."),
            [.., (table, line)] => {
                let cause = format!(
                    "there is no table `{:.40}`; put what varies under [{FACTORS}], and the rest above it",
                    toml::plain(table)
                );
                return Err(FileError::new(path, *line, cause));
            }
        }
        if let Some(first) = lines.insert(name.clone(), line) {
            return Err(FileError::new(
                path,
                line,
                format!("`{name:.40}` is on line {first} too; keep one"),
            ));
        }
        keys.push(Key { name, line, values, is_factor });
    }
    Ok(keys)
}
