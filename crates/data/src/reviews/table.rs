//! Texts and their labels in the columns of tables.

use std::collections::BTreeSet;

use crate::DataError;
use crate::files::catalogue::{Catalogue, Part, Row};
use crate::files::sheet::{Line, SPLIT_HEADINGS, even_lines};
use crate::files::tree::Tree;
use crate::images::is_named_as_image;

const LABELS: [&str; 7] = ["label", "class", "sentiment", "category", "target", "topic", "rating"];
const TEXTS: [&str; 7] = ["text", "review", "sentence", "content", "message", "comment", "body"];

struct Columns {
    text: usize,
    label: usize,
    split: Option<usize>,
    has_header: bool,
}

/// The texts, which the rows number. `None` if no table has texts and labels.
pub(super) fn read(tree: &Tree) -> Result<Option<(Vec<String>, Catalogue)>, DataError> {
    let (mut texts, mut rows, mut catalogue) = (Vec::new(), Vec::new(), Catalogue::default());
    let has_splits = tree.samples().iter().any(|table| Part::of_path(&table.name).is_some());
    let mut unused = Vec::new();
    for table in tree.samples() {
        let (file, part) = (tree.read_unpacked(table)?, Part::of_path(&table.name));
        let lines =
            even_lines(&file, |line| line.column(&LABELS).or(line.column(&TEXTS)).is_some())?;
        let Some(columns) = Columns::of(&lines).filter(|_| part.is_some() == has_splits) else {
            unused.push(&table.name);
            continue;
        };
        let header = lines.first().filter(|_| columns.has_header);
        let heading = header
            .map_or(format!("{}", columns.label + 1), |it| format!("`{}`", it.cell(columns.label)));
        catalogue.notes.push(format!("Labels are from the column {heading} of {}.", table.name));
        let labels: BTreeSet<_> = lines.iter().map(|line| line.cell(columns.label)).collect();
        let holds_rows = |text: &str| {
            let is_row = |row: &&str| {
                row.contains([',', ';'])
                    && row.split([',', ';']).any(|cell| !cell.is_empty() && labels.contains(cell))
            };
            text.contains('\n') && text.lines().filter(is_row).count() * 2 >= text.lines().count()
        };
        for line in
            lines.iter().filter(|line| header.is_none_or(|header| header.cells != line.cells))
        {
            let (text, label) = (line.cell(columns.text), line.cell(columns.label));
            let cause = if line.width() > lines[0].cells.len() {
                "it has more cells than the first"
            } else if holds_rows(text) {
                "its quote is left open, and takes in the next rows"
            } else if label.is_empty() || !text.contains(char::is_alphanumeric) {
                "it lacks a text or a label"
            } else {
                let part = line.split(columns.split, &file.path)?.or(part);
                rows.push(Row {
                    file: texts.len(),
                    labels: vec![label.to_lowercase()],
                    part,
                    group: None,
                });
                texts.push(text.to_owned());
                continue;
            };
            let remedy = "give it a text, in quotes, and a label, or remove it";
            catalogue.faults.push(DataError::invalid(
                &file.path,
                format!("line {}: {cause}", line.number),
                remedy,
            ));
        }
    }
    catalogue.leave_out("tables that are no split of texts and labels", &unused);
    catalogue.fill(tree, rows);
    Ok((!texts.is_empty()).then_some((texts, catalogue)))
}

impl Columns {
    /// By their headings; else the longest column, and the one whose values repeat the most.
    fn of(lines: &[Line]) -> Option<Self> {
        let (first, rest) = lines.split_first()?;
        let split = first.column(&SPLIT_HEADINGS);
        let values = |column: usize| rest.iter().map(move |line| line.cell(column));
        let distinct = |&column: &usize| values(column).collect::<BTreeSet<_>>().len();
        let columns = || (0..first.cells.len()).filter(|&column| Some(column) != split);
        let longest =
            || columns().max_by_key(|&column| values(column).map(str::len).sum::<usize>());
        let text = first.column(&TEXTS).or_else(longest)?;
        // It labels images, which may be missing.
        let may_be_ids = first.column(&TEXTS).is_none();
        let names_a_file =
            |cell: &&str| is_named_as_image(&cell.to_lowercase()) || may_be_ids && is_id(cell);
        if values(text).filter(names_a_file).count() * 2 > rest.len() {
            return None;
        }
        let repeating = columns()
            .filter(|column| *column != text && (2..=rest.len() / 2).contains(&distinct(column)));
        // A table of translations has the heading `target` too.
        let label = first
            .column(&LABELS)
            .filter(|&column| column != text && first.column(&["source"]).is_none());
        let label = label.or(repeating.min_by_key(distinct))?;
        let has_header = values(label).all(|value| value != first.cell(label))
            || first.column(&LABELS).is_some();
        Some(Self { text, label, split, has_header })
    }
}

/// Such as `img_0042` or a hash.
fn is_id(cell: &str) -> bool {
    cell.contains(|letter: char| letter.is_ascii_digit()) && !cell.contains(char::is_whitespace)
}
