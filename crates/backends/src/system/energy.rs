//! The machine's energy meters: RAPL for processors and memory, and NVML for NVIDIA's GPUs.

use std::fs;
use std::path::{Path, PathBuf};

use nvml_wrapper::Nvml;

/// They count all that the machine does, not one process.
pub struct Meters {
    zones: Vec<Zone>,
    gpus: Option<Gpus>,
}

struct Zone {
    name: String,
    counter: PathBuf,
    /// In microjoules, as is `last`.
    wraps_at: u64,
    last: u64,
}

struct Gpus {
    library: Nvml,
    last_millijoules: u64,
}

fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

impl Meters {
    /// `None` unless the device's own meter can be read.
    pub fn open(device: &str) -> Option<Self> {
        let zones = zones(Path::new("/sys/class/powercap"));
        if device == "cpu" {
            return (!zones.is_empty()).then_some(Self { zones, gpus: None });
        }
        let library = Nvml::init().ok().filter(|_| device == "cuda")?;
        Some(Self { zones, gpus: Some(Gpus { last_millijoules: millijoules(&library)?, library }) })
    }

    pub fn names(&self) -> Vec<String> {
        let zones = self.zones.iter().map(|zone| zone.name.clone());
        zones.chain(self.gpus.as_ref().map(|_| "gpus".to_owned())).collect()
    }

    /// Joules since the last reading. RAPL's counters can wrap within minutes, so read often.
    pub fn lap(&mut self) -> Option<f64> {
        let mut joules = 0.0;
        for zone in &mut self.zones {
            let now = number(&zone.counter)?;
            let before = std::mem::replace(&mut zone.last, now);
            let wrapped = || zone.wraps_at.saturating_sub(before) + now;
            joules += now.checked_sub(before).unwrap_or_else(wrapped) as f64 / 1e6;
        }
        if let Some(gpus) = &mut self.gpus {
            let now = millijoules(&gpus.library)?;
            joules +=
                now.checked_sub(std::mem::replace(&mut gpus.last_millijoules, now))? as f64 / 1e3;
        }
        Some(joules)
    }
}

fn millijoules(library: &Nvml) -> Option<u64> {
    let of = |index| library.device_by_index(index).ok()?.total_energy_consumption().ok();
    (0..library.device_count().ok()?).map(of).sum()
}

/// Packages and their memory. The other zones are parts of a package, or hold it, or repeat it.
fn zones(powercap: &Path) -> Vec<Zone> {
    let zone = |entry: fs::DirEntry| {
        let folder = Some(entry.path())
            .filter(|_| entry.file_name().to_string_lossy().starts_with("intel-rapl:"))?;
        let name = fs::read_to_string(folder.join("name")).ok()?.trim().to_owned();
        let (counter, is_counted) =
            (folder.join("energy_uj"), name.starts_with("package") || name == "dram");
        let (wraps_at, last) = (number(&folder.join("max_energy_range_uj"))?, number(&counter)?);
        is_counted.then_some(Zone { name, counter, wraps_at, last })
    };
    let mut zones: Vec<_> =
        fs::read_dir(powercap).into_iter().flatten().flatten().filter_map(zone).collect();
    zones.sort_by(|a, b| a.counter.cmp(&b.counter));
    zones
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_joule_counts_once_across_a_wrap() {
        let root = tempfile::tempdir().unwrap();
        let set = |microjoules: &str| {
            for (folder, name) in [
                ("intel-rapl:0", "package-0"),
                ("intel-rapl:0:0", "core"),
                ("intel-rapl:0:1", "dram"),
                ("intel-rapl:1", "psys"),
                ("intel-rapl-mmio:0", "package-0"),
            ] {
                let folder = root.path().join(folder);
                fs::create_dir_all(&folder).unwrap();
                for (file, text) in [
                    ("name", name),
                    ("max_energy_range_uj", "10000000"),
                    ("energy_uj", microjoules),
                ] {
                    fs::write(folder.join(file), format!("{text}\n")).unwrap();
                }
            }
        };
        set("7000000");
        let mut meters = Meters { zones: zones(root.path()), gpus: None };
        assert_eq!(meters.names(), ["package-0", "dram"]);
        let laps = ["9000000", "500000", "broken"].map(|reading| {
            set(reading);
            meters.lap()
        });
        assert_eq!(laps, [Some(4.0), Some(3.0), None]);
    }
}
