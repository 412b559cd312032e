//! The one seam to the operating system: all that is special to Linux is in here.

mod energy;
mod gpu;
mod group;
pub(crate) mod network;
mod probe;
mod reaper;
mod resources;
mod tree;

pub use energy::Meters;
pub(crate) use gpu::Gpu;
pub(crate) use group::{Group, inherited_socket};
pub use probe::{Counters, Probe, celsius};
pub(crate) use reaper::Reaper;
pub(crate) use resources::{cpu_features, has_gpu, is_executable};
pub use resources::{cpu_seconds, peak_memory_bytes};
pub use tree::{TreeUsage, cached_share};
