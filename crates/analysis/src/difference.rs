//! How much longer one record's step is than another's, whether or not they took turns.

use fathomer_results::{Record, Round};

use crate::interval::{Interval, t_interval, welch_interval};
use crate::round_median_ms;
use crate::speedup::log_ratios;

/// Whether the two took turns in the same rounds, so that the machine's speed cancels.
pub fn are_paired(a: &Record, b: &Record) -> bool {
    let Some((first, second)) = a.ranked_timing().zip(b.ranked_timing()) else { return false };
    let is_lineup = a.lineup.as_ref().zip(b.lineup.as_ref()).is_some_and(|(a, b)| a.id == b.id);
    first.interleaved
        && second.interleaved
        && (is_lineup || first.group.is_some() && first.group == second.group)
}

/// The logarithm of a figure of each round.
pub(crate) fn logs(record: &Record, figure: impl Fn(&Round) -> Option<f64>) -> Vec<f64> {
    let rounds = record.ranked_timing().into_iter().flat_map(|timing| &timing.rounds);
    rounds.filter_map(figure).map(f64::ln).filter(|log| log.is_finite()).collect()
}

/// Of ln(`a`'s step ÷ `b`'s), at a level of confidence.
pub(crate) fn log_ratio(a: &Record, b: &Record, level: f64) -> Option<Interval> {
    match are_paired(a, b) {
        true => t_interval(&log_ratios(a.ranked_timing()?, b.ranked_timing()?), level),
        false => welch_interval(&logs(a, round_median_ms), &logs(b, round_median_ms), level),
    }
}
