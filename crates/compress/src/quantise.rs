//! The levels that a weight is rounded to.

use fathomer_model::Levels;
use half::f16;

use crate::{Format, Treatment};

/// The shares of the greatest magnitude that are tried as the highest level, below 8 bits.
const CLIPS: [f32; 10] = [1.0, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3];
const MOST_ITERATIONS: usize = 1000;

/// Zero is always kept as it is, so that pruning lasts.
#[derive(Clone, Debug, PartialEq)]
pub enum Coding {
    Half,
    /// Whole numbers of a step, either side of zero: one step, or one for each output.
    Uniform {
        bits: u32,
        steps: Vec<f32>,
    },
    /// In rising order.
    Clustered {
        bits: u32,
        levels: Vec<f32>,
    },
}

impl Coding {
    /// `share` takes uniform levels from 8 bits down to the treatment's.
    pub(crate) fn fit(
        treatment: &Treatment,
        share: f64,
        values: &[f32],
        outputs: usize,
    ) -> Option<Self> {
        Some(match treatment.format {
            Format::F32 => return None,
            Format::F16 => Self::Half,
            Format::Uniform(bits) => {
                let bits = (9.0 - share * f64::from(9 - bits)).round().min(8.0) as u32;
                let each = values.len() / if treatment.is_by_channel { outputs } else { 1 };
                Self::Uniform {
                    bits,
                    steps: values.chunks(each).map(|own| best_step(own, bits)).collect(),
                }
            }
            Format::Clustered(bits) => {
                // In an ONNX file zero takes one of a byte's codes.
                let most = 256 - usize::from(values.contains(&0.0));
                Self::Clustered { bits, levels: clusters(values, most.min(1 << bits)) }
            }
        })
    }

    /// Of a value that [`Self::Half`] has rounded.
    pub fn half_bits(value: f32) -> u16 {
        f16::from_f32(value).to_bits()
    }

    /// Each value's level: in steps from zero, or its place among the clusters.
    pub fn levels_of(&self, values: &[f32]) -> Vec<i16> {
        match self {
            Self::Half => Vec::new(),
            Self::Uniform { bits, steps } => {
                let (high, runs) = (
                    Levels::symmetric(*bits).high as f32,
                    values.chunks(values.len() / steps.len()),
                );
                runs.zip(steps)
                    .flat_map(|(run, &step)| {
                        run.iter().map(move |&it| level(it, step, high) as i16)
                    })
                    .collect()
            }
            Self::Clustered { levels, .. } => {
                let bounds = midpoints(levels);
                values
                    .iter()
                    .map(|value| bounds.partition_point(|bound| bound < value) as i16)
                    .collect()
            }
        }
    }

    pub(crate) fn round(&self, values: &mut [f32]) {
        let (own, len) = (self.levels_of(values), values.len());
        for (at, value) in values.iter_mut().enumerate().filter(|it| *it.1 != 0.0) {
            *value = match self {
                Self::Half => {
                    f16::from_f32(value.clamp(f16::MIN.to_f32(), f16::MAX.to_f32())).to_f32()
                }
                Self::Uniform { steps, .. } => f32::from(own[at]) * steps[at / (len / steps.len())],
                Self::Clustered { levels, .. } => levels[own[at] as usize],
            };
        }
    }
}

fn level(value: f32, step: f32, high: f32) -> f32 {
    // Adding this leaves no fraction, and unlike `round` it needs no call on any x86-64.
    const ROUNDER: f32 = 12_582_912.0;
    (value / step).clamp(-high, high) + ROUNDER - ROUNDER
}

/// The one with the least squared error. With 8 bits, clipping gains nothing that is worth the search.
fn best_step(values: &[f32], bits: u32) -> f32 {
    let high = Levels::symmetric(bits).high as f32;
    let step = values.iter().fold(0.0, |most: f32, value| most.max(value.abs())) / high;
    if !step.is_normal() || bits == 8 {
        return if step.is_normal() { step } else { 1.0 };
    }
    let error = |step: f32| {
        let squares = |run: &[f32]| {
            run.iter().map(|&it| (it - step * level(it, step, high)).powi(2)).sum::<f32>()
        };
        values.chunks(1024).map(|run| f64::from(squares(run))).sum::<f64>()
    };
    let tried = CLIPS.map(|clip| (error(step * clip), step * clip));
    tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(step, |best| best.1)
}

fn midpoints(levels: &[f32]) -> Vec<f32> {
    levels.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect()
}

/// Lloyd's k-means of the values that are not zero. It starts from even spacing, as Han et al. advise:
/// the few large weights matter most, and other starts leave them no cluster.
fn clusters(values: &[f32], count: usize) -> Vec<f32> {
    let mut sorted = Vec::from_iter(values.iter().copied().filter(|&value| value != 0.0));
    sorted.sort_unstable_by(f32::total_cmp);
    let (Some(&least), Some(&most)) = (sorted.first(), sorted.last()) else { return vec![0.0] };
    let mut sums = vec![0.0];
    sorted.iter().for_each(|&value| sums.push(sums[sums.len() - 1] + f64::from(value)));
    let mut levels = Vec::from_iter(
        (0..count).map(|at| least + (most - least) * at as f32 / (count - 1) as f32),
    );
    for _ in 0..MOST_ITERATIONS {
        let inner = midpoints(&levels)
            .into_iter()
            .map(|bound| sorted.partition_point(|&value| value <= bound));
        let mut ends = Vec::from_iter([0].into_iter().chain(inner).chain([sorted.len()]));
        ends.dedup();
        // A cluster that is empty, as in the gap that pruning leaves, goes to split the worst.
        let loss = |run: &[usize]| {
            (run[1] - run[0]) as f32 * (sorted[run[1] - 1] - sorted[run[0]]).powi(2)
        };
        while ends.len() <= count
            && let Some(worst) = ends
                .windows(2)
                .max_by(|a, b| loss(a).total_cmp(&loss(b)))
                .filter(|it| loss(it) > 0.0)
        {
            let middle = sorted[worst[0]].midpoint(sorted[worst[1] - 1]);
            let end = sorted.partition_point(|&value| value <= middle).min(worst[1] - 1);
            ends.insert(ends.partition_point(|&it| it < end), end);
        }
        let means = Vec::from_iter(
            ends.windows(2)
                .map(|run| ((sums[run[1]] - sums[run[0]]) / (run[1] - run[0]) as f64) as f32),
        );
        if std::mem::replace(&mut levels, means) == levels {
            break;
        }
    }
    levels
}
