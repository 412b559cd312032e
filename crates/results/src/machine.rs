//! The machine that a record was measured on. Nothing here names a user or a host.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub cpu: String,
    pub arch: String,
    /// Logical CPUs that the process may be scheduled on.
    pub cores: usize,
    /// The CPUs' worth of time that a control group allows, if it sets a limit.
    pub cpu_quota: Option<f64>,
    /// Physical memory, or the control group's limit where that is less.
    pub memory_bytes: Option<u64>,
    pub os: String,
    pub kernel: Option<String>,
}

impl Machine {
    pub fn detect() -> Self {
        Self::detect_under(Path::new("/"))
    }

    /// The most threads that can run without being throttled.
    pub fn usable_cores(&self) -> usize {
        let quota = self.cpu_quota.map_or(usize::MAX, |quota| quota as usize);
        self.cores.min(quota).max(1)
    }

    /// Reads Linux's files; where one is missing, falls back on what Rust knows everywhere.
    fn detect_under(root: &Path) -> Self {
        let field = |file, key, separator| field(&read(root, file)?, key, separator);
        let physical_memory = field("proc/meminfo", "MemTotal", ':')
            .and_then(|text| text.trim_end_matches(" kB").parse::<u64>().ok())
            .map(|kibibytes| kibibytes * 1024);
        Self {
            cpu: field("proc/cpuinfo", "model name", ':')
                .unwrap_or_else(|| format!("{} CPU", std::env::consts::ARCH)),
            arch: std::env::consts::ARCH.to_owned(),
            cores: field("proc/self/status", "Cpus_allowed_list", ':')
                .and_then(|list| count_cpus(&list))
                // The mask may also list CPUs that could be plugged in but are not.
                .map(|allowed| allowed.min(online_cpus(root).unwrap_or(allowed)))
                .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
            cpu_quota: cpu_quota(root),
            memory_bytes: physical_memory.map(|bytes| memory_limits(root).fold(bytes, u64::min)),
            os: field("etc/os-release", "PRETTY_NAME", '=')
                .unwrap_or_else(|| std::env::consts::OS.to_owned()),
            kernel: read(root, "proc/sys/kernel/osrelease"),
        }
    }
}

fn read(folder: &Path, file: &str) -> Option<String> {
    Some(fs::read_to_string(folder.join(file)).ok()?.trim().to_owned())
}

fn field(text: &str, key: &str, separator: char) -> Option<String> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    let (_, value) = pairs.find(|(name, _)| name.trim() == key)?;
    Some(value.trim().trim_matches('"').to_owned())
}

fn online_cpus(root: &Path) -> Option<usize> {
    count_cpus(&read(root, "sys/devices/system/cpu/online")?)
}

/// Counts a list such as `0-3,8`.
fn count_cpus(list: &str) -> Option<usize> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.split(',').map(count).sum()
}

/// The folders of this process's control groups and of their parents, whose limits apply too.
fn control_groups(root: &Path) -> Vec<std::path::PathBuf> {
    let memberships = read(root, "proc/self/cgroup").unwrap_or_default();
    let mut folders = Vec::new();
    for line in memberships.lines() {
        if let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] {
            let mount = root.join("sys/fs/cgroup").join(controllers);
            let group = Path::new(group.trim_start_matches('/'));
            folders.extend(group.ancestors().map(|ancestor| mount.join(ancestor)));
        }
    }
    folders
}

fn cpu_quota(root: &Path) -> Option<f64> {
    let quota_of = |group: &Path| {
        let limit = read(group, "cpu.max").or_else(|| {
            let quota = read(group, "cpu.cfs_quota_us")?;
            Some(format!("{quota} {}", read(group, "cpu.cfs_period_us")?))
        })?;
        // No limit is spelt `max` or `-1`, and neither parses.
        let (quota, period) = limit.split_once(' ')?;
        Some(quota.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()? as f64)
    };
    control_groups(root).iter().filter_map(|group| quota_of(group)).reduce(f64::min)
}

fn memory_limits(root: &Path) -> impl Iterator<Item = u64> {
    control_groups(root).into_iter().filter_map(|group| {
        read(&group, "memory.max").or_else(|| read(&group, "memory.limit_in_bytes"))?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(files: &[(&str, &str)]) -> Machine {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Machine::detect_under(root.path())
    }

    #[test]
    fn a_parent_groups_limits_apply() {
        let machine = detect(&[
            ("proc/cpuinfo", "processor\t: 0\nmodel\t: 85\nmodel name\t: Acme 9: Pro\n"),
            ("proc/meminfo", "MemTotal:        8000000 kB\n"),
            ("proc/self/status", "Cpus_allowed:\tff\nCpus_allowed_list:\t0-5,8,10\n"),
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/cpu.max", "150000 100000\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000000\n"),
            ("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "max\n"),
            ("etc/os-release", "NAME=\"Acme\"\nPRETTY_NAME=\"Acme Linux 3\"\n"),
        ]);
        assert_eq!((machine.cpu.as_str(), machine.os.as_str()), ("Acme 9: Pro", "Acme Linux 3"));
        assert_eq!((machine.cores, machine.cpu_quota, machine.usable_cores()), (8, Some(1.5), 1));
        assert_eq!(machine.memory_bytes, Some(1_000_000));
    }

    #[test]
    fn version_one_groups_are_read() {
        let with_quota = |quota| {
            detect(&[
                ("proc/meminfo", "MemTotal: 1000 kB\n"),
                ("proc/self/status", "Cpus_allowed_list:\t0-127\n"),
                ("sys/devices/system/cpu/online", "0-7\n"),
                ("proc/self/cgroup", "4:cpu,cpuacct:/hidden\n3:memory:/\n"),
                ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota),
                ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
                ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ])
        };
        assert_eq!(with_quota("400000\n").usable_cores(), 4);
        assert_eq!(with_quota("-1\n").usable_cores(), 8);
        assert_eq!(with_quota("-1\n").memory_bytes, Some(1_024_000));
    }

    #[test]
    fn a_system_without_these_files_is_still_described() {
        let machine = detect(&[]);
        assert_eq!(machine.os, std::env::consts::OS);
        assert_eq!(machine.cores, std::thread::available_parallelism().unwrap().get());
        assert_eq!((machine.cpu_quota, machine.memory_bytes), (None, None));
    }
}
