//! Pointwise work and copies. An expression runs on one cache-sized chunk of elements at a time,
//! through a few chunk-sized registers.

use std::collections::HashMap;

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::strided::Walk;

use super::planner::Planner;
use super::view::{View, row_major};
use super::{Place, Step, Work};
use crate::graph::{Expression, Term};

/// The elements of a register: enough to hide the cost of an instruction, and few enough that
/// several registers stay in the nearest cache.
pub const CHUNK: usize = 1024;

/// A unit is a chunk.
pub struct Map {
    pub len: usize,
    pub inputs: Vec<Stream>,
    pub instructions: Vec<Instruction>,
    /// For each place written: the register that holds its elements, and their order.
    pub outputs: Vec<(usize, Walk)>,
}

pub enum Stream {
    /// Of this one of the step's reads.
    Stored {
        read: usize,
        walk: Walk,
    },
    Counting {
        offset: usize,
        per_index: usize,
        walk: Walk,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Unused,
    Register(usize),
    /// One of the step's reads, used where it lies.
    Dense(usize),
    /// One of the step's reads, which is the same for all elements.
    Constant(usize),
}

pub enum Instruction {
    Load { input: usize, to: usize },
    Apply { function: Function, arguments: [Source; 3], to: usize },
}

impl Step {
    /// Whether its writes may share memory with this buffer, which it reads: each chunk is then
    /// read in full before the same chunk is written, and by the same thread.
    pub fn can_overwrite(&self, buffer: usize) -> bool {
        let Work::Map(map) = &self.work else { return false };
        let in_step = |input: &Stream| match input {
            Stream::Stored { read, walk } if self.reads[*read].buffer == buffer => {
                walk.is_dense() && self.reads[*read] == Place::start(buffer)
            }
            _ => true,
        };
        map.inputs.iter().all(in_step)
            && map.outputs.iter().all(|(_, walk)| walk.is_dense())
            && self.guard.is_none_or(|guard| guard.buffer != buffer)
    }
}

impl Planner {
    pub fn map(&mut self, expression: &Expression, inputs: &[&View]) -> Vec<View> {
        let order = common_order(inputs);
        let outputs: Vec<View> =
            expression.results.iter().map(|_| self.temporary(&inputs[0].shape, &order)).collect();
        self.map_into(expression, inputs, &outputs, &order);
        outputs
    }

    pub fn concat(&mut self, parts: &[&View], axis: usize, shape: &[usize]) -> View {
        let order = common_order(parts);
        let whole = self.temporary(shape, &order);
        parts.iter().fold(0, |start, part| {
            self.map_into(
                &Expression::copy(),
                &[part],
                &[whole.sliced(axis, start, part.shape[axis])],
                &order,
            );
            start + part.shape[axis]
        });
        whole
    }

    /// `order` is that of the outputs' axes.
    pub fn map_into(
        &mut self,
        expression: &Expression,
        inputs: &[&View],
        outputs: &[View],
        order: &[usize],
    ) {
        let mut reads = Vec::new();
        let stream = |view: &&View| {
            let walk = view.walk(order);
            if view.buffer.is_none() {
                return Stream::Counting { offset: view.offset, per_index: view.per_index, walk };
            }
            reads.push(view.place());
            Stream::Stored { read: reads.len() - 1, walk }
        };
        let streams: Vec<Stream> = inputs.iter().map(stream).collect();
        let (instructions, results, registers) = assemble(expression, &streams);
        self.need_scratch(registers * CHUNK);

        let len = outputs[0].len();
        let cost = len * (instructions.len() + outputs.len());
        let writes = outputs.iter().map(View::place).collect();
        let outputs =
            results.into_iter().zip(outputs.iter().map(|output| output.walk(order))).collect();
        let work = Work::Map(Map { len, inputs: streams, instructions, outputs });
        self.step(work, reads, writes, (len.div_ceil(CHUNK), cost));
    }
}

/// The order of axes that most inputs lie in, so that a layout carries through pointwise work.
fn common_order(inputs: &[&View]) -> Vec<usize> {
    let plain = row_major(inputs[0].shape.len());
    let orders: Vec<Vec<usize>> =
        inputs.iter().filter(|view| view.is_stored()).map(|view| view.order()).collect();
    let votes = |order: &&Vec<usize>| {
        (orders.iter().filter(|other| other == order).count(), **order == plain)
    };
    orders.iter().max_by_key(votes).unwrap_or(&plain).clone()
}

/// Gives the instructions, each result's register, and the number of registers.
fn assemble(expression: &Expression, streams: &[Stream]) -> (Vec<Instruction>, Vec<usize>, usize) {
    let mut last_use: HashMap<Term, usize> = HashMap::new();
    for (index, (_, arguments)) in expression.calls.iter().enumerate() {
        last_use.extend(arguments.iter().map(|&term| (term, index)));
    }
    last_use.extend(expression.results.iter().map(|&term| (term, usize::MAX)));

    let mut assembler = Assembler { streams, ..Assembler::default() };
    for (index, (function, terms)) in expression.calls.iter().enumerate() {
        let sources: Vec<Source> = terms.iter().map(|&term| assembler.source(term)).collect();
        let to = assembler.register(Term::Call(index));
        let arguments =
            std::array::from_fn(|at| sources.get(at).copied().unwrap_or(Source::Unused));
        assembler.instructions.push(Instruction::Apply { function: *function, arguments, to });
        for term in terms.iter().filter(|term| last_use[term] == index) {
            assembler.free.extend(assembler.held.remove(term));
        }
    }
    let results = expression.results.iter().map(|&term| assembler.load(term)).collect();
    (assembler.instructions, results, assembler.registers)
}

#[derive(Default)]
struct Assembler<'a> {
    streams: &'a [Stream],
    instructions: Vec<Instruction>,
    held: HashMap<Term, usize>,
    free: Vec<usize>,
    registers: usize,
}

impl Assembler<'_> {
    fn register(&mut self, term: Term) -> usize {
        let register = self.free.pop().unwrap_or(self.registers);
        self.registers = self.registers.max(register + 1);
        self.held.insert(term, register);
        register
    }

    /// The register that holds a term, loading it first if it is an input that none holds.
    fn load(&mut self, term: Term) -> usize {
        if let (Term::Input(input), None) = (term, self.held.get(&term)) {
            let to = self.register(term);
            self.instructions.push(Instruction::Load { input, to });
        }
        self.held[&term]
    }

    fn source(&mut self, term: Term) -> Source {
        let Term::Input(input) = term else { return Source::Register(self.load(term)) };
        match &self.streams[input] {
            Stream::Stored { read, walk } if walk.is_constant() => Source::Constant(*read),
            Stream::Stored { read, walk } if walk.is_dense() => Source::Dense(*read),
            _ => Source::Register(self.load(term)),
        }
    }
}
