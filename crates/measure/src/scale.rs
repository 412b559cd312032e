//! `fathomer scale`: a task on more and more ranks, all in turns with one rank's.

mod contest;
mod link;
mod placement;
mod segments;
pub mod timelines;

use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::{Backends, Contender};
use fathomer_results::{Device, Experiment, Link, Machine, Mode, Record, Scaling, Task};

use crate::data::Wanted;
use crate::own::OwnModel;
use crate::ranks::{self, MAX_RANKS};
use crate::sweep::{check_time, or, prove_writable};
use crate::{Options, PlanError, Progress, RunError, Sweep, memory, train};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// The ranks share one rank's batch.
    Strong,
    /// Each has as much as one rank has alone.
    Weak,
}

impl Growth {
    fn batch(self, base: usize, ranks: usize) -> usize {
        if self == Self::Weak { base * ranks } else { base }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub growths: Vec<Growth>,
    pub budget: Option<Duration>,
    /// Also trains, with the batch of weak scaling and the rate times the ranks to this power.
    pub accuracy: Option<(train::Settings, f64)>,
    pub placement: Option<Wish>,
    /// A file for the merged timelines of the most ranks.
    pub timeline: Option<PathBuf>,
}

/// What to plan for.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// Measured, if it is not stated.
    pub link: Option<Link>,
    /// All like the measured rank, if there are none.
    pub devices: Vec<Device>,
    /// Besides those that are measured; the powers of two, if there are none.
    pub ranks: Vec<usize>,
}

pub struct Plan {
    /// Of one rank.
    pub sweep: Sweep,
    /// In rising order, from 1.
    ranks: Vec<usize>,
    /// If not, a number that cannot share the batch is left out rather than refused.
    are_ranks_given: bool,
    settings: Settings,
    /// By task of the sweep, and by ranks.
    trainings: Vec<Vec<train::Plan>>,
}

impl Plan {
    pub fn new(
        options: Options,
        mut settings: Settings,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        check_time("--budget", settings.budget)?;
        options.check_ranks()?;
        if let Some(own) = options.what.iter().find(|word| OwnModel::is_meant(word)) {
            return Err(PlanError::Unusable(format!(
                "{own} has a fixed batch, which ranks cannot share; name a workload"
            )));
        }
        let machine = Machine::detect();
        let most =
            options.hosts.as_ref().map_or(machine.default_threads().max(2), |hosts| hosts.slots());
        let powers = (0..=most.ilog2()).map(|power| 1 << power);
        let mut ranks = [vec![1], or(&options.ranks, Vec::from_iter(powers))].concat();
        ranks.sort_unstable();
        ranks.dedup();
        let threads = or(
            &options.threads,
            [Options { ranks: ranks.clone(), ..options.clone() }.default_threads(&machine)],
        );
        let mut named = options.contenders.clone();
        if named.is_empty() {
            named = backends.installed();
            named.retain(|name| fathomer_backends::ranks::BACKENDS.contains(&name.as_str()));
        }
        settings.growths = or(&settings.growths, [Growth::Strong, Growth::Weak]);
        let are_ranks_given = !options.ranks.is_empty();
        let alone = Options { ranks: Vec::new(), threads, contenders: named, ..options };
        let sweep =
            Sweep::new(alone, Wanted::by(Experiment::Run), &[Mode::Train], backends, progress)?;
        let mut plan = Self { sweep, ranks, are_ranks_given, settings, trainings: Vec::new() };
        plan.refuse()?;
        let trainings = plan.sweep.tasks().map(|task| plan.trainings_of(task, backends, progress));
        plan.trainings = trainings.collect::<Result<_, _>>()?;
        plan.sweep.create_store()?;
        Ok(plan)
    }

