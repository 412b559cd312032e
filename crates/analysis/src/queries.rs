//! What a number of queries can say of a percentile, by MLPerf's rule of early stopping.

use fathomer_results::Latency;

use crate::quantile;

const DOUBT: f64 = 0.01;

/// The most of these queries that may be late, for 99% confidence that the `fraction` are not.
/// `None` if they are too few to give that confidence with none late.
pub fn late_allowed(queries: usize, fraction: f64) -> Option<usize> {
    // Binomial terms, as logarithms, since the first underflows with many queries.
    let (mut term, mut sum) = (queries as f64 * fraction.ln(), 0.0);
    for late in 0..queries {
        sum += term.exp();
        if sum > DOUBT {
            return late.checked_sub(1);
        }
        term += ((queries - late) as f64 / (late + 1) as f64 * (1.0 - fraction) / fraction).ln();
    }
    None
}

fn supports(queries: usize, fraction: f64) -> bool {
    late_allowed(queries, fraction).is_some_and(|late| late >= 1)
}

pub fn fewest_for(fraction: f64) -> usize {
    (1..).find(|&queries| supports(queries, fraction)).expect("enough queries support anything")
}

pub fn latency(nanoseconds: &[u64]) -> Option<Latency> {
    let all = || nanoseconds.iter().map(|&ns| ns as f64 / 1e6);
    let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|fraction| {
        quantile(all(), fraction).filter(|_| supports(nanoseconds.len(), fraction))
    });
    let mean = all().sum::<f64>() / nanoseconds.len() as f64;
    (!nanoseconds.is_empty()).then_some(Latency { mean, p50, p90, p99 })
}

/// In milliseconds: a latency that the true percentile is under, with 99% confidence.
pub fn early_stopping_estimate(nanoseconds: &[u64], fraction: f64) -> Option<f64> {
    let discarded = late_allowed(nanoseconds.len(), fraction)?.checked_sub(1)?;
    let mut sorted = nanoseconds.to_vec();
    sorted.sort_unstable();
    Some(sorted[sorted.len() - 1 - discarded] as f64 / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fewest_queries_are_mlperfs() {
        assert_eq!([0.9, 0.99].map(fewest_for), [64, 662]);
        assert_eq!([458, 459].map(|queries| late_allowed(queries, 0.99)), [None, Some(0)]);
    }

    /// The counts are SciPy's `binom.ppf(0.01, queries, 1 - fraction) - 1`.
    #[test]
    fn many_queries_do_not_underflow() {
        assert_eq!(late_allowed(1024, 0.9), Some(80));
        assert_eq!(late_allowed(270_336, 0.99), Some(2583));
    }

    #[test]
    fn a_percentile_needs_its_queries() {
        let times: Vec<u64> = (1..=1024).map(|ms| ms * 1_000_000).collect();
        let few = latency(&times[..100]).unwrap();
        assert_eq!((few.mean, few.p50, few.p99), (50.5, Some(50.5), None));
        assert_eq!(early_stopping_estimate(&times[..63], 0.9), None);
        assert_eq!(early_stopping_estimate(&times[..64], 0.9), Some(64.0));
        assert_eq!(early_stopping_estimate(&times, 0.9), Some(945.0));
    }
}
