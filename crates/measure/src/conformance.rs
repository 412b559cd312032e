//! `fathomer check`: whether a framework computes each layer, specimen or workload rightly. Nothing is timed.

mod layers;
mod reproducer;

use std::path::PathBuf;

use fathomer_backends::{Backends, Contender, Fault, Scratch, Worker};
use fathomer_model::{BATCH, Model};
use fathomer_results::{Check, Checked, Experiment, Machine, Mode, Record, Status, Task};
use fathomer_zoo::probes::{self, Kind};
use fathomer_zoo::specimens::{self, Specimen};

use crate::case::entry_name;
use crate::check::{Checker, REFERENCE};
use crate::data::Wanted;
use crate::lineup::{Lineup, status_of};
use crate::sweep::{check_ranges, contenders, or, tasks};
use crate::{Case, CaseError, Event, Options, PlanError, Progress, RunError, Sweep, source};

const LAYERS: &str = "layers";
const SPECIMENS: &str = "specimens";
/// Frameworks keep what they have compiled, so a worker is replaced after so many models.
const JOBS_A_WORKER: usize = 60;

pub struct Settings {
    /// If empty, both.
    pub modes: Vec<Mode>,
    /// Sets of sizes for each layer.
    pub trials: u64,
    /// Where the programs go that show a fault.
    pub out: PathBuf,
}

pub struct Plan {
    settings: Settings,
    options: Options,
    contenders: Vec<Contender>,
    reference: Contender,
    kinds: Vec<Kind>,
    specimens: Vec<Specimen>,
    /// Its records go to the scratch folder.
    models: Option<(Sweep, Scratch)>,
}

/// One contender, with a worker that goes from model to model.
struct Bench<'a> {
    plan: &'a Plan,
    contender: &'a Contender,
    spare: Option<Worker>,
    jobs: usize,
}

impl Plan {
    /// `options.what` may also name layers, `layers` and `specimens`; by default the last two.
    pub fn new(
        mut options: Options,
        settings: Settings,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let words = or(&options.what, [LAYERS, SPECIMENS].map(str::to_owned));
        let is_named = |name: &str| words.iter().any(|word| word == name);
        let kinds = Vec::from_iter(
            probes::kinds().filter(|kind| is_named(LAYERS) || is_named(&kind.name())),
        );
        let specimens = if is_named(SPECIMENS) { specimens::all()? } else { Vec::new() };
        let own = Vec::from_iter(
            probes::kinds().map(Kind::name).chain([LAYERS, SPECIMENS].map(str::to_owned)),
        );
        options.what = words.iter().filter(|word| !own.contains(word)).cloned().collect();
        let unknown = options.what.iter().find(|word| {
            !crate::own::OwnModel::is_meant(word) && fathomer_zoo::select(&[word]).is_err()
        });
        if let Some((word, remedy)) = unknown.and_then(|word| {
            let workloads = fathomer_zoo::WORKLOADS.iter().map(|workload| workload.name);
            let known =
                own.iter().map(String::as_str).chain(workloads).chain(fathomer_zoo::suites());
            Some((word, fathomer_typed::did_you_mean(word, known)?))
        }) {
            return Err(PlanError::Unusable(format!(
                "there is no layer or workload `{word}`; {remedy}"
            )));
        }
        check_ranges(&options, 1)?;
        let lists = [
            options.threads.len(),
            options.precisions.len(),
            options.devices.len(),
            options.seeds.len(),
            options.batches.len(),
            options.choices.len(),
        ];
        if lists.iter().any(|&count| count > 1) {
            return Err(PlanError::Unusable(
                "this command takes one value of each option but --on and --mode".to_owned(),
            ));
        }
        let mut models = None;
        if !options.what.is_empty() {
            let scratch = Scratch::new().map_err(|error| PlanError::Unusable(error.to_string()))?;
            let own = Options { results: scratch.path().to_owned(), ..options.clone() };
            models = Some((
                Sweep::new(own, Wanted::by(Experiment::Run), &settings.modes, backends, progress)?,
                scratch,
            ));
        }
        let contenders = models.as_ref().map_or_else(
            || contenders(&options, backends),
            |(sweep, _)| Ok(sweep.contenders.clone()),
        )?;
        Ok(Self {
            reference: backends.resolve(REFERENCE)?,
            settings,
            options,
            contenders,
            kinds,
            specimens,
            models,
        })
    }

    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Checked>, RunError> {
        let mut all = Vec::new();
        for contender in &self.contenders {
            let mut bench = Bench {
                plan: self,
                contender: &contender.for_other_models(),
                spare: None,
                jobs: 0,
            };
            all.extend(bench.layers(progress)?);
            all.extend(bench.specimens(progress)?);
        }
        if let Some((sweep, _)) = &self.models {
            sweep.create_store()?;
            let records = sweep.each(progress, |_, benchmark, task, progress| {
                let case = benchmark.case(task, self.options.timeout)?;
                let mut lineup = Lineup::new(sweep, benchmark, &case, Vec::new());
                lineup.check_all(progress).map(|()| lineup.records)
            })?;
            all.extend(records.into_iter().map(of_record));
        }
        Ok(all)
    }

