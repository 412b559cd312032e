//! Judges a loader's images: its decoding on the data, and its crops and flips on ramps.

use std::path::Path;

use fathomer_backends::protocol::{LoaderJob, Transform};
use fathomer_data::{DataError, Encoding, pack_made};

use super::checker::Finding;

pub(super) const COMPARED: usize = 32;
pub(super) const RAMPS: usize = 256;
/// A ramp rises by `RISE` levels from `FOOT`: in red from left to right, and in green downwards.
const FOOT: f64 = 32.0;
const RISE: f64 = 192.0;
/// Of torchvision's resized crop of a square: the mean area, and how far its middle strays.
const USUAL_AREA: f64 = 0.478;
const USUAL_OFFSET: f64 = 0.110;

/// From 0 to 255, channels first.
fn levels(image: &[f32], transform: &Transform) -> Vec<f64> {
    let planes = image.chunks(image.len() / 3).zip(transform.mean).zip(transform.deviation);
    planes
        .flat_map(|((plane, mean), deviation)| {
            plane.iter().map(move |it| 255.0 * f64::from(it * deviation + mean))
        })
        .collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), next| (sum + next, count + 1.0));
    sum / count
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    mean(values.map(|value| value * value)).sqrt()
}

/// Scalers differ most where neighbouring pixels do, so the tolerance grows with that.
pub(super) fn compare(id: i64, [given, expected]: [&[f32]; 2], job: &LoaderJob) -> [Finding; 2] {
    let [given, expected] = [given, expected].map(|image| levels(image, &job.transform));
    let errors = Vec::from_iter(given.iter().zip(&expected).map(|(a, b)| a - b));
    let steps = |apart: usize| {
        root_mean_square(expected.iter().zip(&expected[apart..]).map(|(a, b)| a - b))
    };
    let roughness = steps(1).max(steps(job.transform.side));
    let is_exact = job.raw.is_some() && job.transform.shift.is_some();
    let tolerance = if is_exact { 0.01 } else { 3.0 + 0.4 * roughness };
    let error = root_mean_square(errors.iter().copied());
    let planes = errors.chunks(errors.len() / 3).map(|plane| mean(plane.iter().copied()).abs());
    let tint = planes.max_by(f64::total_cmp).unwrap_or(0.0);
    [
        Finding::new(
            "pixels",
            "error",
            error,
            tolerance,
            format!(
                "sample {id} differs by {error:.2} levels of 255, where {tolerance:.2} are allowed; check its decoding, scaling and normalising"
            ),
        ),
        Finding::new(
            "pixels",
            "tint",
            tint,
            2.0 + 0.02 * roughness,
            format!(
                "a channel of sample {id} is off by {tint:.1} levels of 255; check the channels' order and the normalising"
            ),
        ),
    ]
}

/// Writes ramps that go through the same code as the job's images, and gives their job.
pub(super) fn ramps(job: &LoaderJob, source: &Path) -> Result<LoaderJob, DataError> {
    let (side, transform) = match job.transform.shift {
        Some(_) => (job.transform.side, job.transform),
        None => (128, Transform { side: 48, ..job.transform }),
    };
    let level = move |at: usize| (FOOT + RISE * (at as f64 + 0.5) / side as f64).round() as u8;
    let make = move |_| {
        ((0..side * side).flat_map(|at| [level(at % side), level(at / side), 128]).collect(), 0)
    };
    let encoding = if job.raw.is_some() { Encoding::Ppm } else { Encoding::Jpeg(100) };
    pack_made(source, ("ramps", 1), (RAMPS, [side; 2], encoding), make)?;
    Ok(LoaderJob {
        source: source.to_owned(),
        samples: RAMPS,
        raw: job.raw.map(|_| [side; 2]),
        transform,
        ..job.clone()
    })
}

/// Across and then down, as shares of the ramp: the crop's signed length, and where its middle is.
fn read_crop(image: &[f32], transform: &Transform) -> [[f64; 2]; 2] {
    let (side, levels) = (transform.side, levels(image, transform));
    let (near, far) = (side / 4, side - 1 - side / 4);
    [(0, [1, side]), (side * side, [side, 1])].map(|(plane, [along, across])| {
        let line =
            |at: usize| mean((near..=far).map(|other| levels[plane + at * along + other * across]));
        let [start, end] = [near, far].map(|at| (line(at) - FOOT) / RISE);
        [(end - start) * side as f64 / (far - near) as f64, (start + end) / 2.0 - 0.5]
    })
}

/// Each tolerance is five standard errors or more.
pub(super) fn judge_crops(images: &[f32], transform: &Transform) -> Vec<Finding> {
    let crops = Vec::from_iter(
        images.chunks(3 * transform.side.pow(2)).map(|image| read_crop(image, transform)),
    );
    let flipped = mean(crops.iter().map(|[across, _]| f64::from(across[0] < 0.0)));
    let area = mean(crops.iter().map(|[across, down]| across[0].abs() * down[0]));
    let offset = root_mean_square(crops.iter().flatten().map(|[_, middle]| *middle));
    let (usual_area, usual_offset) = match transform.shift.map(|most| most as f64) {
        Some(most) => (1.0, (most * (most + 1.0) / 3.0).sqrt() / transform.side as f64),
        None => (USUAL_AREA, USUAL_OFFSET),
    };
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let finding = |name, found: f64, usual: f64, tolerance, what: &str| {
        let detail = format!("{what} {}, not {}", percent(found), percent(usual));
        Finding::new("augmentation", name, (found - usual).abs(), tolerance, detail)
    };
    vec![
        finding("flip", flipped, transform.flip, 0.16, "the share of images that it mirrors is"),
        finding("area", area, usual_area, 0.08, "its crops' mean area is"),
        finding(
            "offset",
            offset,
            usual_offset,
            0.22 * usual_offset,
            "its crops stray from the middle by",
        ),
    ]
}
