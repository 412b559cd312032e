//! What can be read of a running worker from outside it.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use perf_event::events::{Event, Hardware};
use perf_event::{Builder, Counter};

use super::resources::field;

const EVENTS: [(&str, Hardware); 6] = [
    ("instructions", Hardware::INSTRUCTIONS),
    ("cycles", Hardware::CPU_CYCLES),
    ("cache_references", Hardware::CACHE_REFERENCES),
    ("cache_misses", Hardware::CACHE_MISSES),
    ("branches", Hardware::BRANCH_INSTRUCTIONS),
    ("branch_misses", Hardware::BRANCH_MISSES),
];

#[derive(Clone, Copy, Debug)]
pub struct Probe(pub(super) u32);

/// Each event that could be counted on all threads.
pub struct Counters(Vec<(&'static str, Vec<Counter>)>);

impl Probe {
    /// Of all its threads.
    pub fn cpu_seconds(self) -> Option<f64> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both are valid places to write.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.0 as libc::pid_t, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        is_read.then_some(time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9)
    }

    /// Resident.
    pub fn memory_bytes(self) -> Option<u64> {
        Some(1024 * field(Path::new(&format!("/proc/{}/status", self.0)), "VmRSS:")?)
    }

    /// Starts the processor's counters, in user space, on the threads that it has now.
    pub fn count(self) -> Counters {
        self.count_events(EVENTS.map(|(name, event)| (name, event.into())))
    }

    fn count_events(self, events: impl IntoIterator<Item = (&'static str, Event)>) -> Counters {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.0)).into_iter().flatten().flatten();
        let threads: Vec<i32> =
            tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect();
        let start = |event: &Event, &thread: &i32| {
            let mut counter =
                Builder::new().observe_pid(thread).kind(event.clone()).build().ok()?;
            counter.enable().ok().map(|()| counter)
        };
        let on_all = |(name, event)| {
            Some((name, threads.iter().map(|thread| start(&event, thread)).collect::<Option<_>>()?))
        };
        Counters(events.into_iter().filter_map(on_all).collect())
    }
}

impl Counters {
    /// A counter that had to take turns with others is scaled up to the whole time.
    pub fn read(self) -> BTreeMap<String, f64> {
        let scaled = |mut counter: Counter| {
            let read = counter.read_count_and_time().ok()?;
            let was_starved = read.time_running == 0 && read.time_enabled > 0;
            (!was_starved).then(|| {
                read.count as f64 * read.time_enabled as f64 / read.time_running.max(1) as f64
            })
        };
        let total = |(name, counters): (&str, Vec<Counter>)| {
            let total: f64 = counters.into_iter().map(scaled).sum::<Option<_>>()?;
            // Some virtual machines offer counters that never move.
            (total > 0.0).then(|| (name.to_owned(), total))
        };
        self.0.into_iter().filter_map(total).collect()
    }
}

/// The processor's hottest sensor.
pub fn celsius() -> Option<f64> {
    hottest(Path::new("/sys/class"))
}

fn hottest(classes: &Path) -> Option<f64> {
    const PROCESSORS: [&str; 5] = ["coretemp", "k10temp", "zenpower", "x86_pkg_temp", "cpu"];
    let places = [("hwmon", "name", "temp1_input"), ("thermal", "type", "temp")];
    let readings = places.into_iter().flat_map(|(class, name, reading)| {
        fs::read_dir(classes.join(class)).into_iter().flatten().flatten().filter_map(
            move |sensor| {
                let read = |file| fs::read_to_string(sensor.path().join(file)).ok();
                read(name).filter(|name| PROCESSORS.iter().any(|known| name.starts_with(known)))?;
                Some(read(reading)?.trim().parse::<f64>().ok()? / 1e3)
            },
        )
    });
    readings.reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_processors_sensors_count() {
        let classes = tempfile::tempdir().unwrap();
        assert_eq!(hottest(classes.path()), None);
        for (sensor, name, reading) in [("a", "nvme", "90000"), ("b", "k10temp\n", "61500\n")] {
            let folder = classes.path().join("hwmon").join(sensor);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("name"), name).unwrap();
            fs::write(folder.join("temp1_input"), reading).unwrap();
        }
        assert_eq!(hottest(classes.path()), Some(61.5));
    }

    #[test]
    fn a_process_is_seen_from_outside_as_from_within() {
        let (before, seen) =
            (crate::system::cpu_seconds(), Probe(std::process::id()).cpu_seconds().unwrap());
        assert!([before, seen, crate::system::cpu_seconds()].is_sorted());
        assert!(Probe(std::process::id()).memory_bytes().unwrap() > 1 << 20);
    }
}
