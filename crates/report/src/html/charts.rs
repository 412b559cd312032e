//! Bars and intervals. Positions are percentages, so charts stretch while their text does not.

use fathomer_analysis::{SAME_WITHIN, Speedup};
use maud::{Markup, html};

use crate::findings;

pub fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction * 100.0)
}

/// A bar from zero, `fraction` of the longest.
pub fn bar(fraction: f64, colour: &str) -> Markup {
    html! {
        svg.bar.(colour) aria-hidden="true" {
            rect.track width="100%" height="100%" rx="3" {}
            rect width=(percent(fraction)) height="100%" rx="3" {}
        }
    }
}

/// A logarithmic scale, on which equal ratios are equal distances.
pub struct LogScale {
    low: f64,
    high: f64,
}

impl LogScale {
    /// Covers the positive values with a margin, and is never so tight that noise looks large.
    pub fn spanning(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let logs = values.into_iter().map(f64::ln).filter(|log| log.is_finite());
        let (low, high) = logs.map(|log| (log, log)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let margin = ((high - low) * 0.1).max(0.04);
        Some(Self { low: low - margin, high: high + margin })
    }

    /// From 0 at the low end to 1 at the high end.
    pub fn place(&self, value: f64) -> f64 {
        ((value.ln() - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// Round values, well apart and clear of the ends; the rounder, the likelier to be chosen.
    pub fn ticks(&self) -> Vec<f64> {
        let decade = |log: f64| (log / std::f64::consts::LN_10).floor() as i32;
        let mut decades: Vec<i32> = (decade(self.low)..=decade(self.high)).collect();
        decades.sort_by_key(|decade| decade.abs());
        let tenths = [10, 50, 20, 30, 15, 70, 40, 80, 60, 90, 12, 25].into_iter();
        let mut ticks: Vec<f64> = Vec::new();
        for tenths in tenths.chain((15..100).step_by(5)).chain(11..100) {
            for decade in &decades {
                // Parsed, as a product would print as 0.30000000000000004.
                let tick: f64 = format!("{tenths}e{}", decade - 1).parse().expect("a number");
                let place = self.place(tick);
                let is_clear = ticks.iter().all(|&other| (self.place(other) - place).abs() > 0.19);
                if is_clear && (0.05..0.95).contains(&place) {
                    ticks.push(tick);
                }
            }
            if ticks.len() >= 3 && tenths == 25 {
                break;
            }
        }
        ticks
    }
}

/// The scale shared by speed-ups that are drawn one above another.
pub struct SpeedupAxis(LogScale);

impl SpeedupAxis {
    pub fn spanning(speedups: impl Iterator<Item = Speedup>) -> Option<Self> {
        let ends: Vec<f64> = speedups.flat_map(|speedup| [speedup.low, speedup.high]).collect();
        let band = [1.0 - SAME_WITHIN, 1.0 + SAME_WITHIN];
        LogScale::spanning(ends.iter().copied().chain(band)).filter(|_| !ends.is_empty()).map(Self)
    }

    fn x(&self, ratio: f64) -> String {
        percent(self.0.place(ratio))
    }

    pub fn interval(&self, speedup: &Speedup, verdict: &str) -> Markup {
        let band = self.0.place(1.0 + SAME_WITHIN) - self.0.place(1.0 - SAME_WITHIN);
        html! {
            svg.interval.(verdict) role="img" {
                title { (verdict) ": " (findings::interval(speedup)) }
                @for tick in self.0.ticks() {
                    line.grid x1=(self.x(tick)) x2=(self.x(tick)) y2="100%" {}
                }
                rect.band x=(self.x(1.0 - SAME_WITHIN)) width=(percent(band)) height="100%" {}
                line.unity x1=(self.x(1.0)) x2=(self.x(1.0)) y2="100%" {}
                line.span x1=(self.x(speedup.low)) x2=(self.x(speedup.high)) y1="50%" y2="50%" {}
                circle cx=(self.x(speedup.ratio)) cy="50%" r="4.5" {}
            }
        }
    }

    pub fn ticks(&self) -> Markup {
        html! {
            svg.ticks aria-hidden="true" {
                @for tick in self.0.ticks() { text x=(self.x(tick)) y="13" { (tick) "×" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_ratios_are_equal_distances() {
        let scale = LogScale::spanning([0.5, 0.0, f64::INFINITY, 2.0]).unwrap();
        assert!((scale.place(1.0) - 0.5).abs() < 1e-12);
        assert!((scale.place(0.5) + scale.place(2.0) - 1.0).abs() < 1e-12);
        assert!(scale.place(0.5) > 0.0);
    }

    #[test]
    fn every_range_gets_a_few_ticks() {
        for low in [1e-3, 0.37, 0.97, 8.0, 1234.0] {
            for factor in [1.2, 3.0, 1e4] {
                let ticks = LogScale::spanning([low, low * factor]).unwrap().ticks();
                assert!((2..=5).contains(&ticks.len()), "{low} × {factor}: {ticks:?}");
            }
        }
    }
}
