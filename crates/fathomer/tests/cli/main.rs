//! The command line, driven as a user or a script drives it.

mod data;
mod export;
mod infer;
mod run;
mod sandbox;
mod train;
mod usage;
