//! The command line, driven as a user or a script drives it.

mod export;
mod run;
mod sandbox;
mod usage;
