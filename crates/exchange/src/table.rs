//! A small table, as a program writes it or a spreadsheet saves it.

use std::path::Path;

use crate::FileError;

const DELIMITERS: [u8; 5] = *b"\t;,| ";
const MAX_TITLES: usize = 20;

pub struct Table<'a> {
    path: &'a Path,
    /// Its cells are [`plain`].
    pub header: Row,
    pub rows: Vec<Row>,
    has_decimal_commas: bool,
}

pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
}

/// A heading without its case, spaces and signs.
pub fn plain(heading: &str) -> String {
    heading.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Trimmed, and without the empty ones at the end.
pub fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).delimiter(delimiter).buffer_capacity(line.len() + 1);
    let record =
        reader.from_reader(line.as_bytes()).into_records().flatten().next().unwrap_or_default();
    let mut cells: Vec<_> =
        record.iter().map(|cell| cell.trim().trim_matches('"').to_owned()).collect();
    cells.retain(|cell| delimiter != b' ' || !cell.is_empty());
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

/// The delimiter and the plain headings, if this is the header.
pub fn as_header(line: &str, is_header: impl Fn(&[String]) -> bool) -> Option<(u8, Vec<String>)> {
    let split =
        |delimiter| (delimiter, Vec::from_iter(cells(line, delimiter).iter().map(|it| plain(it))));
    DELIMITERS.into_iter().map(split).find(|(_, headings)| is_header(headings))
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

impl<'a> Table<'a> {
    /// Titles above the header, comments, empty rows and repeats of the header are passed over.
    pub fn parse(
        path: &'a Path,
        text: &str,
        is_header: impl Fn(&[String]) -> bool,
    ) -> Option<Self> {
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let find = |(text, line)| Some((as_header(text, &is_header)?, line));
        let ((delimiter, headings), line) = lines.by_ref().take(MAX_TITLES).find_map(find)?;
        let is_data = |row: &Row| {
            let is_repeat = row.cells.iter().map(|cell| plain(cell)).eq(headings.iter().cloned());
            !row.cells.is_empty() && !row.cell(0).starts_with('#') && !is_repeat
        };
        let rows: Vec<_> = lines
            .map(|(text, line)| Row { line, cells: cells(text, delimiter) })
            .filter(is_data)
            .collect();
        let has_decimal_commas = rows.iter().flat_map(|row| &row.cells).any(|cell| {
            bare(cell).replace(',', ".").parse::<f64>().is_ok()
                && cell.contains(',')
                && !is_ambiguous(cell)
        });
        Some(Self { path, header: Row { line, cells: headings }, rows, has_decimal_commas })
    }

    pub fn column(&self, names: &[&str]) -> Option<usize> {
        self.header
            .cells
            .iter()
            .position(|heading| names.iter().any(|name| plain(name) == *heading))
    }

    pub fn refusal(&self, row: &Row, cause: impl Into<String>) -> FileError {
        FileError::new(self.path, row.line, cause)
    }

    /// Refuses what would put a value under the wrong heading.
    pub fn check_shape(&self) -> Result<(), FileError> {
        let headings = &self.header.cells;
        if let Some(at) = (0..headings.len())
            .find(|&at| !headings[at].is_empty() && headings[..at].contains(&headings[at]))
        {
            return Err(self.refusal(
                &self.header,
                format!("two columns are `{:.40}`; remove one", headings[at]),
            ));
        }
        match self.rows.iter().find(|row| row.cells.len() > headings.len()) {
            Some(row) => Err(self.refusal(row, "it has more cells than the header; write decimals with a point, and quote text that holds the separator")),
            None => Ok(()),
        }
    }

    /// `None` for an empty cell.
    pub fn number(&self, row: &Row, column: usize) -> Result<Option<f64>, FileError> {
        let cell = row.cell(column);
        if ["", "-", "na", "n/a", "nan", "null", "none"].contains(&&*cell.to_lowercase()) {
            return Ok(None);
        }
        if is_ambiguous(cell) && !self.has_decimal_commas {
            return Err(self.refusal(
                row,
                format!(
                    "`{cell}` may hold thousands or decimals; write it with a decimal point alone"
                ),
            ));
        }
        let number = bare(cell).replace(',', ".").parse::<f64>().ok().filter(|it| it.is_finite());
        let cause = || {
            format!(
                "`{cell:.40}` under `{:.40}` is not a number; write one such as 0.53",
                self.header.cell(column)
            )
        };
        number.map(Some).ok_or_else(|| self.refusal(row, cause()))
    }
}

fn bare(cell: &str) -> &str {
    let signless = cell.trim_start_matches("USD").trim_start_matches("US$").trim_end_matches("USD");
    signless.trim_matches(['$', '%']).trim()
}

/// Such as `1,234`.
fn is_ambiguous(cell: &str) -> bool {
    bare(cell).split_once(',').is_some_and(|(whole, rest)| {
        let are_digits = whole.bytes().chain(rest.bytes()).all(|byte| byte.is_ascii_digit());
        are_digits && (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
    })
}
