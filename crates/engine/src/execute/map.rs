//! Runs pointwise instructions over chunks of elements.

use std::ops::Range;

use fathomer_kernels::Isa;
use fathomer_kernels::pointwise::{self, Argument};

use super::arena::{Buffers, Task};
use crate::plan::{CHUNK, Instruction, Map, Source, Stream};

pub fn run(isa: Isa, map: &Map, task: Task<'_>, chunks: Range<usize>) {
    let Task { mut buffers, scratch: registers } = task;
    for chunk in chunks {
        let elements = chunk * CHUNK..map.len.min((chunk + 1) * CHUNK);
        let (start, len) = (elements.start, elements.len());
        for instruction in &map.instructions {
            match *instruction {
                Instruction::Load { input, to } => {
                    load(
                        isa,
                        &map.inputs[input],
                        &buffers,
                        start,
                        &mut registers[to * CHUNK..][..len],
                    );
                }
                Instruction::Apply { function, arguments, to } => {
                    let (below, rest) = registers.split_at_mut(to * CHUNK);
                    let (out, above) = rest.split_at_mut(CHUNK);
                    let argument = |source| match source {
                        Source::Unused => Argument::All(0.0),
                        Source::Register(from) if from < to => {
                            Argument::Each(&below[from * CHUNK..][..len])
                        }
                        Source::Register(from) => {
                            Argument::Each(&above[(from - to - 1) * CHUNK..][..len])
                        }
                        Source::Dense(read) => Argument::Each(buffers.read(read, elements.clone())),
                        Source::Constant(read) => Argument::All(buffers.read(read, 0..1)[0]),
                    };
                    let arguments =
                        [argument(arguments[0]), argument(arguments[1]), argument(arguments[2])];
                    pointwise::apply(isa, function, arguments, &mut out[..len]);
                }
            }
        }
        // Only now, as an output may lie over an input.
        for (write, (register, walk)) in map.outputs.iter().enumerate() {
            let from = &registers[register * CHUNK..][..len];
            if walk.is_dense() {
                buffers.write(write, elements.clone()).copy_from_slice(from);
            } else {
                let span = walk.offset(start) as usize..walk.offset(elements.end - 1) as usize + 1;
                walk.scatter(from, start, buffers.write(write, span));
            }
        }
    }
}

fn load(isa: Isa, stream: &Stream, buffers: &Buffers<'_>, start: usize, to: &mut [f32]) {
    match stream {
        Stream::Stored { read, walk } if walk.is_dense() => {
            to.copy_from_slice(buffers.read(*read, start..start + to.len()));
        }
        Stream::Stored { read, walk } => {
            let (buffer, offset) = buffers.read_buffer(*read);
            walk.gather(isa, buffer, offset, start, to);
        }
        Stream::Counting { offset, per_index, walk } => {
            walk.gather_offsets(isa, offset + buffers.index * per_index, start, to);
        }
    }
}
