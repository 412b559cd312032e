//! Turns tiles of matrix products and convolutions into kernel calls.

use fathomer_kernels::Isa;
use fathomer_kernels::conv::{Share, direct, im2col};
use fathomer_kernels::matmul::{self, Matrix, Right};

use super::buffers::{Buffers, Tile};
use super::work::{by_group, nth, scaled};
use crate::plan::{Algorithm, Conv, MatMul, Pack, Strides};

/// One of a stack, from a row on.
pub fn matrix<'a>(
    buffers: &Buffers<'a>,
    read: usize,
    strides: Strides,
    [group, row]: [usize; 2],
) -> Matrix<'a> {
    let elements = buffers.read_from(read, group * strides.group + row * strides.row);
    Matrix { elements, row_stride: strides.row, column_stride: strides.column }
}

pub fn pack(isa: Isa, work: &Pack, Tile { parts, mut buffers, .. }: Tile<'_>) {
    let &Pack { panels, groups, depth, strides, is_reversed } = work;
    for panel in parts {
        for group in 0..groups {
            let from = if is_reversed { groups - 1 - group } else { group };
            let (right, to) = (matrix(&buffers, 0, strides, [from, 0]), nth(group, depth));
            panels.pack(
                isa,
                right,
                panel,
                depth,
                buffers.write(0, panels.packed(panel, to, groups * depth)),
            );
        }
    }
}

pub fn multiply(isa: Isa, work: &MatMul, Tile { rows, parts, mut buffers, scratch }: Tile<'_>) {
    let columns = work.blocking.panels.columns(parts.clone());
    for (group, rows) in by_group(rows, work.rows) {
        let left = matrix(&buffers, 0, work.left, [group, rows.start - group * work.rows]);
        let right = match work.right {
            Some(strides) => Right::Strided(matrix(&buffers, 1, strides, [group, 0])),
            None => Right::Packed(buffers.read_from(1, 0)),
        };
        let out = buffers.write_block(work.columns, rows, columns.clone());
        match right {
            Right::Strided(right) if work.is_by_dots => {
                matmul::dots(
                    isa,
                    (left, right.from(0, columns.start)),
                    [work.depth, columns.len()],
                    out,
                );
            }
            _ => work.blocking.multiply(
                isa,
                (left, right),
                (work.depth, parts.clone()),
                scratch,
                out,
            ),
        }
    }
}

pub fn correlate(isa: Isa, work: &Conv, Tile { rows, parts, mut buffers, scratch }: Tile<'_>) {
    let Conv { patches, panels, .. } = work;
    for (image, band, pixels) in work.bands(rows) {
        let inputs = [buffers.read_from(0, image * patches.image_len()), buffers.read_from(1, 0)];
        let out = buffers.write_block(work.filters, pixels, panels.columns(parts.clone()));
        let share = Share { patches, band, panels, own: parts.clone() };
        match work.algorithm {
            Algorithm::Direct => direct::correlate(isa, share, inputs, scratch, out),
            Algorithm::Im2col => im2col::correlate(isa, share, inputs, scratch, out),
            Algorithm::Winograd(winograd) => winograd.correlate(isa, share, inputs, scratch, out),
        }
    }
}

pub fn spread_gradient(isa: Isa, work: &Conv, Tile { rows, mut buffers, scratch, .. }: Tile<'_>) {
    let Conv { patches, panels, .. } = work;
    for (image, band, pixels) in work.bands(scaled(rows, patches.positions[0])) {
        let inputs =
            (buffers.read(0, scaled(pixels, work.filters)), buffers.read_from(1, 0), work.filters);
        let out = buffers.write(0, scaled(image..image + band.images, patches.image_len()));
        if band.rows.start == 0 {
            out.fill(0.0);
        }
        let share = Share { patches, band, panels, own: 0..panels.count() };
        im2col::add_input_gradient(isa, share, inputs, scratch, out);
    }
}

pub fn filter_gradient(
    isa: Isa,
    work: &Conv,
    Tile { rows, parts, mut buffers, scratch }: Tile<'_>,
) {
    let (&Conv { ref patches, ref panels, filters, depth, sums, .. }, all) = (work, work.rows());
    let columns = panels.columns(parts.clone());
    for sum in rows {
        buffers.write_block(filters, nth(sum, depth), columns.clone()).fill(0.0);
        for (image, band, pixels) in work.bands(all * sum / sums..all * (sum + 1) / sums) {
            let images = buffers.read_from(0, image * patches.image_len());
            let gradient = buffers.read(1, scaled(pixels, filters));
            let inputs = (images, Matrix::row_major(gradient, filters));
            let out = buffers.write_block(filters, nth(sum, depth), columns.clone());
            let share = Share { patches, band, panels, own: parts.clone() };
            match work.algorithm {
                Algorithm::Direct => direct::add_filter_gradient(isa, share, inputs, scratch, out),
                Algorithm::Im2col => im2col::add_filter_gradient(isa, share, inputs, scratch, out),
                Algorithm::Winograd(winograd) => {
                    winograd.add_filter_gradient(
                        isa,
                        share,
                        (images, gradient, filters),
                        scratch,
                        out,
                    );
                }
            }
        }
    }
}
