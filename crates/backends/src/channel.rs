//! The worker's end of the protocol, for workers written in Rust.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use crate::protocol::{CHANNEL_VARIABLE, Reply, Request};
use crate::system;

pub use crate::system::{cpu_seconds, peak_memory_bytes};

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    /// Opens the socket that Fathomer passed to this process.
    pub fn connect() -> io::Result<Self> {
        let number = std::env::var(CHANNEL_VARIABLE).ok().and_then(|text| text.parse().ok());
        let number = number.ok_or_else(|| {
            io::Error::other(format!(
                "{CHANNEL_VARIABLE} is not set: `fathomer run` starts workers"
            ))
        })?;
        Ok(Self(BufReader::new(system::inherited_socket(number)?)))
    }

    /// The next request, or `None` once Fathomer has closed the channel.
    pub fn receive(&mut self) -> io::Result<Option<Request>> {
        loop {
            let mut line = String::new();
            if self.0.read_line(&mut line)? == 0 {
                return Ok(None);
            }
            match serde_json::from_str(&line) {
                Ok(request) => return Ok(Some(request)),
                Err(error) => self.send(&Reply::Unsupported { reason: error.to_string() })?,
            }
        }
    }

    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}
