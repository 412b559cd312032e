//! A file's text, however it was saved.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotText {
    #[error("this is not text: it holds zero bytes")]
    Binary,
    #[error("its UTF-8 text is damaged at byte {0}")]
    DamagedUtf8(usize),
    #[error("its UTF-16 text is cut short or damaged")]
    DamagedUtf16,
}

/// From UTF-8, UTF-16 or Windows-1252. Byte-order marks stay.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let utf16 = |order: &'static Encoding| {
        order
            .decode_without_bom_handling_and_without_replacement(bytes)
            .ok_or(NotText::DamagedUtf16)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(UTF_16LE)?,
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(UTF_16BE)?,
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(error) if is_meant_as_utf8(bytes) && !bytes.contains(&0) => {
                return Err(NotText::DamagedUtf8(error.valid_up_to()));
            }
            Err(_) => WINDOWS_1252.decode_without_bom_handling(bytes).0,
        },
    };
    if text.contains('\0') { Err(NotText::Binary) } else { Ok(text) }
}

/// With plain line feeds, and without the marks that systems put around text.
pub fn plain_lines(text: &str) -> String {
    // U+001A ends files from DOS; a byte-order mark starts each of several joined files.
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\x1a'], "")
}

/// Text in another encoding seldom has a sound character of several bytes by chance.
fn is_meant_as_utf8(bytes: &[u8]) -> bool {
    let sound = bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars())
        .filter(|letter| !letter.is_ascii());
    let damaged = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty());
    bytes.starts_with("\u{feff}".as_bytes()) || sound.count() > damaged.count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_saving_reads_alike() {
        let wide = |unit: fn(u16) -> [u8; 2], text: &str| {
            Vec::from_iter(text.encode_utf16().flat_map(unit))
        };
        for saved in [
            "\u{feff}café\r\nend\x1a".into(),
            b"caf\xe9\rend".to_vec(),
            wide(u16::to_le_bytes, "\u{feff}café\r\nend"),
            wide(u16::to_be_bytes, "café\nend"),
        ] {
            assert_eq!(plain_lines(&decode(&saved).unwrap()), "café\nend");
        }
    }

    #[test]
    fn damage_is_told_from_another_encoding() {
        assert_eq!(decode(b"\xc3\xa9\xc3\xa9\xc3\xa9\xff"), Err(NotText::DamagedUtf8(6)));
        assert_eq!(decode(b"\xef\xbb\xbfXeon\xae"), Err(NotText::DamagedUtf8(7)));
        assert_eq!(decode(b"\xff\xfea"), Err(NotText::DamagedUtf16));
        assert_eq!(decode(b"\x1f\x8b\x08\0"), Err(NotText::Binary));
    }
}
