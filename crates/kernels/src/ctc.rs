//! Graves et al.'s connectionist temporal classification, by the forward-backward algorithm.

use crate::lookup::OutOfRange;
use crate::math::{exp, log};
use crate::to_integer;

/// The log of no probability; finite, so that differences are never NaN.
const IMPOSSIBLE: f32 = -1e30;
const BLANK: usize = 0;

/// The floats of scratch that [`align`] needs.
pub fn scratch_len(frames: usize, labels: usize) -> usize {
    (frames + 2) * (2 * labels + 1)
}

/// The negative log likelihood of some labels, given `log_probabilities[frames, classes]`. Adds to
/// `shares`, of that shape, the probability that each frame has each class in an alignment.
/// With no alignment, it adds nothing and gives zero.
pub fn align(
    log_probabilities: &[f32],
    classes: usize,
    labels: &[f32],
    scratch: &mut [f32],
    shares: &mut [f32],
) -> Result<f32, OutOfRange> {
    let mut ids = labels.iter().map(|&label| to_integer(label));
    if let Some(id) = ids.find(|&id| id < 0 || id as usize >= classes) {
        return Err(OutOfRange(id));
    }
    // The labels with a blank before, between and after them.
    let (frames, places) = (log_probabilities.len() / classes, 2 * labels.len() + 1);
    let class = |place: usize| match place % 2 {
        0 => BLANK,
        _ => to_integer(labels[place / 2]) as usize,
    };
    let emit = |frame: usize, place: usize| log_probabilities[frame * classes + class(place)];
    let may_skip_to =
        |place: usize| (2..places).contains(&place) && class(place) != class(place - 2);
    let at = |row: &[f32], place: usize| row.get(place).copied().unwrap_or(IMPOSSIBLE);

    let (forward, rest) = scratch.split_at_mut(frames * places);
    let mut last: &[f32] = &[0.0];
    for (frame, row) in forward.chunks_exact_mut(places).enumerate() {
        for (place, sum) in row.iter_mut().enumerate() {
            let skip = if may_skip_to(place) { at(last, place - 2) } else { IMPOSSIBLE };
            *sum = log_sum([at(last, place), at(last, place.wrapping_sub(1)), skip])
                + emit(frame, place);
        }
        last = row;
    }
    let whole = log_sum([at(last, places - 1), at(last, places.wrapping_sub(2)), IMPOSSIBLE]);
    if whole < IMPOSSIBLE / 2.0 {
        return Ok(0.0);
    }

    let (mut next, mut row) = rest[..2 * places].split_at_mut(places);
    next.fill(IMPOSSIBLE);
    next[places - 1] = 0.0;
    for frame in (0..frames).rev() {
        for (place, sum) in row.iter_mut().enumerate() {
            let skip = if may_skip_to(place + 2) { next[place + 2] } else { IMPOSSIBLE };
            *sum = log_sum([next[place], at(next, place + 1), skip]) + emit(frame, place);
            let through = forward[frame * places + place] + *sum;
            shares[frame * classes + class(place)] += exp(through - whole - emit(frame, place));
        }
        std::mem::swap(&mut next, &mut row);
    }
    Ok(-whole)
}

/// The log of the sum of some logs' powers.
fn log_sum(logs: [f32; 3]) -> f32 {
    let largest = logs[0].max(logs[1]).max(logs[2]);
    log(logs.iter().map(|&x| exp(x - largest)).sum()) + largest
}
