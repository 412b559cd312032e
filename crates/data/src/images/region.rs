//! The quick way to a training crop: decode no more than it needs, and scale it with SIMD.
//!
//! Its pixels are within a level or two of [`Picture::cut`]'s, which scoring keeps to.

use std::cell::RefCell;
use std::ops::Range;

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x4;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

use super::decode::{self, MAX_PIXELS};
use super::picture::Picture;
use crate::DataError;
use crate::file::File;

/// Rows and columns.
pub(super) type Spans = [Range<usize>; 2];

/// What a thread keeps from picture to picture, as fresh memory costs more than scaling does.
#[derive(Default)]
struct Workbench {
    /// Whole rows, of four bytes a pixel.
    rows: Vec<u8>,
    scaled: Vec<u8>,
    resizer: Resizer,
}

thread_local!(static WORKBENCH: RefCell<Workbench> = RefCell::default());

/// The part of an image that `choose` picks for its size, as a square. `choose` may be asked twice.
/// Without a side, it is only decoded.
pub(super) fn cut(
    file: &File,
    choose: impl Fn([usize; 2]) -> Spans,
    side: Option<usize>,
) -> Result<Picture<'static>, DataError> {
    WORKBENCH.with_borrow_mut(|bench| {
        let (width, spans) = match bench.decode_rows(&file.bytes, &choose) {
            Some(found) => found,
            None => {
                let image = decode::upright(file)?.into_rgba8();
                let size = [image.height(), image.width()].map(|side| side as usize);
                bench.rows = image.into_raw();
                (size[1], choose(size))
            }
        };
        Ok(side
            .map_or_else(|| Picture::new([0; 2], &[][..]), |side| bench.scale(width, spans, side)))
    })
}

/// Its decoder, if it is a whole JPEG that needs no turning, and is grey or of the usual colours.
pub(super) fn plain_jpeg(bytes: &[u8]) -> Option<JpegDecoder<ZCursor<&[u8]>>> {
    if !bytes.starts_with(&[0xff, 0xd8]) || !decode::is_whole_jpeg(bytes) {
        return None;
    }
    let options = DecoderOptions::default().jpeg_set_out_colorspace(ColorSpace::RGBA);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().ok()?;
    let (width, height) = decoder.dimensions()?;
    let turn = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let is_plain = matches!(decoder.input_colorspace()?, ColorSpace::YCbCr | ColorSpace::Luma)
        && turn.is_none_or(|turn| turn == Orientation::NoTransforms)
        && (1..=MAX_PIXELS).contains(&(width as u64 * height as u64));
    is_plain.then_some(decoder)
}

impl Workbench {
    /// Gives the width, and the spans within the rows. The general decoder explains any failure.
    fn decode_rows(
        &mut self,
        bytes: &[u8],
        choose: impl Fn([usize; 2]) -> Spans,
    ) -> Option<(usize, Spans)> {
        let mut decoder = plain_jpeg(bytes)?;
        decoder.input_colorspace().filter(|&colours| colours == ColorSpace::YCbCr)?;
        let (width, height) = decoder.dimensions()?;
        let [rows, columns] = choose([height, width]);
        let (stride, mut lines) = (4 * width, decoder.scanline_output());
        self.rows.resize(self.rows.len().max(rows.len() * stride), 0);
        let count = |status| match status {
            Ok(ScanlineReadStatus::RowsProcessed { rows: count @ 1.. }) => Some(count),
            _ => None,
        };
        lines.start().ok()?;
        let mut at = 0;
        while at < rows.start {
            at += count(lines.skip_scanlines(rows.start - at))?;
        }
        while at < rows.end {
            let left = &mut self.rows[(at - rows.start) * stride..rows.len() * stride];
            at += count(lines.read_scanlines(left, stride))?;
        }
        Some((width, [0..rows.len(), columns]))
    }

    fn scale(&mut self, width: usize, [rows, columns]: Spans, side: usize) -> Picture<'static> {
        const FITS: &str = "the spans lie within the rows, and a square has its bytes";
        let [width, end, top, tall, left, wide, square] =
            [width, rows.end, rows.start, rows.len(), columns.start, columns.len(), side]
                .map(|size| size as u32);
        let all = TypedImageRef::<U8x4>::from_buffer(width, end, &self.rows).expect(FITS);
        let part = TypedCroppedImage::from_ref(&all, left, top, wide, tall).expect(FITS);
        self.scaled.resize(4 * side * side, 0);
        let mut scaled = TypedImage::from_buffer(square, square, &mut self.scaled).expect(FITS);
        let bilinear = ResizeAlg::Convolution(FilterType::Bilinear);
        let options = ResizeOptions::new().resize_alg(bilinear).use_alpha(false);
        self.resizer.resize_typed(&part, &mut scaled, &options).expect(FITS);

        let (pixels, mut planes) = (self.scaled.as_chunks().0, Vec::with_capacity(3 * side * side));
        for shift in [0, 8, 16] {
            planes.extend(pixels.iter().map(|&pixel| (u32::from_le_bytes(pixel) >> shift) as u8));
        }
        Picture::new([side; 2], planes)
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::images::encode::{Encoding, encode};
    use crate::images::picture::Cut;
    use crate::samples::stream;

    #[test]
    fn any_crop_is_within_two_levels_of_the_exact_one() {
        for seed in 0..24 {
            let random = &mut stream("test", [seed, 0, 0]);
            let size = [(); 2].map(|()| random.random_range(1..70_usize));
            let pixels = Vec::from_iter((0..3 * size[0] * size[1]).map(|_| random.random::<u8>()));
            let encoding =
                [Encoding::Jpeg(75), Encoding::Jpeg(95), Encoding::Png][seed as usize % 3];
            let file = File { path: "a".into(), bytes: encode(&pixels, size, encoding) };
            let spans = size.map(|length| {
                let start = random.random_range(0..length);
                start..random.random_range(start + 1..=length)
            });
            let side = random.random_range(1..50);

            let quick = cut(&file, |_| spans.clone(), Some(side)).unwrap();
            let rows = Workbench::default().decode_rows(&file.bytes, |_| spans.clone());
            assert_eq!(rows.is_some(), encoding != Encoding::Png, "seed {seed}");
            let cuts = spans.map(|span| Cut { span, scaled: side, kept: 0..side });
            let exact = decode::decode(&file).unwrap().cut(cuts);
            assert_eq!(quick.planes.len(), exact.planes.len());
            let worst = quick.planes.iter().zip(&*exact.planes).map(|(a, b)| a.abs_diff(*b)).max();
            assert!(worst <= Some(2), "seed {seed}: {worst:?}");
        }
    }
}
