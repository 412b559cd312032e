//! Negative log-likelihoods, in nats, summed in `f64`.

/// The cross-entropy of one label.
pub(super) fn surprise(logits: &[f32], label: usize) -> f64 {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let sum: f64 = logits.iter().map(|&logit| f64::from((logit - largest).exp())).sum();
    sum.ln() + f64::from(largest) - f64::from(logits[label])
}

/// The Bernoulli cross-entropy of pixels from 0 to 1.
pub(super) fn reconstruction(logits: &[f32], pixels: &[f32]) -> f64 {
    let each = |(&logit, &pixel): (&f32, &f32)| {
        let logit = f64::from(logit);
        logit.max(0.0) - logit * f64::from(pixel) + (-logit.abs()).exp().ln_1p()
    };
    logits.iter().zip(pixels).map(each).sum()
}

/// The Kullback-Leibler divergence of a diagonal Gaussian from the standard one.
pub(super) fn divergence(mean: &[f32], log_variance: &[f32]) -> f64 {
    let each = |(&mean, &log_variance): (&f32, &f32)| {
        let (mean, log_variance) = (f64::from(mean), f64::from(log_variance));
        (mean * mean + log_variance.exp() - 1.0 - log_variance) / 2.0
    };
    mean.iter().zip(log_variance).map(each).sum()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{E, LN_2};

    use super::*;

    #[test]
    fn likelihoods_agree_with_hand_calculation_and_do_not_overflow() {
        let close = |found: f64, wanted: f64| assert!((found - wanted).abs() < 1e-6, "{found}");
        close(surprise(&[0.0, 3.0_f32.ln()], 0), 2.0 * LN_2);
        close(surprise(&[1000.0, 1000.0, -1000.0], 2), 2000.0 + LN_2);
        close(reconstruction(&[0.0, 3.0_f32.ln()], &[0.3, 0.0]), 3.0 * LN_2);
        close(reconstruction(&[1000.0, -1000.0], &[0.0, 0.0]), 1000.0);
        close(divergence(&[0.0, 2.0, 0.0], &[0.0, 0.0, 1.0]), 2.0 + (E - 2.0) / 2.0);
    }
}
