//! An analysis as text. Of its figures, only a dendrogram says what its table does not.

use anstyle::Style;
use fathomer_analysis::similarity::Tree;

use super::{Align, Table, Terminal};
use crate::printable;
use crate::section::{Figure, Section};

pub(crate) fn render(section: &Section, terminal: &Terminal) -> String {
    let mut text = terminal.paint(Style::new().bold(), &terminal.paragraph("", &section.title));
    text.extend(section.sentences.iter().map(|sentence| terminal.paragraph("", sentence)));
    let (grid, mut table) = (&section.grid, Table::default());
    for (at, heading) in grid.headings.iter().enumerate() {
        let align = if grid.has_words_in(at) { Align::Left } else { Align::Right };
        table = table.column(heading, align, grid.rows.iter().map(|row| row[at].clone()));
    }
    text += &table.dispensable(grid.dispensable).render(terminal);
    for figure in &section.figures {
        if let Figure::Dendrogram { tree, names } = figure {
            text += &format!("\n{}\n", branches(tree, names).join("\n"));
        }
    }
    text
}

fn branches(tree: &Tree, names: &[String]) -> Vec<String> {
    let (sides, height) = match tree {
        Tree::Leaf(leaf) => return vec![printable(&names[*leaf])],
        Tree::Join(sides, height) => (sides, height),
    };
    let starts = [
        [format!("{height:.2} ┬ "), "     │ ".to_owned()],
        ["     └ ".to_owned(), "       ".to_owned()],
    ];
    let side = |(tree, starts): (&Tree, [String; 2])| {
        branches(tree, names)
            .into_iter()
            .enumerate()
            .map(move |(at, line)| starts[at.min(1)].clone() + &line)
    };
    sides.iter().zip(starts).flat_map(side).collect()
}
