//! Runs a pointwise program over chunks of elements. Operands are used where they lie if they can
//! be, and otherwise go through registers.

use std::cell::Cell;
use std::ops::Range;

use fathomer_kernels::Isa;
use fathomer_kernels::program::{self, Slot};
use fathomer_kernels::strided::Walk;

use super::buffers::{Buffers, Tile};
use crate::plan::{CHUNK, Map, Stream};

pub fn run(isa: Isa, map: &Map, mut tile: Tile<'_>) {
    match (&map.inputs[..], &map.outputs[..]) {
        ([Stream::Stored { read, walk, .. }], [to])
            if map.functions.is_empty() && to.is_dense() && !walk.is_dense() =>
        {
            let (from, base) = tile.buffers.read_window(*read);
            walk.gather(isa, from, base, tile.rows.start, tile.buffers.write(0, tile.rows));
        }
        // Clearing the longest table of slots would take longer than a small step.
        _ if map.registers.len() <= 24 => run_chunks::<24>(isa, map, tile),
        _ => run_chunks::<256>(isa, map, tile),
    }
}

/// Where a chunk lies, if it is whole blocks side by side.
fn in_place(walk: &Walk, chunk: &Range<usize>, block: usize) -> Option<Range<usize>> {
    let start = match walk.is_dense() {
        _ if chunk.len() & (block - 1) != 0 => return None,
        true => chunk.start,
        false => walk.run(chunk.clone())? as usize,
    };
    Some(start..start + chunk.len())
}

fn run_chunks<const SLOTS: usize>(isa: Isa, map: &Map, tile: Tile<'_>) {
    let (Tile { rows, mut buffers, scratch, .. }, block) = (tile, program::block(isa));
    let (of_inputs, of_rest) = map.registers.split_at(map.inputs.len());
    let reads = map.inputs.iter().filter(|it| matches!(it, Stream::Stored { .. })).count();
    for (stream, register) in map.inputs.iter().zip(of_inputs) {
        match stream {
            Stream::Stored { read, period: Some(1), .. } => {
                scratch[register.start..][..block].fill(buffers.read(*read, 0..1)[0]);
            }
            Stream::Stored { period: Some(_), .. } => {
                let len = register.len().min(rows.len());
                load(isa, stream, &buffers, rows.start, &mut scratch[register.start..][..len]);
            }
            _ => {}
        }
    }

    for start in rows.clone().step_by(CHUNK) {
        let chunk = start..rows.end.min(start + CHUNK);
        let mut slots = [Slot::All(&[]); SLOTS];
        for ((stream, register), slot) in map.inputs.iter().zip(of_inputs).zip(&mut slots) {
            let lying = match stream {
                Stream::Stored { period: Some(_), .. } => continue,
                Stream::Stored { read, walk, .. } => {
                    in_place(walk, &chunk, block).and_then(|run| buffers.cells(*read, run))
                }
                Stream::Counting { .. } => None,
            };
            match lying {
                Some(cells) => *slot = Slot::Each(cells),
                None => load(
                    isa,
                    stream,
                    &buffers,
                    start,
                    &mut scratch[register.start..][..chunk.len()],
                ),
            }
        }
        let cells = Cell::from_mut(&mut *scratch).as_slice_of_cells();
        for (at, (register, slot)) in map.registers.iter().zip(&mut slots).enumerate() {
            let own = &cells[register.clone()];
            let output = at.checked_sub(of_inputs.len()).and_then(|write| {
                buffers.cells(reads + write, in_place(map.outputs.get(write)?, &chunk, block)?)
            });
            *slot = match (*slot, map.inputs.get(at)) {
                (Slot::Each(_), _) => continue,
                _ if own.len() < CHUNK => Slot::All(own),
                (_, Some(Stream::Stored { period: Some(period), .. })) => {
                    Slot::Each(&own[((start - rows.start) as u32 % *period as u32) as usize..])
                }
                _ => Slot::Each(output.unwrap_or(own)),
            };
        }
        program::run(isa, &map.stages, &slots[..map.registers.len()], chunk.len());

        for (write, (walk, register)) in map.outputs.iter().zip(of_rest).enumerate() {
            let from = &scratch[register.start..][..chunk.len()];
            if in_place(walk, &chunk, block).is_some() {
                continue;
            } else if walk.is_dense() {
                buffers.write(write, chunk.clone()).copy_from_slice(from);
            } else {
                let span = walk.offset(start) as usize..walk.offset(chunk.end - 1) as usize + 1;
                walk.scatter(from, start, buffers.write(write, span));
            }
        }
    }
}

fn load(isa: Isa, stream: &Stream, buffers: &Buffers<'_>, start: usize, to: &mut [f32]) {
    match stream {
        Stream::Stored { read, walk, .. } if walk.is_dense() => {
            to.copy_from_slice(buffers.read(*read, start..start + to.len()));
        }
        Stream::Stored { read, walk, .. } => {
            let (from, base) = buffers.read_window(*read);
            walk.gather(isa, from, base, start, to);
        }
        Stream::Counting { offset, per_index, walk } => {
            walk.gather_offsets(isa, offset + buffers.index * per_index, start, to);
        }
    }
}
