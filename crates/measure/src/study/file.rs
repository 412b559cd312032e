//! A study file as keys with their lines and values. `docs/studies.md` gives the format.

use std::path::Path;

use fathomer_exchange::{FileError, read_text};
use toml_edit::{Document, TableLike, Value};

const FORMAT: i64 = 1;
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
    let text = read_text(path, 1)?;
    let file = File { path, text: &text };
    let document = Document::parse(text.as_str()).map_err(|error| {
        let line = file.line(error.span());
        let typed = text.lines().nth(line - 1).unwrap_or_default();
        let remedy = match () {
            () if error.message().contains("duplicate") => "give each key once",
            () if typed.contains('\\') => "put a path with backslashes in 'single quotes'",
            () => r#"write lines such as target = "50%" and batch = [32, 128], with words in straight quotes"#,
        };
        FileError::new(path, line, format!("it is not valid TOML ({}); {remedy}", error.message().replace('\n', ": ")))
    })?;
    let mut keys = Vec::new();
    file.gather(document.as_table(), ("", false), &mut keys)?;
    if let Some(at) = keys.iter().position(|key| key.name == "format") {
        let format = keys.remove(at);
        if format.values != [FORMAT.to_string()] {
            return Err(FileError::new(
                path,
                format.line,
                format!("this Fathomer reads format {FORMAT}; upgrade it"),
            ));
        }
    }
    Ok(keys)
}

struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

impl File<'_> {
    fn line(&self, span: Option<std::ops::Range<usize>>) -> usize {
        let before = self.text.bytes().take(span.map_or(0, |span| span.start));
        1 + before.filter(|&byte| byte == b'\n').count()
    }

    fn gather(
        &self,
        table: &dyn TableLike,
        (prefix, is_factor): (&str, bool),
        keys: &mut Vec<Key>,
    ) -> Result<(), FileError> {
        for (typed, item) in table.iter() {
            let line = self.line(table.key(typed).and_then(|key| key.span()));
            let refuse = |cause: String| Err(FileError::new(self.path, line, cause));
            let name = format!("{prefix}{}", typed.trim().to_lowercase().replace(['-', ' '], "_"));
            if let Some(inner) = item.as_table_like() {
                match name.as_str() {
                    FACTORS if !is_factor => self.gather(inner, ("", true), keys)?,
                    "option" => self.gather(inner, ("option.", is_factor), keys)?,
                    _ => {
                        return refuse(format!(
                            "there is no table `{name:.40}`; put what varies under [{FACTORS}], and the rest above it"
                        ));
                    }
                }
                continue;
            }
            let values = match item.as_value() {
                Some(Value::Array(values)) => values.iter().map(text).collect(),
                value => value.and_then(text).map(|value| vec![value]),
            };
            let Some(values) = values.filter(|values: &Vec<_>| !values.is_empty()) else {
                return refuse(format!("`{name:.40}` needs a word, a number or a list of them"));
            };
            if let Some(first) = keys.iter().find(|key| key.name == name) {
                return refuse(format!("`{name:.40}` is on line {} too; keep one", first.line));
            }
            keys.push(Key { name, line, values, is_factor });
        }
        Ok(())
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.value().trim().to_owned()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(is_on) => Some(if *is_on.value() { "on" } else { "off" }.to_owned()),
        _ => None,
    }
}
