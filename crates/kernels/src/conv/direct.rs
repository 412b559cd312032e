//! Matrix products over patches that are read where they lie on the canvas.

use super::{Band, PASS, Patches, Share};
use crate::matmul::{Matrix, evenly};
use crate::tile::{Depth, Left, Panel, multiply_panel};
use crate::{Isa, MatrixMut};

pub fn scratch(patches: &Patches, band: &Band) -> usize {
    PASS + patches.canvas_len(band)
}

/// Writes `[the band's positions, own filters]` from packed filters.
pub fn correlate(
    isa: Isa,
    Share { patches, band, panels, own }: Share<'_>,
    [images, filters]: [&[f32]; 2],
    scratch: &mut [f32],
    mut out: MatrixMut<'_>,
) {
    patches.paint(images, &band, scratch);
    let (line, length) = (patches.canvas_row_len(), patches.size[1] * patches.channels);
    let (sizes, strides) =
        ([band.images, band.rows.len(), patches.positions[1]], patches.canvas_strides(&band));
    // A pass takes whole rows of the window, or else a part of one.
    let most = PASS / panels.width();
    for runs in evenly(patches.size[0], (most / length).max(1), 1) {
        for part in evenly(length, most, 4) {
            let depth = Depth { runs: runs.len(), run_stride: line, length: part.len(), step: 1 };
            let elements = &scratch[runs.start * line + part.start..];
            let rows = runs.start * length + part.start..(runs.end - 1) * length + part.end;
            for index in own.clone() {
                multiply_panel(
                    isa,
                    Left { elements, sizes, strides, depth },
                    panels.of(filters, index, rows.clone(), patches.depth()),
                    out.columns(panels.within(index, own.start)),
                    rows.start > 0,
                );
            }
        }
    }
}

/// Adds a band's share to the gradient of its own filters. `gradient` is that of the band's
/// `[positions, all filters]`.
pub fn add_filter_gradient(
    isa: Isa,
    Share { patches, band, panels, own }: Share<'_>,
    (images, gradient): (&[f32], Matrix<'_>),
    scratch: &mut [f32],
    mut out: MatrixMut<'_>,
) {
    let (packed, canvas) = scratch.split_at_mut(PASS);
    patches.paint(images, &band, canvas);
    let ([image_stride, run_stride, step], across) =
        (patches.canvas_strides(&band), patches.positions[1]);
    let sizes = [1, patches.size[0], patches.size[1] * patches.channels];
    let (strides, most) = ([0, patches.canvas_row_len(), 1], PASS / panels.width());
    for image in 0..band.images {
        for rows in evenly(band.rows.len(), (most / across).max(1), 1) {
            for part in evenly(across, most, 4) {
                let first = (image * band.rows.len() + rows.start) * across + part.start;
                let corner = image * image_stride + rows.start * run_stride + part.start * step;
                let depth = Depth { runs: rows.len(), run_stride, length: part.len(), step };
                for index in own.clone() {
                    let count = rows.len() * part.len();
                    panels.pack(isa, gradient.from(first, 0), index, count, packed);
                    multiply_panel(
                        isa,
                        Left { elements: &canvas[corner..], sizes, strides, depth },
                        Panel::new(packed, panels.padded_width(index)),
                        out.columns(panels.within(index, own.start)),
                        true,
                    );
                }
            }
        }
    }
}
