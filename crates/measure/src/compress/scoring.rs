//! A model's quality on some samples, and its agreement with the original there.

use fathomer_data::{Metric, PaddedBatch};
use fathomer_model::INFER;
use fathomer_onnx::LABELS;
use fathomer_results::{COSINE, Goal};
use fathomer_tensor::{Tensor, Tensors};

use super::samples::{Pool, Samples};
use crate::error::Halt;
use crate::goal::range;
use crate::infer::chosen_classes;
use crate::predict::{Callable, Judge, Scores, predict};

/// Of the original's outputs. Agreement is over the samples that fit.
const MOST_KEPT_BYTES: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Scoring<'a> {
    pub samples: &'a Samples,
    pub batch: usize,
    pub metric: Option<Metric>,
    /// A workload's way to predict.
    pub recipe: Option<&'a fathomer_zoo::Goal>,
}

/// The original's outputs, by batch: to keep, or to compare with.
pub(super) enum Outputs<'a> {
    Keep(&'a mut Vec<Tensors>),
    Compare(&'a [Tensors]),
}

impl Scoring<'_> {
    pub fn goal(&self) -> Goal {
        let (metric, higher_is_better) =
            self.metric.map_or((COSINE, true), |it| (it.name(), it.higher_is_better()));
        Goal { metric: metric.to_owned(), higher_is_better, target: None }
    }

    /// Whether a loss of quality is in points, as a fraction's is, rather than a share of the original's.
    pub fn is_in_points(&self) -> bool {
        self.metric.is_none_or(|metric| *range(metric).0.end() == 1.0)
    }

    /// How many samples its quality is of, given the original's outputs that were kept.
    pub fn covered(&self, kept: &[Tensors]) -> u64 {
        let most = if self.metric.is_some() { usize::MAX } else { kept.len() * self.batch };
        self.samples.count().min(most) as u64
    }

    pub fn score(
        &self,
        model: &mut impl Callable,
        mut outputs: Outputs<'_>,
        mut tick: impl FnMut(usize, usize),
    ) -> Result<Scores, Halt> {
        let mut judge = match (&self.samples.pool, self.metric) {
            (Pool::Dataset(dataset), Some(metric)) => Some(Judge::by(dataset, metric)),
            _ => None,
        };
        let (mut right, mut cosines, mut room, of) =
            (None, Vec::new(), MOST_KEPT_BYTES, self.samples.batches(self.batch));
        for (number, batch) in self.samples.pass(self.batch).enumerate() {
            let batch = batch?;
            let given = match (self.recipe, &mut judge) {
                (Some(recipe), Some(judge)) => {
                    let given = predict(model, recipe, &batch, number)?;
                    judge.add(model, &batch, &given)?;
                    given
                }
                _ => model.call(INFER, &batch.tensors, number as u64)?,
            };
            if let Some((name, _)) = given
                .iter()
                .find(|it| it.1.as_f32().into_iter().flatten().any(|value| value.is_nan()))
            {
                return Err(model.not_finite(name));
            }
            if let (Pool::Inputs(..), Some(_)) = (&self.samples.pool, self.metric) {
                let labels = batch.tensors[LABELS].as_i64().unwrap_or_default();
                let chosen = chosen_classes(&given, labels)
                    .map_err(|cause| crate::PlanError::option("--inputs", cause))?;
                *right.get_or_insert(0) +=
                    chosen.iter().zip(&labels[..batch.rows.len()]).filter(|(a, b)| a == b).count();
            }
            match &mut outputs {
                Outputs::Keep(kept) if room > 0 => {
                    room = room.saturating_sub(given.values().map(|it| it.bytes().len()).sum());
                    cosines.extend(agreement(&batch, self.batch, [&given; 2]));
                    kept.push(given);
                }
                Outputs::Keep(_) => {}
                Outputs::Compare(kept) => cosines.extend(
                    kept.get(number)
                        .into_iter()
                        .flat_map(|it| agreement(&batch, self.batch, [it, &given])),
                ),
            }
            tick(number + 1, of);
        }
        let mut scores = judge.map(|judge| judge.finish(model)).transpose()?.unwrap_or_default();
        scores.extend(right.map(|right| {
            (Metric::Top1.name().to_owned(), right as f64 / self.samples.count() as f64)
        }));
        scores.extend(
            (!cosines.is_empty())
                .then(|| (COSINE.to_owned(), cosines.iter().sum::<f64>() / cosines.len() as f64)),
        );
        Ok(scores)
    }
}

