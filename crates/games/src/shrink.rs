//! Shrinks a grey screen to a square by averaging areas, as OpenCV's `INTER_AREA` does.

pub(crate) fn shrink(screen: &[u8], width: usize, side: usize) -> Vec<u8> {
    let height = screen.len() / width;
    let columns: Vec<Vec<_>> = (0..side).map(|x| overlaps(x, width, side).collect()).collect();
    let area = screen.len() as u32;
    let mut small = Vec::with_capacity(side * side);
    let mut sums = vec![0; width];
    for y in 0..side {
        sums.fill(0);
        for (row, weight) in overlaps(y, height, side) {
            for (sum, &pixel) in sums.iter_mut().zip(&screen[row * width..]) {
                *sum += weight * u32::from(pixel);
            }
        }
        small.extend(columns.iter().map(|column| {
            let sum: u32 = column.iter().map(|&(x, weight)| weight * sums[x]).sum();
            ((sum + area / 2) / area) as u8
        }));
    }
    small
}

/// The pixels of a line of `from` that pixel `at` of `to` covers, with weights that sum to `from`.
fn overlaps(at: usize, from: usize, to: usize) -> impl Iterator<Item = (usize, u32)> {
    let (start, end) = (at * from, (at + 1) * from);
    (start / to..end.div_ceil(to))
        .map(move |pixel| (pixel, (end.min((pixel + 1) * to) - start.max(pixel * to)) as u32))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pixel_is_shared_by_the_areas_that_it_lies_in() {
        let screen = [90, 0, 0, 0, 180, 0, 0, 0, 255];
        assert_eq!(super::shrink(&screen, 3, 2), [60, 20, 20, 133]);
    }
}
