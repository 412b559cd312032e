//! `fathomer run`: for each task of a sweep, check every contender, then time those that pass.

mod contest;
#[cfg(test)]
mod tests;

use std::time::Duration;

use fathomer_backends::{Backends, Contender};
use fathomer_results::{Experiment, Mode, Record};

use crate::case::entry_name;
use crate::data::Wanted;
use crate::sweep::check_time;
use crate::{Options, PlanError, Progress, RunError, Sweep, timing};

/// What a sweep shares, and the most that one task gets of it.
const COMPARISON_BUDGETS: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(8)];
/// With no ratio to pin down, a lone contender needs less.
const LONE_BUDGETS: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(4)];

const LEAST_BUDGET: Duration = Duration::from_millis(100);

// Guesses, for the expected duration only.
const FLOPS_A_THREAD: f64 = 25e9;
const STEP_OVERHEAD_SECONDS: f64 = 5e-4;
const STEPS_IN_A_CHECK: f64 = 8.0;
const REFERENCE_RUNS: f64 = 4.0;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// If empty, training and inference.
    pub modes: Vec<Mode>,
    /// Timed work for each comparison; without one, the sweep shares at most a minute.
    pub budget: Option<Duration>,
}

pub struct Plan {
    pub sweep: Sweep,
    budget: Duration,
}

impl Plan {
    pub fn new(
        options: Options,
        settings: Settings,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        check_time("--budget", settings.budget)?;
        let both = [Mode::Train, Mode::Infer];
        let modes = if settings.modes.is_empty() { &both[..] } else { &settings.modes };
        let sweep = Sweep::new(options, Wanted::by(Experiment::Run), modes, backends, progress)?;
        Self::of(sweep, settings.budget)
    }

    pub(crate) fn of(sweep: Sweep, budget: Option<Duration>) -> Result<Self, PlanError> {
        let [all, most] =
            if sweep.contenders.len() == 1 { LONE_BUDGETS } else { COMPARISON_BUDGETS };
        let share = Duration::from_millis((all.as_millis() / sweep.tasks().len() as u128) as u64);
        sweep.create_store()?;
        Ok(Self { budget: budget.unwrap_or(share.clamp(LEAST_BUDGET, most)), sweep })
    }

    /// A rough guess from the budget and the models' arithmetic.
    pub fn expected_duration(&self) -> Duration {
        let loading: Vec<f64> =
            self.sweep.contenders.iter().map(Contender::usual_start_seconds).collect();
        let seconds = self.sweep.items().map(|(subject, task)| {
            let (model, dims) = (&subject.model, subject.recipe.dims(task.batch));
            let cost =
                model.entry(entry_name(task.mode)).and_then(|entry| model.cost(entry, &dims));
            let threads = task.threads.min(self.sweep.machine.usable_cores());
            let computing = cost.unwrap_or_default().flops / (FLOPS_A_THREAD * threads as f64);
            let step = STEP_OVERHEAD_SECONDS + computing;
            let checked_steps = STEPS_IN_A_CHECK * (REFERENCE_RUNS + loading.len() as f64);
            let checking = loading.iter().sum::<f64>() + step * checked_steps;
            checking + timing::expected_seconds(step, &loading, self.budget.as_secs_f64())
        });
        Duration::try_from_secs_f64(seconds.sum()).unwrap_or(Duration::MAX)
    }

    /// Saves each record as soon as it is known, and returns all, by task and then by contender.
    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Record>, RunError> {
        self.sweep.each(progress, |_, subject, task, progress| {
            contest::measure(self, subject, task, progress)
        })
    }
}
