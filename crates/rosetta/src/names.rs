//! Identifiers from a model's names, which may be any text at all.

use std::collections::BTreeSet;

/// Longer names are cut, so that statements fit on a line.
const MAX_LENGTH: usize = 32;

/// The names in use in one scope of a program.
#[derive(Clone, Debug, Default)]
pub struct Namespace {
    taken: BTreeSet<String>,
}

impl Namespace {
    pub fn reserving<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { taken: names.into_iter().map(str::to_owned).collect() }
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.taken.contains(name)
    }

    /// Takes this very name, if it is a free identifier.
    pub fn claim(&mut self, name: &str) -> bool {
        let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_identifier && self.taken.insert(name.to_owned())
    }

    /// Takes the first free one of the identifier `base`, `base2`, `base3`…
    pub fn fresh(&mut self, base: &str) -> String {
        numbered(base).find(|name| self.taken.insert(name.clone())).unwrap_or_default()
    }
}

pub fn numbered(base: &str) -> impl Iterator<Item = String> {
    let joint = if base.ends_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    std::iter::once(base.to_owned()).chain((2..).map(move |n| format!("{base}{joint}{n}")))
}

pub fn snake_case(text: &str) -> String {
    identifier(words(text).collect::<Vec<_>>().join("_").to_ascii_lowercase(), "x_")
}

pub fn camel_case(text: &str) -> String {
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    identifier(words(text).map(capitalised).collect(), "Block")
}

/// What to call one item of a list.
pub fn singular(plural: &str) -> String {
    let plural = snake_case(plural);
    match (plural.strip_suffix("ies"), plural.strip_suffix('s')) {
        (Some(stem), _) if !stem.is_empty() => format!("{stem}y"),
        (_, Some(stem)) if stem.len() > 1 => stem.to_owned(),
        _ => "block".to_owned(),
    }
}

/// What to call a list of these.
pub fn plural(singular: &str) -> String {
    match singular.strip_suffix('y') {
        Some(stem) if !stem.is_empty() => format!("{stem}ies"),
        _ => format!("{singular}s"),
    }
}

/// Text that can end no comment or string.
pub fn plain(text: &str) -> String {
    let shown = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    text.chars().take(MAX_LENGTH).map(shown).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn identifier(mut name: String, prefix: &str) -> String {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, prefix);
    }
    name.truncate(MAX_LENGTH);
    name.trim_end_matches('_').to_owned()
}
