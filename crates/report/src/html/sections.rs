//! An analysis on the page.

use maud::{Markup, html};

use super::figures;
use crate::printable;
use crate::section::{Grid, Section};

/// The strongest shade, in per cent, that leaves a cell's text legible.
const DEEPEST: f64 = 55.0;
/// A longer table is folded away if its section has a figure.
const OPEN_ROWS: usize = 40;

pub fn card(section: &Section) -> Markup {
    html! { article.card.analysis { h4 { (printable(&section.title)) } (body(section)) } }
}

pub fn part(section: &Section) -> Markup {
    html! { section.analysis { h5 { (printable(&section.title)) } (body(section)) } }
}

fn body(section: &Section) -> Markup {
    html! {
        @if !section.sentences.is_empty() { p { (printable(&section.sentences.join(" "))) } }
        div.columns { @for figure in &section.figures { (figures::draw(figure)) } }
        @if section.grid.rows.len() > OPEN_ROWS && !section.figures.is_empty() {
            details { summary { "The figures" } (table(&section.grid)) }
        } @else if !section.grid.rows.is_empty() {
            (table(&section.grid))
        }
    }
}

pub fn table(grid: &Grid) -> Markup {
    let is_filled = |&column: &usize| grid.rows.iter().any(|row| !row[column].is_empty());
    let columns: Vec<_> = (0..grid.headings.len()).filter(is_filled).collect();
    let shade = |row: usize, column: usize| {
        // The root makes small shares visible.
        let depth =
            grid.shades.get(row)?.get(column.checked_sub(grid.words)?)?.clamp(0.0, 1.0).sqrt();
        Some(format!(
            "background: color-mix(in srgb, var(--c0) {:.0}%, transparent)",
            DEEPEST * depth
        ))
    };
    html! {
        div.scroll { table {
            tr { @for &column in &columns { th.words[grid.has_words_in(column)] { (printable(&grid.headings[column])) } } }
            @for (at, row) in grid.rows.iter().enumerate() {
                tr { @for &column in &columns { td.words[grid.has_words_in(column)] style=[shade(at, column)] { (printable(&row[column])) } } }
            }
        } }
    }
}
