//! Has each loader convert the data, and holds it to the data before it is timed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use fathomer_backends::protocol::{LoaderJob, Show};
use fathomer_backends::{Fault, FaultKind, Worker};
use fathomer_results::{Check, Conversion, Mismatch, Stages, Status, TensorCheck};
use fathomer_tensor::Tensors;

use super::crew::Crew;
use super::order::{self, Given, LATER_SAMPLES};
use super::pixels::{self, COMPARED, RAMPS};
use super::{Entrant, Plan, stock};
use crate::error::Halt;
use crate::lineup::blame;
use crate::{CaseError, Event, Progress, RunError};

/// Each piece has a deadline of its own, so that a stall is noticed soon.
const SHOWN_AT_ONCE: usize = 2048;
const STAGED_SAMPLES: usize = 128;

#[derive(Clone)]
pub(super) struct Finding {
    pub check: TensorCheck,
    /// What to say if it fails.
    detail: String,
}

impl Finding {
    pub fn new(kind: &str, name: &str, error: f64, tolerance: f64, detail: String) -> Self {
        Self {
            check: TensorCheck { kind: kind.into(), name: name.into(), error, tolerance },
            detail,
        }
    }
}

/// What is found once for each copy of the data.
#[derive(Clone)]
struct Prepared {
    conversion: Conversion,
    stages: Option<Stages>,
    findings: Vec<Finding>,
}

pub(super) struct Checker<'a> {
    plan: &'a Plan,
    /// By the copy's folder.
    prepared: HashMap<PathBuf, Result<Prepared, Fault>>,
}

