//! From a picture to a model's input: the crop, the random changes and normalising.

use std::ops::Range;

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::picture::{Cut, Picture};
use crate::{Crop, Images};

/// As torchvision's `Resize` and then `CenterCrop`, which rounds a half to even.
pub(super) fn centre(source: &Images, size: [usize; 2]) -> [Cut; 2] {
    if source.augment.crop == Crop::Whole {
        return size.map(|all| Cut { span: 0..all, scaled: source.side, kept: 0..source.side });
    }
    fitted(source, size, |spare| (spare as f64 / 2.0).round_ties_even() as usize)
}

/// The crop of a training image, unless it starts from the centre.
pub(super) fn random_cut(source: &Images, size: [usize; 2], random: &mut ChaCha8Rng) -> [Cut; 2] {
    match source.augment.crop {
        Crop::Resized | Crop::Whole => stretched(source, size, random).map(|span| Cut {
            span,
            scaled: source.side,
            kept: 0..source.side,
        }),
        _ => fitted(source, size, |spare| random.random_range(0..=spare)),
    }
}

/// The rows and columns that are stretched to the side.
pub(super) fn stretched(
    source: &Images,
    size: [usize; 2],
    random: &mut ChaCha8Rng,
) -> [Range<usize>; 2] {
    if source.augment.crop == Crop::Whole { size.map(|all| 0..all) } else { part(size, random) }
}

/// Brings the shorter side to `resize`, and keeps `side` pixels from a chosen start.
fn fitted(source: &Images, size: [usize; 2], mut start: impl FnMut(usize) -> usize) -> [Cut; 2] {
    size.map(|length| {
        let scaled = source.resize * length / size[0].min(size[1]);
        let start = start(scaled - source.side);
        Cut { span: 0..length, scaled, kept: start..start + source.side }
    })
}

/// As torchvision's `RandomResizedCrop`: ten tries, and then the middle at the nearest aspect.
fn part([height, width]: [usize; 2], random: &mut ChaCha8Rng) -> [Range<usize>; 2] {
    const WIDEST: f64 = 4.0 / 3.0;
    for _ in 0..10 {
        let area = (height * width) as f64 * random.random_range(0.08..1.0);
        let aspect = WIDEST.powf(random.random_range(-1.0..1.0));
        let [tall, wide] = [area / aspect, area * aspect].map(|area| area.sqrt().round() as usize);
        if (1..=height).contains(&tall) && (1..=width).contains(&wide) {
            return [(tall, height), (wide, width)].map(|(length, all)| {
                let start = random.random_range(0..=all - length);
                start..start + length
            });
        }
    }
    let longest = (height.min(width) as f64 * WIDEST).round() as usize;
    [height, width].map(|all| {
        let start = all.saturating_sub(longest) / 2;
        start..start + all.min(longest)
    })
}

/// The changes to a picture that already has its size.
#[derive(Default)]
pub(super) struct Changes {
    /// Down and across.
    shift: [isize; 2],
    is_flipped: bool,
    /// The corner of the square that is set to zero.
    cutout: Option<[usize; 2]>,
}

impl Changes {
    pub fn draw(source: &Images, is_flipped: bool, random: &mut ChaCha8Rng) -> Self {
        let most = match source.augment.crop {
            Crop::Shifted(most) | Crop::Reflected(most) => most as i32,
            _ => 0,
        };
        let shift = [(); 2].map(|()| random.random_range(-most..=most) as isize);
        let corner = [(); 2].map(|()| random.random_range(0..=source.side - source.augment.cutout));
        Self { shift, is_flipped, cutout: Some(corner) }
    }
}

/// Writes pictures into a batch.
pub(super) struct Painter {
    source: Images,
    /// For each channel, what each pixel value becomes.
    levels: Vec<[f32; 256]>,
}

impl Painter {
    pub fn new(source: &Images) -> Self {
        let [means, deviations] = source.normalise.unwrap_or([[0.0; 3], [1.0; 3]]);
        let levels = (0..source.usual.channels()).map(|channel| {
            std::array::from_fn(|pixel| {
                (pixel as f32 / 255.0 - means[channel]) / deviations[channel]
            })
        });
        Self { source: *source, levels: levels.collect() }
    }

    pub fn paint(&self, picture: &Picture<'_>, changes: &Changes, sample: &mut [f32]) {
        let (Images { side, augment, .. }, [down, across]) = (self.source, changes.shift);
        // The columns that come from within the picture, and where the first of them does.
        let inside = (-across).max(0) as usize..side - across.max(0) as usize;
        let first = across.max(0) as usize;
        for (channel, (levels, to)) in
            self.levels.iter().zip(sample.chunks_mut(side * side)).enumerate()
        {
            let (plane, level) = (picture.plane(channel), |pixel: u8| levels[usize::from(pixel)]);
            for (row, to) in to.chunks_mut(side).enumerate() {
                let Some(row) = self.origin(row, down) else {
                    to.fill(level(0));
                    continue;
                };
                let from = &plane[row * side..][..side];
                to[inside.clone()]
                    .iter_mut()
                    .zip(&from[first..])
                    .for_each(|(to, &it)| *to = level(it));
                for column in (0..inside.start).chain(inside.end..side) {
                    to[column] = level(self.origin(column, across).map_or(0, |at| from[at]));
                }
                if changes.is_flipped {
                    to.reverse();
                }
            }
            if let Some([top, left]) = changes.cutout {
                for row in to.chunks_mut(side).skip(top).take(augment.cutout) {
                    row[left..][..augment.cutout].fill(0.0);
                }
            }
        }
    }

    /// Where a pixel along an axis comes from, unless it is black.
    fn origin(&self, at: usize, shift: isize) -> Option<usize> {
        let (at, last) = (at as isize + shift, self.source.side as isize - 1);
        match self.source.augment.crop {
            Crop::Reflected(_) => Some((last - (last - at.abs()).abs()) as usize),
            _ => (0..=last).contains(&at).then_some(at as usize),
        }
    }
}
