//! How much faster one contender is than another, and how sure that is.

use std::collections::HashMap;

use fathomer_results::{Round, Timing, Turn};
use serde::Serialize;

use crate::interval::t_interval_95;
use crate::quantile::midmean;
use crate::{round_median_ms, turn_median_ms};

/// Differences within this fraction count as none.
pub const SAME_WITHIN: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Faster,
    Slower,
    Same,
    Unclear,
}

impl Verdict {
    /// The verdict on a speed-up whose interval runs from `low` to `high`.
    pub fn of(low: f64, high: f64) -> Self {
        if low >= 1.0 - SAME_WITHIN && high <= 1.0 + SAME_WITHIN {
            Self::Same
        } else if low > 1.0 {
            Self::Faster
        } else if high < 1.0 {
            Self::Slower
        } else {
            Self::Unclear
        }
    }
}

/// The baseline's time ÷ the contender's, with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Speedup {
    #[serde(rename = "speedup")]
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
    pub verdict: Verdict,
    /// The rounds that both contenders finished.
    pub rounds: usize,
}

impl Speedup {
    /// From each round's log ratio.
    pub(crate) fn of(log_ratios: &[f64]) -> Option<Self> {
        let interval = t_interval_95(log_ratios)?;
        let (low, high) = (interval.low.exp(), interval.high.exp());
        let (verdict, rounds) = (Verdict::of(low, high), log_ratios.len());
        Some(Self { ratio: interval.mean.exp(), low, high, verdict, rounds })
    }
}

/// Compares two contenders of one lineup. It takes at least two rounds in common.
pub fn speedup(baseline: &Timing, contender: &Timing) -> Option<Speedup> {
    Speedup::of(&log_ratios(baseline, contender))
}

/// ln(baseline's time ÷ contender's) in each round that both finished.
pub(crate) fn log_ratios(baseline: &Timing, contender: &Timing) -> Vec<f64> {
    let interleaved = baseline.interleaved && contender.interleaved;
    let log_ratio_of = if interleaved { paired_log_ratio } else { unpaired_log_ratio };
    baseline.rounds.iter().zip(&contender.rounds).filter_map(|(a, b)| log_ratio_of(a, b)).collect()
}

/// That of one round of interleaved turns.
///
/// Turns of one cycle lie close in time, so the machine's speed cancels in their ratio. The few
/// cycles in which it changed are outliers on either side, which the midmean discards.
fn paired_log_ratio(baseline: &Round, contender: &Round) -> Option<f64> {
    let by_cycle: HashMap<usize, &Turn> = contender.turns.iter().map(|t| (t.cycle, t)).collect();
    midmean(baseline.turns.iter().filter_map(|turn| {
        log_ratio(turn_median_ms(turn)?, turn_median_ms(by_cycle.get(&turn.cycle)?)?)
    }))
}

fn unpaired_log_ratio(baseline: &Round, contender: &Round) -> Option<f64> {
    log_ratio(round_median_ms(baseline)?, round_median_ms(contender)?)
}

/// A time of zero is a clock that failed, and says nothing.
fn log_ratio(baseline_ms: f64, contender_ms: f64) -> Option<f64> {
    Some((baseline_ms / contender_ms).ln()).filter(|ratio| ratio.is_finite())
}
