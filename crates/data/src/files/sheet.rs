//! A table as a spreadsheet saves it, and the files that its rows name.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::catalogue::Part;
use super::tree::Tree;
use crate::DataError;
use crate::file::File;

const DELIMITERS: [u8; 4] = *b",;\t|";
pub(crate) const SPLIT_HEADINGS: [&str; 4] = ["split", "set", "subset", "partition"];
const MAX_TITLES: usize = 10;
const MAX_COLUMNS: usize = 10_000;

/// Finds files by the end of their paths, in any letter case, with or without the extension.
pub(crate) struct Names {
    by_key: HashMap<String, Named>,
    is_sample: fn(&str) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Named {
    Sample(usize),
    Several,
}

impl Names {
    pub fn of(tree: &Tree) -> Self {
        let mut names = HashMap::default();
        for (file, sample) in tree.samples().iter().enumerate() {
            let whole = format!("/{}", sample.name.to_lowercase());
            let stem = whole
                .rsplit_once('.')
                .map(|(stem, _)| stem)
                .filter(|_| (tree.medium.is_sample)(&whole));
            let mut add = |key: &str| {
                let named = names.entry(key.to_owned()).or_insert(Named::Sample(file));
                if *named != Named::Sample(file) {
                    *named = Named::Several;
                }
            };
            for path in [Some(&whole[..]), stem].into_iter().flatten() {
                // With its first slash, a key is the whole path from the root.
                add(path);
                path.match_indices('/').for_each(|(slash, _)| add(&path[slash + 1..]));
            }
            // Spreadsheets drop the zeros from `007`.
            if let Some(number) = stem.and_then(|stem| stem.rsplit('/').next()?.parse::<u64>().ok())
            {
                add(&format!("//{number}"));
            }
            // A name as it is spelt wins over one in other letter case.
            sample.name.rsplit('/').next().into_iter().for_each(|own| add(&format!("///{own}")));
        }
        Self { by_key: names, is_sample: tree.medium.is_sample }
    }

    pub fn find(&self, cell: &str) -> Option<Named> {
        let path = cell.to_lowercase().replace('\\', "/");
        let path = format!("/{}", path.trim_start_matches(['.', '/']));
        let get = |key: &str| self.by_key.get(key).copied();
        get(&format!("///{cell}"))
            .filter(|&named| named != Named::Several)
            .or_else(|| get(&path))
            .or_else(|| get(&path[1..]))
            // The cell may start above the root, as a path on another machine does.
            .or_else(|| path.match_indices('/').find_map(|(slash, _)| get(&path[slash..])))
            .or_else(|| get(&format!("/{path}")))
    }
}

pub(crate) struct Line {
    /// From 1, in the file.
    pub number: u64,
    /// Trimmed.
    pub cells: Vec<String>,
}

impl Line {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Of a header: the column of the first of these headings that it has.
    pub fn column(&self, headings: &[&str]) -> Option<usize> {
        headings
            .iter()
            .find_map(|name| self.cells.iter().position(|cell| cell.eq_ignore_ascii_case(name)))
    }

