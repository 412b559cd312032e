//! Downloads from servers on loopback.

mod datasets;
mod hub;
mod server;
mod store;

use std::time::Duration;

use fathomer_fetch::Fetcher;
use sha2::{Digest, Sha256};

fn content() -> Vec<u8> {
    (0..200_000_u32).map(|at| (at % 251) as u8).collect()
}

fn checksum() -> String {
    format!("{:x}", Sha256::digest(content()))
}

fn fetcher(variables: &[(&str, &str)]) -> Fetcher {
    let mut fetcher = Fetcher::from_variables(variables.iter().copied());
    fetcher.pause = Duration::ZERO;
    fetcher
}
