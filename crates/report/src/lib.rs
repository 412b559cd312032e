//! Records, written for people: terminal tables and one offline HTML page.
//!
//! Everything here is a pure function of its arguments. This Rust API is internal.

mod contest;
mod findings;
mod html;
pub mod quality;
mod terminal;
mod text;
pub mod units;

pub use html::page;
pub use terminal::{Align, Table, Terminal, summary};
pub use text::{printable, printable_lines, shell_command};
