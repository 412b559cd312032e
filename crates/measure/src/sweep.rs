//! What every experiment starts from: the contenders, and the tasks that the options multiply to.

mod tasks;

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fathomer_backends::{Backends, Contender};
use fathomer_data::DataError;
use fathomer_exchange::Prices;
use fathomer_games::GameError;
use fathomer_results::{Ceilings, Experiment, Machine, Mode, Price, Record, Status, Store, Task};
use fathomer_zoo::{Choices, Recipe};

use crate::benchmark::Benchmark;
use crate::data::{Data, Opened, Wanted};
use crate::own::OwnModel;
use crate::recorder::Recorder;
use crate::{Event, Hosts, PlanError, Progress, RunError, Subject, ceilings, check, memory, ranks};
pub use tasks::duration;

pub(crate) use tasks::{check_limit, check_ranges, check_time, or, outline, recipes, tasks};

/// Every list is a sweep. An empty one takes the default that is noted.
#[derive(Clone, Default)]
pub struct Options {
    /// Workloads, suites and users' own models; `quick`.
    pub what: Vec<String>,
    /// `--on`, the baseline first; `native` and whatever is installed.
    pub contenders: Vec<String>,
    /// Each workload's published size; in `infer`, 1.
    pub batches: Vec<usize>,
    /// Of each rank; one for each physical core that affinity and quota allow, shared among a host's ranks.
    pub threads: Vec<usize>,
    /// 1.
    pub ranks: Vec<usize>,
    pub hosts: Option<Hosts>,
    /// `f32`.
    pub precisions: Vec<String>,
    /// `cpu`.
    pub devices: Vec<String>,
    /// Each combination of `--set` and `--dim`; the workloads' own.
    pub choices: Vec<Choices>,
    /// A safetensors file or an `hf:` name; without one, weights are drawn from the seed.
    pub weights: Option<PathBuf>,
    /// 0.
    pub seeds: Vec<u64>,
    /// `--timeout`: how long a worker may take over any one request, in place of the usual deadlines.
    pub timeout: Option<Duration>,
    /// Without it, `run` generates batches, and the others use the user's cache.
    pub data: Option<PathBuf>,
    /// For a user's own model; without them, values are made up.
    pub inputs: Vec<PathBuf>,
    /// The store's folder.
    pub results: PathBuf,
    pub prices: Prices,
    pub opened: Opened,
}

impl Options {
    /// Refuses prices that leave this machine out.
    pub(crate) fn price(&self, machine: &Machine, task: &Task) -> Result<Option<Price>, PlanError> {
        let price = self.prices.of_task(machine, task);
        if price.is_none() && self.prices.are_given() {
            let cause = format!(
                "no row is for `{}` with the device {} and {} threads; add one, or one for the machine *",
                machine.name(),
                task.device,
                task.threads
            );
            return Err(PlanError::option("--prices", cause));
        }
        Ok(price)
    }

    /// Whether the workload was asked for itself, rather than through a suite.
    fn names(&self, recipe: &Recipe) -> bool {
        self.what.iter().any(|name| name == recipe.workload.name)
    }
}

/// A recipe with its usual batch, before the options multiply it.
#[derive(PartialEq)]
pub(crate) struct Item {
    pub recipe: Recipe,
    pub batch: usize,
    pub modes: Vec<Mode>,
}

pub struct Sweep {
    pub(crate) experiment: Experiment,
    pub(crate) options: Options,
    pub(crate) contenders: Vec<Contender>,
    pub(crate) reference: Contender,
    pub(crate) machine: Machine,
    pub(crate) recorder: Recorder,
    pub(crate) subjects: Vec<Subject>,
    pub(crate) own_models: Vec<OwnModel>,
    /// Each with the index of its subject, or past those of its model.
    tasks: Vec<(usize, Task)>,
    /// Those of a suite that do not fit in memory, each with the reason.
    oversized: Vec<(Task, String)>,
    pub(crate) ceilings: RefCell<ceilings::Best>,
}

impl Sweep {
    /// Without modes, each has its usual ones. Reads the data and the weights, and writes nothing but what it fetches.
    pub(crate) fn new(
        options: Options,
        wanted: Wanted,
        modes: &[Mode],
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let (files, names): (Vec<String>, Vec<String>) =
            or(&options.what, [fathomer_zoo::DEFAULT_SUITE.into()])
                .into_iter()
                .partition(|word| OwnModel::is_meant(word));
        let workloads = fathomer_zoo::select(&names)?;
        tasks::check_ranges(&options, (workloads.len() + files.len()) * modes.len().max(1))?;
        let (contenders, mut own_models) = (contenders(&options, backends)?, Vec::new());
        for file in &files {
            own_models.extend(OwnModel::open(file, &options, &contenders, backends, progress)?);
        }
        let item = |recipe: Recipe| {
            let batch =
                if wanted.experiment == Experiment::Infer { 1 } else { recipe.workload.batch };
            Item { recipe, batch, modes: or(modes, [Mode::Train, Mode::Infer]) }
        };
        let choices = tasks::left_to_workloads(
            &or(&options.choices, [Choices::default()]),
            &workloads,
            &own_models,
        )?;
        let items = recipes(&workloads, &choices)?.into_iter().map(item).collect();
        Self::of_all(options, (items, own_models, modes), wanted, (contenders, backends), progress)
    }