    fn refuse(&self) -> Result<(), PlanError> {
        for (benchmark, base) in self.sweep.items() {
            if let Some((settings, _)) = &self.settings.accuracy
                && settings.target.goal(benchmark.workload())?.target.is_none()
            {
                return Err(PlanError::option(
                    "--accuracy",
                    format!("{} has no target; give one with --target", base.workload),
                ));
            }
            for task in self.tasks_of(base) {
                self.sweep
                    .contenders
                    .iter()
                    .try_for_each(|it| ranks::require(benchmark, &task, it))?;
                memory::require(
                    benchmark.workload(),
                    &task,
                    Experiment::Run,
                    Machine::available_memory_bytes(),
                )?;
            }
        }
        let is_alone = self.ranks == [1];
        if let Some(path) = &self.settings.timeline {
            self.sweep.require_one("--timeline")?;
            if is_alone {
                return Err(PlanError::option(
                    "--timeline",
                    "it merges several ranks; give --ranks 2, or use `fathomer profile`",
                ));
            }
            prove_writable("--timeline", path)?;
        }
        let Some(wish) = &self.settings.placement else { return Ok(()) };
        let native = self.planned().ok_or(PlanError::option(
            "--plan",
            "it plans for `native`; name that with --on, without `cut`, `micro` or `stale`",
        ))?;
        let unmeasurable = if is_alone {
            Some("one rank has no link".to_owned())
        } else {
            fathomer_backends::ranks::refusal(native)
        };
        match (
            unmeasurable.filter(|_| wish.link.is_none()),
            wish.ranks.iter().find(|it| !(2..=MAX_RANKS).contains(it)),
        ) {
            (Some(why), _) => Err(PlanError::option(
                "--plan",
                format!("{why}; or state one, as in --link 50us,10Gbit"),
            )),
            (_, Some(ranks)) => Err(PlanError::option(
                "--predict",
                format!("{ranks} is out of range; give a number from 2 to {MAX_RANKS}"),
            )),
            _ => Ok(()),
        }
    }

    /// The contender that plans are made for.
    fn planned(&self) -> Option<&Contender> {
        let is_plain = |it: &&Contender| {
            ["cut", "micro", "stale"].iter().all(|key| !it.options().contains_key(*key))
        };
        self.sweep.contenders.iter().filter(is_plain).find(|it| it.name() == "native")
    }

    /// One rank's comes first.
    fn tasks_of(&self, base: &Task) -> Vec<Task> {
        let mut tasks = Vec::new();
        for (&ranks, growth) in self
            .ranks
            .iter()
            .flat_map(|ranks| self.settings.growths.iter().map(move |it| (ranks, it)))
        {
            let task = self
                .sweep
                .options
                .seat(Task { batch: growth.batch(base.batch, ranks), ..base.clone() }, ranks);
            if !tasks.contains(&task) && (self.are_ranks_given || task.batch.is_multiple_of(ranks))
            {
                tasks.push(task);
            }
        }
        tasks
    }

    fn trainings_of(
        &self,
        base: &Task,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Vec<train::Plan>, PlanError> {
        let Some((settings, power)) = &self.settings.accuracy else { return Ok(Vec::new()) };
        let of = |&ranks: &usize| {
            let options = Options {
                what: vec![base.workload.clone()],
                batches: vec![base.batch * ranks],
                threads: vec![base.threads],
                ranks: vec![ranks],
                precisions: vec![base.precision.clone()],
                devices: vec![base.device.clone()],
                seeds: vec![base.seed],
                choices: vec![fathomer_zoo::Choices {
                    settings: base.set.clone(),
                    dims: base.dims.clone(),
                }],
                // `run` reads less of the data than training needs.
                opened: Default::default(),
                ..self.sweep.options.clone()
            };
            let rate_factor = Some((ranks as f64).powf(*power));
            train::Plan::new(
                options,
                train::Settings { rate_factor, ..settings.clone() },
                backends,
                progress,
            )
        };
        self.ranks.iter().map(of).collect()
    }

    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Record>, RunError> {
        self.sweep.each(progress, |index, benchmark, base, progress| {
            let scaling =
                Scaling { id: fathomer_results::new_id(), base_batch: base.batch, placement: None };
            let mut records = self.time(benchmark, base, &scaling, progress)?;
            for training in &self.trainings[index] {
                for record in training.run(progress)? {
                    records.push(Record { scaling: Some(scaling.clone()), ..record });
                    self.sweep.recorder.keep(&records[records.len() - 1])?;
                }
            }
            Ok(records)
        })
    }
}
