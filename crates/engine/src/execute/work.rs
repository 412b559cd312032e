//! Turns tiles of each kind of work into kernel calls.

use std::ops::Range;

use fathomer_kernels::depthwise::{self, Depthwise};
use fathomer_kernels::lookup::{self, OutOfRange};
use fathomer_kernels::pool::{self, Pooling};
use fathomer_kernels::{Isa, ctc, reduce, to_integer};

use super::buffers::Tile;
use super::{cheap, map, products};
use crate::plan::{Alignments, Lookup, Reduce, Work};

pub fn run(isa: Isa, work: &Work, tile: Tile<'_>) -> Result<(), OutOfRange> {
    match work {
        Work::Map(work) => map::run(isa, work, tile),
        Work::Reduce(work) => reduce(isa, work, tile),
        Work::Pack(work) => products::pack(isa, work, tile),
        Work::MatMul(work) => products::multiply(isa, work, tile),
        Work::Correlate(work) => products::correlate(isa, work, tile),
        Work::SpreadGradient(work) => products::spread_gradient(isa, work, tile),
        Work::FilterGradient(work) => products::filter_gradient(isa, work, tile),
        Work::PackCheaply(packed, strides) => cheap::pack(packed, *strides, tile),
        Work::Cheap(work) => cheap::multiply(work, tile),
        Work::Skipping(work) => cheap::skip(isa, work, tile),
        &Work::Largest { count, width } => cheap::keep_largest(isa, [count, width], tile),
        Work::Depthwise(work) => filter_channels(isa, work, tile),
        Work::DepthwiseInputGradient(work) => channels_input_gradient(isa, work, tile),
        Work::DepthwiseFilterGradient(work) => channels_filter_gradient(isa, work, tile),
        Work::MaxPool(work) => max_pool(isa, work, tile),
        Work::MaxPoolGradient(work) => max_pool_gradient(isa, work, tile),
        Work::Gather(work) => return gather(isa, work, tile),
        Work::Bags(work) => return sum_bags(isa, work, tile),
        Work::Alignments(work) => return align(work, tile),
        Work::ScatterAdd(work) => scatter_add(isa, work, tile),
        &Work::Start(transfer) => tile.buffers.start(transfer),
        &Work::Exchange(exchange) => tile.buffers.exchange(exchange),
        &Work::Await(count) => tile.buffers.wait(count),
    }
    Ok(())
}

/// The elements of some items of one size.
pub fn scaled(items: Range<usize>, size: usize) -> Range<usize> {
    items.start * size..items.end * size
}

pub fn nth(item: usize, size: usize) -> Range<usize> {
    scaled(item..item + 1, size)
}

/// Cuts a range of items at the bounds of groups of one size.
pub fn by_group(items: Range<usize>, size: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (items.start / size..items.end.div_ceil(size))
        .map(move |group| (group, items.start.max(group * size)..items.end.min((group + 1) * size)))
}

fn reduce(isa: Isa, work: &Reduce, Tile { rows: blocks, mut buffers, .. }: Tile<'_>) {
    let &Reduce { reducer, rows, width, block_rows } = work;
    let mut run = |blocks: Range<usize>, first_row: usize, each: usize| {
        let from = buffers.read(0, scaled(first_row..first_row + blocks.len() * each, width));
        let to = scaled(blocks, width);
        match reducer {
            Some(reducer) => {
                reduce::reduce(isa, reducer, from, [each, width], buffers.write(0, to))
            }
            None => reduce::moments(isa, from, [each, width], buffers.write_both(to)),
        }
    };
    if rows.is_multiple_of(block_rows) {
        return run(blocks.clone(), blocks.start * block_rows, block_rows);
    }
    let blocks_a_group = rows.div_ceil(block_rows);
    for block in blocks {
        let (group, row) = (block / blocks_a_group, block % blocks_a_group * block_rows);
        run(block..block + 1, group * rows + row, block_rows.min(rows - row));
    }
}

/// The elements of an image, of its output, and of the filters.
fn depthwise_lens(work: &Depthwise) -> [usize; 3] {
    [work.image, work.positions, work.size].map(|[rows, columns]| rows * columns * work.channels)
}

fn filter_channels(isa: Isa, work: &Depthwise, Tile { rows, mut buffers, .. }: Tile<'_>) {
    let ([whole, ..], [down, across]) = (depthwise_lens(work), work.positions);
    for row in rows {
        let inputs = [buffers.read(0, nth(row / down, whole)), buffers.read_from(1, 0)];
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
    Tile { rows: images, mut buffers, .. }: Tile<'_>,
) {
    let [whole, output, _] = depthwise_lens(work);
    for image in images {
        let inputs = [buffers.read(0, nth(image, output)), buffers.read_from(1, 0)];
        depthwise::input_gradient(isa, work, inputs, buffers.write(0, nth(image, whole)));
    }
}

fn channels_filter_gradient(
    isa: Isa,
    work: &Depthwise,
    Tile { rows: images, mut buffers, .. }: Tile<'_>,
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

fn max_pool(isa: Isa, pooling: &Pooling, Tile { rows: images, mut buffers, .. }: Tile<'_>) {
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
    Tile { rows: images, mut buffers, .. }: Tile<'_>,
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
    Tile { rows: ids, mut buffers, .. }: Tile<'_>,
) -> Result<(), OutOfRange> {
    by_group(ids, work.count).try_for_each(|(group, ids)| {
        let table = buffers.read(0, nth(group, work.rows * work.width));
        let out = scaled(ids.clone(), work.width);
        lookup::gather(isa, table, work.width, buffers.read(1, ids), buffers.write(0, out))
    })
}

fn sum_bags(
    isa: Isa,
    work: &Lookup,
    Tile { rows: bags, mut buffers, .. }: Tile<'_>,
) -> Result<(), OutOfRange> {
    let &Lookup { rows, width, count, .. } = work;
    let inputs = [(0, 0..rows * width), (1, scaled(bags.clone(), count)), (2, 0..count * width)]
        .map(|(read, elements)| buffers.read(read, elements));
    lookup::sum_bags(isa, inputs, width, buffers.write(0, scaled(bags, width)))
}

fn scatter_add(isa: Isa, work: &Lookup, Tile { rows, mut buffers, .. }: Tile<'_>) {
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

fn align(work: &Alignments, tile: Tile<'_>) -> Result<(), OutOfRange> {
    let (&Alignments { frames, classes, labels }, Tile { rows, mut buffers, scratch, .. }) =
        (work, tile);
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
