//! Aligned columns that give way as the terminal narrows.

use anstyle::Style;
use textwrap::core::display_width;

use super::Terminal;
use crate::printable;
use crate::section::Grid;

const GAP: &str = "  ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

struct Column {
    heading: String,
    align: Align,
    cells: Vec<(String, Style)>,
    width: usize,
}

/// A table, built a column at a time. Columns have equal numbers of cells.
#[derive(Default)]
pub struct Table {
    columns: Vec<Column>,
    dispensable: &'static [&'static str],
}

impl Table {
    pub fn column(
        self,
        heading: &str,
        align: Align,
        cells: impl IntoIterator<Item = String>,
    ) -> Self {
        self.styled_column(heading, align, cells.into_iter().map(|cell| (cell, Style::new())))
    }

    /// A column whose cells are all empty is left out.
    pub(crate) fn styled_column(
        mut self,
        heading: &str,
        align: Align,
        cells: impl IntoIterator<Item = (String, Style)>,
    ) -> Self {
        let cells: Vec<_> =
            cells.into_iter().map(|(text, style)| (printable(&text), style)).collect();
        let width = cells.iter().map(|(text, _)| display_width(text)).max().unwrap_or(0);
        if width > 0 {
            let heading = printable(heading);
            self.columns.push(Column {
                width: width.max(display_width(&heading)),
                heading,
                align,
                cells,
            });
        }
        self
    }

    /// Names the columns that may be left out to fit, least useful first.
    pub fn dispensable(self, headings: &'static [&'static str]) -> Self {
        Self { dispensable: headings, ..self }
    }

    pub fn render(&self, terminal: &Terminal) -> String {
        if self.columns.is_empty() {
            return String::new();
        }
        for dropped in 0..=self.dispensable.len() {
            let dropped = &self.dispensable[..dropped];
            let kept: Vec<_> =
                self.columns.iter().filter(|c| !dropped.contains(&c.heading.as_str())).collect();
            let width: usize = kept.iter().map(|column| column.width + GAP.len()).sum();
            if width <= terminal.width + GAP.len() {
                return self.aligned(&kept, terminal);
            }
        }
        self.stacked(terminal)
    }

    /// With every column.
    pub(super) fn into_grid(self) -> Grid {
        let is_words = |column: &&Column| column.align == Align::Left;
        let row =
            |row: usize| self.columns.iter().map(|column| column.cells[row].0.clone()).collect();
        Grid {
            words: self.columns.iter().take_while(is_words).count(),
            closing_words: self.columns.iter().rev().take_while(is_words).count(),
            ..Grid::new(&[], self.columns.iter().map(|column| &column.heading))
                .with(self.rows().map(row))
        }
    }

    fn rows(&self) -> std::ops::Range<usize> {
        0..self.columns[0].cells.len()
    }

    fn aligned(&self, columns: &[&Column], terminal: &Terminal) -> String {
        let line = |cell_of: &dyn Fn(&Column) -> (String, Style)| {
            let padded = columns.iter().map(|column| {
                let (text, style) = cell_of(column);
                let padding = " ".repeat(column.width - display_width(&text));
                match column.align {
                    Align::Left => terminal.paint(style, &text) + &padding,
                    Align::Right => padding + &terminal.paint(style, &text),
                }
            });
            padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned() + "\n"
        };
        let mut text = line(&|column| (column.heading.clone(), Style::new().bold()));
        text.extend(self.rows().map(|row| line(&|column| column.cells[row].clone())));
        text
    }

    /// Each row as a wrapped list of `heading: value`, for when no columns fit.
    fn stacked(&self, terminal: &Terminal) -> String {
        let row = |row: usize| {
            let filled = self.columns.iter().filter(|column| !column.cells[row].0.is_empty());
            let fields: Vec<_> =
                filled.map(|c| format!("{}: {}", c.heading, c.cells[row].0)).collect();
            terminal.wrap("", GAP, &fields.join("; "))
        };
        self.rows().map(row).collect()
    }
}