    /// The split that a column gives, if the table has such a column.
    pub fn split(&self, column: Option<usize>, table: &Path) -> Result<Option<Part>, DataError> {
        let Some(cell) = column.map(|at| self.cell(at)) else { return Ok(None) };
        let cause = || format!("line {}: the split is `{cell}`", self.number);
        Part::named(cell)
            .map(Some)
            .ok_or_else(|| DataError::invalid(table, cause(), "write train, val or test"))
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Without the empty cells at its end.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

pub(crate) struct Sheet {
    pub path: PathBuf,
    pub header: Option<Line>,
    /// Those below the header that are not empty.
    pub lines: Vec<Line>,
    /// The column that names files.
    pub files: usize,
}

impl Sheet {
    /// `None` unless it has two columns, one of which names some of the files.
    pub fn parse(file: &File, names: &Names) -> Result<Option<Self>, DataError> {
        let text = file.lines()?;
        let sheet = |delimiter| {
            let mut lines = split(&text, delimiter);
            let files = sample_column(&lines, names)?;
            let header = take_header(&mut lines, files, names);
            Some(Self { path: file.path.clone(), header, lines, files })
        };
        Ok(DELIMITERS.into_iter().find_map(sheet))
    }

    pub fn refuse(&self, line: &Line, cause: String, remedy: &'static str) -> DataError {
        DataError::invalid(&self.path, format!("line {}: {cause}", line.number), remedy)
    }
}

fn split(text: &str, delimiter: u8) -> Vec<Line> {
    // No spreadsheet writes bars, and LJSpeech's lines leave quotes open.
    let lines = split_with(text, delimiter, delimiter != b'|');
    // Many programs write tabs without quoting, so a quote there may be part of the text.
    let holds_rows = |cell: &String| cell.contains('\t') && cell.contains('\n');
    let is_unquoted =
        delimiter == b'\t' && lines.iter().flat_map(|line| &line.cells).any(holds_rows);
    if is_unquoted { split_with(text, delimiter, false) } else { lines }
}

fn split_with(text: &str, delimiter: u8, has_quotes: bool) -> Vec<Line> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.delimiter(delimiter).has_headers(false).flexible(true);
    reader.quoting(has_quotes);
    let (mut counted, mut number) = (0, 1);
    // With flexible records of valid text, the reader has no way to fail.
    let lines = reader.from_reader(text.as_bytes()).into_records().flatten().map(|record| {
        // A record's position is before any empty lines above it.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let start = start + text.as_bytes()[start..].iter().take_while(|&&b| b == b'\n').count();
        number += text.as_bytes()[counted..start].iter().filter(|&&b| b == b'\n').count() as u64;
        counted = start;
        Line { number, cells: record.iter().take(MAX_COLUMNS).map(clean).collect() }
    });
    lines.filter(|line| line.width() > 0).collect()
}

/// Drops what is around a value: spaces, quotes after a space, and the marks that keep it text.
fn clean(cell: &str) -> String {
    let cell = cell.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{200b}');
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    quoted.and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).replace('\u{a0}', " ")
}

/// The column that names the most files. Whole file names win, as any number might be a stem.
fn sample_column(lines: &[Line], names: &Names) -> Option<usize> {
    let mut columns: Vec<(bool, HashSet<&str>)> = Vec::new();
    for line in lines.iter().filter(|line| line.cells.len() > 1) {
        columns.resize_with(columns.len().max(line.cells.len()), Default::default);
        for (cell, (is_whole, found)) in line.cells.iter().zip(&mut columns) {
            if !cell.is_empty() && !found.contains(&cell[..]) && names.find(cell).is_some() {
                *is_whole |= (names.is_sample)(&cell.to_lowercase());
                found.insert(cell);
            }
        }
    }
    let is_headed = |column: usize| lines.first().is_some_and(|line| !line.cell(column).is_empty());
    let scores = columns.iter().enumerate().rev().filter(|(_, (_, found))| !found.is_empty());
    let best =
        scores.max_by_key(|(at, (is_whole, found))| (*is_whole, is_headed(*at), found.len()));
    best.map(|(column, _)| column)
}

/// Removes the header, any titles above it, and its repeats in joined files.
fn take_header(lines: &mut Vec<Line>, files: usize, names: &Names) -> Option<Line> {
    let is_data = |line: &Line| {
        let cell = line.cell(files);
        (names.is_sample)(&cell.to_lowercase()) || !cell.is_empty() && names.find(cell).is_some()
    };
    let first = lines.iter().position(is_data)?;
    // Ids of missing files may come first, and unlike a heading they have digits.
    let is_heading =
        |line: &Line| !line.cell(files).contains(|letter: char| letter.is_ascii_digit());
    let headings = (0..first).filter(|&at| lines[at].filled() > 1);
    let at = headings.max_by_key(|&at| (is_heading(&lines[at]), lines[at].filled()));
    let header =
        lines.drain(..at.map_or(first, |at| at + 1)).next_back().filter(|_| at.is_some())?;
    lines.retain(|line| line.cells[..line.width()] != header.cells[..header.width()]);
    Some(header)
}

pub(crate) fn refuse_workbook(file: &File) -> Result<(), DataError> {
    match file.bytes.starts_with(b"PK\x03\x04") || file.bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        true => {
            Err(DataError::invalid(&file.path, "this is a workbook, not text", "save it as CSV"))
        }
        false => Ok(()),
    }
}

/// The lines of a table that names no files, cut at the delimiter that gives them the most even
/// width, and without any titles above a header. It has no lines if none gives two columns.
pub(crate) fn even_lines(
    file: &File,
    is_header: fn(&Line) -> bool,
) -> Result<Vec<Line>, DataError> {
    refuse_workbook(file)?;
    let text = file.lines()?;
    let evenness = |lines: &Vec<Line>| {
        let width = lines.first().map_or(0, |line| line.cells.len());
        lines.iter().filter(|line| width > 1 && line.cells.len() == width).count()
    };
    let untitled = |delimiter| {
        let mut lines = split(&text, delimiter);
        let header =
            lines.iter().take(MAX_TITLES + 1).position(|line| line.width() > 1 && is_header(line));
        // Lines above a repeat of the header are data, and fill its columns.
        let are_titles =
            |&at: &usize| lines[..at].iter().all(|line| line.filled() < lines[at].filled());
        lines.drain(..header.filter(are_titles).unwrap_or(0));
        lines
    };
    // Of equals the last wins, and prose has commas more often than tabs.
    let best = DELIMITERS.into_iter().map(untitled).max_by_key(evenness);
    Ok(best.filter(|lines| 2 * evenness(lines) > lines.len()).unwrap_or_default())
}
