//! Turns units of each kind of work into kernel calls.

use std::ops::Range;

use fathomer_kernels::depthwise::{self, Depthwise};
use fathomer_kernels::lookup::{self, OutOfRange};
use fathomer_kernels::matmul::{self, Matrix, Right};
use fathomer_kernels::pool::{self, Pooling};
use fathomer_kernels::{Isa, MatrixMut, conv, ctc, reduce, to_integer};

use super::arena::Task;
use super::map;
use crate::plan::{
    Alignments, Correlate, FilterGradient, Lookup, MatMul, Pack, Reduce, Split, Strides, Work,
};

pub fn run(isa: Isa, work: &Work, task: Task<'_>, units: Range<usize>) -> Result<(), OutOfRange> {
    match work {
        Work::Map(work) => map::run(isa, work, task, units),
        Work::Reduce(work) => reduce(isa, work, task, units),
        Work::Pack(work) => pack(isa, work, task, units),
        Work::MatMul(work) => multiply(isa, work, task, units),
        Work::Correlate(work) => correlate(isa, work, task, units),
        Work::FilterGradient(work) => filter_gradient(isa, work, task, units),
        Work::Depthwise(work) => filter_channels(isa, work, task, units),
        Work::DepthwiseInputGradient(work) => channels_input_gradient(isa, work, task, units),
        Work::DepthwiseFilterGradient(work) => channels_filter_gradient(isa, work, task, units),
        Work::MaxPool(work) => max_pool(isa, work, task, units),
        Work::MaxPoolGradient(work) => max_pool_gradient(isa, work, task, units),
        Work::Gather(work) => return gather(isa, work, task, units),
        Work::Alignments(work) => return align(work, task, units),
        Work::ScatterAdd(work) => scatter_add(isa, work, task, units),
    }
    Ok(())
}

/// The elements of some items of one size.
fn scaled(items: Range<usize>, size: usize) -> Range<usize> {
    items.start * size..items.end * size
}

fn nth(item: usize, size: usize) -> Range<usize> {
    scaled(item..item + 1, size)
}

/// Cuts a range of items at the bounds of groups of one size.
fn by_group(items: Range<usize>, size: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (items.start / size..items.end.div_ceil(size))
        .map(move |group| (group, items.start.max(group * size)..items.end.min((group + 1) * size)))
}

fn matrix(elements: &[f32], strides: Strides, group: usize) -> Matrix<'_> {
    Matrix {
        elements: &elements[group * strides.group..],
        row_stride: strides.row,
        column_stride: strides.column,
    }
}

fn reduce(isa: Isa, work: &Reduce, Task { mut buffers, .. }: Task<'_>, blocks: Range<usize>) {
    let &Reduce { reducer, rows, width, block_rows } = work;
    if block_rows == rows {
        let from = buffers.read(0, scaled(blocks.clone(), rows * width));
        return reduce::reduce(
            isa,
            reducer,
            from,
            [rows, width],
            buffers.write(0, scaled(blocks, width)),
        );
    }
    let blocks_a_group = rows.div_ceil(block_rows);
    for block in blocks {
        let (group, row) = (block / blocks_a_group, block % blocks_a_group * block_rows);
        let (first, count) = (group * rows + row, block_rows.min(rows - row));
        let from = buffers.read(0, scaled(first..first + count, width));
        reduce::reduce(isa, reducer, from, [count, width], buffers.write(0, nth(block, width)));
    }
}

fn pack(isa: Isa, work: &Pack, Task { mut buffers, .. }: Task<'_>, panels: Range<usize>) {
    let right = matrix(buffers.read_all(0), work.strides, 0);
    for panel in panels {
        work.panels.pack(
            isa,
            right,
            panel,
            work.depth,
            buffers.write(0, work.panels.packed(panel, work.depth)),
        );
    }
}

fn multiply(isa: Isa, work: &MatMul, Task { mut buffers, scratch }: Task<'_>, tiles: Range<usize>) {
    let (panels, blocks) = (work.panels.count(), work.rows.div_ceil(work.block_rows));
    for tile in tiles {
        let (group, block, panel) = (tile / panels / blocks, tile / panels % blocks, tile % panels);
        let rows = block * work.block_rows..work.rows.min((block + 1) * work.block_rows);
        let left = matrix(buffers.read_all(0), work.left, group).from(rows.start, 0);
        let right = match work.right {
            Some(strides) => Right::Strided(matrix(buffers.read_all(1), strides, group), scratch),
            None => Right::Packed(buffers.read_all(1)),
        };
        let rows = group * work.rows + rows.start..group * work.rows + rows.end;
        let out = buffers.write_block(work.columns, rows, work.panels.columns(panel));
        matmul::multiply(isa, left, right, (&work.panels, panel), work.depth, out);
    }
}

fn correlate(
    isa: Isa,
    work: &Correlate,
    Task { mut buffers, scratch }: Task<'_>,
    bands: Range<usize>,
) {
    let (images, filters) = (buffers.read_all(0), buffers.read_all(1));
    for band in bands.map(|index| work.bands.get(index)) {
        let out =
            buffers.write_block(work.filters, work.patches.positions_of(&band), 0..work.filters);
        conv::correlate(isa, &work.patches, (images, &band), (&work.panels, filters), scratch, out);
    }
}

