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
    let critical = t_critical_95(values.len().checked_sub(1)?)?;
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = critical * (variance / count).sqrt();
    Some(Interval { mean, low: mean - margin, high: mean + margin })
}

/// The `t` for which Student's distribution has 95% of its mass within ±`t`.
pub(crate) fn t_critical_95(degrees: usize) -> Option<f64> {
    if degrees == 0 {
        return None;
    }
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..f64::MANTISSA_DIGITS {
        let angle = f64::midpoint(low, high);
        if central_mass(angle, degrees) < 0.95 { low = angle } else { high = angle }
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

    #[test]
    fn one_value_gives_no_interval() {
        assert_eq!((t_interval_95(&[]), t_interval_95(&[1.0])), (None, None));
    }
}
