//! What the columns of a label table mean.

use crate::DataError;
use crate::files::sheet::{Line, SPLIT_HEADINGS, Sheet};

/// Headings are in lower-case letters and digits, best first.
const MANY_LABELS: &[&str] =
    &["findinglabels", "labels", "findings", "tags", "classes", "categories"];
const ONE_LABEL: &[&str] =
    &["label", "class", "classname", "category", "findinglabel", "finding", "target", "diagnosis"];
const GROUP: &[&str] = &["patientid", "patient", "subjectid", "subject", "groupid", "group"];

/// These may hold zeros and ones too.
const NOT_LABELS: &[&str] = &[
    "",
    "id",
    "index",
    "unnamed0",
    "fold",
    "followup",
    "sex",
    "gender",
    "patientgender",
    "nofinding",
];

pub(super) struct Columns {
    labels: Labels,
    pub group: Option<usize>,
    pub split: Option<usize>,
}

enum Labels {
    /// One class, or several with `|` between them.
    Class(usize),
    /// Any number, also with commas or semicolons between them.
    List(usize),
    /// A column for each label, with its name.
    Marks(Vec<(usize, String)>),
}

fn plain(heading: &str) -> String {
    heading.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// Spreadsheets translate their truth values.
fn mark(cell: &str) -> Option<bool> {
    match &cell.to_lowercase()[..] {
        "true" | "yes" | "y" | "x" | "wahr" | "vrai" | "verdadero" => Some(true),
        "" | "false" | "no" | "n" | "falsch" | "faux" | "falso" => Some(false),
        cell => {
            whole_number(cell).filter(|number| (0..=1).contains(number)).map(|number| number == 1)
        }
    }
}

/// Also as `3.0` or `3,00`.
fn whole_number(cell: &str) -> Option<i64> {
    let (whole, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, ""));
    whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

impl Columns {
    /// With `may_guess`, a table's one other column holds the labels whatever it is called.
    pub fn of(sheet: &Sheet, may_guess: bool) -> Result<Self, DataError> {
        let headings: Vec<_> =
            sheet.header.iter().flat_map(|h| &h.cells).map(|c| plain(c)).collect();
        let named = |names: &[&str]| {
            let column = |name: &&str| headings.iter().position(|heading| heading == name);
            names.iter().filter_map(column).find(|&column| column != sheet.files)
        };
        let (group, split) = (named(GROUP), named(&SPLIT_HEADINGS));
        let width = sheet.header.iter().chain(&sheet.lines).next().map_or(0, Line::width);
        let is_free = |column: &usize| {
            ![Some(sheet.files), group, split].contains(&Some(*column))
                && headings.get(*column).is_none_or(|heading| !NOT_LABELS.contains(&&heading[..]))
        };
        let free: Vec<_> = (0..width).filter(is_free).collect();
        let marks: Vec<_> =
            free.iter().copied().filter(|&column| holds_marks(sheet, column)).collect();
        let labels = match (named(MANY_LABELS), named(ONE_LABEL), &sheet.header) {
            (Some(column), ..) => Labels::List(column),
            // Among other marks, a column called `target` or `finding` is one more.
            (_, Some(column), _)
                if marks.len() < 2 || !marks.contains(&column) || headings[column] == "label" =>
            {
                Labels::Class(column)
            }
            (.., Some(header)) if marks.len() > 1 => {
                Labels::Marks(marks.iter().map(|&at| (at, header.cells[at].clone())).collect())
            }
            _ if may_guess && free.len() == 1 => Labels::Class(free[0]),
            _ if may_guess && marks.len() == 1 => Labels::Class(marks[0]),
            _ => {
                let remedy = "head one column `label`, or give each label a column of 0 and 1";
                return Err(DataError::invalid(&sheet.path, "no column holds labels", remedy));
            }
        };
        Ok(Self { labels, group, split })
    }

    /// Says where the labels come from.
    pub fn describe(&self, sheet: &Sheet) -> String {
        let columns = match (&self.labels, &sheet.header) {
            (Labels::Marks(marks), _) => format!("{} columns of 0 and 1", marks.len()),
            (Labels::Class(at) | Labels::List(at), Some(header)) => {
                format!("the column `{}`", header.cell(*at))
            }
            (Labels::Class(at) | Labels::List(at), None) => format!("column {}", at + 1),
        };
        format!("Labels are from {columns} of {}.", sheet.path.display())
    }

    pub fn labels(&self, sheet: &Sheet, line: &Line) -> Result<Vec<String>, DataError> {
        let refuse = |cause: &str, remedy| Err(sheet.refuse(line, cause.to_owned(), remedy));
        let width =
            sheet.header.iter().chain(&sheet.lines).next().map_or(0, |first| first.cells.len());
        if line.width() > width {
            return refuse(
                "it has more cells than there are columns",
                "put quotes around a cell with a comma in it",
            );
        }
        if line.cells.iter().any(|cell| cell.contains('\n')) && self.has_swallowed(line) {
            return refuse("a cell runs over several lines", "close its quotes");
        }
        let (column, separators) = match &self.labels {
            Labels::Marks(marks) => return marked(marks, sheet, line),
            &Labels::Class(column) => (column, &['|'][..]),
            &Labels::List(column) => (column, &['|', ',', ';'][..]),
        };
        let cell = line.cell(column);
        if column >= line.cells.len() || cell.is_empty() && matches!(self.labels, Labels::Class(_))
        {
            return refuse("the image has no label", "give it one, or remove the line");
        }
        if cell.starts_with('#') && cell.ends_with(['!', '?']) || cell == "#N/A" {
            return refuse(
                "the label is a spreadsheet's error",
                "mend the formula, or remove the line",
            );
        }
        let list = cell.strip_prefix('[').and_then(|list| list.strip_suffix(']'));
        let labels = list.unwrap_or(cell).split(separators).map(|label| match list {
            Some(_) => label.trim().trim_matches(['\'', '"']),
            None => label.trim(),
        });
        let labels = labels.filter(|label| !label.is_empty() && plain(label) != "nofinding");
        let spelt = |label: &str| match whole_number(label).filter(|_| label.contains(['.', ','])) {
            Some(number) => number.to_string(),
            None => label.split_whitespace().collect::<Vec<_>>().join(" "),
        };
        Ok(labels.map(spelt).collect())
    }

    /// A remark may have several lines, but a label has one.
    fn has_swallowed(&self, line: &Line) -> bool {
        matches!(self.labels, Labels::Class(at) | Labels::List(at) if line.cell(at).contains('\n'))
    }
}

/// Most cells decide, so that a slip is reported and does not drop the label. Some tables write -1.
fn holds_marks(sheet: &Sheet, column: usize) -> bool {
    let cells = || sheet.lines.iter().map(|line| line.cell(column)).filter(|cell| !cell.is_empty());
    let marks = cells().filter(|cell| mark(cell).is_some() || whole_number(cell) == Some(-1));
    2 * marks.count() > cells().count()
}

fn marked(marks: &[(usize, String)], sheet: &Sheet, line: &Line) -> Result<Vec<String>, DataError> {
    let mut labels = Vec::new();
    for (column, name) in marks {
        let cell = line.cells.get(*column).ok_or_else(|| {
            sheet.refuse(line, format!("it ends before `{name}`"), "complete or remove the line")
        })?;
        let is_marked = mark(cell).ok_or_else(|| {
            sheet.refuse(
                line,
                format!("`{name}` is `{cell}`"),
                "write 0 or 1, or remove the column",
            )
        })?;
        labels.extend(is_marked.then(|| name.clone()));
    }
    Ok(labels)
}
