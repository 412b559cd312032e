//! Turns options into the tasks of a sweep.

use std::time::Duration;

use fathomer_backends::{Backends, Contender};
use fathomer_model::BATCH;
use fathomer_results::{Machine, Mode, Record, Store, Task};
use fathomer_zoo::{Choices, Recipe, Workload};

use super::subject::Subject;
use super::{Event, Options, PlanError, Progress, RunError, contest};
use crate::{check, timing};

const SWEEP_BUDGET: Duration = Duration::from_secs(60);
const COMPARISON_BUDGET: Duration = Duration::from_secs(8);
/// With no ratio to pin down, a lone contender needs less.
const LONE_BUDGET: Duration = Duration::from_secs(4);

const MAX_BUDGET: Duration = Duration::from_secs(24 * 3600);
const MAX_BATCH: usize = 1 << 20;
const MAX_THREADS: usize = 1024;
const MAX_CONTENDERS: usize = 64;
const MAX_TASKS: usize = 10_000;

// Guesses, for the expected duration only.
const FLOPS_A_THREAD: f64 = 25e9;
const STEP_OVERHEAD_SECONDS: f64 = 5e-4;
const STEPS_IN_A_CHECK: f64 = 8.0;
const REFERENCE_RUNS: f64 = 4.0;

pub struct Plan {
    pub(super) options: Options,
    pub(super) contenders: Vec<Contender>,
    pub(super) reference: Contender,
    pub(super) machine: Machine,
    pub(super) store: Store,
    pub(super) budget: Duration,
    subjects: Vec<Subject>,
    items: Vec<Item>,
}

pub(super) struct Item {
    pub task: Task,
    pub flops: f64,
    subject: usize,
}

impl Plan {
    /// Reads the data and proves the results folder writable, but measures nothing.
    pub fn new(options: Options, backends: &Backends) -> Result<Self, PlanError> {
        let workloads =
            fathomer_zoo::select(&or(&options.what, [fathomer_zoo::DEFAULT_SUITE.into()]))?;
        check_ranges(&options, workloads.len())?;
        let recipes = recipes(&workloads, &or(&options.choices, [Choices::default()]))?;

        let named = if options.contenders.is_empty() {
            backends.installed()
        } else {
            options.contenders.clone()
        };
        let contenders = named.iter().map(|typed| backends.resolve(typed));
        let contenders = contenders.collect::<Result<Vec<_>, _>>()?;
        for (flag, refusal) in [
            ("--device", fathomer_backends::unknown_device(&contenders, &options.devices)),
            ("--precision", fathomer_backends::unknown_precision(&contenders, &options.precisions)),
        ] {
            refusal.map_or(Ok(()), |cause| Err(PlanError::Option { flag, cause }))?;
        }

        let mut subjects = Vec::new();
        for recipe in recipes {
            subjects.push(Subject::new(recipe, &options, &subjects)?);
        }
        let machine = Machine::detect();
        let mut items = Vec::new();
        for (index, subject) in subjects.iter().enumerate() {
            for task in tasks(subject, &options, &machine) {
                let flops = subject.flops(task.mode, &subject.recipe.dims(task.batch))?;
                items.push(Item { task, flops, subject: index });
            }
        }
        let most = if contenders.len() == 1 { LONE_BUDGET } else { COMPARISON_BUDGET };
        let share = Duration::from_millis((SWEEP_BUDGET.as_millis() / items.len() as u128) as u64);
        Ok(Self {
            budget: options.budget.unwrap_or(share.min(most)),
            reference: backends.resolve(check::REFERENCE)?,
            store: Store::create(&options.results)?,
            options,
            contenders,
            machine,
            subjects,
            items,
        })
    }

    pub fn tasks(&self) -> impl ExactSizeIterator<Item = &Task> {
        self.items.iter().map(|item| &item.task)
    }

