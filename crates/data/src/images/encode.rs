//! Pixels as an image file.

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use jpeg_encoder::{ColorType, Encoder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Of this quality. Below 90, colour has half the resolution each way.
    Jpeg(u8),
    Png,
    /// Not compressed.
    Ppm,
}

/// `pixels` are rows of red, green and blue. A JPEG's sides are below 65,536.
pub fn encode(pixels: &[u8], [height, width]: [usize; 2], encoding: Encoding) -> Vec<u8> {
    const SOUND: &str = "the pixels have their size, and memory takes any write";
    let mut file = Vec::new();
    match encoding {
        Encoding::Jpeg(quality) => Encoder::new(&mut file, quality)
            .encode(pixels, width as u16, height as u16, ColorType::Rgb)
            .expect(SOUND),
        Encoding::Png => PngEncoder::new(&mut file)
            .write_image(pixels, width as u32, height as u32, ExtendedColorType::Rgb8)
            .expect(SOUND),
        Encoding::Ppm => {
            file = [format!("P6\n{width} {height}\n255\n").as_bytes(), pixels].concat()
        }
    }
    file
}
