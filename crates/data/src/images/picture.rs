//! Planes of 8-bit pixels, and scaling them.
//!
//! Published accuracies depend on how images were scaled, so this rounds exactly as Pillow's bilinear
//! filter does: across and then down, in fixed point, with 8 bits between the passes.

use std::borrow::Cow;
use std::ops::Range;

const FRACTION_BITS: u32 = 22;
const HALF: u32 = 1 << (FRACTION_BITS - 1);

/// One plane, or three.
pub(super) struct Picture<'a> {
    /// Height and width.
    pub size: [usize; 2],
    pub planes: Cow<'a, [u8]>,
}

/// Along one axis, `span` is stretched to `scaled` pixels, of which `kept` are wanted.
pub(super) struct Cut {
    pub span: Range<usize>,
    pub scaled: usize,
    pub kept: Range<usize>,
}

/// The input pixels from `first` on that make one output pixel.
struct Taps {
    first: usize,
    weights: Vec<u32>,
}

impl Cut {
    fn taps(&self) -> Vec<Taps> {
        let scale = self.span.len() as f64 / self.scaled as f64;
        let reach = scale.max(1.0);
        let taps = |output: usize| {
            let centre = (output as f64 + 0.5) * scale;
            let first = (centre - reach + 0.5) as usize;
            let end = ((centre + reach + 0.5) as usize).min(self.span.len());
            let weight = |at: usize| (1.0 - ((at as f64 - centre + 0.5) / reach).abs()).max(0.0);
            let total: f64 = (first..end).map(weight).sum();
            let fixed = |at| (weight(at) / total * f64::from(1 << FRACTION_BITS) + 0.5) as u32;
            Taps { first: self.span.start + first, weights: (first..end).map(fixed).collect() }
        };
        self.kept.clone().map(taps).collect()
    }
}

impl<'a> Picture<'a> {
    pub fn new(size: [usize; 2], planes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { size, planes: planes.into() }
    }

    /// From rows of red, green and blue.
    pub fn from_rgb(size: [usize; 2], pixels: &[u8]) -> Self {
        let mut planes = Vec::with_capacity(pixels.len());
        for channel in 0..3 {
            planes.extend(pixels.as_chunks::<3>().0.iter().map(|pixel| pixel[channel]));
        }
        Self::new(size, planes)
    }

    pub fn to_rgb(&self) -> Vec<u8> {
        let planes = [0, 1, 2].map(|channel| self.plane(channel));
        (0..self.area()).flat_map(|at| planes.map(|plane| plane[at])).collect()
    }

    fn area(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// A grey picture has the same plane in every channel.
    pub fn plane(&self, channel: usize) -> &[u8] {
        let start = if self.planes.len() == self.area() { 0 } else { channel * self.area() };
        &self.planes[start..][..self.area()]
    }

    /// By the luma weights of ITU-R BT.601.
    pub fn into_grey(self) -> Self {
        if self.planes.len() == self.area() {
            return self;
        }
        let luma = |at: usize| {
            let [red, green, blue] = [0, 1, 2].map(|channel| u32::from(self.plane(channel)[at]));
            ((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16) as u8
        };
        Self::new(self.size, (0..self.area()).map(luma).collect::<Vec<_>>())
    }

    /// Computes only what is kept, so a long thin picture costs no more than a square one.
    pub fn cut(self, [down, across]: [Cut; 2]) -> Self {
        let is_all =
            |cut: &Cut, side| cut.span == (0..side) && cut.scaled == side && cut.kept == cut.span;
        if is_all(&down, self.size[0]) && is_all(&across, self.size[1]) {
            return self;
        }
        let (rows, columns) = (down.taps(), across.taps());
        let (top, last) = (rows[0].first, &rows[rows.len() - 1]);
        let needed = last.first + last.weights.len() - top;
        let byte = |sum: u32| (sum >> FRACTION_BITS).min(255) as u8;
        let (mut planes, mut narrow, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        for plane in self.planes.chunks(self.area()) {
            narrow.clear();
            for row in plane.chunks(self.size[1]).skip(top).take(needed) {
                narrow.extend(columns.iter().map(|Taps { first, weights }| {
                    let products =
                        row[*first..].iter().zip(weights).map(|(&p, w)| u32::from(p) * w);
                    byte(HALF + products.sum::<u32>())
                }));
            }
            for Taps { first, weights } in &rows {
                sums.clear();
                sums.resize(columns.len(), HALF);
                for (row, weight) in narrow.chunks(columns.len()).skip(first - top).zip(weights) {
                    sums.iter_mut().zip(row).for_each(|(sum, &p)| *sum += u32::from(p) * weight);
                }
                planes.extend(sums.iter().copied().map(byte));
            }
        }
        Self::new([rows.len(), columns.len()], planes)
    }
}
