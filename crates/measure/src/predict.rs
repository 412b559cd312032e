//! From a test batch to the outputs that are scored, and from those to scores.

use std::collections::BTreeMap;

use fathomer_backends::FaultKind;
use fathomer_data::{DataError, Dataset, Metric, PaddedBatch, Parallel, Scorer};
use fathomer_model::{DECODE_STEP, ENCODE, INFER};
use fathomer_tensor::{Tensor, Tensors};
use fathomer_zoo::{Goal, Views};

use crate::Subject;
use crate::error::Halt;
use crate::goal::usual_goal;
use crate::session::Session;

/// By the name of each metric.
pub type Scores = BTreeMap<String, f64>;

/// Each view's shift down and to the right, and its weight, which it shares with its mirror image.
const SHIFTS: [(isize, f32); 3] = [(0, 0.5), (-1, 0.25), (1, 0.25)];

/// A model whose entry points that do not train can be called.
pub trait Callable {
    fn has_entry(&self, name: &str) -> bool;
    fn call(&mut self, name: &str, inputs: &Tensors, step: u64) -> Result<Tensors, Halt>;
    /// Ends it, as its results are not numbers.
    fn diverged(&mut self, message: String) -> Halt;

    fn not_finite(&mut self, name: &str) -> Halt {
        self.diverged(format!("`{name}` is no longer finite"))
    }
}

impl Callable for Session<'_> {
    fn has_entry(&self, name: &str) -> bool {
        self.model.entry(name).is_ok()
    }

    fn call(&mut self, name: &str, inputs: &Tensors, step: u64) -> Result<Tensors, Halt> {
        Session::call(self, name, inputs, step)
    }

    fn diverged(&mut self, message: String) -> Halt {
        self.caller.fault(FaultKind::Diverged, message)
    }
}

/// `number` tells the batch's random draws from the other batches'.
pub fn predict(
    session: &mut impl Callable,
    goal: &Goal,
    batch: &PaddedBatch,
    number: usize,
) -> Result<Tensors, Halt> {
    match goal.views {
        _ if session.has_entry(DECODE_STEP) => translate(session, &batch.tensors),
        Views::One => session.call(INFER, &batch.tensors, number as u64),
        Views::MirroredAndShifted => average_views(session, &batch.tensors["images"]),
    }
}

/// A scorer whose complaints about outputs become the contender's faults.
pub struct Judge<'a>(Scorer<'a>);

impl<'a> Judge<'a> {
    pub fn new(dataset: &'a Dataset, subject: &Subject) -> Self {
        Self::by(dataset, usual_goal(&subject.recipe, &subject.data).0)
    }

    pub fn by(dataset: &'a Dataset, metric: Metric) -> Self {
        Self(dataset.scorer(metric))
    }

    pub fn add(
        &mut self,
        session: &mut impl Callable,
        batch: &PaddedBatch,
        outputs: &Tensors,
    ) -> Result<(), Halt> {
        self.0.add(batch, outputs).map_err(|error| attribute(session, error))
    }

    pub fn finish(self, session: &mut impl Callable) -> Result<Scores, Halt> {
        let scores = self.0.finish().map_err(|error| attribute(session, error))?;
        Ok(scores.into_iter().map(|(metric, score)| (metric.name().to_owned(), score)).collect())
    }
}

fn attribute(session: &mut impl Callable, error: DataError) -> Halt {
    match error {
        DataError::NotFinite { .. } => session.diverged(error.to_string()),
        _ => error.into(),
    }
}

/// Takes the likeliest word at each step, up to twice the source's length and ten more.
fn translate(session: &mut impl Callable, batch: &Tensors) -> Result<Tensors, Halt> {
    let lengths = batch["source_lengths"].as_i64().unwrap_or_default();
    let limits: Vec<usize> = lengths.iter().map(|&words| 2 * words as usize + 10).collect();
    let (rows, width) = (limits.len(), limits.iter().copied().max().unwrap_or(0));
    let mut known = batch.clone();
    known.extend(session.call(ENCODE, batch, 0)?);
    known.insert("token".to_owned(), Tensor::i64([rows], vec![Parallel::GO; rows]));

    let mut translation = vec![Parallel::END; rows * width];
    let mut open: Vec<usize> = (0..rows).collect();
    for place in 0..width {
        known.extend(session.call(DECODE_STEP, &known, 0)?);
        let tokens = known["token"].as_i64().unwrap_or_default();
        open.iter().for_each(|&row| translation[row * width + place] = tokens[row]);
        open.retain(|&row| tokens[row] != Parallel::END && place + 1 < limits[row]);
        if open.is_empty() {
            break;
        }
    }
    // A word is chosen even among scores that are not numbers, so only the state can show them.
    if let Some((name, _)) = known.iter().find(|(_, tensor)| !crate::session::is_finite(tensor)) {
        return Err(session.not_finite(name));
    }
    Ok([("translation".to_owned(), Tensor::i64([rows, width], translation))].into())
}

fn average_views(session: &mut impl Callable, images: &Tensor) -> Result<Tensors, Halt> {
    let (mut shape, mut sums) = (Vec::new(), Vec::new());
    for (shift, weight) in SHIFTS {
        for mirrored in [false, true] {
            let inputs = [("images".to_owned(), view(images, shift, mirrored))].into();
            let logits = &session.call(INFER, &inputs, 0)?["logits"];
            shape = logits.shape().to_vec();
            sums.resize(logits.len(), 0.0);
            let logits = logits.as_f32().unwrap_or_default();
            sums.iter_mut().zip(logits).for_each(|(sum, logit)| *sum += 0.5 * weight * logit);
        }
    }
    Ok([("logits".to_owned(), Tensor::f32(shape, sums))].into())
}

/// Square images moved along their diagonal, with the edge reflected, and then perhaps mirrored.
fn view(images: &Tensor, shift: isize, mirrored: bool) -> Tensor {
    let side = images.shape()[3];
    let from = |at: usize| {
        let at = (at as isize - shift).unsigned_abs();
        at.min(2 * (side - 1) - at)
    };
    let columns: Vec<usize> =
        (0..side).map(|column| from(if mirrored { side - 1 - column } else { column })).collect();
    let mut pixels = Vec::with_capacity(images.len());
    for plane in images.as_f32().unwrap_or_default().chunks(side * side) {
        for row in 0..side {
            pixels.extend(columns.iter().map(|column| plane[from(row) * side + column]));
        }
    }
    Tensor::f32(images.shape(), pixels)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those of `F.pad(x, (1,) * 4, "reflect")`, cut at two corners, and `flip(-1)`.
    #[test]
    fn views_are_those_of_reflected_padding() {
        let images = Tensor::f32([1, 1, 3, 3], (1..=9).map(|pixel| pixel as f32).collect());
        let seen = |shift, mirrored| view(&images, shift, mirrored).to_f64();
        assert_eq!(seen(0, false), images.to_f64());
        assert_eq!(seen(1, false), [5.0, 4.0, 5.0, 2.0, 1.0, 2.0, 5.0, 4.0, 5.0]);
        assert_eq!(seen(-1, false), [5.0, 6.0, 5.0, 8.0, 9.0, 8.0, 5.0, 6.0, 5.0]);
        assert_eq!(seen(0, true), [3.0, 2.0, 1.0, 6.0, 5.0, 4.0, 9.0, 8.0, 7.0]);
    }
}
