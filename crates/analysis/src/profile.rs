//! A profile's rows, summed in each way that is shown.

use std::collections::BTreeMap;

use fathomer_results::{Class, Method, Op, Phase, Profile, Site, Work};

use crate::{Interval, t_interval_95};

pub fn totals<K: Ord>(profile: &Profile, key: impl Fn(&Site) -> K) -> BTreeMap<K, Work> {
    let mut totals = BTreeMap::<K, Work>::new();
    for row in &profile.rows {
        let total = totals.entry(key(&row.site)).or_default();
        *total = total.plus(row.work);
    }
    totals
}

pub fn operations_ms(profile: &Profile) -> f64 {
    profile.rows.iter().map(|row| row.work.self_ms).sum()
}

pub fn overhead_ms(profile: &Profile) -> f64 {
    profile.overhead_ms.values().fold(0.0, |sum, ms| sum + ms)
}

/// The share of all time that is in operations. Layers that were timed alone may take more than a step.
pub fn accounted(profile: &Profile) -> f64 {
    let whole = match profile.method {
        Method::LayersAlone => {
            profile.pairs_ms.iter().map(|pair| pair[0]).sum::<f64>() / profile.pairs_ms.len() as f64
        }
        _ => operations_ms(profile) + overhead_ms(profile),
    };
    share(operations_ms(profile), whole)
}

pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// By falling time.
pub fn ops(profile: &Profile) -> Vec<Op> {
    let whole = operations_ms(profile);
    let types = totals(profile, |site| (site.name.clone(), site.class)).into_iter();
    let mut ops: Vec<_> = types
        .map(|((name, class), work)| Op { name, class, share: share(work.self_ms, whole), work })
        .collect();
    ops.sort_by(|a, b| b.work.self_ms.total_cmp(&a.work.self_ms));
    ops
}

/// In the order of [`Class::ALL`].
pub fn class_ms(profile: &Profile) -> [f64; 8] {
    let totals = totals(profile, |site| site.class);
    Class::ALL.map(|class| totals.get(&class).map_or(0.0, |work| work.self_ms))
}

/// Of the rows that are `wanted`, in the order of [`Phase::ALL`].
pub fn phase_ms(profile: &Profile, wanted: impl Fn(&Site) -> bool) -> [f64; 3] {
    let rows = |phase| profile.rows.iter().filter(move |row| row.site.phase == phase);
    Phase::ALL.map(|phase| {
        rows(phase).filter(|row| wanted(&row.site)).fold(0.0, |sum, row| sum + row.work.self_ms)
    })
}

/// The share of the first type, of the first two, and so on. A name counts once, whatever its classes.
pub fn cumulative(profile: &Profile) -> Vec<f64> {
    let mut times: Vec<_> =
        totals(profile, |site| site.name.clone()).into_values().map(|work| work.self_ms).collect();
    times.sort_by(|a, b| b.total_cmp(a));
    let (whole, mut sum) = (operations_ms(profile), 0.0);
    times
        .into_iter()
        .map(|ms| {
            sum += ms;
            share(sum, whole)
        })
        .collect()
}

/// How many types make nine tenths of the operations' time.
pub fn heavy_types(profile: &Profile) -> usize {
    let shares = cumulative(profile);
    shares.iter().position(|&share| share >= 0.9).map_or(shares.len(), |last| last + 1)
}

/// How much longer a profiled step is, as a share of a plain one, from neighbouring turns.
pub fn profiler_cost(profile: &Profile) -> Option<Interval> {
    let logs: Vec<_> =
        profile.pairs_ms.iter().map(|[plain, profiled]| (profiled / plain).ln()).collect();
    let Interval { mean, low, high } = t_interval_95(&logs)?;
    Some(Interval { mean: mean.exp_m1(), low: low.exp_m1(), high: high.exp_m1() })
}

/// Amdahl's law: the speed-up if this much of the profile took no time at all.
pub fn bound(profile: &Profile, ms: f64) -> f64 {
    1.0 / (1.0 - share(ms, operations_ms(profile) + overhead_ms(profile)))
}

/// The share of one thread's time that more threads do not shorten, by a least-squares fit of
/// `time = serial + parallel / threads`. It takes two counts of threads.
pub fn serial_share(times: &[(usize, f64)]) -> Option<f64> {
    let points = || times.iter().map(|&(threads, time)| (1.0 / threads as f64, time));
    let count = times.len() as f64;
    let (x, y) = points().fold((0.0, 0.0), |(x, y), (a, b)| (x + a / count, y + b / count));
    let spread: f64 = points().map(|(a, _)| (a - x).powi(2)).sum();
    let parallel = points().map(|(a, b)| (a - x) * (b - y)).sum::<f64>() / spread;
    let serial = y - parallel * x;
    (spread > 1e-12 && y > 0.0)
        .then(|| if parallel <= 0.0 { 1.0 } else { (serial / (serial + parallel)).clamp(0.0, 1.0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_serial_share_is_amdahls() {
        for serial in [0.0, 0.25, 1.0] {
            let times = [1, 2, 8]
                .map(|threads| (threads, 7.0 * (serial + (1.0 - serial) / threads as f64)));
            assert!((serial_share(&times).unwrap() - serial).abs() < 1e-9);
            assert!((serial_share(&times[1..]).unwrap() - serial).abs() < 1e-9);
        }
        assert_eq!(
            (serial_share(&[(1, 1.0), (2, 3.0)]), serial_share(&[(2, 1.0)])),
            (Some(1.0), None)
        );
    }
}
