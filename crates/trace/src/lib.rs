//! Reads the Chrome traces of PyTorch, of ONNX Runtime and of Fathomer's own workers into self times,
//! and merges the traces of a job's ranks.
//!
//! Internal to Fathomer: this API may change in any release.

mod classes;
mod cost;
mod events;
mod merge;
mod nesting;
mod scanner;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fathomer_results::{Site, Work};

use events::Events;
pub use merge::merge;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct TraceError {
    pub path: PathBuf,
    /// With the remedy.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Producer {
    #[default]
    PyTorch,
    OnnxRuntime,
    Fathomer,
}

/// Totals over a whole file.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub producer: Producer,
    /// Not empty.
    pub host: BTreeMap<Site, Work>,
    /// Kernels and copies, under the operations that launched them.
    pub device: BTreeMap<Site, Work>,
    /// The self time of what is no operation, by name.
    pub overhead_ms: BTreeMap<String, f64>,
    /// How many steps or calls it marks.
    pub steps: u64,
    /// Each says what was dropped, and where.
    pub warnings: Vec<String>,
}

/// Streams the file, and keeps 24 bytes of each event.
pub fn read(path: &Path) -> Result<Trace, TraceError> {
    let read = || {
        let mut events = Events::default();
        let warnings =
            scanner::scan(scanner::open(path)?, &mut |event, _| events.add(&event))?.warnings;
        let trace = nesting::nest(events);
        match (trace.host.is_empty(), warnings.first()) {
            (false, _) => Ok(Trace { warnings, ..trace }),
            (true, Some(warning)) => {
                Err(format!("no operation could be read: {warning}; record it again"))
            }
            (true, None) => {
                Err("it holds no operation of PyTorch or ONNX Runtime; record it with the CPU \
                activity on, around at least one step"
                    .to_owned())
            }
        }
    };
    read().map_err(|cause| TraceError { path: path.to_owned(), cause })
}
