//! An image file's pixels, whatever its extension says.

use std::io::Cursor;

use image::codecs::png::PngDecoder;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::picture::Picture;
use crate::DataError;
use crate::file::{File, refuse_placeholder};
use crate::files::has_extension;

pub(super) const MAX_PIXELS: u64 = 1 << 27;
const REPLACE: &str = "replace it or remove it";
const CONVERT: &str = "convert it to JPEG or PNG, or remove it";

/// Takes a lower-cased name. Formats that cannot be read count too, so that none is passed over.
pub(crate) fn is_named_as_image(name: &str) -> bool {
    const EXTENSIONS: [&str; 19] = [
        "jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "webp", "tif", "tiff", "ppm", "pgm",
        "pbm", "heic", "heif", "avif", "jxl", "jp2", "dcm",
    ];
    has_extension(name, &EXTENSIONS)
}

pub(super) fn begins_as_image(start: &[u8]) -> bool {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Tiff, WebP};
    match image::guess_format(start) {
        Ok(Jpeg | Png | Gif | WebP | Tiff) => true,
        // Text may start with the two letters that a bitmap does.
        Ok(Bmp) => start.contains(&0),
        _ => false,
    }
}

/// Transparency is dropped, as torchvision does.
pub(super) fn decode(file: &File) -> Result<Picture<'static>, DataError> {
    if let Some((size, pixels)) = own_ppm(&file.bytes) {
        return Ok(Picture::from_rgb(size, pixels));
    }
    let image = upright(file)?;
    let size = [image.height(), image.width()].map(|side| side as usize);
    Ok(match image.color().has_color() {
        true => Picture::from_rgb(size, &image.into_rgb8()),
        false => Picture::new(size, image.into_luma8().into_raw()),
    })
}

/// The size and pixels of a PPM as we write it. For a small one, the general decoder's set-up would be most of the work.
pub(super) fn own_ppm(bytes: &[u8]) -> Option<([usize; 2], &[u8])> {
    let mut parts = bytes.strip_prefix(b"P6\n")?.splitn(3, |&byte| byte == b'\n');
    let (width, height) = str::from_utf8(parts.next()?).ok()?.split_once(' ')?;
    let size = [height.parse::<u16>().ok()?, width.parse().ok()?].map(usize::from);
    let pixels = parts.next().filter(|&most| most == b"255").and(parts.next())?;
    (!pixels.is_empty() && pixels.len() == 3 * size[0] * size[1]).then_some((size, pixels))
}

/// Whether it has 8 bits a channel, no transparency, no animation and no turn.
pub(super) fn is_plain_png(bytes: &[u8]) -> bool {
    let Ok(mut decoder) = PngDecoder::new(Cursor::new(bytes)) else { return false };
    matches!(decoder.color_type(), ColorType::Rgb8 | ColorType::L8)
        && decoder.is_apng().is_ok_and(|is_animated| !is_animated)
        && decoder.orientation().is_ok_and(|turn| turn == Orientation::NoTransforms)
}

/// As a viewer shows it. An animation gives its first frame.
pub(super) fn upright(file: &File) -> Result<DynamicImage, DataError> {
    let refuse = |cause: String, remedy| DataError::invalid(&file.path, cause, remedy);
    if file.bytes.is_empty() {
        return Err(refuse("the file is empty".into(), REPLACE));
    }
    refuse_placeholder(&file.path, &file.bytes)?;
    let Ok(format) = image::guess_format(&file.bytes) else {
        let cause = "this is not a JPEG, PNG, BMP, GIF, WebP, TIFF or PNM image";
        return Err(refuse(cause.into(), CONVERT));
    };
    if format == ImageFormat::Jpeg && !is_whole_jpeg(&file.bytes) {
        return Err(refuse("the image is cut short".into(), REPLACE));
    }
    let failed = |error| match error {
        ImageError::Unsupported(cause) => refuse(format!("it cannot be read ({cause})"), CONVERT),
        ImageError::Limits(_) => refuse("the image is too large".into(), "shrink it or remove it"),
        _ => refuse(format!("the image is cut short or damaged ({error})"), REPLACE),
    };
    let reader = ImageReader::with_format(Cursor::new(&file.bytes[..]), format);
    let mut decoder = reader.into_decoder().map_err(failed)?;
    let (width, height) = decoder.dimensions();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let cause = format!("it has {width} by {height} pixels, not from 1 to {MAX_PIXELS} in all");
        return Err(refuse(cause, "shrink it or remove it"));
    }
    let orientation = decoder.orientation();
    let mut image = DynamicImage::from_decoder(decoder).map_err(failed)?;
    // Viewers show an image with unreadable metadata as it is stored.
    if let Ok(orientation) = orientation {
        image.apply_orientation(orientation);
    }
    Ok(image)
}

/// Whether the end marker is reached. The decoder would fill the rest of a cut file with grey.
pub(super) fn is_whole_jpeg(mut bytes: &[u8]) -> bool {
    if bytes.ends_with(&[0xff, 0xd9]) {
        return true;
    }
    while let Some(at) = bytes.iter().position(|&byte| byte == 0xff) {
        bytes = &bytes[at + 1..];
        match *bytes {
            [0xd9, ..] => return true,
            // An escaped byte, padding, or a marker without a segment.
            [0x00 | 0x01 | 0xd0..=0xd8 | 0xff, ..] => {}
            // A segment may hold a thumbnail, which has an end marker of its own.
            [_, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                bytes = bytes.get(1 + length..).unwrap_or_default();
            }
            _ => return false,
        }
    }
    false
}