    /// Those that are wanted, of those that the model has.
    fn tasks(&self, model: &Model) -> Vec<Task> {
        let mut modes = or(&self.settings.modes, [Mode::Train, Mode::Infer]);
        modes.retain(|&mode| model.entry(entry_name(mode)).is_ok());
        let options = Options { batches: Vec::new(), ..self.options.clone() };
        tasks(
            &Task { workload: model.name.clone(), ..Task::default() },
            1,
            &modes,
            &options,
            &Machine::detect(),
        )
    }
}

fn of_record(record: Record) -> Checked {
    let blank = Checked {
        kind: "model".to_owned(),
        what: record.task.workload,
        mode: record.task.mode,
        backend: record.backend,
        trials: 1,
        ..Checked::default()
    };
    match record.check {
        Some(check) if matches!(record.status, Status::Ok | Status::Mismatch) => {
            judged(blank, Ok(check))
        }
        None if record.status == Status::Ok => Checked {
            status: Status::Unsupported,
            reason: Some(record.warnings.join("; ")),
            ..blank
        },
        _ => Checked {
            status: record.status,
            reason: record.reason,
            log_tail: record.log_tail,
            ..blank
        },
    }
}

fn judged(blank: Checked, outcome: Result<Check, Fault>) -> Checked {
    match outcome {
        Ok(check) => Checked {
            status: if check.mismatch.is_some() { Status::Mismatch } else { Status::Ok },
            error: check.output_error(),
            unchecked: check.unchecked.len(),
            reason: check.mismatch.map(|mismatch| mismatch.detail),
            ..blank
        },
        Err(fault) => Checked {
            status: status_of(&fault),
            reason: Some(fault.message),
            log_tail: Some(fault.log_tail).filter(|tail| !tail.is_empty()),
            ..blank
        },
    }
}

impl Bench<'_> {
    fn blank(&self, kind: &str, task: &Task) -> Checked {
        let (kind, backend) = (kind.to_owned(), self.contender.typed().to_owned());
        Checked {
            kind,
            what: task.workload.clone(),
            mode: task.mode,
            backend,
            trials: 1,
            ..Checked::default()
        }
    }

    fn spare(&mut self) -> &mut Option<Worker> {
        self.jobs += 1;
        if self.jobs.is_multiple_of(JOBS_A_WORKER) || !self.contender.takes_many_jobs() {
            self.spare = None;
        }
        &mut self.spare
    }

    /// Asking it to train would end its worker each time.
    fn only_infers(&self, task: &Task) -> Option<Fault> {
        let is_runtime = self
            .spare
            .as_ref()
            .is_some_and(|worker| worker.hello().source.as_deref() == Some("onnx"));
        (is_runtime && task.mode == Mode::Train).then(|| crate::case::unsupported("it only infers"))
    }

    fn specimens(&mut self, progress: &mut dyn Progress) -> Result<Vec<Checked>, RunError> {
        let (plan, contender, mut all) = (self.plan, self.contender, Vec::new());
        source::build_ahead(contender, plan.specimens.iter().map(|specimen| &specimen.model));
        for (done, specimen) in plan.specimens.iter().enumerate() {
            progress.event(Event::Trying {
                backend: contender.typed(),
                what: SPECIMENS,
                done,
                of: plan.specimens.len(),
            });
            for task in plan.tasks(&specimen.model) {
                let mut dims = specimen.dims.clone();
                let task = Task { batch: dims.remove(BATCH).unwrap_or(1), dims, ..task };
                let batches = (0..3)
                    .map(|step| specimen.batch(task.seed.wrapping_add(step)))
                    .collect::<Result<_, _>>()
                    .map_err(CaseError::from)?;
                let mut case = Case::new(
                    task.clone(),
                    specimen.model.clone(),
                    specimen.model.initial_weights(task.seed),
                    batches,
                )?;
                case.timeout = plan.options.timeout;
                let outcome = self.only_infers(&task).map_or_else(
                    || Checker::new(&case, &plan.reference)?.check_in(contender, self.spare()),
                    Err,
                );
                all.push(judged(self.blank("specimen", &task), outcome));
            }
        }
        Ok(all)
    }
}