/// For each real row, the cosine of the output that agrees least. Padding, by `attention_mask`, is left out.
fn agreement(batch: &PaddedBatch, size: usize, [expected, given]: [&Tensors; 2]) -> Vec<f64> {
    // Other masks may mark the padding rather than the tokens.
    let has_tokens = |mask: &&Tensor| match *mask.shape() {
        [_, length] if length > 0 => mask.to_f64().chunks(length).all(|row| row.contains(&1.0)),
        _ => false,
    };
    let mask = batch.tensors.get("attention_mask").filter(has_tokens);
    let of_output = |expected: &Tensor, given: &Tensor| {
        let (a, b) =
            (expected.as_f32()?, given.as_f32().filter(|_| given.shape() == expected.shape())?);
        // An output without a batch is all rows'.
        let rows = if expected.shape().first() == Some(&size) { size } else { 1 };
        let seen = mask
            .filter(|mask| expected.shape().starts_with(mask.shape()))
            .map_or(vec![1.0; rows], Tensor::to_f64);
        let (mut sums, each) = (vec![[0.0; 3]; rows], (a.len() / seen.len()).max(1));
        for (at, (a, b)) in
            a.chunks(each).zip(b.chunks(each)).enumerate().filter(|it| seen[it.0] != 0.0)
        {
            let sum = &mut sums[at * rows / seen.len()];
            for (a, b) in a
                .iter()
                .zip(b)
                .map(|(&a, &b)| (f64::from(a), f64::from(b)))
                .filter(|it| it.0.is_finite())
            {
                *sum = [sum[0] + a * b, sum[1] + a * a, sum[2] + b * b];
            }
        }
        // The cosine of two single numbers would tell only their signs.
        let is_single = a.len() == rows;
        let cosine = |&[both, a, b]: &[f64; 3]| {
            let size = if is_single { a.midpoint(b) } else { (a * b).sqrt() };
            Some(both / size).filter(|it| it.is_finite()).unwrap_or(f64::from(a == b))
        };
        Some(Vec::from_iter(sums.iter().map(cosine).cycle().take(batch.rows.len())))
    };
    let all = expected.iter().filter_map(|(name, expected)| of_output(expected, given.get(name)?));
    all.reduce(|least, own| least.into_iter().zip(own).map(|(a, b)| a.min(b)).collect())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agreement_leaves_out_padding_and_takes_the_worst_output() {
        let mask = ("attention_mask".to_owned(), Tensor::i64([3, 2], vec![1, 0, 1, 1, 1, 1]));
        let batch = PaddedBatch { tensors: [mask].into(), rows: vec![0, 1] };
        let outputs = |tokens: [f32; 6], pooled: [f32; 3]| {
            Tensors::from([
                ("tokens".to_owned(), Tensor::f32([3, 2, 1], tokens.into())),
                ("pooled".to_owned(), Tensor::f32([3, 1], pooled.into())),
            ])
        };
        let (expected, given) = (
            outputs([1.0, 5.0, 3.0, 4.0, 1.0, 1.0], [1.0; 3]),
            outputs([2.0, -9.0, 4.0, 3.0, 0.0, 0.0], [0.5, 1.0, 1.0]),
        );
        assert_eq!(agreement(&batch, 3, [&expected, &given]), [0.8, 24.0 / 25.0]);
    }
}
