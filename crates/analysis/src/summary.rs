//! One contender's raw samples, reduced to the figures that are shown.

use fathomer_results::{Record, Round, Timing, Turn};

use crate::median;

/// Fills a record's headline fields from its timing and check. Call it before saving.
///
/// A record that is not `ok` gets no figures, so that no script ranks it by accident.
pub fn summarise(record: &mut Record) {
    let timing = record.ranked_timing();
    let over_rounds = |figure: fn(&Round) -> Option<f64>| median_over_rounds(timing?, figure);
    let step_ms = over_rounds(round_median_ms);
    let first_step_s = over_rounds(|round| Some(round.first_step_s));
    let peak = |figure: fn(&Round) -> Option<u64>| timing?.rounds.iter().filter_map(figure).max();
    let peaks = (peak(|round| round.peak_memory_bytes), peak(|round| round.device_memory_bytes));

    record.step_ms = step_ms;
    record.first_step_s = first_step_s;
    (record.peak_memory_bytes, record.device_memory_bytes) = peaks;
    record.checked_against = record.check.as_ref().map(|check| check.reference.clone());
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
