//! Files of the tuner's choices: this machine's cache, or a plan that the user pins.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use fathomer_engine::{Compiled, Engine, EngineError, Request, Tactics};
use fathomer_system::{replace_file, system};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Outcome;

const FORMAT: u32 = 1;
/// Some 50,000 problems.
const MOST_BYTES: u64 = 16 << 20;
/// Room for the choices of a large model.
const FIRST_BYTES: u64 = 64 << 10;
const AGAIN: &str = "name another file, or delete it to tune again";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    tactics: T,
}

pub struct PlanFile {
    path: PathBuf,
    is_pinned: bool,
}

/// A short name for some text.
pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

fn parse(bytes: &[u8]) -> Result<Tactics, String> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if text.trim_ascii().is_empty() {
        return Ok(Tactics::new());
    } else if text.contains(&0) {
        return Err("it is not UTF-8 text; save it as UTF-8".to_owned());
    }
    let damaged = |cause: serde_json::Error| format!("it is not a plan ({cause}); {AGAIN}");
    match serde_json::from_slice::<Stored<serde_json::Value>>(text).map_err(damaged)? {
        Stored { format: FORMAT, tactics } => serde_json::from_value(tactics).map_err(damaged),
        Stored { format, .. } => Err(format!("it is in format {format}; upgrade Fathomer")),
    }
}

impl PlanFile {
    pub fn pinned(path: PathBuf) -> Self {
        Self { path: path.canonicalize().unwrap_or(path), is_pinned: true }
    }

    /// `None` if the cache cannot be written.
    pub fn cached(cache: &Path) -> Option<Self> {
        let build = (env!("CARGO_PKG_VERSION"), cfg!(debug_assertions));
        let (folder, name) =
            (cache.join("tuning"), digest(&format!("{build:?}{}", system().processor().design)));
        let path = folder.join(name + ".json");
        // A full disk still takes an empty file, so this writes. It asks for less once there is a
        // cache, or else the first worker of a task might tune and the next find no room to.
        let room = if path.exists() { 1 } else { FIRST_BYTES };
        std::fs::create_dir_all(&folder).ok()?;
        io::copy(&mut io::repeat(0).take(room), &mut tempfile::tempfile_in(&folder).ok()?).ok()?;
        Some(Self { path, is_pinned: false })
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn read(&self) -> Result<Tactics, String> {
        let mut bytes = Vec::new();
        let read = match std::fs::metadata(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Tactics::new()),
            Ok(about) if !about.is_file() => {
                Err("it is not a file; name one, such as plan.json".to_owned())
            }
            Ok(about) if about.len() > MOST_BYTES => Err(format!("it is over 16 MiB; {AGAIN}")),
            _ => match File::open(&self.path).and_then(|mut file| file.read_to_end(&mut bytes)) {
                Ok(_) => parse(&bytes),
                Err(cause) => Err(format!("{cause}; {AGAIN}")),
            },
        };
        // A damaged cache costs only the time to tune again.
        read.or_else(|why| if self.is_pinned { Err(why) } else { Ok(Tactics::new()) })
    }

    /// Adds to the file, which keeps any choice that another worker has made meanwhile.
    fn add(&self, mut tactics: Tactics) -> Outcome<Tactics> {
        // A file system that cannot lock only risks a lost choice, which the record's digest shows.
        let _lock = File::open(self.folder()).and_then(|folder| folder.lock().map(|()| folder));
        tactics.extend(self.read()?);
        if self.path.metadata().is_ok_and(|it| it.permissions().readonly()) {
            return Err("it is read-only, and lacks choices that this task needs".into());
        }
        let json = serde_json::to_vec_pretty(&Stored { format: FORMAT, tactics: &tactics })?;
        replace_file(&self.path, |mut file| file.write_all(&json))?;
        Ok(tactics)
    }

    /// Compiles by the file's choices, after adding those that had to be tuned.
    pub fn compile(&self, engine: &mut Engine, request: &Request) -> Outcome<Compiled> {
        let path = self.path.display();
        engine.tactics =
            self.read().map_err(|why| format!("cannot read the plan {path}: {why}"))?;
        let unwritable =
            |why| format!("cannot write the plan {path}: {why}; name another with `plan`");
        // Under a budget, new choices can lead to a plan with other problems.
        loop {
            match engine.tune(request) {
                Ok(false) => return Ok(engine.compile(request)?),
                Ok(true) => {
                    engine.tactics =
                        self.add(std::mem::take(&mut engine.tactics)).map_err(unwritable)?;
                }
                Err(error @ EngineError::WrongMethod(_)) if self.is_pinned => {
                    return Err(format!("cannot follow the plan {path}: {error}").into());
                }
                Err(EngineError::WrongMethod(_)) => {
                    std::fs::write(&self.path, "").map_err(|why| unwritable(why.into()))?;
                    engine.tactics.clear();
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = include_str!("../../tests/plan-1.json");

    #[test]
    fn a_plan_of_format_1_opens_as_editors_save_it() {
        let tactics = parse(FORMAT_1.as_bytes()).unwrap();
        assert!(tactics.len() >= 3);
        let saved = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
        assert_eq!(parse(saved.as_bytes()).unwrap(), tactics);
    }

    #[test]
    fn only_a_cache_may_be_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = PlanFile::cached(folder.path()).unwrap();
        for (text, expected) in
            [(&FORMAT_1[..90], "delete it"), (r#"{"format": 2, "tactics": 0}"#, "upgrade")]
        {
            std::fs::write(&cache.path, text).unwrap();
            assert_eq!(cache.read(), Ok(Tactics::new()));
            assert!(PlanFile::pinned(cache.path.clone()).read().unwrap_err().contains(expected));
        }
    }

    #[test]
    fn the_first_choice_stays() {
        let folder = tempfile::tempdir().unwrap();
        let (file, first) = (
            PlanFile::pinned(folder.path().join("plan.json")),
            parse(FORMAT_1.as_bytes()).unwrap(),
        );
        let mut second = first.clone();
        second.values_mut().for_each(|tactic| tactic.tile += 1);
        file.add(first.clone()).unwrap();
        assert_eq!(file.add(second).unwrap(), first);
    }
}
