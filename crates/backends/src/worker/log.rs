//! Drains a worker's output as it comes, and keeps the end.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TAIL_BYTES: usize = 8 << 10;
pub const FLOOD_BYTES: usize = 64 << 20;

pub struct Log {
    seen: Arc<Mutex<Seen>>,
    reader: JoinHandle<()>,
}

#[derive(Default)]
struct Seen {
    tail: VecDeque<u8>,
    bytes: usize,
}

impl Log {
    pub fn drain(pipe: PipeReader) -> io::Result<Self> {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let shared = Arc::clone(&seen);
        let reader = std::thread::Builder::new().spawn(move || read(pipe, &shared))?;
        Ok(Self { seen, reader })
    }

    pub fn is_flooded(&self) -> bool {
        lock(&self.seen).bytes > FLOOD_BYTES
    }

    /// Waits for a dead worker's last words; only briefly, as a stray process may hold the pipe.
    pub fn settle(&self) {
        let start = Instant::now();
        while !self.reader.is_finished() && start.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn tail(&self) -> String {
        printable(lock(&self.seen).tail.make_contiguous())
    }
}

/// Text that is safe to show on a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n");
    text.trim_end().chars().filter(|&c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

fn read(mut pipe: PipeReader, seen: &Mutex<Seen>) {
    let mut buffer = vec![0; 64 << 10];
    while lock(seen).bytes <= FLOOD_BYTES {
        let count = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(count) => count,
        };
        let mut seen = lock(seen);
        seen.bytes += count;
        seen.tail.extend(&buffer[count.saturating_sub(TAIL_BYTES)..count]);
        let excess = seen.tail.len().saturating_sub(TAIL_BYTES);
        seen.tail.drain(..excess);
    }
}

fn lock(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}
