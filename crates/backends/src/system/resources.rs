//! What this process may use, and what it has used.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io, mem};

/// Some of the CPUs that this process may use, always in the same order. Places wrap round.
pub(super) fn cpu_set(places: Range<usize>) -> io::Result<libc::cpu_set_t> {
    // SAFETY: all zeroes is an empty set, the size passed is its own, and each index is inside it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        if libc::sched_getaffinity(0, mem::size_of_val(&set), &mut set) != 0 {
            return Err(io::Error::last_os_error());
        }
        let allowed = (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set));
        let chosen = whole_cores_first(allowed, |cpu| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            fs::read_to_string(path).unwrap_or_else(|_| cpu.to_string())
        });
        libc::CPU_ZERO(&mut set);
        places.for_each(|place| libc::CPU_SET(chosen[place % chosen.len()], &mut set));
        Ok(set)
    }
}

/// One CPU of each core, then their siblings: two threads on one core are not two cores.
fn whole_cores_first(cpus: impl Iterator<Item = usize>, core: fn(usize) -> String) -> Vec<usize> {
    let mut taken = HashMap::new();
    let mut ranked: Vec<(usize, usize)> = cpus
        .map(|cpu| (*taken.entry(core(cpu)).and_modify(|n| *n += 1).or_insert(0), cpu))
        .collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, cpu)| cpu).collect()
}

/// User and system time of all this process's threads.
pub fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// This process's own peak resident memory, or 0 where that cannot be read.
/// (`ru_maxrss` would inherit the parent's.)
pub fn peak_memory_bytes() -> u64 {
    field(Path::new("/proc/self/status"), "VmHWM:").map_or(0, |kibibytes| kibibytes * 1024)
}

/// The number after `name` in a file of `name number` lines.
pub(super) fn field(file: &Path, name: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(name)).then(|| words.next()?.parse().ok())?
    })
}

/// The processor's instruction sets, as text to tell machines apart by.
pub fn cpu_features() -> String {
    let all = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    all.lines()
        .find(|line| line.starts_with("flags") || line.starts_with("Features"))
        .unwrap_or_default()
        .to_owned()
}

/// Whether an NVIDIA GPU can be reached, directly or through WSL.
pub fn has_gpu() -> bool {
    ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so"].iter().any(|path| Path::new(path).exists())
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_come_last() {
        assert_eq!(whole_cores_first(0..4, |cpu| (cpu / 2).to_string()), [0, 2, 1, 3]);
        assert_eq!(whole_cores_first(0..4, |cpu| (cpu % 2).to_string()), [0, 1, 2, 3]);
    }

    #[test]
    fn peak_memory_counts_what_was_touched() {
        drop(std::hint::black_box(vec![1u8; 32 << 20]));
        assert!((32 << 20..4 << 30).contains(&peak_memory_bytes()));
    }
}