    /// As typed, the baseline first.
    pub fn contenders(&self) -> impl ExactSizeIterator<Item = &str> {
        self.contenders.iter().map(Contender::typed)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// A rough guess from the budget and the models' arithmetic.
    pub fn expected_duration(&self) -> Duration {
        let loading: Vec<f64> =
            self.contenders.iter().map(Contender::usual_start_seconds).collect();
        let seconds = self.items.iter().map(|item| {
            let threads = item.task.threads.min(self.machine.usable_cores());
            let step = STEP_OVERHEAD_SECONDS + item.flops / (FLOPS_A_THREAD * threads as f64);
            let checked_steps = STEPS_IN_A_CHECK * (REFERENCE_RUNS + loading.len() as f64);
            let checking = loading.iter().sum::<f64>() + step * checked_steps;
            checking + timing::expected_seconds(step, &loading, self.budget.as_secs_f64())
        });
        Duration::try_from_secs_f64(seconds.sum()).unwrap_or(Duration::MAX)
    }

    /// Saves each record as soon as it is known, and returns all, by task and then by contender.
    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Record>, RunError> {
        let mut records = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            progress.event(Event::Task { index, task: &item.task });
            records.extend(contest::measure(self, &self.subjects[item.subject], item, progress)?);
        }
        Ok(records)
    }
}

fn or<T: Clone>(given: &[T], default: impl Into<Vec<T>>) -> Vec<T> {
    if given.is_empty() { default.into() } else { given.to_vec() }
}

/// A workload that lacks a swept key is measured once.
fn recipes(workloads: &[&'static Workload], sweep: &[Choices]) -> Result<Vec<Recipe>, PlanError> {
    sweep.iter().try_for_each(|choices| choices.validate(workloads))?;
    let mut recipes = Vec::new();
    for workload in workloads {
        for choices in sweep {
            let recipe = workload.recipe(choices)?;
            if !recipes.contains(&recipe) {
                recipes.push(recipe);
            }
        }
    }
    Ok(recipes)
}

/// Every combination, the later options varying faster.
fn tasks(subject: &Subject, options: &Options, machine: &Machine) -> Vec<Task> {
    fn sweep<T: Clone>(tasks: Vec<Task>, values: Vec<T>, set: fn(&mut Task, T)) -> Vec<Task> {
        let with = |task: &Task, value: &T| {
            let mut task = task.clone();
            set(&mut task, value.clone());
            task
        };
        tasks.iter().flat_map(|task| values.iter().map(move |value| with(task, value))).collect()
    }
    let recipe = &subject.recipe;
    let mut dims = recipe.dims(0);
    dims.remove(BATCH);
    let set = recipe.settings().into_iter().map(|(key, value)| (key, value.to_string())).collect();
    let workload = recipe.workload.name.to_owned();
    let all = vec![Task { workload, set, dims, ..Task::default() }];
    let all = sweep(all, or(&options.seeds, [0]), |t, v| t.seed = v);
    let all = sweep(all, or(&options.modes, [Mode::Train, Mode::Infer]), |t, v| t.mode = v);
    let all = sweep(all, or(&options.batches, [recipe.workload.batch]), |t, v| t.batch = v);
    let all = sweep(all, or(&options.threads, [machine.default_threads()]), |t, v| t.threads = v);
    let all = sweep(all, or(&options.precisions, ["f32".to_owned()]), |t, v| t.precision = v);
    sweep(all, or(&options.devices, ["cpu".to_owned()]), |t, v| t.device = v)
}

fn check_ranges(options: &Options, workloads: usize) -> Result<(), PlanError> {
    let refuse = |flag, cause| Err(PlanError::Option { flag, cause });
    for (flag, values, most) in
        [("--batch", &options.batches, MAX_BATCH), ("--threads", &options.threads, MAX_THREADS)]
    {
        if let Some(value) = values.iter().find(|value| !(1..=most).contains(value)) {
            return refuse(
                flag,
                format!("{value} is out of range; give a number from 1 to {most}"),
            );
        }
    }
    for (flag, duration) in [("--budget", options.budget), ("--timeout", options.timeout)] {
        if duration.is_some_and(|duration| duration.is_zero() || duration > MAX_BUDGET) {
            return refuse(
                flag,
                "give a time above zero and of at most 24h, such as 30s".to_owned(),
            );
        }
    }
    if options.contenders.len() > MAX_CONTENDERS {
        return refuse("--on", format!("name at most {MAX_CONTENDERS} contenders"));
    }
    let Options { modes, batches, threads, precisions, devices, choices, seeds, .. } = options;
    let lengths = [modes.len(), batches.len(), threads.len(), precisions.len(), devices.len()];
    let count = lengths
        .into_iter()
        .chain([choices.len(), seeds.len()])
        .fold(workloads, |all, length| all.saturating_mul(length.max(1)));
    if count > MAX_TASKS {
        return refuse(
            "the sweep",
            format!("{count} tasks pass the limit of {MAX_TASKS}; split it"),
        );
    }
    Ok(())
}
