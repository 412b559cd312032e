//! What a worker and all its descendants have used, and what the system has cached for them.
#![allow(unsafe_code)]

use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::Probe;
use super::resources::field;

/// Those that have ended count too, once their parent has seen it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TreeUsage {
    pub cpu_seconds: f64,
    /// Through calls to read, of files and pipes.
    pub read_bytes: u64,
    /// From a disk, mapped files too.
    pub disk_bytes: u64,
}

impl Probe {
    fn tree(self) -> Vec<PathBuf> {
        let (mut all, mut next) = (vec![PathBuf::from(format!("/proc/{}", self.0))], 0);
        while let Some(process) = all.get(next).cloned() {
            for thread in fs::read_dir(process.join("task")).into_iter().flatten().flatten() {
                let children =
                    fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                all.extend(children.split_whitespace().map(|child| Path::new("/proc").join(child)));
            }
            next += 1;
        }
        all
    }

    pub fn tree_usage(self) -> TreeUsage {
        // SAFETY: it takes no pointer.
        let ticks_a_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64;
        let mut usage = TreeUsage::default();
        for process in self.tree() {
            let stat = fs::read_to_string(process.join("stat")).unwrap_or_default();
            // User and system time, its own and then its children's.
            let times =
                stat.rsplit_once(')').map_or("", |it| it.1).split_whitespace().skip(11).take(4);
            usage.cpu_seconds += times.flat_map(str::parse::<f64>).sum::<f64>() / ticks_a_second;
            usage.read_bytes += field(&process.join("io"), "rchar:").unwrap_or(0);
            usage.disk_bytes += field(&process.join("io"), "read_bytes:").unwrap_or(0);
        }
        usage
    }

    /// Resident, with a shared page counted once. Mapped files are left out, as the system can drop them.
    pub fn tree_memory_bytes(self) -> Option<u64> {
        let own = |process: PathBuf| {
            let part = |name| field(&process.join("smaps_rollup"), name);
            Some(1024 * (part("Pss_Anon:")? + part("Pss_Shmem:")?))
        };
        self.tree().into_iter().filter_map(own).reduce(|sum, next| sum + next)
    }
}

/// The share of these files' pages that is in the page cache, where the system tells it.
pub fn cached_share<'a>(files: impl IntoIterator<Item = &'a Path>) -> Option<f64> {
    // SAFETY: it takes no pointer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (mut cached, mut all) = (0, 0);
    for path in files {
        let file = fs::File::open(path).ok()?;
        let len @ 1.. = file.metadata().ok()?.len() as usize else { continue };
        let mut pages = vec![0_u8; len.div_ceil(page)];
        // SAFETY: the mapping is never read, `pages` has a byte for each of its pages, and it is removed at once.
        let is_told = unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                len,
                libc::PROT_READ,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            );
            start != libc::MAP_FAILED
                && (libc::mincore(start, len, pages.as_mut_ptr()) == 0)
                    & (libc::munmap(start, len) == 0)
        };
        cached += is_told.then(|| pages.iter().filter(|&&state| state & 1 == 1).count())?;
        all += pages.len();
    }
    (all > 0).then(|| cached as f64 / all as f64)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_grandchilds_reading_is_counted() {
        let script = "head -c 30000000 /dev/zero >/dev/null; echo; read -r _";
        let mut shell = Command::new("sh")
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        shell.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let (usage, memory) =
            (Probe(shell.id()).tree_usage(), Probe(shell.id()).tree_memory_bytes());
        shell.wait().unwrap();
        assert!((30_000_000..31_000_000).contains(&usage.read_bytes), "{usage:?}");
        assert!((1..16 << 20).contains(&memory.unwrap()));
    }

    #[test]
    fn written_pages_are_cached_and_holes_are_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(file.path(), vec![1; 4 << 20]).unwrap();
        file.as_file().set_len(16 << 20).unwrap();
        assert_eq!(cached_share([file.path()]), Some(0.25));
    }
}
