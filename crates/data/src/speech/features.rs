//! Spectrograms and mel-frequency cepstral coefficients, over windows of 20 ms that lie 10 ms apart.

use std::f32::consts::{PI, TAU};
use std::sync::Arc;

use rustfft::num_complex::Complex;
use rustfft::{Fft, FftPlanner};

use crate::Features;

const MEL_FILTERS: usize = 26;
const CEPSTRA: usize = 13;
const PRE_EMPHASIS: f32 = 0.97;
/// Added to each power, about 80 dB below the mean, so that digital silence has a logarithm.
const FLOOR: f32 = 1e-6;

pub(super) struct Extractor {
    features: Features,
    hop: usize,
    window: Vec<f32>,
    fft: Arc<dyn Fft<f32>>,
    /// Each triangular filter's bins and their weights.
    filters: Vec<Vec<(usize, f32)>>,
    /// The discrete cosine transform, but for its first row.
    cosines: Vec<[f32; MEL_FILTERS]>,
}

impl Extractor {
    pub fn new(features: Features, rate: u32) -> Self {
        let (width, hop) = (rate as usize / 50, rate as usize / 100);
        let hamming = |at| 0.54 - 0.46 * (TAU * at as f32 / (width - 1) as f32).cos();
        // With fewer points, a filter could fall between two bins.
        let points = width.next_power_of_two().max(256);
        let cosine = |row, at| (PI * row as f32 * (at as f32 + 0.5) / MEL_FILTERS as f32).cos();
        Self {
            features,
            hop,
            window: (0..width).map(hamming).collect(),
            fft: FftPlanner::new().plan_fft_forward(points),
            filters: filters(features, rate as f32 / 2.0, points / 2),
            cosines: (1..CEPSTRA).map(|row| std::array::from_fn(|at| cosine(row, at))).collect(),
        }
    }

    /// The whole windows in a clip. One that is shorter than a window is padded.
    pub fn windows(&self, samples: usize) -> usize {
        1 + samples.saturating_sub(self.window.len()) / self.hop
    }

    /// `[windows, bands]`, standardised: a spectrogram as a whole, which keeps the shape of its
    /// spectrum, and each of the unlike cepstral coefficients by itself.
    pub fn extract(&self, mut samples: Vec<f32>) -> Vec<f32> {
        standardise(&mut samples, 1);
        if self.features == Features::Spectrogram {
            let mut powers = self.log_powers(&samples);
            standardise(&mut powers, 1);
            return powers;
        }
        for at in (1..samples.len()).rev() {
            samples[at] -= PRE_EMPHASIS * samples[at - 1];
        }
        let powers = self.log_powers(&samples);
        let cepstra: Vec<_> =
            powers.chunks(MEL_FILTERS + 1).map(|row| self.cepstrum(row)).collect();
        let mut values = with_deltas(&cepstra);
        standardise(&mut values, 2 * CEPSTRA);
        values
    }

    /// For each window, the log power in each filter and then in all bins.
    fn log_powers(&self, samples: &[f32]) -> Vec<f32> {
        let mut spectrum = vec![Complex::ZERO; self.fft.len()];
        let mut scratch = vec![Complex::ZERO; self.fft.get_inplace_scratch_len()];
        let mut values = Vec::new();
        for start in (0..self.windows(samples.len())).map(|window| window * self.hop) {
            spectrum.fill(Complex::ZERO);
            for ((point, sample), weight) in
                spectrum.iter_mut().zip(&samples[start..]).zip(&self.window)
            {
                point.re = sample * weight;
            }
            self.fft.process_with_scratch(&mut spectrum, &mut scratch);
            let weighted = |&(bin, weight): &(usize, f32)| weight * spectrum[bin].norm_sqr();
            let bands = self.filters.iter().map(|filter| filter.iter().map(weighted).sum());
            let energy: f32 = spectrum[..=spectrum.len() / 2].iter().map(Complex::norm_sqr).sum();
            values.extend(bands.chain([energy]).map(|power| (power + FLOOR).ln()));
        }
        values
    }

    /// The log energy takes the place of the first coefficient.
    fn cepstrum(&self, log_powers: &[f32]) -> [f32; CEPSTRA] {
        std::array::from_fn(|row| match row {
            0 => log_powers[MEL_FILTERS],
            _ => self.cosines[row - 1].iter().zip(log_powers).map(|(a, b)| a * b).sum(),
        })
    }
}

