//! Turns tiles of integer and sparse products into kernel calls.

use fathomer_kernels::{Isa, sparse};

use super::buffers::Tile;
use super::products::matrix;
use super::work::nth;
use crate::plan::{Cheap, Packed, Rows, Skipping, Strides};

pub fn pack(packed: &Packed, strides: Strides, Tile { parts, mut buffers, scratch, .. }: Tile<'_>) {
    let right = matrix(&buffers, 0, strides, [0, 0]);
    for part in parts {
        match packed {
            Packed::Integers(integers) => {
                let steps = buffers.read_from(1, 0);
                integers.pack((right, steps), part, scratch, buffers.write(0, packed.part(part)));
            }
            Packed::Sparse(sparse) => sparse.pack(right, part, buffers.write(0, packed.part(part))),
        }
    }
}

pub fn multiply(work: &Cheap, Tile { rows, parts, mut buffers, scratch }: Tile<'_>) {
    let (columns, step) = match &work.right {
        Packed::Integers(integers) => {
            (integers.panels.columns(parts.clone()), buffers.read(2, 0..1)[0])
        }
        Packed::Sparse(sparse) => (sparse.columns(parts.clone()), 1.0),
    };
    let right = (buffers.read_from(1, 0), parts);
    match &work.left {
        &Rows::Matrix(strides) => {
            let left = matrix(&buffers, 0, strides, [0, rows.start]);
            let out = buffers.write_block(work.columns, rows, columns);
            match &work.right {
                Packed::Integers(integers) => integers.multiply((left, step), right, scratch, out),
                Packed::Sparse(sparse) => sparse.multiply(left, right, scratch, out),
            }
        }
        Rows::Patches(conv) => {
            for (image, band, pixels) in conv.bands(rows) {
                let images = buffers.read_from(0, image * conv.patches.image_len());
                let (share, right) = ((&conv.patches, &band), right.clone());
                let out = buffers.write_block(work.columns, pixels, columns.clone());
                match &work.right {
                    Packed::Integers(integers) => {
                        integers.correlate(share, (images, step), right, scratch, out)
                    }
                    Packed::Sparse(sparse) => sparse.correlate(share, images, right, scratch, out),
                }
            }
        }
    }
}

pub fn skip(isa: Isa, work: &Skipping, Tile { rows, mut buffers, scratch, .. }: Tile<'_>) {
    let &Skipping { left, depth, columns } = work;
    let operands =
        (matrix(&buffers, 0, left, [0, rows.start]), buffers.read(1, 0..depth * columns));
    let out = buffers.write_block(columns, rows, 0..columns);
    sparse::multiply_skipping(isa, operands, [depth, columns], scratch, out);
}

pub fn keep_largest(
    isa: Isa,
    [count, width]: [usize; 2],
    Tile { rows, mut buffers, .. }: Tile<'_>,
) {
    for row in rows {
        sparse::keep_largest(
            isa,
            count,
            buffers.read(0, nth(row, width)),
            buffers.write(0, nth(row, width)),
        );
    }
}
