//! The other ranks, as the worker sees them whether or not this build has MPI.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fathomer_engine::Fabric;

use super::Outcome;
use crate::protocol::{Rank, Reply, TransferJob};

pub trait Peers: Fabric {
    /// Returns once every rank has called it.
    fn meet(&self);
    /// How long the engine has waited for other ranks so far.
    fn waited(&self) -> Duration;
    fn settings(&self) -> BTreeMap<String, String>;
}

/// Floats that are moved between ranks again and again.
pub trait Transfer {
    fn describe(&self) -> Reply;
    fn time(&mut self, steps: usize) -> Outcome<Reply>;
}

#[cfg(feature = "mpi")]
pub fn library() -> Option<(String, String)> {
    std::env::var_os(crate::ranks::ADDRESS_VARIABLE)
        .map(|_| ("mpi".to_owned(), super::mpi::library()))
}

#[cfg(feature = "mpi")]
pub fn join(rank: &Rank, replicas: usize) -> Outcome<Arc<dyn Peers>> {
    Ok(Arc::new(super::mpi::Courier::start(rank, replicas)?))
}

#[cfg(feature = "mpi")]
pub fn transfer(job: &TransferJob) -> Outcome<Box<dyn Transfer>> {
    Ok(Box::new(super::mpi::Trial::start(job)?))
}

#[cfg(not(feature = "mpi"))]
pub fn library() -> Option<(String, String)> {
    None
}

#[cfg(not(feature = "mpi"))]
pub fn join(_: &Rank, _: usize) -> Outcome<Arc<dyn Peers>> {
    Err("this build has no MPI".into())
}

#[cfg(not(feature = "mpi"))]
pub fn transfer(_: &TransferJob) -> Outcome<Box<dyn Transfer>> {
    Err("this build has no MPI".into())
}
