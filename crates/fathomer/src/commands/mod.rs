//! One module a command: its arguments, and the call that answers them.

pub mod backends;
pub mod data;
pub mod export;
pub mod infer;
pub mod list;
pub mod report;
pub mod run;
pub mod train;
