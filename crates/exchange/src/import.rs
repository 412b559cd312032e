//! Finds other suites' results among files and folders, and makes records of them.

use std::path::{Path, PathBuf};

use fathomer_results::{Clocks, Experiment, Machine, Mode, Origin, Record, Task};
use sha2::{Digest, Sha256};

use crate::{FileError, Prices, dawnbench, mlperf};

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 1_000_000;
const NEITHER: &str =
    "it is no DAWNBench entry or MLPerf log; give NAME.json, result_N.txt, or a folder of them";

#[derive(Default)]
pub struct Imported {
    /// Each once.
    pub records: Vec<Record>,
    pub problems: Vec<FileError>,
    /// Files of a folder that are neither kind.
    pub ignored: usize,
}

/// `prices` serve the entries that state no cost.
pub fn import(paths: &[PathBuf], prices: &Prices) -> Imported {
    let (mut imported, mut files) = (Imported::default(), Vec::new());
    paths.iter().for_each(|path| find(path, 0, &mut files, &mut imported.problems));
    let mut seen = std::collections::HashSet::new();
    for (path, is_named) in files {
        match read(&path, is_named) {
            Ok(Some(record)) if seen.insert(record.id.clone()) => {
                imported.records.push(finish(record, prices))
            }
            Ok(Some(_)) => {}
            Ok(None) if is_named || mlperf::is_named_as_a_run(&path) => {
                imported.problems.push(FileError::new(&path, None, NEITHER))
            }
            Ok(None) => imported.ignored += 1,
            Err(problem) => imported.problems.push(problem),
        }
    }
    imported.problems.dedup_by_key(|problem| problem.to_string());
    imported
}

fn find(
    path: &Path,
    depth: usize,
    files: &mut Vec<(PathBuf, bool)>,
    problems: &mut Vec<FileError>,
) {
    // Links to folders are not followed, so there are no cycles.
    if !path.is_dir() || depth > 0 && path.is_symlink() {
        return files.push((path.to_owned(), depth == 0));
    }
    let mut refuse = |cause: String| problems.push(FileError::new(path, None, cause));
    if depth > MAX_DEPTH || files.len() > MAX_FILES {
        return refuse(format!(
            "it is past the limit of {MAX_DEPTH} folders or {MAX_FILES} files; name a folder further in"
        ));
    }
    let entries = match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten(),
        Err(error) => return refuse(format!("it cannot be read ({error}); check its permissions")),
    };
    let is_litter = |name: &str| name.starts_with(['.', '~']) || name == "__MACOSX";
    let mut inner: Vec<_> = entries
        .filter(|it| !is_litter(&it.file_name().to_string_lossy()))
        .map(|it| it.path())
        .collect();
    inner.sort();
    inner.iter().for_each(|path| find(path, depth + 1, files, problems));
}

fn read(path: &Path, is_named: bool) -> Result<Option<Record>, FileError> {
    let json = path.with_extension("json");
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => dawnbench::read(path),
        Some("tsv") if json.is_file() => dawnbench::read(&json),
        Some("tsv") => dawnbench::read_curve(path).map(Some),
        _ if is_named || mlperf::is_named_as_a_run(path) => mlperf::read(path),
        // Folders hold many other logs, and what is wrong with those is no matter.
        Some("txt" | "log") => Ok(mlperf::read(path).ok().flatten()),
        _ => Ok(None),
    }
}

fn finish(mut record: Record, prices: &Prices) -> Record {
    record.price = record.price.take().or_else(|| prices.of(record.hardware(), 0, "", 0));
    let clock = match record.origin() {
        Some(Origin::Mlperf) => {
            "MLPerf's, as the log states it: from `run_start` to `run_stop`, evaluation included"
        }
        _ => {
            "DAWNBench's, as the entry states it: the hours of the first row at the target, which may leave out evaluation"
        }
    };
    record.clocks = record.training.as_ref().map(|_| Clocks {
        seconds_to_target: clock.to_owned(),
        mlperf_seconds_to_target: (record.origin() == Some(Origin::Mlperf))
            .then(|| clock.to_owned()),
    });
    fathomer_analysis::summarise(&mut record);
    record
}

/// With nothing of when or where it was imported, so that two imports give one record.
pub(crate) fn blank(workload: &str, mode: Mode) -> Record {
    Record {
        experiment: if mode == Mode::Train { Experiment::Train } else { Experiment::Infer },
        created: "1970-01-01T00:00:00.000Z".to_owned(),
        ..Record::new(
            Task { workload: workload.to_owned(), mode, ..Task::default() },
            "",
            Machine::default(),
        )
    }
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:.32x}", Sha256::digest(bytes))
}

/// Names a record by what it says. What is hashed must never change, or old imports would be added again.
pub(crate) fn with_id(mut record: Record) -> Record {
    let curve =
        record.training.iter().flat_map(|it| &it.evaluations).map(|it| (it.seconds, &it.scores));
    let served = record.inference.as_ref().map(|it| &it.scores);
    let latency = record.outside.as_ref().and_then(|it| it.stated_latency_ms);
    let content = (
        &record.task.workload,
        &record.name,
        &record.created,
        Vec::from_iter(curve),
        served,
        latency,
    );
    record.id = digest(&serde_json::to_vec(&content).expect("its maps have string keys"));
    record.training.iter_mut().for_each(|training| training.id.clone_from(&record.id));
    record
}
