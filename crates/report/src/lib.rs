//! Records, written for people: terminal tables and one offline HTML page.
//!
//! Everything here is a pure function of its arguments. This Rust API is internal.

mod contest;
mod findings;
mod html;
mod profile;
pub mod quality;
mod roofline;
mod section;
mod terminal;
mod text;
pub mod units;

pub use html::page;
pub use terminal::{Align, Table, Terminal, analyses, summary};
pub use text::{printable, printable_lines, shell_command};