    pub(crate) fn of_items(
        options: Options,
        items: Vec<Item>,
        wanted: Wanted,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        tasks::check_ranges(&options, items.len())?;
        let contenders = contenders(&options, backends)?;
        Self::of_all(options, (items, Vec::new(), &[]), wanted, (contenders, backends), progress)
    }

    fn of_all(
        options: Options,
        (items, own_models, modes): (Vec<Item>, Vec<OwnModel>, &[Mode]),
        wanted: Wanted,
        (contenders, backends): (Vec<Contender>, &Backends),
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        if own_models.is_empty() && !options.inputs.is_empty() {
            return Err(PlanError::option(
                "--inputs",
                "it is for a model of your own; a workload takes --data",
            ));
        }
        if items.is_empty() && options.data.is_some() {
            progress.event(Event::Note(
                "A model of your own takes --inputs, so the folder of data is not used.",
            ));
        }
        let subjects = subjects(
            items.iter().map(|item| item.recipe.clone()).collect(),
            &options,
            wanted,
            progress,
        )?;
        let (machine, mut all, mut oversized) = (Machine::detect(), Vec::new(), Vec::new());
        let available = Machine::available_memory_bytes();
        for (index, (subject, item)) in subjects.iter().zip(&items).enumerate() {
            for task in
                tasks(&tasks::outline(&subject.recipe), item.batch, &item.modes, &options, &machine)
            {
                options.price(&machine, &task)?;
                contenders
                    .iter()
                    .try_for_each(|it| ranks::require(Benchmark::Workload(subject), &task, it))?;
                match memory::require(subject, &task, wanted.experiment, available) {
                    Err(PlanError::Memory(reason)) if !options.names(&subject.recipe) => {
                        oversized.push((task, reason))
                    }
                    outcome => outcome.map(|()| all.push((index, task)))?,
                }
            }
        }
        for (index, own) in (subjects.len()..).zip(&own_models) {
            let batch = if wanted.experiment == Experiment::Infer && own.inputs.rows.is_some() {
                own.least_batch()
            } else {
                own.batch
            };
            for task in
                tasks(&own.outline(), batch, &or(modes, own.modes.clone()), &options, &machine)
            {
                options.price(&machine, &task)?;
                contenders
                    .iter()
                    .try_for_each(|it| ranks::require(Benchmark::Own(own), &task, it))?;
                own.prepare(&task)?;
                all.push((index, task));
            }
        }
        if all.is_empty() {
            return Err(PlanError::Memory(oversized.swap_remove(0).1));
        }
        Ok(Self {
            experiment: wanted.experiment,
            reference: backends.resolve(check::REFERENCE)?,
            recorder: Recorder::at(&options.results),
            tasks: all,
            oversized,
            ceilings: RefCell::default(),
            options,
            contenders,
            machine,
            subjects,
            own_models,
        })
    }

    /// With one of its contenders, for tasks that the caller brings.
    pub(crate) fn alone(&self, contender: &Contender) -> Self {
        self.with_contenders(vec![contender.clone()])
    }

    pub(crate) fn with_contenders(&self, contenders: Vec<Contender>) -> Self {
        let (subjects, own_models, tasks, oversized, ceilings) = Default::default();
        Self {
            experiment: self.experiment,
            options: self.options.clone(),
            contenders,
            reference: self.reference.clone(),
            machine: self.machine.clone(),
            recorder: self.recorder.clone(),
            subjects,
            own_models,
            tasks,
            oversized,
            ceilings,
        }
    }

    /// Proves the results folder writable. It comes last, so that a refusal leaves no folder.
    pub(crate) fn create_store(&self) -> Result<(), PlanError> {
        self.recorder.clone().open()?;
        Ok(())
    }

    pub fn tasks(&self) -> impl ExactSizeIterator<Item = &Task> {
        self.tasks.iter().map(|(_, task)| task)
    }

    /// As typed, the baseline first.
    pub fn contenders(&self) -> impl ExactSizeIterator<Item = &str> {
        self.contenders.iter().map(Contender::typed)
    }

    pub fn store(&self) -> &Store {
        self.recorder.store()
    }

