//! Multipliers of a learning rate, by the share of training that is done.

pub fn constant(_: &str, _: f64) -> f64 {
    1.0
}

/// Up from a tenth over the first hundredth, then straight down to zero.
pub fn warm_then_linear(_: &str, progress: f64) -> f64 {
    through(&[(0.0, 0.1), (0.01, 1.0), (1.0, 0.0)], progress)
}

/// A tenth as much in each third.
pub fn in_thirds(_: &str, progress: f64) -> f64 {
    stairs(&[(0.0, 1.0), (1.0 / 3.0, 0.1), (2.0 / 3.0, 0.01)], progress)
}

/// Straight lines between points of progress and value.
pub fn through(points: &[(f64, f64)], progress: f64) -> f64 {
    match points.windows(2).find(|pair| progress < pair[1].0) {
        Some(&[(from, low), (to, high)]) => low + (high - low) * (progress - from) / (to - from),
        _ => points[points.len() - 1].1,
    }
}

/// Each value holds from its point to the next.
pub fn stairs(points: &[(f64, f64)], progress: f64) -> f64 {
    points.iter().rfind(|(from, _)| *from <= progress).unwrap_or(&points[0]).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_pass_through_their_points() {
        let points = [(0.0, 0.0), (0.25, 1.0), (0.75, 0.5)];
        let at = [0.0, 0.125, 0.25, 0.5, 0.75, 1.0];
        assert_eq!(at.map(|at| through(&points, at)), [0.0, 0.5, 1.0, 0.75, 0.5, 0.5]);
        assert_eq!(at.map(|at| stairs(&points, at)), [0.0, 0.0, 1.0, 1.0, 0.5, 0.5]);
    }
}
