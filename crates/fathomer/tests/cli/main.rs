//! The command line, driven as a user or a script drives it.

mod data;
mod export;
mod infer;
mod kernels;
mod profile;
mod run;
mod sandbox;
mod train;
mod usage;