    pub(crate) fn item(&self, index: usize) -> (Benchmark<'_>, &Task) {
        let (of, task) = &self.tasks[index];
        (
            self.subjects.get(*of).map_or_else(
                || Benchmark::Own(&self.own_models[of - self.subjects.len()]),
                Benchmark::Workload,
            ),
            task,
        )
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = (Benchmark<'_>, &Task)> {
        (0..self.tasks.len()).map(|index| self.item(index))
    }

    /// Measures them once more, if the experiment shows them.
    pub(crate) fn ceilings(&self, task: &Task) -> Option<Ceilings> {
        let is_wanted = matches!(self.experiment, Experiment::Profile | Experiment::Kernels)
            && task.device == "cpu"
            && task.precision == "f32"
            && fathomer_zoo::kernels::CHEAP.iter().all(|kind| kind.name != task.workload);
        is_wanted.then(|| self.ceilings.borrow_mut().measure(task.threads))
    }

    /// Refuses an option that names one file, unless there is one measurement to write it.
    pub(crate) fn require_one(&self, flag: &'static str) -> Result<(), PlanError> {
        match (self.tasks.len(), self.contenders.len()) {
            (1, 1) => Ok(()),
            (1, _) => {
                Err(PlanError::option(flag, "it names one file; name one contender with --on"))
            }
            _ => Err(PlanError::option(flag, "it names one file; give one workload and no sweep")),
        }
    }

    /// Measures each task by its number, and returns all records, by task and then by contender.
    pub(crate) fn each(
        &self,
        progress: &mut dyn Progress,
        measure: impl Fn(
            usize,
            Benchmark<'_>,
            &Task,
            &mut dyn Progress,
        ) -> Result<Vec<Record>, RunError>,
    ) -> Result<Vec<Record>, RunError> {
        let mut records = self.record_oversized(progress)?;
        for (index, (subject, task)) in self.items().enumerate() {
            progress.event(Event::Task { index, of: self.tasks.len(), task });
            records.extend(measure(index, subject, task, progress)?);
        }
        Ok(records)
    }

    pub(crate) fn record_oversized(
        &self,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Record>, RunError> {
        let mut records = Vec::new();
        for (task, reason) in &self.oversized {
            progress.event(Event::Note(&format!("Leaving out a task: {reason}")));
            for backend in self.contenders() {
                let blank = Record::new(task.clone(), backend, self.machine.clone());
                let (status, reason) = (Status::Unsupported, Some(reason.clone()));
                records.push(Record { experiment: self.experiment, status, reason, ..blank });
                self.recorder.keep(&records[records.len() - 1])?;
            }
        }
        Ok(records)
    }
}

/// Those with the same source share its data. In `run`, a member of a suite whose dataset is not
/// among the user's gets generated batches, so that a suite may grow.
fn subjects(
    recipes: Vec<Recipe>,
    options: &Options,
    wanted: Wanted,
    progress: &mut dyn Progress,
) -> Result<Vec<Subject>, PlanError> {
    let (mut subjects, mut first_absence) = (Vec::<Subject>::new(), None);
    for recipe in recipes {
        let (source, is_named) = (recipe.source(), options.names(&recipe));
        let twin = subjects
            .iter()
            .find(|twin| *twin.data.source() == source && twin.data.warning.is_none());
        let opened = twin.map(|twin| Ok(twin.data.clone()));
        let data = match opened.unwrap_or_else(|| {
            options
                .opened
                .find_or(&source, || Data::open(source.clone(), options, wanted, progress))
        }) {
            Err(PlanError::Data(
                error @ (DataError::NotFound { .. } | DataError::Game(GameError::NoEmulator(_))),
            )) if wanted.is_timed() && !is_named => {
                let mut data = Data::generated(source);
                data.warning = Some(format!("its batches are generated: {error}"));
                first_absence.get_or_insert(error);
                data
            }
            data => data?,
        };
        subjects.push(Subject::new(recipe, data, options, wanted, progress)?);
    }
    let was_read = |subject: &Subject| {
        subject.data.main.is_some() && subject.data.source().usual_dataset().is_some()
    };
    match first_absence {
        Some(error) if !subjects.iter().any(was_read) => Err(error.into()),
        _ => Ok(subjects),
    }
}

pub(crate) fn contenders(
    options: &Options,
    backends: &Backends,
) -> Result<Vec<Contender>, PlanError> {
    let named = match options.contenders.is_empty() {
        true => backends.installed(),
        false => options.contenders.clone(),
    };
    let contenders = named.iter().map(|typed| backends.resolve(typed));
    let contenders = contenders.collect::<Result<Vec<_>, _>>()?;
    for (flag, refusal) in [
        ("--device", fathomer_backends::unknown_device(&contenders, &options.devices)),
        ("--precision", fathomer_backends::unknown_precision(&contenders, &options.precisions)),
    ] {
        refusal.map_or(Ok(()), |cause| Err(PlanError::option(flag, cause)))?;
    }
    Ok(contenders)
}

/// Makes the file's folder, so that no work is spent on what cannot be kept.
pub(crate) fn prove_writable(flag: &'static str, path: &Path) -> Result<(), PlanError> {
    let prove = || {
        let folder = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
        std::fs::create_dir_all(&folder)?;
        if path.is_dir() {
            Err(std::io::ErrorKind::IsADirectory.into())
        } else {
            // A full disk still takes an empty file.
            tempfile::tempfile_in(folder)?.write_all(b"probe")
        }
    };
    prove().map_err(|cause| {
        PlanError::option(
            flag,
            format!("cannot write {}: {cause}; name another file", path.display()),
        )
    })
}
