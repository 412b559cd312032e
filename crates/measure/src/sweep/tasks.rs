//! Multiplies options into tasks, within limits.

use std::time::Duration;

use fathomer_model::BATCH;
use fathomer_results::{Machine, Mode, Task};
use fathomer_zoo::{Choices, Recipe, Workload};

use crate::own::OwnModel;
use crate::{Options, PlanError};

const MAX_TIME: Duration = Duration::from_secs(24 * 3600);
const MAX_BATCH: usize = 1 << 20;
const MAX_THREADS: usize = 1024;
const MAX_CONTENDERS: usize = 64;
const MAX_TASKS: usize = 10_000;

pub fn or<T: Clone>(given: &[T], default: impl Into<Vec<T>>) -> Vec<T> {
    if given.is_empty() { default.into() } else { given.to_vec() }
}

/// A workload that lacks a swept key is measured once.
pub fn recipes(
    workloads: &[&'static Workload],
    sweep: &[Choices],
) -> Result<Vec<Recipe>, PlanError> {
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

/// Without the keys that only users' models take.
pub fn left_to_workloads(
    sweep: &[Choices],
    workloads: &[&Workload],
    own: &[OwnModel],
) -> Result<Vec<Choices>, PlanError> {
    let is_knob = |key: &str| {
        workloads.iter().any(|workload| workload.all_knobs().any(|knob| knob.key == key))
    };
    let is_left = |key: &str, is_dimension| {
        is_knob(key) || !own.iter().any(|model| model.takes(key, is_dimension))
    };
    let mut left = sweep.to_vec();
    for choices in &mut left {
        choices.settings.retain(|key, _| is_left(key, false));
        choices.dims.retain(|key, _| is_left(key, true));
        own.iter()
            .filter(|_| workloads.is_empty())
            .try_for_each(|model| model.require_choices(choices))?;
    }
    Ok(left)
}

/// The part of a task that its recipe decides.
pub fn outline(recipe: &Recipe) -> Task {
    let mut dims = recipe.dims(0);
    dims.remove(BATCH);
    Task {
        workload: recipe.workload.name.to_owned(),
        set: recipe.settings(),
        dims,
        ..Task::default()
    }
}

/// Every combination, the later options varying faster.
pub fn tasks(
    outline: &Task,
    usual_batch: usize,
    modes: &[Mode],
    options: &Options,
    machine: &Machine,
) -> Vec<Task> {
    fn sweep<T: Clone>(tasks: Vec<Task>, values: Vec<T>, set: fn(&mut Task, T)) -> Vec<Task> {
        let with = |task: &Task, value: &T| {
            let mut task = task.clone();
            set(&mut task, value.clone());
            task
        };
        tasks.iter().flat_map(|task| values.iter().map(move |value| with(task, value))).collect()
    }
    let all = sweep(vec![outline.clone()], or(&options.seeds, [0]), |t, v| t.seed = v);
    let all = sweep(all, modes.to_vec(), |t, v| t.mode = v);
    let all = sweep(all, or(&options.batches, [usual_batch]), |t, v| t.batch = v);
    let all =
        sweep(all, or(&options.threads, [options.default_threads(machine)]), |t, v| t.threads = v);
    let seated = |task: Task| {
        or(&options.ranks, [1]).into_iter().map(move |it| options.seat(task.clone(), it))
    };
    let all = all.into_iter().flat_map(seated).collect();
    let all = sweep(all, or(&options.precisions, ["f32".to_owned()]), |t, v| t.precision = v);
    sweep(all, or(&options.devices, ["cpu".to_owned()]), |t, v| t.device = v)
}

/// `tasks` is how many there are before the options multiply them.
pub fn check_ranges(options: &Options, tasks: usize) -> Result<(), PlanError> {
    for (flag, values, most) in
        [("--batch", &options.batches, MAX_BATCH), ("--threads", &options.threads, MAX_THREADS)]
    {
        if let Some(value) = values.iter().find(|value| !(1..=most).contains(value)) {
            let cause = format!("{value} is out of range; give a number from 1 to {most}");
            return Err(PlanError::option(flag, cause));
        }
    }
    options.check_ranks()?;
    check_time("--timeout", options.timeout)?;
    if options.contenders.len() > MAX_CONTENDERS {
        return Err(PlanError::option("--on", format!("name at most {MAX_CONTENDERS} contenders")));
    }
    let Options { batches, threads, precisions, devices, choices, seeds, ranks, .. } = options;
    let lengths = [
        batches.len(),
        threads.len(),
        precisions.len(),
        devices.len(),
        choices.len(),
        seeds.len(),
        ranks.len(),
    ];
    let count = lengths.into_iter().fold(tasks, |all, length| all.saturating_mul(length.max(1)));
    if count > MAX_TASKS {
        let cause = format!("{count} tasks pass the limit of {MAX_TASKS}; split it");
        return Err(PlanError::option("the sweep", cause));
    }
    Ok(())
}

pub fn check_time(flag: &'static str, time: Option<Duration>) -> Result<(), PlanError> {
    if time.is_some_and(|time| time.is_zero() || time > MAX_TIME) {
        return Err(PlanError::option(
            flag,
            "give a time above zero and of at most 24h, such as 30s",
        ));
    }
    Ok(())
}

pub fn check_limit(limit: Option<usize>) -> Result<(), PlanError> {
    if limit == Some(0) {
        Err(PlanError::option("--limit", "give a number above zero"))
    } else {
        Ok(())
    }
}

/// A bare number counts seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let plain = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    plain
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or("give a time such as 500ms, 30s or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_and_records_write_them() {
        for (text, milliseconds) in
            [("30s", 30_000), ("30", 30_000), ("3.333s", 3333), ("500ms", 500), ("1m30s", 90_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "s", "-1s", "nan", "inf", "1e99", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
