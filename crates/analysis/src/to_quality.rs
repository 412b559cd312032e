//! The headline figures of `train` and `infer`: time, cost and energy at a quality.

use fathomer_results::{Evaluation, Latency, Origin, Record, Status, Stop};

use crate::queries::{early_stopping_estimate, latency};

const ITEMS_PRICED: f64 = 10_000.0;

/// The first evaluation that reached the target.
pub fn at_target(record: &Record) -> Option<&Evaluation> {
    let (goal, training) = record.goal.as_ref().zip(record.training.as_ref())?;
    training.evaluations.iter().find(|evaluation| goal.is_met(&evaluation.scores))
}

pub(crate) fn summarise(record: &mut Record) {
    let is_ok = record.status == Status::Ok;
    let evaluated = at_target(record).or_else(|| record.training.as_ref()?.evaluations.last());
    let scores = evaluated.map(|it| &it.scores).or(record.inference.as_ref().map(|it| &it.scores));
    let scored = record.goal.as_ref().zip(scores).filter(|_| is_ok);
    let has_quality = scored.is_some_and(|(goal, scores)| goal.is_met(scores));
    record.quality = scored.and_then(|(goal, scores)| goal.quality(scores));
    record.self_reported = record.outside.is_some();
    training(record);
    inference(record, has_quality);
}

fn usd(record: &Record, seconds: f64) -> Option<f64> {
    Some(seconds / 3600.0 * record.price.as_ref()?.usd_per_hour)
}

fn training(record: &mut Record) {
    let sound = record.training.as_ref().filter(|_| record.status == Status::Ok);
    let at = at_target(record).filter(|_| sound.is_some()).cloned();
    let timed = at.as_ref().filter(|_| sound.is_some_and(|training| !training.is_mixed()));
    (record.seconds_to_target, record.mlperf_seconds_to_target) = match record.origin() {
        // Such a run ends when it says so, a little after its last evaluation.
        Some(Origin::Mlperf) => {
            let whole = sound.filter(|it| it.stop == Some(Stop::Target)).map(|it| it.seconds);
            (whole, whole)
        }
        _ => (timed.map(|at| at.seconds), timed.and_then(|at| at.elapsed_seconds)),
    };
    record.joules_to_target = timed.and_then(|at| at.joules);
    record.samples_to_target =
        at.map(|at| at.samples).filter(|&samples| samples > 0 || record.outside.is_none());
    record.cost_usd = record.seconds_to_target.and_then(|seconds| usd(record, seconds));
}

/// A cost stands only at the required quality.
fn inference(record: &mut Record, has_quality: bool) {
    let sound = record.inference.as_ref().filter(|_| record.status == Status::Ok);
    let stated = record.outside.as_ref().filter(|_| sound.is_some());
    let stated_latency = stated.and_then(|it| it.stated_latency_ms);
    record.latency_ms = sound
        .and_then(|it| latency(&it.latency_ns))
        .or(stated_latency.map(|mean| Latency { mean, ..Latency::default() }));

    // A game's samples are episodes, and its items are moves.
    let is_game = record.goal.as_ref().is_some_and(|goal| goal.metric == "reward");
    let items = sound.filter(|it| it.samples > 0 && !is_game).map(|it| it.samples as f64);
    let seconds = sound.map(|it| it.latency_ns.iter().map(|&ns| ns as f64 / 1e9).sum::<f64>());
    let seconds_an_item =
        stated_latency.map(|ms| ms / 1e3).or(seconds.zip(items).map(|(s, n)| s / n));
    let usd_an_item =
        stated.and_then(|it| it.stated_usd_per_item).or_else(|| usd(record, seconds_an_item?));
    record.cost_per_10k_usd = usd_an_item.filter(|_| has_quality).map(|usd| usd * ITEMS_PRICED);
    record.joules_per_item = sound.and_then(|it| Some(it.joules? / items?));

    record.single_stream_p90_ms =
        sound.and_then(|it| early_stopping_estimate(it.single_stream_ns.as_ref()?, 0.9));
    record.offline_samples_per_s =
        sound.and_then(|it| it.offline).map(|it| it.samples as f64 / it.seconds);
    let loads = sound.and_then(|it| it.server.as_ref()).into_iter().flat_map(|it| &it.loads);
    record.server_queries_per_s =
        loads.filter(|load| load.passed).map(|load| load.queries_per_s).reduce(f64::max);
}
