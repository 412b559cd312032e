//! Whether a cell's backend can run it, and how long its whole recipe would take.

use std::collections::HashMap;
use std::time::Instant;

use fathomer_backends::protocol::{Hello, Time};
use fathomer_backends::{Limits, Worker};

use super::design::Design;
use crate::train::Settings;
use crate::{PlanError, Sweep};

/// Later cells are taken to be as quick as the mean of the earlier ones.
const TIMING_SECONDS: f64 = 20.0;
const STEPS: Time = Time { min_seconds: 0.2, min_steps: 1, max_steps: 1000 };
/// Scoring a sample, beside training on it.
const INFERENCE_SHARE: f64 = 1.0 / 3.0;

#[derive(Default)]
pub(super) struct Forecaster {
    /// By contender as typed.
    hellos: HashMap<String, Hello>,
    seconds_a_sample: Vec<f64>,
    spent_seconds: f64,
}

impl Forecaster {
    /// Refuses a precision or a device that the backend lacks here.
    pub fn check(&mut self, sweep: &Sweep, design: &Design) -> Result<(), PlanError> {
        let (contender, task) =
            (&sweep.contenders[0], sweep.tasks().next().expect("a cell is a task"));
        let typed = contender.typed();
        if !self.hellos.contains_key(typed) {
            let worker = Worker::start(contender, Limits { threads: 1, timeout: None });
            let worker = worker.map_err(|fault| {
                design.refusal(
                    &["backend"],
                    format!("{typed} does not start: {fault}; see `fathomer backends`"),
                )
            })?;
            self.hellos.insert(typed.to_owned(), worker.hello().clone());
        }
        let hello = &self.hellos[typed];
        for (key, wanted, offered) in [
            ("precision", &task.precision, &hello.precisions),
            ("device", &task.device, &hello.devices),
        ] {
            if !offered.contains(wanted) {
                let cause = format!(
                    "{typed} has no {key} `{wanted}` here, only {}; leave out one or the other",
                    offered.join(", ")
                );
                return Err(design.refusal(&[key, "backend"], cause).into());
            }
        }
        Ok(())
    }

    /// Of a run that never reaches its target. `None` if no step could be timed.
    pub fn seconds(&mut self, sweep: &Sweep, settings: &Settings) -> Option<f64> {
        let (subject, task) = (sweep.subjects.first()?, sweep.tasks().next()?);
        let mut own = None;
        if self.spent_seconds < TIMING_SECONDS {
            let (began, case) = (Instant::now(), subject.case(task, None).ok()?);
            let mut worker = case.start(&sweep.contenders[0]).ok()?.worker;
            let steps =
                worker.time(Time::exactly(1)).and_then(|_| worker.time(STEPS)).ok()?.step_seconds;
            own = fathomer_analysis::median(steps).map(|seconds| seconds / task.batch as f64);
            self.seconds_a_sample.extend(own);
            self.spent_seconds += began.elapsed().as_secs_f64();
        }
        let mean = self.seconds_a_sample.iter().sum::<f64>() / self.seconds_a_sample.len() as f64;
        let length = settings.length.unwrap_or(subject.recipe.workload.goal.length);
        let planned = length.samples(subject.data.dataset(0).samples());
        let evaluations = planned.div_ceil(settings.evaluation_interval(subject, planned));
        let scored = evaluations as f64
            * subject.data.test.as_ref().map_or(0.0, |test| test.dataset.samples() as f64);
        let seconds = own.unwrap_or(mean) * (planned as f64 + scored * INFERENCE_SHARE);
        Some(seconds.min(settings.max_time.map_or(f64::MAX, |time| time.as_secs_f64())))
    }
}
