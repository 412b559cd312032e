//! Downloads one file into a draft, going on from whatever the draft already holds.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;

use sha2::{Digest, Sha256};
use ureq::http::StatusCode;

use crate::address::Address;
use crate::error::Fault;
use crate::http::{CUT, Client, header};
use crate::{Event, FetchError, Progress};

#[derive(Clone, Copy)]
pub(crate) struct Expected<'a> {
    pub bytes: u64,
    pub sha256: Option<&'a str>,
}

impl Expected<'_> {
    /// How a file differs, if it does.
    pub fn difference(self, path: &Path) -> Result<Option<String>, FetchError> {
        let bytes = fs::metadata(path).map_err(FetchError::disk(path))?.len();
        if bytes != self.bytes {
            return Ok(Some(self.other_size(bytes)));
        }
        let Some(expected) = self.sha256 else { return Ok(None) };
        let mut hasher = Sha256::new();
        let hashed = File::open(path).and_then(|mut file| io::copy(&mut file, &mut hasher));
        hashed.map_err(FetchError::disk(path))?;
        let found = format!("{:x}", hasher.finalize());
        Ok((found != expected).then(|| format!("its SHA-256 is {found}, not {expected}")))
    }

    fn other_size(self, bytes: u64) -> String {
        format!("it has {bytes} bytes, not {}", self.bytes)
    }
}

pub(crate) struct Transfer<'a> {
    pub client: &'a Client<'a>,
    pub address: &'a Address,
    pub name: &'a str,
    pub expected: Expected<'a>,
    pub draft: &'a Path,
}

impl Transfer<'_> {
    /// On success the draft is whole, checked and on disk. On failure it keeps what may be of use.
    pub fn run(&self, progress: Progress<'_>) -> Result<(), Fault> {
        let disk = FetchError::disk(self.draft);
        let file = File::options().append(true).create(true).open(self.draft).map_err(&disk)?;
        let (host, bytes) = (self.address.host(), self.expected.bytes);
        progress(Event::Started { file: self.name, host, bytes });
        // What an earlier run left may be at fault, so a difference then earns a fresh start.
        let mut is_inherited = self.length(&file)? > 0;
        loop {
            self.complete(&file, progress)?;
            let Some(difference) = self.expected.difference(self.draft)? else { break };
            file.set_len(0).map_err(&disk)?;
            if !std::mem::take(&mut is_inherited) {
                return Err(Fault::Lasting(difference));
            }
            let note = format!("{}: the resumed file is damaged. Starting again.", self.name);
            progress(Event::Note(&note));
        }
        file.sync_all().map_err(&disk)?;
        progress(Event::Finished);
        Ok(())
    }

    /// Tries for as long as the tries get further.
    fn complete(&self, file: &File, progress: Progress<'_>) -> Result<(), Fault> {
        let (mut furthest, mut failures) = (self.length(file)?, 0);
        while self.length(file)? < self.expected.bytes {
            let Err(fault) = self.append(file, progress) else { break };
            let length = self.length(file)?;
            failures = if length > furthest { 1 } else { failures + 1 };
            furthest = furthest.max(length);
            self.client.pause(fault, failures, self.name, progress)?;
        }
        Ok(())
    }

    fn append(&self, mut file: &File, progress: Progress<'_>) -> Result<(), Fault> {
        let disk = FetchError::disk(self.draft);
        let (mut body, mut length) = self.open(self.length(file)?)?;
        file.set_len(length).map_err(&disk)?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            progress(Event::Reached(length));
            let count = match body.read(&mut buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) if length == self.expected.bytes => return Ok(()),
                Ok(0) => return Err(Fault::Passing(CUT.into())),
                outcome => outcome.map_err(|cause| self.client.fault(cause))?,
            };
            length += count as u64;
            if length > self.expected.bytes {
                file.set_len(0).map_err(&disk)?;
                return Err(Fault::Lasting(format!(
                    "it has more than {} bytes",
                    self.expected.bytes
                )));
            }
            file.write_all(&buffer[..count]).map_err(&disk)?;
        }
    }

    /// The rest of the file, and the byte that it starts at: `from`, or 0 if the server cannot resume.
    fn open(&self, from: u64) -> Result<(impl Read + use<>, u64), Fault> {
        let answer = match self.client.get(self.address, from) {
            Err(Fault::Status(StatusCode::RANGE_NOT_SATISFIABLE)) if from > 0 => {
                return self.open(0);
            }
            outcome => outcome?,
        };
        let (start, total) = if answer.status() == StatusCode::PARTIAL_CONTENT {
            let range = header(&answer, "content-range").unwrap_or_default();
            if !range.starts_with(&format!("bytes {from}-")) {
                let strange =
                    || Err(Fault::Lasting("the server sent a part that was not asked for".into()));
                return if from > 0 { self.open(0) } else { strange() };
            }
            (from, range.rsplit('/').next())
        } else {
            (0, header(&answer, "content-length"))
        };
        let total = total.and_then(|total| total.parse().ok());
        let is_page =
            header(&answer, "content-type").is_some_and(|kind| kind.starts_with("text/html"));
        if is_page && total != Some(self.expected.bytes) {
            return Err(Fault::Lasting(
                "the server sent a web page, perhaps for signing in".into(),
            ));
        }
        match total {
            Some(total) if total != self.expected.bytes => {
                Err(Fault::Lasting(self.expected.other_size(total)))
            }
            _ => Ok((answer.into_body().into_reader(), start)),
        }
    }

    fn length(&self, file: &File) -> Result<u64, FetchError> {
        Ok(file.metadata().map_err(FetchError::disk(self.draft))?.len())
    }
}

/// Keeps other downloaders out until the file is dropped. Where a file system has no locks, the
/// checksum still keeps a mixed-up file from being used.
pub(crate) fn lock(file: File, what: &str, progress: Progress<'_>) -> File {
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress(Event::Note(&format!("Waiting for another download of {what}.")));
        let _ = file.lock();
    }
    file
}
