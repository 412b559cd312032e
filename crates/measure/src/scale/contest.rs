//! One task on every number of ranks, with its controls, all taking turns.

use std::time::Duration;

use fathomer_results::{Experiment, Mode, Record, Scaling, Task};

use super::placement::Planner;
use super::{Plan, timelines};
use crate::benchmark::Benchmark;
use crate::lineup::{Lineup, seconds};
use crate::run::time_together;
use crate::{Case, Event, Progress, RunError, Sweep};

/// For each task that takes turns.
const USUAL_BUDGET: Duration = Duration::from_secs(6);

impl Plan {
    pub(super) fn time(
        &self,
        benchmark: Benchmark<'_>,
        base: &Task,
        scaling: &Scaling,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Record>, RunError> {
        let (tasks, timeout) = (self.tasks_of(base), self.sweep.options.timeout);
        let widest =
            tasks.iter().enumerate().rev().max_by_key(|(_, task)| task.ranks).map_or(0, |it| it.0);
        let planner = self.settings.placement.as_ref().zip(self.planned()).map(|(wish, native)| {
            progress.event(Event::Note("Timing each layer, for the plans"));
            Planner::new((benchmark.workload(), base), (native, &tasks[widest]), wish, timeout)
        });
        let mut planner = planner.transpose()?;
        let sweeps = Vec::from_iter(tasks.iter().map(|task| {
            let rival = planner.as_mut().and_then(|planner| planner.rival(task));
            self.sweep.with_contenders(self.sweep.contenders.iter().cloned().chain(rival).collect())
        }));
        let cases = self.cases(benchmark, &tasks)?;
        let mut by_case = self.in_turns(benchmark, (&sweeps, &cases), scaling, progress)?;

        let (by_task, controls) = by_case.split_at_mut(tasks.len());
        if let Some(planner) = planner {
            let sizes = (&self.ranks[..], &self.settings.growths[..]);
            self.sweep.recorder.keep(planner.add_to(&mut by_task[0], controls, sizes))?;
        }
        if let Some(path) = &self.settings.timeline
            && let Some(record) = by_task[widest].iter_mut().find(|it| it.step_ms.is_some())
        {
            timelines::add_to(record, &cases[widest], &sweeps[widest].contenders, path);
            self.sweep.recorder.keep(record)?;
        }
        Ok(by_case.concat())
    }

    /// Those of the tasks, and then their controls, which tell computing from communicating.
    fn cases(&self, benchmark: Benchmark<'_>, tasks: &[Task]) -> Result<Vec<Case>, RunError> {
        let case = |task, is_control| {
            let mut case = benchmark.case(task, self.sweep.options.timeout)?;
            case.is_control = is_control;
            Ok(case)
        };
        let shared = tasks.iter().filter(|it| it.ranks.is_some_and(|ranks| it.batch % ranks == 0));
        tasks
            .iter()
            .map(|task| case(task, false))
            .chain(shared.map(|task| case(task, true)))
            .collect()
    }

    /// `sweeps` has the contenders of each case but the controls, which are not checked.
    fn in_turns(
        &self,
        benchmark: Benchmark<'_>,
        (sweeps, cases): (&[Sweep], &[Case]),
        scaling: &Scaling,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Vec<Record>>, RunError> {
        let budget = self.settings.budget.unwrap_or(USUAL_BUDGET);
        let mut control = self.sweep.with_contenders(self.sweep.contenders.clone());
        control.experiment = Experiment::Control;
        let mut lineups = Vec::new();
        for (at, case) in cases.iter().enumerate() {
            let mut flags = vec![("--budget", seconds(budget))];
            flags.extend((!case.is_control).then(|| ("--mode", Mode::Train.to_string())));
            let mut lineup =
                Lineup::new(sweeps.get(at).unwrap_or(&control), benchmark, case, flags);
            lineup.records.iter_mut().for_each(|record| record.scaling = Some(scaling.clone()));
            if !case.is_control {
                let (ranks, batch) = (case.task.rank_count(), case.task.batch);
                progress
                    .event(Event::Note(&format!("Checking {ranks} × {} samples", batch / ranks)));
                lineup.check_all(progress)?;
            }
            lineups.push(lineup);
        }
        time_together(&self.sweep, (lineups, cases), budget, progress)
    }
}