fn filter_gradient(
    isa: Isa,
    work: &FilterGradient,
    Task { mut buffers, scratch }: Task<'_>,
    parts: Range<usize>,
) {
    let Correlate { patches, bands, panels, filters } = &work.forward;
    let images = buffers.read_all(0);
    let gradient = Matrix { elements: buffers.read_all(1), row_stride: *filters, column_stride: 1 };
    for part in parts {
        let sum = buffers.write(0, nth(part, patches.depth() * filters));
        sum.fill(0.0);
        let share = Split { units: bands.count(), tasks: work.parts }.units_of(part);
        for band in share.map(|index| bands.get(index)) {
            let gradient = gradient.from(patches.positions_of(&band).start, 0);
            let out = MatrixMut::new(sum, *filters);
            conv::add_filter_gradient(
                isa,
                patches,
                (images, &band),
                (panels, gradient),
                scratch,
                out,
            );
        }
    }
}

/// The elements of an image, of its output, and of the filters.
fn depthwise_lens(work: &Depthwise) -> [usize; 3] {
    [work.image, work.positions, work.size].map(|[rows, columns]| rows * columns * work.channels)
}

fn filter_channels(
    isa: Isa,
    work: &Depthwise,
    Task { mut buffers, .. }: Task<'_>,
    rows: Range<usize>,
) {
    let ([whole, ..], [down, across]) = (depthwise_lens(work), work.positions);
    for row in rows {
        let inputs = [buffers.read(0, nth(row / down, whole)), buffers.read_all(1)];
        depthwise::correlate(
            isa,
            work,
            inputs,
            row % down,
            buffers.write(0, nth(row, across * work.channels)),
        );
    }
}

fn channels_input_gradient(
    isa: Isa,
    work: &Depthwise,
    Task { mut buffers, .. }: Task<'_>,
    images: Range<usize>,
) {
    let [whole, output, _] = depthwise_lens(work);
    for image in images {
        let inputs = [buffers.read(0, nth(image, output)), buffers.read_all(1)];
        depthwise::input_gradient(isa, work, inputs, buffers.write(0, nth(image, whole)));
    }
}

fn channels_filter_gradient(
    isa: Isa,
    work: &Depthwise,
    Task { mut buffers, .. }: Task<'_>,
    images: Range<usize>,
) {
    let [whole, output, filters] = depthwise_lens(work);
    for image in images {
        let inputs = [buffers.read(0, nth(image, whole)), buffers.read(1, nth(image, output))];
        depthwise::filter_gradient(isa, work, inputs, buffers.write(0, nth(image, filters)));
    }
}

/// The elements of an image, and of its maxima.
fn pooled_lens(pooling: &Pooling) -> [usize; 2] {
    [pooling.image, pooling.positions].map(|[rows, columns]| rows * columns * pooling.channels)
}

fn max_pool(isa: Isa, pooling: &Pooling, Task { mut buffers, .. }: Task<'_>, images: Range<usize>) {
    let [whole, pooled] = pooled_lens(pooling);
    for image in images {
        pool::max_pool(
            isa,
            pooling,
            buffers.read(0, nth(image, whole)),
            buffers.write(0, nth(image, pooled)),
        );
    }
}

fn max_pool_gradient(
    isa: Isa,
    pooling: &Pooling,
    Task { mut buffers, .. }: Task<'_>,
    images: Range<usize>,
) {
    let [whole, pooled] = pooled_lens(pooling);
    for image in images {
        let inputs = [(0, whole), (1, pooled), (2, pooled)]
            .map(|(read, len)| buffers.read(read, nth(image, len)));
        pool::max_pool_gradient(isa, pooling, inputs, buffers.write(0, nth(image, whole)));
    }
}

fn gather(
    isa: Isa,
    work: &Lookup,
    Task { mut buffers, .. }: Task<'_>,
    ids: Range<usize>,
) -> Result<(), OutOfRange> {
    by_group(ids, work.count).try_for_each(|(group, ids)| {
        let table = buffers.read(0, nth(group, work.rows * work.width));
        let out = scaled(ids.clone(), work.width);
        lookup::gather(isa, table, work.width, buffers.read(1, ids), buffers.write(0, out))
    })
}

fn scatter_add(isa: Isa, work: &Lookup, Task { mut buffers, .. }: Task<'_>, rows: Range<usize>) {
    for (group, rows) in by_group(rows, work.rows) {
        let from = buffers.read(0, nth(group, work.count * work.width));
        let ids = buffers.read(1, nth(group, work.count));
        let in_table = rows.start - group * work.rows..rows.end - group * work.rows;
        lookup::scatter_add(
            isa,
            from,
            ids,
            in_table,
            work.ignored,
            buffers.write(0, scaled(rows, work.width)),
        );
    }
}

fn align(work: &Alignments, task: Task<'_>, rows: Range<usize>) -> Result<(), OutOfRange> {
    let (&Alignments { frames, classes, labels }, Task { mut buffers, scratch }) = (work, task);
    for row in rows {
        let used = |read: usize, most: usize| {
            (to_integer(buffers.read(read, nth(row, 1))[0]).max(0) as usize).min(most)
        };
        let heard = &buffers.read(0, nth(row, frames * classes))[..used(1, frames) * classes];
        let said = &buffers.read(2, nth(row, labels))[..used(3, labels)];
        let shares = buffers.write(1, nth(row, frames * classes));
        shares.fill(0.0);
        let loss = ctc::align(heard, classes, said, scratch, shares)?;
        buffers.write(0, nth(row, 1))[0] = loss;
    }
    Ok(())
}
