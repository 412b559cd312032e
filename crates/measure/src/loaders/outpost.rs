//! The store that holds the loaders' copies in `remote`.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use fathomer_backends::Relay;
use fathomer_backends::protocol::Location;
use fathomer_fetch::{FetchError, Fetcher, ObjectStore};

use super::Settings;
use crate::PlanError;

const AT_ONCE: usize = 8;
/// Written and read back before any work is spent.
const TRIAL: &str = "trial";

/// Dropping it removes what it has put there.
pub(super) struct Outpost {
    /// A folder of its own, which has the scratch folder's name.
    store: ObjectStore,
    /// That folder, as the loaders reach it.
    location: Location,
    pub relay: Option<Relay>,
    is_used: Cell<bool>,
}

impl Outpost {
    pub fn new(settings: &Settings, scratch: &Path) -> Result<Self, PlanError> {
        let refuse = |cause: &str| PlanError::option("--store", cause);
        let given = settings.store.as_deref().unwrap_or_default().trim_end_matches('/');
        if !fathomer_fetch::is_store(given) {
            return Err(refuse(
                "write it as s3://BUCKET/FOLDER, or as the web address at which --copies is served",
            ));
        }
        let address = format!("{given}/{}", scratch.file_name().unwrap_or_default().display());
        let store = Fetcher::from_environment().store(&address, settings.endpoint.as_deref())?;
        let mut location = Location { address, endpoint: store.endpoint() };
        match location.endpoint {
            Some(_) if !store.has_credentials() => {
                return Err(refuse(
                    "the copies are written there; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                ));
            }
            None if settings.copies.is_none() => {
                return Err(refuse(
                    "a web server must serve the copies; name its folder with --copies",
                ));
            }
            _ => {}
        }

        let mut relay = None;
        if let Some(delay) = settings.delay {
            let failed = |cause: String| PlanError::option("--delay", cause);
            let server = store
                .plain_socket()
                .ok_or_else(|| failed("it needs a store at http://, without TLS".into()))?;
            let started = Relay::start(server, delay)
                .map_err(|cause| failed(format!("cannot listen on loopback: {cause}")))?;
            let url = location.endpoint.as_mut().unwrap_or(&mut location.address);
            let path = url.splitn(4, '/').nth(3).map(|path| format!("/{path}")).unwrap_or_default();
            *url = format!("http://{}{path}", started.address);
            relay = Some(started);
        }

        let outpost = Self { store, location, relay, is_used: Cell::new(false) };
        let trial = scratch.join(TRIAL);
        std::fs::write(&trial, TRIAL)
            .map_err(|cause| PlanError::option("--copies", cause.to_string()))?;
        outpost.upload(scratch, &[trial])?;
        outpost.store.read(TRIAL, Some(1..2))?;
        Ok(outpost)
    }

    pub fn location(&self, copy: &str) -> Location {
        Location { address: format!("{}/{copy}", self.location.address), ..self.location.clone() }
    }

    /// Files of the scratch folder. A web server has them already.
    pub fn upload(&self, scratch: &Path, files: &[PathBuf]) -> Result<(), FetchError> {
        let store = &self.store;
        if store.endpoint().is_none() {
            return Ok(());
        }
        let written = in_parallel(files, |path| {
            let bytes = std::fs::read(path)
                .map_err(|cause| FetchError::Disk { path: path.clone(), cause })?;
            store.write(&path.strip_prefix(scratch).unwrap_or(path).to_string_lossy(), &bytes)
        });
        self.is_used.set(self.is_used.get() || written.is_ok());
        written
    }

    pub fn clear(&self) -> Result<(), FetchError> {
        let store = &self.store;
        let listed = if self.is_used.take() { store.list()? } else { None };
        in_parallel(&Vec::from_iter(listed.unwrap_or_default().into_keys()), |name| {
            store.delete(name)
        })
    }
}

impl Drop for Outpost {
    fn drop(&mut self) {
        // Only after another error, which is the one to show.
        _ = self.clear();
    }
}

/// Stops at the first error.
fn in_parallel<T: Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<(), FetchError> + Sync,
) -> Result<(), FetchError> {
    let next = AtomicUsize::new(0);
    let lane = || {
        let mut own = std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed)));
        own.try_for_each(&work).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
    };
    std::thread::scope(|scope| {
        let lanes = [(); AT_ONCE].map(|()| scope.spawn(lane));
        lanes
            .into_iter()
            .try_for_each(|lane| lane.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
    })
}
