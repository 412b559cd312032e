//! Finds the files of a parallel corpus, and pairs their lines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::DataError;
use crate::files::sheet::{Line, even_lines};
use crate::files::splits::Splits;
use crate::files::tree::{Medium, Tree};
use crate::files::{self, is_named_as_table, without_gz};
use crate::layout::lower_name;

const USUAL: &str = "multi30k";
const LANGUAGES: &str = "af am ar az be bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu \
    ha he hi hr hu hy id is it ja ka kk km kn ko la lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl \
    ps pt ro ru si sk sl sq sr sv sw ta te th tl tr uk ur uz vi xh yo zh zu ara ces deu eng fra hin \
    ita jpn kor nld pol por rus spa zho english french german spanish src source tgt trg target";
/// Without `--set languages`, a pair goes into the first of these that it has.
const TARGETS: [&str; 6] = ["tgt", "trg", "target", "en", "eng", "english"];

const FILES: Medium = Medium {
    noun: "file",
    is_sample: |name| language_of(name).is_some(),
    is_table: |_| false,
    signature: None,
};
const TABLES: Medium = Medium { is_sample: |name| is_named_as_table(without_gz(name)), ..FILES };

pub(super) struct Corpus {
    tree: Tree,
    /// From and into. A table's columns are taken in order, unless it has headings.
    languages: Option<[String; 2]>,
    pub splits: Splits<Part>,
}

pub(super) struct Part {
    name: String,
    /// The tree's samples: one for each language, or a table.
    files: Vec<usize>,
}

fn is_language(code: &str) -> bool {
    LANGUAGES.split(' ').any(|known| known == code)
}

/// Takes `train.de`, `train_de.txt` or `de.txt.gz` apart.
fn language_of(name: &str) -> Option<(&str, &str)> {
    let name = without_gz(name);
    let name = name.strip_suffix(".txt").unwrap_or(name);
    let (stem, code) = name.split_at(name.rfind(['.', '_', '-', '/']).map_or(0, |at| at + 1));
    is_language(code).then(|| (stem.trim_end_matches(['.', '_', '-']), code))
}

impl Corpus {
    pub fn find(path: &Path, wanted: Option<&str>) -> Result<Option<Self>, DataError> {
        // One language's file stands for its folder.
        let is_one_side = path.is_file() && language_of(&lower_name(path)).is_some();
        let folder = std::path::absolute(path).ok().filter(|_| is_one_side);
        let folder = folder.as_deref().and_then(Path::parent).unwrap_or(path);
        if let Some(tree) = files::find(folder, USUAL, &FILES)?
            && let Some(corpus) = Self::of_files(tree, wanted)?
        {
            return Ok(Some(corpus));
        }
        let Some(tree) = files::find(path, USUAL, &TABLES)? else { return Ok(None) };
        let first = tree.read_unpacked(&tree.samples()[0])?;
        let lines = even_lines(&first, is_header)?;
        // Prose has commas too, so a file that is not named as a table must have tabs.
        if lines.is_empty()
            || lines[0].column(&["label"]).is_some() && !is_header(&lines[0])
            || !(TABLES.is_sample)(&lower_name(&first.path)) && !first.bytes.contains(&b'\t')
        {
            return Ok(None);
        }
        let codes = headings(&lines[0]);
        let is_headed = codes.len() > 1 || wanted.is_some();
        let languages = is_headed.then(|| direction(&tree, &codes.into_keys().collect(), wanted));
        let tables = tree.samples().iter().enumerate();
        let parts =
            tables.map(|(file, table)| Part { name: table.name.clone(), files: vec![file] });
        let splits = Splits::of(parts, |part| &part.name);
        Ok(Some(Self { languages: languages.transpose()?, splits, tree }))
    }

    fn of_files(tree: Tree, wanted: Option<&str>) -> Result<Option<Self>, DataError> {
        let mut by_stem = BTreeMap::<String, BTreeMap<String, usize>>::new();
        // Names are in order, so a plain file comes before its compressed twin.
        for (file, entry) in tree.samples().iter().enumerate() {
            if let Some((stem, code)) = language_of(&entry.name.to_lowercase()) {
                by_stem.entry(stem.to_owned()).or_default().entry(code.to_owned()).or_insert(file);
            }
        }
        // Multi30k has its text again, already cut into words.
        let is_raw = |stem: &str| stem.split('/').any(|folder| folder == "raw");
        let mut others = Vec::new();
        if by_stem.keys().any(|stem| is_raw(stem)) {
            let (raw, rest): (BTreeMap<_, _>, _) =
                by_stem.into_iter().partition(|(stem, _)| is_raw(stem));
            others.extend(rest.into_keys().map(|name| Part { name, files: Vec::new() }));
            by_stem = raw;
        }
        let paired = by_stem.values().filter(|files| files.len() > 1);
        let codes: BTreeSet<_> = paired.flat_map(|files| files.keys().cloned()).collect();
        if codes.is_empty() {
            return Ok(None);
        }
        let languages = direction(&tree, &codes, wanted)?;
        let mut parts = Vec::new();
        for (name, files) in by_stem {
            match languages.each_ref().map(|code| files.get(code).copied()) {
                [Some(from), Some(into)] => parts.push(Part { name, files: vec![from, into] }),
                [None, None] => {}
                [Some(lone), None] | [None, Some(lone)] => {
                    let (path, cause) =
                        (tree.path(&tree.samples()[lone].name), "it has no translation");
                    let remedy = "add the other language's file beside it, or remove it".to_owned();
                    return Err(DataError::Languages { path, cause: cause.to_owned(), remedy });
                }
            }
        }
        let mut splits = Splits::of(parts, |part| &part.name);
        let later = splits.test.split_off(splits.test.len().min(1));
        splits.leave_out("only the first test set is scored", later, |part| &part.name);
        splits.leave_out("the raw text is used", others, |part| &part.name);
        Ok(Some(Self { tree, languages: Some(languages), splits }))
    }

