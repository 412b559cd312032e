//! The slower tier: a file without a name, and a thread that copies to and from it.
//!
//! State is there twice. A call reads one side and writes the other, so it sees only the old state.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fathomer_model::StateId;

use crate::EngineError;
use crate::plan::{Filed, StateLayout};

/// More than a plan ever has under way.
const QUEUED: usize = 64;

/// Totals since the engine was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copying {
    pub bytes: u64,
    pub busy: Duration,
    /// How long computing stood still for it.
    pub waited: Duration,
}

pub struct Tier {
    folder: PathBuf,
    shared: Arc<Shared>,
    requests: SyncSender<Request>,
    /// By piece of state: where its value and its next value start.
    sides: Vec<[usize; 2]>,
    first_temporary: usize,
}

struct Shared {
    file: File,
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Default)]
struct Progress {
    /// In this call.
    ended: usize,
    error: Option<io::Error>,
    copying: Copying,
}

struct Request {
    floats: *mut [f32],
    at: usize,
    is_spill: bool,
}

// SAFETY: `Tier::start`'s caller gives the floats up until the copy has ended.
unsafe impl Send for Request {}

impl Shared {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(&self, at: usize, to: &mut [f32]) -> io::Result<()> {
        self.file.read_exact_at(bytemuck::cast_slice_mut(to), (at * size_of::<f32>()) as u64)
    }

    fn write(&self, at: usize, from: &[f32]) -> io::Result<()> {
        self.file.write_all_at(bytemuck::cast_slice(from), (at * size_of::<f32>()) as u64)
    }

    fn serve(&self, Request { floats, at, is_spill }: Request) {
        let clock = Instant::now();
        // SAFETY: by the promise of `Tier::start`'s caller.
        let copied = unsafe {
            if is_spill { self.write(at, &*floats) } else { self.read(at, &mut *floats) }
        };
        let mut progress = self.progress();
        progress.ended += 1;
        progress.error = progress.error.take().or(copied.err());
        progress.copying.bytes += (floats.len() * size_of::<f32>()) as u64;
        progress.copying.busy += clock.elapsed();
        self.changed.notify_all();
    }
}

fn failure(folder: &Path, cause: &io::Error) -> EngineError {
    EngineError::Spill { folder: folder.to_owned(), cause: cause.to_string() }
}

impl Tier {
    pub fn new(folder: &Path, layout: &StateLayout) -> Result<Self, EngineError> {
        let side = layout.lens[1];
        let open = || {
            std::fs::create_dir_all(folder)?;
            let file = tempfile::tempfile_in(folder)?;
            file.set_len((2 * side * size_of::<f32>()) as u64).map(|()| file)
        };
        let file = open().map_err(|cause| failure(folder, &cause))?;
        let shared = Arc::new(Shared { file, progress: Mutex::default(), changed: Condvar::new() });
        let ((requests, queue), copier) = (sync_channel(QUEUED), Arc::clone(&shared));
        std::thread::Builder::new()
            .name("engine-copier".to_owned())
            .spawn(move || queue.into_iter().for_each(|request| copier.serve(request)))
            .map_err(|error| EngineError::Thread(error.to_string()))?;
        let sides =
            layout.states.iter().map(|it| [it.range.start, side + it.range.start]).collect();
        Ok(Self { folder: folder.to_owned(), shared, requests, sides, first_temporary: 2 * side })
    }

    pub fn read(&self, id: StateId, first: usize, to: &mut [f32]) -> Result<(), EngineError> {
        self.shared
            .read(self.sides[id.0][0] + first, to)
            .map_err(|cause| failure(&self.folder, &cause))
    }

    pub fn write(&self, id: StateId, first: usize, from: &[f32]) -> Result<(), EngineError> {
        self.shared
            .write(self.sides[id.0][0] + first, from)
            .map_err(|cause| failure(&self.folder, &cause))
    }

    /// # Safety
    /// Until the copy has been waited for, the floats must stay valid and unwritten, and if they
    /// are fetched into, unread.
    pub(super) unsafe fn start(&self, filed: Filed, floats: *mut [f32], is_spill: bool) {
        let at = match filed {
            Filed::State(id, first) => self.sides[id.0][usize::from(is_spill)] + first,
            Filed::Temporary(first) => self.first_temporary + first,
        };
        self.requests.send(Request { floats, at, is_spill }).expect("the copier outlives the tier");
    }

    pub(super) fn wait(&self, count: usize) {
        let clock = Instant::now();
        let waiting = self.shared.changed.wait_while(self.shared.progress(), |it| it.ended < count);
        waiting.unwrap_or_else(PoisonError::into_inner).copying.waited += clock.elapsed();
    }

    /// After a call, whose next values of some state become the state.
    pub fn settle(&mut self, assigned: &[bool]) -> Result<(), EngineError> {
        let mut progress = self.shared.progress();
        progress.ended = 0;
        if let Some(cause) = progress.error.take() {
            return Err(failure(&self.folder, &cause));
        }
        self.sides
            .iter_mut()
            .zip(assigned)
            .filter(|pair| *pair.1)
            .for_each(|pair| pair.0.reverse());
        Ok(())
    }

    pub fn copying(&self) -> Copying {
        self.shared.progress().copying
    }
}
