//! The machine that a record was measured on. Nothing here names a user or a host.

use std::env::consts::{ARCH, OS};
use std::sync::LazyLock;

use fathomer_system::{Gpu, system};
use serde::{Deserialize, Serialize};

/// Where it was measured. It names no user or host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Machine {
    pub cpu: String,
    /// Its NVIDIA GPUs, whether or not they were used. Absent if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    pub arch: String,
    /// Logical CPUs that the process may be scheduled on.
    pub cores: usize,
    /// The cores that those belong to, where the system tells it.
    pub physical_cores: Option<usize>,
    /// The CPUs' worth of time that a control group allows, if it sets a limit.
    pub cpu_quota: Option<f64>,
    /// Physical memory, or the control group's limit where that is less.
    pub memory_bytes: Option<u64>,
    pub os: String,
    pub kernel: Option<String>,
}

impl Machine {
    pub fn detect() -> Self {
        static GPU: LazyLock<Option<String>> = LazyLock::new(|| Gpu::open()?.name());
        let told = system().describe();
        let parallelism = || std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            cpu: told.cpu.unwrap_or_else(|| format!("{ARCH} CPU")),
            gpu: GPU.clone(),
            arch: ARCH.to_owned(),
            cores: told.cores.unwrap_or_else(parallelism),
            physical_cores: told.physical_cores,
            cpu_quota: told.cpu_quota,
            memory_bytes: told.memory_bytes,
            os: told.os.unwrap_or_else(|| OS.to_owned()),
            kernel: told.kernel,
        }
    }

    /// What tells its kind from others.
    pub fn name(&self) -> String {
        self.gpu.as_ref().map_or_else(|| self.cpu.clone(), |gpu| format!("{} with {gpu}", self.cpu))
    }

    /// The most threads that can run without being throttled.
    pub fn usable_cores(&self) -> usize {
        let quota = self.cpu_quota.map_or(usize::MAX, |quota| quota as usize);
        self.cores.min(quota).max(1)
    }

    /// One thread a physical core: a second on the same core slows most frameworks down.
    pub fn default_threads(&self) -> usize {
        self.usable_cores().min(self.physical_cores.unwrap_or(usize::MAX))
    }

    /// How much more memory new processes can take now, within any control group's limit.
    pub fn available_memory_bytes() -> Option<u64> {
        system().available_memory_bytes()
    }
}

/// Tells this machine from others that share a folder with it; its containers have the same. It names only
/// files that do not last. Machines that cannot be told apart count as one.
pub(crate) fn instance() -> String {
    system().machine_id().chars().filter(char::is_ascii_alphanumeric).take(32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_and_shared_cores_lower_the_threads() {
        let threads = |physical_cores, cpu_quota| {
            let machine = Machine { cores: 8, physical_cores, cpu_quota, ..Machine::default() };
            (machine.usable_cores(), machine.default_threads())
        };
        assert_eq!([threads(None, None), threads(Some(4), None)], [(8, 8), (8, 4)]);
        assert_eq!([threads(Some(4), Some(2.5)), threads(None, Some(0.5))], [(2, 2), (1, 1)]);
    }
}
