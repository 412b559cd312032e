//! Student's confidence interval for a mean.

use std::f64::consts::FRAC_PI_2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

/// The 95% interval for the mean of independent values. It takes at least two.
pub fn t_interval_95(values: &[f64]) -> Option<Interval> {
    t_interval(values, 0.95)
}

pub(crate) fn t_interval(values: &[f64], level: f64) -> Option<Interval> {
    let (mean, variance, degrees) = of_mean(values)?;
    Some(Interval::around(mean, t_critical(degrees as usize, level)? * variance.sqrt()))
}

/// For the mean of `a` less that of `b`, whose spreads may differ. Welch's degrees are rounded down.
pub(crate) fn welch_interval(a: &[f64], b: &[f64], level: f64) -> Option<Interval> {
    let (a, b) = of_mean(a).zip(of_mean(b))?;
    let degrees = ((a.1 + b.1).powi(2) / (a.1.powi(2) / a.2 + b.1.powi(2) / b.2)).max(a.2.min(b.2));
    Some(Interval::around(
        a.0 - b.0,
        t_critical(degrees.min(a.2 + b.2) as usize, level)? * (a.1 + b.1).sqrt(),
    ))
}

/// The mean, its variance, and the degrees of freedom.
fn of_mean(values: &[f64]) -> Option<(f64, f64, f64)> {
    let count = Some(values.len() as f64).filter(|&count| count > 1.0)?;
    let mean = values.iter().sum::<f64>() / count;
    Some((
        mean,
        values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count,
        count - 1.0,
    ))
}

impl Interval {
    fn around(mean: f64, margin: f64) -> Self {
        Self { mean, low: mean - margin, high: mean + margin }
    }
}

pub(crate) fn t_critical_95(degrees: usize) -> Option<f64> {
    t_critical(degrees, 0.95)
}

/// The `t` for which Student's distribution has this much of its mass within ±`t`.
fn t_critical(degrees: usize, level: f64) -> Option<f64> {
    if degrees == 0 {
        return None;
    }
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..f64::MANTISSA_DIGITS {
        let angle = f64::midpoint(low, high);
        if central_mass(angle, degrees) < level { low = angle } else { high = angle }
    }
    Some((degrees as f64).sqrt() * high.tan())
}

/// The mass within ±√degrees·tan(angle), which for whole degrees is a finite series in cosines.
fn central_mass(angle: f64, degrees: usize) -> f64 {
    let (sin, cos) = angle.sin_cos();
    let odd = degrees % 2 == 1;
    let mut term = if odd { cos } else { 1.0 };
    let mut series = 0.0;
    for power in (degrees % 2..degrees - 1).step_by(2) {
        series += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if odd { (angle + sin * series) / FRAC_PI_2 } else { sin * series }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_printed_table() {
        let table = [
            (1, 12.706),
            (2, 4.303),
            (3, 3.182),
            (4, 2.776),
            (5, 2.571),
            (9, 2.262),
            (10, 2.228),
            (30, 2.042),
            (120, 1.980),
            (1000, 1.962),
        ];
        for (degrees, printed) in table {
            let computed = t_critical_95(degrees).unwrap();
            assert!((computed - printed).abs() < 5e-4, "{degrees}: {computed}");
        }
    }

    #[test]
    fn students_sleep_data_gives_the_textbook_interval() {
        let gains = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4];
        let interval = t_interval_95(&gains).unwrap();
        assert!((interval.low - 0.700_114_2).abs() < 1e-6, "{interval:?}");
        assert!((interval.high - 2.459_885_8).abs() < 1e-6, "{interval:?}");
    }

    /// R's `t.test(extra ~ group, data = sleep)` has 17.78 degrees, and gives -3.365 to 0.205. With 17, it is 0.006 wider.
    #[test]
    fn the_same_data_unpaired_gives_welchs_interval() {
        let first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0];
        let second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4];
        let interval = welch_interval(&first, &second, 0.95).unwrap();
        assert!(
            (interval.low + 3.371).abs() < 1e-3 && (interval.high - 0.211).abs() < 1e-3,
            "{interval:?}"
        );
        assert!((t_critical(4, 0.99).unwrap() - 4.604).abs() < 5e-4);
    }

    #[test]
    fn one_value_gives_no_interval() {
        assert_eq!((t_interval_95(&[]), t_interval_95(&[1.0])), (None, None));
    }
}
