//! A worker's process group: started on chosen CPUs, suspended, resumed and killed as one.
#![allow(unsafe_code)]

use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use super::Reaper;
use super::resources::cpu_set;
use crate::protocol::CHANNEL_VARIABLE;

/// Low enough for a shell script to name.
const CHANNEL_FD: RawFd = 3;
const STOP_DEADLINE: Duration = Duration::from_secs(30);

pub struct Group {
    leader: Child,
    /// Gone once the group has been ended, after which its number may belong to another.
    reaper: Option<Reaper>,
}

impl Group {
    /// Starts `command` on some CPUs, with any `channel` open in it.
    pub fn start(
        mut command: Command,
        channel: Option<UnixStream>,
        cpus: Range<usize>,
    ) -> io::Result<Self> {
        let cpus = cpu_set(cpus)?;
        let mut reaper = Reaper::of_group()?;
        command
            .process_group(0)
            .envs(channel.as_ref().map(|_| (CHANNEL_VARIABLE, CHANNEL_FD.to_string())));
        // SAFETY: between fork and exec the closure only makes system calls, on values it owns.
        unsafe {
            command.pre_exec(move || {
                if let Some(channel) = &channel {
                    checked(libc::dup2(channel.as_raw_fd(), CHANNEL_FD))?;
                    checked(libc::fcntl(CHANNEL_FD, libc::F_SETFD, 0))?;
                }
                checked(libc::sched_setaffinity(0, mem::size_of_val(&cpus), &cpus))
            });
        }
        let leader = command.spawn()?;
        let watched = reaper.watch_group(leader.id());
        let group = Self { leader, reaper: Some(reaper) };
        watched.map(|()| group)
    }

    pub fn id(&self) -> u32 {
        self.leader.id()
    }

    pub fn probe(&self) -> super::Probe {
        super::Probe(self.leader.id())
    }

    /// Returns once no thread of the group can run.
    pub fn suspend(&self) -> io::Result<()> {
        self.signal(libc::SIGSTOP)?;
        let start = Instant::now();
        while !is_still(self.leader.id(), self.leader.id()) {
            if start.elapsed() > STOP_DEADLINE {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::sleep(Duration::from_micros(100));
            // Again, for a child that was being forked the first time.
            self.signal(libc::SIGSTOP)?;
        }
        Ok(())
    }

    pub fn resume(&self) -> io::Result<()> {
        self.signal(libc::SIGCONT)
    }

    pub fn ask_to_end(&self) -> io::Result<()> {
        self.signal(libc::SIGTERM)
    }

    /// Once it has been ended.
    pub fn has_succeeded(&mut self) -> bool {
        self.reaper.is_none() && self.leader.wait().is_ok_and(|status| status.success())
    }

    /// How long the leader's threads have been ready to run without a CPU.
    pub fn queued_seconds(&self) -> Option<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.leader.id())).ok()?;
        let queued = threads.flatten().filter_map(|thread| {
            let counts = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            counts.split_whitespace().nth(1)?.parse::<f64>().ok()
        });
        queued.reduce(|sum, next| sum + next).map(|nanoseconds| nanoseconds * 1e-9)
    }

    /// Leaves the leader unreaped, so that the group's number stays ours to signal.
    pub fn has_exited(&self) -> bool {
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` writes only to it.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, self.leader.id(), &mut info, flags) != 0 || info.si_pid() != 0
        }
    }

    /// Kills whatever is left, and says how the leader ended.
    pub fn end(&mut self) -> String {
        let _ = self.signal(libc::SIGKILL);
        let _ = self.leader.kill();
        self.reaper = None;
        self.leader.wait().map_or_else(|_| "ended".to_owned(), describe)
    }

    fn signal(&self, signal: libc::c_int) -> io::Result<()> {
        if self.reaper.is_none() {
            return Err(io::Error::other("it has ended"));
        }
        // SAFETY: no pointers; the leader is unreaped, so no other group can have this number.
        checked(unsafe { libc::killpg(self.leader.id() as libc::pid_t, signal) })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}

pub(super) fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn describe(status: ExitStatus) -> String {
    let name = match status.signal() {
        None => return format!("exited with status {}", status.code().unwrap_or_default()),
        Some(libc::SIGKILL) => "SIGKILL",
        Some(libc::SIGTERM) => "SIGTERM",
        Some(libc::SIGSEGV) => "SIGSEGV",
        Some(libc::SIGABRT) => "SIGABRT",
        Some(libc::SIGBUS) => "SIGBUS",
        Some(libc::SIGILL) => "SIGILL",
        Some(number) => return format!("was killed by signal {number}"),
    };
    format!("was killed by {name}")
}

/// Whether every thread of `process` and of its descendants in `group` is unable to run.
fn is_still(process: u32, group: u32) -> bool {
    let Ok(threads) = fs::read_dir(format!("/proc/{process}/task")) else { return true };
    threads.flatten().all(|thread| {
        let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let stat = read("stat");
        // The fields follow the program's name, which may itself hold spaces and brackets.
        let mut fields = stat.rsplit_once(')').map_or("", |split| split.1).split_whitespace();
        let (state, own_group) = (fields.next(), fields.nth(1).and_then(|n| n.parse().ok()));
        if own_group != Some(group) {
            return true;
        }
        // A thread in uninterruptible sleep (D) stops before it runs any of its own code.
        !matches!(state, Some("R" | "S"))
            && read("children").split_whitespace().flat_map(str::parse).all(|c| is_still(c, group))
    })
}

/// Takes over the socket that this process was started with.
pub fn inherited_socket(number: RawFd) -> io::Result<UnixStream> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if number <= libc::STDERR_FILENO || TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other(format!("file descriptor {number} is in use")));
    }
    // SAFETY: `fcntl` proves the descriptor open. It was inherited, so nothing else owns it, and
    // `TAKEN` lets this happen once.
    unsafe {
        checked(libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(UnixStream::from_raw_fd(number))
    }
}
