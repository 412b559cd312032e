//! Users' own traces, as records.

use std::path::Path;

use fathomer_results::{
    Experiment, Machine, Method, Mode, Phase, Profile, Record, Row, Store, Task,
};
use fathomer_trace::Producer;

use crate::PlanError;

/// Whether a word of the command line is meant as a file rather than as a workload or a model.
pub fn is_meant(word: &str) -> bool {
    let is_file = word.contains(['/', '.'])
        || fathomer_zoo::select(&[word]).is_err() && Path::new(word).is_file();
    is_file && !crate::own::OwnModel::is_meant(word)
}

/// Nothing is saved unless every file can be read.
pub fn import(paths: &[&Path], store: &Store) -> Result<Vec<Record>, PlanError> {
    let name = |path: &Path| {
        let is_alone =
            paths.iter().all(|&other| other == path || other.file_name() != path.file_name());
        path.file_name()
            .filter(|_| is_alone)
            .unwrap_or(path.as_os_str())
            .to_string_lossy()
            .into_owned()
    };
    let records =
        paths.iter().map(|path| read(path, name(path))).collect::<Result<Vec<_>, _>>()?.concat();
    Store::create(store.folder())?;
    records.iter().try_for_each(|record| store.save(record).map(drop))?;
    Ok(records)
}

/// One of the host's time, and one of the device's if it has kernels.
fn read(path: &Path, workload: String) -> Result<Vec<Record>, PlanError> {
    let trace = fathomer_trace::read(path)?;
    let trains = trace.host.keys().any(|site| site.phase != Phase::Forward);
    let backend = match trace.producer {
        Producer::PyTorch => "torch",
        Producer::OnnxRuntime => "onnxruntime",
        Producer::Fathomer => "native",
    };
    let task =
        Task { workload, mode: if trains { Mode::Train } else { Mode::Infer }, ..Task::default() };
    let clocks = [(trace.host, trace.overhead_ms, false), (trace.device, Default::default(), true)];
    let records = clocks.into_iter().filter(|(sites, ..)| !sites.is_empty()).map(
        |(sites, overhead_ms, is_device_time)| {
            let rows = sites.into_iter().map(|(site, work)| Row { site, work }).collect();
            let mut record = Record {
                experiment: Experiment::Profile,
                command: ["fathomer", "profile", &path.to_string_lossy()].map(str::to_owned).into(),
                warnings: trace.warnings.clone(),
                profile: Some(Profile {
                    method: Method::Trace,
                    is_device_time,
                    steps: trace.steps,
                    rows,
                    overhead_ms,
                    ..Profile::default()
                }),
                // The machine that reads a trace is not the one that made it.
                ..Record::new(task.clone(), backend, Machine::default())
            };
            fathomer_analysis::summarise(&mut record);
            record
        },
    );
    Ok(records.collect())
}
