//! What ranks need of the system's network.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::net::IpAddr;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::{fs, io, mem};

use super::group::checked;

/// Gives a command a network of its own, with only a loopback, where the system allows that.
/// Launchers listen on every address that they have, and cannot be told otherwise.
pub fn isolate(command: &mut Command) {
    // SAFETY: these calls have no arguments and cannot fail.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let maps = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("{user} {user} 1")),
        (c"/proc/self/gid_map", format!("{group} {group} 1")),
    ];
    // SAFETY: between fork and exec the closure only makes system calls, on values that it owns.
    unsafe {
        command.pre_exec(move || {
            if libc::unshare(libc::CLONE_NEWNET) != 0 {
                checked(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET))?;
                maps.iter().try_for_each(|(path, text)| write(path, text))?;
            }
            let mut request: libc::ifreq = mem::zeroed();
            (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
            checked(libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &request))
        });
    }
}

pub fn can_isolate() -> bool {
    let mut trial = Command::new("/bin/sh");
    isolate(trial.args(["-c", ":"]));
    trial.status().is_ok_and(|status| status.success())
}

/// Allocates nothing.
fn write(path: &CStr, text: &str) -> io::Result<()> {
    // SAFETY: both pointers are valid for the calls, and the file closes at exec.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
        checked(libc::write(file, text.as_ptr().cast(), text.len()) as libc::c_int)
    }
}

pub fn interface_of(address: IpAddr) -> Option<String> {
    let mut all = if_addrs::get_if_addrs().ok()?.into_iter();
    all.find(|interface| interface.ip() == address).map(|interface| interface.name)
}

fn kernel(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim().to_owned()
}

pub fn host_name() -> String {
    kernel("hostname")
}

/// Hosts that share their CPUs, as containers do, have the same.
pub fn machine_id() -> String {
    kernel("random/boot_id")
}

/// Open MPI's daemon would wait a quarter of an hour for a link that has been cut.
pub fn end_mpi_daemon() {
    let name = fs::read_to_string(format!("/proc/{}/comm", parent_id())).unwrap_or_default();
    if matches!(name.trim(), "orted" | "prted") {
        // SAFETY: no pointers. It is this job's own daemon, which started this process.
        unsafe { libc::kill(parent_id() as libc::pid_t, libc::SIGTERM) };
    }
}

pub fn has_rdma() -> bool {
    fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some())
}

/// Bytes so far, both ways: through this process's TCP sockets, and through the machine's RDMA ports.
#[cfg(feature = "mpi")]
pub fn traffic() -> [u64; 2] {
    /// `tcpi_bytes_acked` and `tcpi_bytes_received`, as words of `struct tcp_info`.
    const BYTES: std::ops::Range<usize> = 15..17;
    let within = |folder: std::path::PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let files =
        within("/proc/self/fd".into()).filter_map(|it| it.file_name().to_str()?.parse().ok());
    let of_socket = |file: libc::c_int| {
        let mut info = [0_u64; BYTES.end];
        let mut len = size_of_val(&info) as libc::socklen_t;
        // SAFETY: it writes at most `len` bytes, and none if the file is no TCP socket.
        unsafe {
            libc::getsockopt(
                file,
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                info.as_mut_ptr().cast(),
                &mut len,
            )
        };
        info[BYTES].iter().sum::<u64>()
    };
    let ports =
        within("/sys/class/infiniband".into()).flat_map(|it| within(it.path().join("ports")));
    let counters = ports.flat_map(|port| {
        ["port_xmit_data", "port_rcv_data"].map(|name| port.path().join("counters").join(name))
    });
    // The ports count words of four bytes.
    let words =
        counters.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok());
    [files.map(of_socket).sum(), 4 * words.sum::<u64>()]
}
