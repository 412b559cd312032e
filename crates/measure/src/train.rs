//! `fathomer train`: check every contender, then train each until it reaches the target.

mod feed;
mod lookahead;
mod start;
mod trainer;

use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_results::{Experiment, Mode, Record, Task};
pub use fathomer_zoo::Length;

use crate::data::Wanted;
use crate::lineup::{Flags, Lineup};
use crate::session::Session;
use crate::sweep::{check_limit, prove_writable};
use crate::{Event, Options, PlanError, Progress, RunError, Subject, Sweep, Target};
use start::Start;
use trainer::Trainer;

const MAX_SAMPLES: u64 = 1 << 50;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub target: Target,
    /// For each contender, on the wall clock, after its check.
    pub max_time: Option<Duration>,
    /// In place of the recipe's.
    pub length: Option<Length>,
    /// Multiplies the recipe's learning rates.
    pub rate_factor: Option<f64>,
    /// Only so many samples of each split.
    pub limit: Option<usize>,
    /// The file to write; otherwise one in the results folder.
    pub checkpoint: Option<PathBuf>,
    pub resume: Option<Resume>,
}

#[derive(Clone, Debug)]
pub enum Resume {
    Latest,
    File(PathBuf),
}

pub struct Plan {
    pub sweep: Sweep,
    settings: Settings,
    /// By task, and then by contender.
    starts: Vec<Vec<Start>>,
}

impl Plan {
    pub fn new(
        options: Options,
        settings: Settings,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        settings.check()?;
        for workload in fathomer_zoo::select(&options.what)? {
            if workload.goal.play.is_some() && matches!(settings.length, Some(Length::Epochs(_))) {
                return Err(PlanError::option("--epochs", "a game has none; give --samples"));
            }
            if workload.goal.play.is_some() && settings.limit.is_some() {
                return Err(PlanError::option("--limit", "a game has no splits; give --samples"));
            }
        }
        let wanted = Wanted { limit: settings.limit, ..Wanted::by(Experiment::Train) };
        let sweep = Sweep::new(options, wanted, &[Mode::Train], backends, progress)?;
        sweep.subjects.iter().try_for_each(|subject| settings.target.goal(subject).map(drop))?;
        if settings.checkpoint.is_some() {
            sweep.require_one("--checkpoint")?;
        }
        if matches!(settings.resume, Some(Resume::File(_))) {
            sweep.require_one("--resume")?;
        }
        let (mut starts, mut taken) = (Vec::new(), Vec::new());
        for (subject, task) in sweep.items() {
            let start =
                |contender| Start::new(&sweep, &settings, (subject, task, contender), &mut taken);
            starts.push(sweep.contenders.iter().map(start).collect::<Result<Vec<_>, _>>()?);
        }
        sweep.create_store()?;
        starts
            .iter()
            .flatten()
            .try_for_each(|start| prove_writable("--checkpoint", &start.checkpoint.path))?;
        Ok(Self { sweep, settings, starts })
    }

    /// Saves each record as soon as it is known, and returns all, by task and then by contender.
    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Record>, RunError> {
        self.sweep.each(progress, |index, subject, task, progress| {
            // The result repeats them, but that may be hours away.
            let notes = subject.data.describe("").notes.into_iter().chain(subject.warnings());
            notes.for_each(|note| progress.event(Event::Note(&note)));
            self.train(subject, task, &self.starts[index], progress)
        })
    }

    fn train(
        &self,
        subject: &Subject,
        task: &Task,
        starts: &[Start],
        progress: &mut dyn Progress,
    ) -> Result<Vec<Record>, RunError> {
        let timeout = self.sweep.options.timeout;
        let (case, goal) = (subject.case(task, timeout)?, self.settings.target.goal(subject)?);
        let mut lineup = Lineup::new(&self.sweep, subject, &case, self.settings.flags(&starts[0]))?;
        for (record, start) in lineup.records.iter_mut().zip(starts) {
            record.goal = Some(goal.clone());
            if let Some(model) = &mut record.model {
                model.weights_hash.clone_from(&start.checkpoint.about.weights_hash);
            }
        }
        lineup.check(&case, progress)?;
        // The score comes from inference, so that is checked too.
        lineup.check(
            &subject.case(&Task { mode: Mode::Infer, ..task.clone() }, timeout)?,
            progress,
        )?;
        lineup.in_turn(progress, |position, contender, record, progress| {
            let session = Session::start(&case, contender)?;

            let mut trainer = Trainer::new(session, subject, &starts[position], &goal, progress)?;
            let outcome = trainer.run(self.settings.max_time);
            trainer.describe(record);
            outcome
        })
    }
}

impl Settings {
    fn check(&self) -> Result<(), PlanError> {
        check_limit(self.limit)?;
        let is_positive = |value: f64, most: f64| value > 0.0 && value <= most;
        let flag = match self.length {
            Some(Length::Epochs(epochs)) if !is_positive(epochs, 1e6) => "--epochs",
            Some(Length::Samples(samples)) if !(1..=MAX_SAMPLES).contains(&samples) => "--samples",
            _ if self.rate_factor.is_some_and(|factor| !is_positive(factor, 1e12)) => {
                "--rate-factor"
            }
            _ if self.max_time.is_some_and(|time| time.is_zero()) => "--max-time",
            _ => return Ok(()),
        };
        Err(PlanError::option(
            flag,
            "the number is out of range; give one above zero, and of a usual size",
        ))
    }

    /// Those that repeat the run from its beginning.
    fn flags(&self, start: &Start) -> Flags {
        let training = &start.checkpoint.about.training;
        let mut flags = vec![("--samples", training.planned_samples.to_string())];
        flags.extend(
            Some(training.rate_factor)
                .filter(|&it| it != 1.0)
                .map(|it| ("--rate-factor", it.to_string())),
        );
        flags.extend(match self.target {
            Target::Usual => None,
            Target::None => Some(("--target", "none".to_owned())),
            Target::Value(value) => Some(("--target", value.to_string())),
            Target::Percent(value) => Some(("--target", format!("{value}%"))),
        });
        flags.extend(self.max_time.map(|time| ("--max-time", format!("{}s", time.as_secs_f64()))));
        flags.extend(self.limit.map(|limit| ("--limit", limit.to_string())));
        flags
    }
}