    /// Such as `multi30k de-en`.
    pub fn name(&self) -> String {
        let direction = self.languages.iter().map(|languages| languages.join("-"));
        [self.tree.name()].into_iter().chain(direction).collect::<Vec<_>>().join(" ")
    }

    /// The pairs that have words on both sides.
    pub fn read(
        &self,
        part: &Part,
        notes: &mut Vec<String>,
    ) -> Result<Vec<[String; 2]>, DataError> {
        let mut pairs = match part.files[..] {
            [from, into] => self.align([from, into])?,
            _ => self.columns(part.files[0])?,
        };
        let filled =
            |pair: &[String; 2]| pair.iter().filter(|side| !side.trim().is_empty()).count();
        if let lone @ 1.. = pairs.iter().filter(|pair| filled(pair) == 1).count() {
            notes.push(format!("Pairs of {} left out for an empty side: {lone}.", part.name));
        }
        pairs.retain(|pair| filled(pair) == 2);
        Ok(pairs)
    }

    fn align(&self, files: [usize; 2]) -> Result<Vec<[String; 2]>, DataError> {
        let [from, into] = files.map(|file| &self.tree.samples()[file]);
        let read = |entry| self.tree.read_unpacked(entry)?.lines();
        let texts = [read(from)?, read(into)?];
        let [said, meant] =
            texts.each_ref().map(|text| text.trim_end().lines().collect::<Vec<_>>());
        if said.len() != meant.len() {
            return Err(DataError::invalid(
                &self.tree.path(&from.name),
                format!("it has {} lines, and {} has {}", said.len(), into.name, meant.len()),
                "put each translation on the same line as its sentence",
            ));
        }
        Ok(said.into_iter().zip(meant).map(|(said, meant)| [said.into(), meant.into()]).collect())
    }

    fn columns(&self, table: usize) -> Result<Vec<[String; 2]>, DataError> {
        let file = self.tree.read_unpacked(&self.tree.samples()[table])?;
        let lines = even_lines(&file, is_header)?;
        let width = lines.first().map_or(0, |first| first.cells.len());
        let found = lines.split_first().and_then(|(header, rest)| match &self.languages {
            Some([from, into]) => {
                let headings = headings(header);
                Some(([*headings.get(from)?, *headings.get(into)?], rest))
            }
            None => Some(([0, 1], &lines[..])).filter(|_| header.width() <= 2),
        });
        let remedy = "head its columns with languages, such as de and en";
        let lacking =
            || DataError::invalid(&file.path, "it lacks a column for each language", remedy);
        let (columns, lines) = found.ok_or_else(lacking)?;
        let is_garbled = |line: &&Line| {
            line.width() > width || line.cells.iter().any(|cell| cell.contains('\n'))
        };
        if let Some(line) = lines.iter().find(is_garbled) {
            let cause =
                format!("line {} has too many cells, or runs on into the next", line.number);
            return Err(DataError::invalid(&file.path, cause, "put quotes around each sentence"));
        }
        Ok(lines.iter().map(|line| columns.map(|at| line.cell(at).to_owned())).collect())
    }
}

fn is_header(line: &Line) -> bool {
    headings(line).len() > 1
}

/// The columns that are headed by a language.
fn headings(header: &Line) -> BTreeMap<String, usize> {
    let codes = header.cells.iter().map(|cell| cell.to_lowercase()).zip(0..);
    // A column of row numbers is not Indonesian.
    codes.filter(|(code, _)| code != "id" && is_language(code)).collect()
}

fn direction(
    tree: &Tree,
    codes: &BTreeSet<String>,
    wanted: Option<&str>,
) -> Result<[String; 2], DataError> {
    let wanted = wanted.map(str::to_lowercase);
    let chosen = match &wanted {
        Some(wanted) => wanted.split_once('-'),
        None => TARGETS
            .into_iter()
            .find(|code| codes.len() == 2 && codes.contains(*code))
            .and_then(|into| Some((codes.iter().find(|code| *code != into)?.as_str(), into))),
    };
    let is_there = |(from, into): &(&str, &str)| {
        from != into && codes.contains(*from) && codes.contains(*into)
    };
    chosen.filter(is_there).map(|(from, into)| [from.to_owned(), into.to_owned()]).ok_or_else(
        || {
            let codes: Vec<_> = codes.iter().map(String::as_str).collect();
            let (cause, remedy) = match codes[..] {
                [from, into, ..] => (
                    format!("its languages are {}", codes.join(", ")),
                    format!("choose two, as with --set languages={from}-{into}"),
                ),
                _ => (
                    "no heading names a language".into(),
                    "head its columns, as with de and en".into(),
                ),
            };
            DataError::Languages { path: tree.root().to_owned(), cause, remedy }
        },
    )
}
