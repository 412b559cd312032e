//! Order statistics.

/// The quantile at `fraction` (0 to 1), interpolated linearly as NumPy and R do by default.
pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> Option<f64> {
    let sorted = sorted(values);
    let place = sorted.len().checked_sub(1)? as f64 * fraction.clamp(0.0, 1.0);
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

/// The mean of the middle half: nearly as robust as the median, and steadier.
pub(crate) fn midmean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = sorted(values);
    let trimmed = (sorted.len() + 1) / 4;
    let middle = &sorted[trimmed..sorted.len() - trimmed];
    (!middle.is_empty()).then(|| middle.iter().sum::<f64>() / middle.len() as f64)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        let values = [40.0, 15.0, 50.0, 20.0, 35.0];
        assert_eq!(quantile(values, 0.0), Some(15.0));
        assert_eq!(quantile(values, 0.375), Some(27.5));
        assert_eq!(quantile(values, 1.0), Some(50.0));
        assert_eq!(median([4.0, 1.0, 2.0, 3.0]), Some(2.5));
        assert_eq!(median([]), None);
    }

    #[test]
    fn the_midmean_ignores_a_quarter_at_each_end() {
        assert_eq!(midmean([1e9, 2.0, 3.0, 4.0, 7.0, -1e9, 1e9, -1e9]), Some(4.0));
        assert_eq!(midmean([1.0, 2.0, 100.0]), Some(2.0));
        assert_eq!(midmean([3.0]), Some(3.0));
        assert_eq!(midmean([]), None);
    }
}
