//! Output for a terminal, fitted to its width.

mod results;
mod sections;
mod summary;
mod table;

pub(crate) use results::results_by_experiment;
pub(crate) use sections::render as render_section;
pub use summary::{
    analyses, compression, leaderboards, loaders, ranks, recommendations, studies, summary,
};
pub use table::{Align, Table};

use anstyle::Style;

use crate::printable;

#[derive(Clone, Copy, Debug)]
pub struct Terminal {
    pub width: usize,
    pub colour: bool,
}

impl Terminal {
    /// Text wrapped to the width, each line starting with `indent` and ending with a line feed.
    pub fn paragraph(&self, indent: &str, text: &str) -> String {
        self.wrap(indent, indent, text)
    }

    pub fn wrap(&self, first_indent: &str, later_indent: &str, text: &str) -> String {
        let options = textwrap::Options::new(self.width)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .initial_indent(first_indent)
            .subsequent_indent(later_indent);
        textwrap::fill(&printable(text), options) + "\n"
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}
