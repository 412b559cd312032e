//! The one seam to the operating system.
//!
//! [`System`] lists all that differs between systems. `linux` has everything that is special to
//! Linux, and `portable` stands in for it on any other Unix. The other modules need only POSIX.
//!
//! Internal to Fathomer: this API may change in any release.

#[cfg(not(unix))]
compile_error!("Fathomer needs a Unix system. On Windows, install it inside WSL.");

mod draft;
mod gpu;
mod group;
mod host;
#[cfg(target_os = "linux")]
mod linux;
mod portable;
mod posix;
mod reaper;
mod seam;

pub use draft::{Draft, move_over, replace_file};
pub use gpu::Gpu;
pub use group::{CHANNEL_FD, Group};
pub use host::{Host, interpreter_in, user_cache};
pub use posix::{cpu_seconds, inherited_socket};
pub use reaper::Reaper;
pub use seam::{Counters, Description, EnergyMeter, Processor, System, TreeUsage};

/// Set to `portable`, it makes Linux use the fallback, which is how that is tested.
pub const SYSTEM_VARIABLE: &str = "FATHOMER_SYSTEM";

pub fn system() -> &'static dyn System {
    static CHOSEN: std::sync::LazyLock<Box<dyn System>> = std::sync::LazyLock::new(|| {
        #[cfg(target_os = "linux")]
        if std::env::var_os(SYSTEM_VARIABLE).is_none_or(|name| name != "portable") {
            return Box::new(linux::Linux);
        }
        Box::new(portable::Portable::new())
    });
    &**CHOSEN
}
