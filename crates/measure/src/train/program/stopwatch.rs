//! The two clocks of a program, from when its lines came.

use std::time::Instant;

use fathomer_exchange::Said;
use fathomer_results::{Evaluation, Record, Training};

use crate::energy::Energy;
use crate::predict::Scores;

/// Scores that all come within this share of the run were held in a buffer.
const BURST_SHARE: f64 = 0.01;

pub(super) struct Stopwatch {
    launch: Instant,
    origin: Instant,
    /// When the evaluation that is going on began.
    evaluating: Option<Instant>,
    /// Of those that have ended: all, and those since the last score.
    evaluation_seconds: [f64; 2],
    device: String,
    energy: Energy,
    pub training: Training,
}

impl Stopwatch {
    pub fn start(device: &str) -> Self {
        let (energy, launch) = (Energy::new(device, Some(0.0)), Instant::now());
        let training =
            Training { id: fathomer_results::new_id(), rate_factor: 1.0, ..Training::default() };
        Self {
            launch,
            origin: launch,
            evaluating: None,
            evaluation_seconds: [0.0; 2],
            device: device.to_owned(),
            energy,
            training,
        }
    }

    pub fn read_meters(&mut self) -> Option<f64> {
        if self.evaluating.is_some() {
            self.energy.skip();
            return self.energy.total();
        }
        self.energy.count()
    }

    /// Gives the scores, if that is what was said. A score ends an evaluation too.
    pub fn hear(&mut self, when: Instant, said: Said, metric: &str) -> Option<Scores> {
        let joules = self.read_meters();
        if let Some(began) = self.evaluating.take() {
            self.evaluation_seconds =
                self.evaluation_seconds.map(|sum| sum + (when - began).as_secs_f64());
        }
        match said {
            // Only once, and only before any progress: a clock is never set back.
            Said::RunStart
                if self.origin == self.launch && self.training.evaluations.is_empty() =>
            {
                (self.origin, self.evaluation_seconds) = (when, [0.0; 2]);
                self.energy = Energy::new(&self.device, Some(0.0));
            }
            Said::EvaluationStart => self.evaluating = Some(when),
            Said::RunStart | Said::EvaluationStop => {}
            Said::Quality { score, epoch, samples } => {
                let (elapsed, training) = ((when - self.origin).as_secs_f64(), &mut self.training);
                training.seconds = (elapsed - self.evaluation_seconds[0]).max(training.seconds);
                (training.elapsed_seconds, training.joules) = (Some(elapsed), joules);
                training.samples = samples.unwrap_or(0);
                let scores = Scores::from([(metric.to_owned(), score)]);
                training.evaluations.push(Evaluation {
                    samples: training.samples,
                    epoch,
                    seconds: training.seconds,
                    evaluation_seconds: std::mem::take(&mut self.evaluation_seconds[1]),
                    elapsed_seconds: Some(elapsed),
                    joules,
                    scores: scores.clone(),
                });
                return Some(scores);
            }
        }
        None
    }

    pub fn describe(self, record: &mut Record) {
        if let [first, .., last] = &self.training.evaluations[..]
            && first.seconds > (1.0 - BURST_SHARE) * last.seconds
        {
            let burst =
                "its scores came all at once, so their times may be late; have it flush each line";
            record.warnings.push(burst.to_owned());
        }
        record.cold_setup_s =
            Some((self.origin - self.launch).as_secs_f64()).filter(|&it| it > 0.0);
        (record.meters, record.training) = (self.energy.meters(), Some(self.training));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn one_clock_leaves_out_the_marked_evaluations_and_neither_has_the_set_up() {
        let mut watch = Stopwatch::start("none");
        let score = Said::Quality { score: 0.5, epoch: None, samples: None };
        let [start, stop] = [Said::EvaluationStart, Said::EvaluationStop];
        for (second, said) in [
            (5, Said::RunStart),
            (15, start),
            (17, score),
            (17, stop),
            (18, Said::RunStart),
            (27, start),
            (30, stop),
            (31, score),
        ] {
            watch.hear(watch.launch + Duration::from_secs(second), said, "top1");
        }
        let clocks = watch
            .training
            .evaluations
            .iter()
            .map(|it| (it.seconds, it.evaluation_seconds, it.elapsed_seconds));
        assert_eq!(Vec::from_iter(clocks), [(10.0, 2.0, Some(12.0)), (21.0, 3.0, Some(26.0))]);
    }
}