/// Triangles that each reach from one neighbour's peak to the other's.
fn filters(features: Features, highest: f32, last_bin: usize) -> Vec<Vec<(usize, f32)>> {
    let count = if features == Features::Mfcc { MEL_FILTERS } else { features.bands() - 1 };
    let hertz = |peak: usize| {
        let share = peak as f32 / (count + 1) as f32;
        match features {
            Features::Spectrogram => share * highest,
            Features::Mfcc => 700.0 * ((1.0 + highest / 700.0).powf(share) - 1.0),
        }
    };
    let filter = |index| {
        let [low, peak, high] = [index, index + 1, index + 2].map(hertz);
        let weight = |at: f32| ((at - low) / (peak - low)).min((high - at) / (high - peak));
        let weights =
            (0..=last_bin).map(|bin| (bin, weight(highest * bin as f32 / last_bin as f32)));
        weights.filter(|&(_, weight)| weight > 0.0).collect()
    };
    (0..count).map(filter).collect()
}

/// Each row, and then its slope over two rows on each side.
fn with_deltas(rows: &[[f32; CEPSTRA]]) -> Vec<f32> {
    let mut values = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        let rise = |reach: usize, band: usize| {
            rows[(at + reach).min(rows.len() - 1)][band] - rows[at.saturating_sub(reach)][band]
        };
        values.extend(row);
        values.extend((0..CEPSTRA).map(|band| (rise(1, band) + 2.0 * rise(2, band)) / 10.0));
    }
    values
}

/// Gives each column a mean of 0 and a deviation of 1. One that is constant becomes 0.
fn standardise(values: &mut [f32], columns: usize) {
    let rows = (values.len() / columns) as f64;
    for first in 0..columns {
        let column = || values[first..].iter().step_by(columns).map(|&value| f64::from(value));
        let mean = column().sum::<f64>() / rows;
        let deviation = (column().map(|value| (value - mean).powi(2)).sum::<f64>() / rows).sqrt();
        for value in values[first..].iter_mut().step_by(columns) {
            *value = ((f64::from(*value) - mean) / deviation.max(1e-9)) as f32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_lies_in_its_band_and_has_its_energy() {
        for (features, rate, hertz, band) in [
            // Peaks lie 4000 / 81 Hz apart.
            (Features::Spectrogram, 8_000, 21.0 * 4_000.0 / 81.0, 20),
            // 1000 Hz is 1000 mel, and peaks lie 2840 / 27 mel apart: 1080 Hz is the tenth.
            (Features::Mfcc, 16_000, 1_080.0, 9),
        ] {
            let extractor = Extractor::new(features, rate);
            let tone = (0..rate / 50).map(|at| (TAU * hertz * at as f32 / rate as f32).sin());
            let powers = extractor.log_powers(&tone.collect::<Vec<_>>());
            let (energy, bands) = powers.split_last().unwrap();
            assert!(bands.iter().all(|&power| power <= bands[band]), "{bands:?}");
            // By Parseval's theorem; a Hamming window's mean square is 0.397.
            let wanted = extractor.fft.len() as f32 / 2.0 * (rate / 50) as f32 * 0.397 / 2.0;
            assert!((energy - wanted.ln()).abs() < 0.02, "{energy} is not ln {wanted}");
        }
    }

    #[test]
    fn a_ripple_in_the_spectrum_is_one_coefficient_and_a_ramp_has_its_slope() {
        let mut powers: Vec<_> =
            (0..26).map(|at| (PI * 3.0 * (at as f32 + 0.5) / 26.0).cos()).collect();
        powers.push(7.0);
        let cepstrum = Extractor::new(Features::Mfcc, 8_000).cepstrum(&powers).map(f32::round);
        assert_eq!(cepstrum, [7.0, 0.0, 0.0, 13.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        let ramp = with_deltas(&[0.0, 1.0, 2.0, 3.0, 4.0].map(|value| [value; CEPSTRA]));
        assert!(ramp.chunks(26).map(|row| row[13]).eq([0.5, 0.8, 1.0, 0.8, 0.5]));
    }

    #[test]
    fn silence_and_a_single_sample_have_finite_features() {
        for features in [Features::Spectrogram, Features::Mfcc] {
            for (samples, windows) in [(vec![0.0; 400], 4), (vec![0.5], 1)] {
                let values = Extractor::new(features, 8_000).extract(samples);
                assert_eq!(values, vec![0.0; windows * features.bands()]);
            }
        }
    }
}
