//! One contender's raw samples, reduced to the figures that are shown.

use fathomer_results::{Record, Round, Status, Timing, Turn};

use crate::median;

/// Fills a record's headline fields from its sections. Call it before saving.
///
/// A record that is not `ok` gets no figures, so that no script ranks it by accident.
pub fn summarise(record: &mut Record) {
    let timing = record.ranked_timing();
    let over_rounds = |figure: fn(&Round) -> Option<f64>| median_over_rounds(timing?, figure);
    let step_ms = over_rounds(round_median_ms);
    let first_step_s = over_rounds(|round| Some(round.first_step_s));
    let peak = |figure: fn(&Round) -> Option<u64>| timing?.rounds.iter().filter_map(figure).max();
    let peaks = (peak(|round| round.peak_memory_bytes), peak(|round| round.device_memory_bytes));
    let names =
        timing.iter().flat_map(|timing| &timing.rounds).flat_map(|round| round.figures.keys());
    let figures = Vec::from_iter(names.filter_map(|name| {
        Some((name.clone(), median_over_rounds(timing?, |round| round.figures.get(name).copied())?))
    }));

    record.figures.extend(figures);
    record.step_ms = step_ms;
    record.first_step_s = first_step_s;
    (record.peak_memory_bytes, record.device_memory_bytes) = peaks;
    record.checked_against = record.check.as_ref().map(|check| check.reference.clone());

    let is_ok = record.status == Status::Ok;
    crate::to_quality::summarise(record);
    let profile = record.profile.as_ref().filter(|_| is_ok);
    record.ops = profile.map(crate::profile::ops).unwrap_or_default();
    record.step_ms =
        record.step_ms.or_else(|| median(profile?.pairs_ms.iter().map(|[plain, _]| *plain)));
    crate::loading::summarise(record);
    crate::compression::summarise(record);
    let flops =
        record.model.as_ref().map(|model| model.flops_per_step as f64).filter(|&flops| flops > 0.0);
    record.flops_per_s = flops.zip(record.step_ms).map(|(flops, ms)| flops / ms * 1e3);
    record.ceiling_share =
        record.flops_per_s.zip(record.ceilings).map(|(rate, most)| rate / most.flops_per_s);
}

/// Each process counts once, however many steps it took.
pub fn median_over_rounds(timing: &Timing, figure: impl Fn(&Round) -> Option<f64>) -> Option<f64> {
    median(timing.rounds.iter().filter_map(figure))
}

pub fn round_median_ms(round: &Round) -> Option<f64> {
    median(round.turns.iter().flat_map(steps_ms))
}

pub fn turn_median_ms(turn: &Turn) -> Option<f64> {
    median(steps_ms(turn))
}

fn steps_ms(turn: &Turn) -> impl Iterator<Item = f64> {
    turn.step_ns.iter().map(|&ns| ns as f64 / 1e6)
}
