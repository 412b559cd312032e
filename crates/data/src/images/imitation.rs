//! Seeded stand-ins for images. A ReLU's sparsity follows its input, so they resemble real ones.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::picture::Picture;
use crate::generated::SAMPLES;
use crate::samples::stream;
use crate::{ImageSet, Images};

const DIGIT_SIDE: usize = 28;

pub(super) fn labels(usual: ImageSet, classes: usize, seed: u64) -> Vec<Vec<u32>> {
    let (random, classes) = (&mut stream("labels", [seed, 0, 0]), 0..classes as u32);
    let draw = |_| match usual {
        // About as often as a chest X-ray shows each finding.
        ImageSet::ChestXray => classes.clone().filter(|_| random.random_bool(0.05)).collect(),
        _ => vec![random.random_range(classes.clone())],
    };
    (0..SAMPLES).map(draw).collect()
}

pub(super) fn picture(source: &Images, seed: u64, row: usize) -> Picture<'static> {
    let (random, side) = (&mut stream("picture", [seed, row as u64, 0]), source.resize);
    match source.usual {
        ImageSet::Mnist => Picture::new([DIGIT_SIDE; 2], pen_stroke(random)),
        ImageSet::ChestXray => Picture::new([side; 2], photograph(random, side, 1)),
        _ => Picture::new([side; 2], photograph(random, side, 3)),
    }
}

/// Smooth light and shade that the planes share, with a tint for each and some grain.
fn photograph(random: &mut ChaCha8Rng, side: usize, planes: usize) -> Vec<u8> {
    let [down, across] = [(); 2].map(|()| {
        let (turn, phase) = (random.random_range(1.6..16.0), random.random_range(0.0..6.3));
        let shade = |at| 50.0 * f32::sin(turn * at as f32 / side as f32 + phase);
        (0..side).map(shade).collect::<Vec<_>>()
    });
    let mut pixels = vec![0_u8; planes * side * side];
    random.fill(&mut pixels[..]);
    for plane in pixels.chunks_mut(side * side) {
        let tint = random.random_range(70.0..170.0);
        for (row, down) in plane.chunks_mut(side).zip(&down) {
            for (pixel, across) in row.iter_mut().zip(&across) {
                *pixel = (tint + down + across + f32::from(*pixel) / 8.0 - 16.0) as u8;
            }
        }
    }
    pixels
}

/// A wandering white line with soft edges, on black, inside MNIST's margin.
fn pen_stroke(random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut pixels = vec![0_u8; DIGIT_SIDE * DIGIT_SIDE];
    let corners = [[(); 2]; 6].map(|point| point.map(|()| random.random_range(5.0..23.0_f32)));
    for line in corners.windows(2) {
        for step in 0..16 {
            let [y, x] = [0, 1]
                .map(|axis| line[0][axis] + (line[1][axis] - line[0][axis]) * step as f32 / 16.0);
            for row in y as usize - 1..=y as usize + 2 {
                for column in x as usize - 1..=x as usize + 2 {
                    let ink = 255.0 * (1.9 - (row as f32 - y).hypot(column as f32 - x));
                    let pixel = &mut pixels[row * DIGIT_SIDE + column];
                    *pixel = (*pixel).max(ink as u8);
                }
            }
        }
    }
    pixels
}