impl<'a> Checker<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, prepared: HashMap::new() }
    }

    pub fn check(
        &mut self,
        entrants: &mut [Entrant<'_>],
        progress: &mut dyn Progress,
    ) -> Result<(), RunError> {
        let loaders = self.plan.loaders.len();
        for position in 0..loaders {
            // One serves all of a loader's checks, as starting takes seconds.
            let mut crew = None;
            for entrant in entrants.iter_mut().skip(position).step_by(loaders) {
                progress.event(Event::Checking { backend: entrant.loader.typed() });
                match self.check_one(entrant, &mut crew) {
                    Ok(()) => {}
                    Err(Halt::Sweep(error)) => return Err(error),
                    Err(Halt::Contender(fault)) => {
                        blame(&mut entrant.record, fault);
                        crew = None;
                    }
                }
            }
        }
        Ok(())
    }

    fn check_one(
        &mut self,
        entrant: &mut Entrant<'_>,
        crew: &mut Option<Crew>,
    ) -> Result<(), Halt> {
        let known = self.prepared.get(&entrant.job.folder).cloned().transpose()?;
        let crew = match crew {
            Some(crew) => crew,
            None => {
                crew.insert(Crew::start(entrant.loader, entrant.job.ranks, self.plan.limits())?)
            }
        };
        entrant.record.versions = crew.workers[0].hello().versions.clone();
        let Prepared { conversion, stages, mut findings } = match known {
            Some(prepared) => prepared,
            None => {
                let outcome = match self.prepare(&mut crew.workers[0], &entrant.job) {
                    Ok(prepared) => Ok(prepared),
                    Err(Halt::Contender(fault)) => Err(fault),
                    Err(halt) => return Err(halt),
                };
                self.prepared.insert(entrant.job.folder.clone(), outcome.clone());
                outcome?
            }
        };
        (entrant.loading().conversion, entrant.loading().stages) = (Some(conversion), stages);

        entrant.record.settings = crew.open(&entrant.job)?.swap_remove(0).settings;
        let Plan { stock, scratch, .. } = self.plan;
        let (expected, scratch) = (stock.expected(entrant.job.classes.as_deref()), scratch.path());
        let given = crew.each(|rank, worker| {
            let out = scratch.join(format!("shown-{rank}"));
            // Twice the epoch is enough to show a fault, and ends a loader that never does.
            let mut given = Given::default();
            while given.ids.len() < 2 * expected.len() {
                let piece = Shown::of(worker, SHOWN_AT_ONCE, None, &out)?;
                given.ids.extend(piece.ids);
                given.labels.extend(piece.labels);
                if piece.has_ended {
                    break;
                }
            }
            let later = Shown::of(worker, LATER_SAMPLES, None, &out)?.ids;
            Ok(Given { later, ..given })
        })?;
        let shuffle = order::judge_shuffle(&given, &expected, entrant.job.workers);
        findings.splice(
            ..0,
            order::judge(&given, &expected, &stock.packed.labels).into_iter().chain(shuffle),
        );

        let record = &mut entrant.record;
        if let extra @ 1.. =
            given.iter().map(|it| it.ids.len()).sum::<usize>().saturating_sub(expected.len())
            && extra < given.len()
        {
            record.warnings.push(format!(
                "it repeats {extra} of an epoch's samples, to give all ranks the same number"
            ));
        }
        let mismatch = findings.iter().find(|finding| !finding.check.passed()).map(|it| Mismatch {
            tensor: it.check.name.clone(),
            place: it.check.kind.clone(),
            detail: it.detail.clone(),
        });
        if let Some(Mismatch { detail, .. }) = &mismatch {
            (record.status, record.reason) = (Status::Mismatch, Some(detail.clone()));
        }
        record.check = Some(Check {
            reference: "the data".to_owned(),
            self_checked: entrant.loader.name() == "native",
            tensors: findings.into_iter().map(|finding| finding.check).collect(),
            unchecked: Vec::new(),
            mismatch,
        });
        Ok(())
    }

    fn prepare(&self, worker: &mut Worker, job: &LoaderJob) -> Result<Prepared, Halt> {
        let job = &LoaderJob {
            classes: None,
            batch: 16,
            workers: self.plan.limits().threads.min(2),
            rank: 0,
            ranks: 1,
            ..job.clone()
        };
        let (scratch, stock) = (self.plan.scratch.path(), &self.plan.stock);
        let conversion = self.convert(worker, job)?;
        let out = &scratch.join("shown");

        worker.open(LoaderJob { transform: job.transform.steady(), ..job.clone() })?;
        let Shown { ids, images, .. } = Shown::of(worker, COMPARED, Some(job.transform.side), out)?;
        let mut compared = Vec::new();
        // An id that is not the data's is the epoch's finding.
        for (&id, image) in ids.iter().zip(images.chunks(images.len() / ids.len())) {
            if (0..job.samples as i64).contains(&id) {
                let expected = &stock.reference.test_batch(1, id as usize)?.tensors["images"];
                compared.push(pixels::compare(
                    id,
                    [image, expected.as_f32().unwrap_or_default()],
                    job,
                ));
            }
        }
        let excess = |it: &&Finding| (it.check.error / it.check.tolerance).abs();
        let worst = |kind: usize| {
            compared.iter().map(|it| &it[kind]).max_by(|a, b| excess(a).total_cmp(&excess(b)))
        };
        let mut findings = Vec::from_iter([0, 1].into_iter().filter_map(worst).cloned());

        let folder = tempfile::tempdir_in(scratch).map_err(CaseError::files)?;
        let local = LoaderJob {
            folder: stock::folder(folder.path(), "copy")?,
            remote: None,
            ..job.clone()
        };
        let ramps = pixels::ramps(&local, &stock::folder(folder.path(), "source")?)?;
        worker.convert(ramps.clone())?;
        worker.open(ramps.clone())?;
        let images = Shown::of(worker, RAMPS, Some(ramps.transform.side), out)?.images;
        findings.extend(pixels::judge_crops(&images, &ramps.transform));

        worker.open(LoaderJob { workers: 1, batch: 1, ..job.clone() })?;
        let stages =
            worker.stages(STAGED_SAMPLES.min(job.samples))?.map(|[read, decoded, all]| Stages {
                read_ms: 1e3 * read,
                decode_ms: 1e3 * decoded,
                transform_ms: 1e3 * (all - decoded).max(0.0),
            });
        Ok(Prepared { conversion, stages, findings })
    }

    fn convert(&self, worker: &mut Worker, job: &LoaderJob) -> Result<Conversion, Halt> {
        std::fs::create_dir_all(&job.folder).map_err(CaseError::files)?;
        let clock = Instant::now();
        worker.convert(job.clone())?;
        let (seconds, files) = (clock.elapsed().as_secs_f64(), files_in(&job.folder));
        // The system would otherwise write them out while something is timed.
        files.iter().for_each(|file| {
            _ = std::fs::File::open(file).and_then(|file| {
                if file.metadata()?.len() > 1 << 20 { file.sync_data() } else { Ok(()) }
            })
        });
        if let Some(outpost) = self.plan.outpost.as_ref().filter(|_| job.remote.is_some()) {
            outpost.upload(self.plan.scratch.path(), &files).map_err(Fault::failed)?;
        }
        let bytes = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        Ok(Conversion { seconds, bytes, files: files.len() as u64 })
    }
}

struct Shown {
    ids: Vec<i64>,
    labels: Vec<i64>,
    images: Vec<f32>,
    has_ended: bool,
}

impl Shown {
    /// With the images, if their side is given.
    fn of(
        worker: &mut Worker,
        samples: usize,
        side: Option<usize>,
        out: &Path,
    ) -> Result<Self, Fault> {
        worker.show(Show { samples, pixels: side.is_some(), out: out.to_owned() })?;
        let shown = fathomer_tensor::load(out).ok().and_then(|tensors| Self::read(&tensors, side));
        _ = std::fs::remove_file(out);
        shown.ok_or_else(|| {
            worker.fault(
                FaultKind::Failed,
                "it did not show ids, labels and images of one batch size".into(),
            )
        })
    }

    fn read(tensors: &Tensors, side: Option<usize>) -> Option<Self> {
        let (ids, labels) =
            (tensors.get("ids")?.as_i64()?.to_vec(), tensors.get("labels")?.as_i64()?.to_vec());
        let images = match side {
            Some(side) => tensors
                .get("images")
                .filter(|it| it.shape() == [ids.len(), 3, side, side])?
                .as_f32()?,
            None => &[],
        };
        let has_ended = tensors.get("ended")?.to_f64() == [1.0];
        let is_sound =
            ids.len() == labels.len() && (!ids.is_empty() || has_ended && side.is_none());
        is_sound.then(|| Self { ids, labels, images: images.to_vec(), has_ended })
    }
}

/// At any depth.
pub(super) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_in(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(files).collect()
}
