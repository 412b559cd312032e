//! Narrow codes, and the places of the elements that are not zero, as bytes.

/// A gap of this length goes on in the next byte.
const LONG: u8 = u8::MAX;

/// Side by side, from the lowest bit of the first byte.
pub fn bits(codes: impl Iterator<Item = u8>, width: usize) -> Vec<u8> {
    let (mut bytes, mut held, mut count) = (Vec::new(), 0_u16, 0);
    for code in codes {
        (held, count) = (held | u16::from(code) << count, count + width);
        if count >= 8 {
            bytes.push(held as u8);
            (held, count) = (held >> 8, count - 8);
        }
    }
    bytes.extend((count > 0).then_some(held as u8));
    bytes
}

pub fn from_bits(bytes: &[u8], width: usize, count: usize) -> Option<impl Iterator<Item = u8>> {
    let code = move |at: usize| {
        let (byte, shift) = (at * width / 8, at * width % 8);
        let pair = u16::from_le_bytes([bytes[byte], bytes.get(byte + 1).copied().unwrap_or(0)]);
        (pair >> shift & ((1 << width) - 1)) as u8
    };
    (bytes.len() == (count * width).div_ceil(8)).then(|| (0..count).map(code))
}

/// How many zeros come before each element that is used.
pub fn gaps(used: &[bool]) -> Vec<u8> {
    let (mut bytes, mut gap) = (Vec::new(), 0);
    for &is_used in used {
        if is_used {
            bytes.extend(std::iter::repeat_n(LONG, gap / usize::from(LONG)));
            bytes.push((gap % usize::from(LONG)) as u8);
        }
        gap = if is_used { 0 } else { gap + 1 };
    }
    bytes
}

pub fn from_gaps(bytes: &[u8], len: usize) -> Option<Vec<usize>> {
    let (mut places, mut next) = (Vec::new(), 0);
    for &gap in bytes {
        next += usize::from(gap);
        if gap != LONG {
            places.push(next);
            next += 1;
        }
    }
    (next <= len).then_some(places)
}
