//! The command line, driven as a user or a script drives it.

mod accuracy;
mod compare;
mod compress;
mod data;
mod engine;
mod export;
mod infer;
mod kernels;
mod loaders;
mod own;
mod profile;
mod run;
mod sandbox;
mod scale;
mod study;
mod train;
mod usage;
