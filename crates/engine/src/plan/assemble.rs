//! Turns an expression into a program for the kernels' accumulator.
//!
//! Slots are the inputs, then the outputs, then registers. Outputs are stored last, as one may lie
//! over an input.

use std::collections::HashMap;

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::program::{Code, Stage};

use crate::graph::{Expression, Term};

pub struct Assembly {
    pub stages: Vec<Stage>,
    /// By register: whether it lasts from stage to stage, and so holds a chunk and not a block.
    pub registers: Vec<bool>,
}

pub fn sum_of(inputs: usize) -> Expression {
    let so_far = |count: usize| if count == 1 { Term::Input(0) } else { Term::Call(count - 2) };
    let calls = (1..inputs).map(|next| (Function::Add, vec![so_far(next), Term::Input(next)]));
    Expression { calls: calls.collect(), results: vec![so_far(inputs)] }
}

/// A function's code when the accumulator holds one of its arguments, given all their slots.
fn code(function: Function, held: usize, slots: [u8; 3]) -> Option<Code> {
    let other = slots[usize::from(held == 0)];
    Some(match (function, held) {
        (Function::Relu, _) => Code::Relu,
        (Function::Negate, _) => Code::Negate,
        (Function::Sqrt, _) => Code::Sqrt,
        (Function::Round, _) => Code::Round,
        (Function::Add, _) => Code::Add(other),
        (Function::Multiply, _) => Code::Multiply(other),
        (Function::Equal, _) => Code::Equal(other),
        (Function::Subtract, 0) => Code::Subtract(other),
        (Function::Subtract, _) => Code::SubtractFrom(other),
        (Function::Divide, 0) => Code::Divide(other),
        (Function::Divide, _) => Code::DivideInto(other),
        (Function::Greater, 0) => Code::Greater(other),
        (Function::Greater, _) => Code::Less(other),
        (Function::AtLeast, 0) => Code::AtLeast(other),
        (Function::AtMost, 0) => Code::AtMost(other),
        (Function::Select, 0) => Code::Select { yes: slots[1], no: slots[2] },
        (Function::Select, 1) => Code::Keep { condition: slots[0], no: slots[2] },
        _ => return None,
    })
}

struct Assembler<'a> {
    expression: &'a Expression,
    first_register: usize,
    /// The last call that uses each term. Results are used after them all.
    last_use: HashMap<Term, usize>,
    slots: HashMap<Term, u8>,
    held: Option<Term>,
    free: Vec<u8>,
    assembly: Assembly,
}

pub fn assemble(expression: &Expression, inputs: usize) -> Assembly {
    let (calls, mut last_use) = (&expression.calls, HashMap::new());
    for (index, (_, arguments)) in calls.iter().enumerate() {
        last_use.extend(arguments.iter().map(|&term| (term, index)));
    }
    last_use.extend(expression.results.iter().map(|&term| (term, calls.len())));
    let mut assembler = Assembler {
        expression,
        first_register: inputs + expression.results.len(),
        last_use,
        slots: (0..inputs).map(|input| (Term::Input(input), byte(input))).collect(),
        held: None,
        free: Vec::new(),
        assembly: Assembly { stages: Vec::new(), registers: Vec::new() },
    };
    (0..calls.len()).for_each(|index| assembler.call(index));

    let mut results = Vec::from_iter(expression.results.iter().copied().zip(inputs..));
    results.sort_by_key(|&(term, _)| Some(term) != assembler.held);
    for (term, slot) in results {
        assembler.hold(term);
        assembler.emit(Code::Store(byte(slot)));
    }
    assembler.assembly
}

fn byte(slot: usize) -> u8 {
    u8::try_from(slot).expect("fusion keeps expressions short")
}

impl Assembler<'_> {
    fn emit(&mut self, code: Code) {
        match self.assembly.stages.last_mut() {
            Some(Stage::Accumulate(codes)) => codes.push(code),
            _ => self.assembly.stages.push(Stage::Accumulate(vec![code])),
        }
    }

    fn hold(&mut self, term: Term) {
        if self.held.replace(term) != Some(term) {
            self.emit(Code::Load(self.slots[&term]));
        }
    }

    /// One for a term that is needed from this call on.
    fn register(&mut self, term: Term, from: usize) -> u8 {
        let calls = &self.expression.calls;
        let last = self.last_use.get(&term).copied().unwrap_or(from).min(calls.len() - 1);
        let lasts = calls[from..=last].iter().any(|call| code(call.0, 0, [0; 3]).is_none());
        let registers = &mut self.assembly.registers;
        let fits = |&slot: &u8| registers[usize::from(slot) - self.first_register] == lasts;
        let slot = match self.free.iter().rposition(fits) {
            Some(at) => self.free.remove(at),
            None => {
                registers.push(lasts);
                byte(self.first_register + registers.len() - 1)
            }
        };
        self.slots.insert(term, slot);
        slot
    }

    fn call(&mut self, index: usize) {
        let (function, terms) = &self.expression.calls[index];
        let is_held = |at: &usize| Some(terms[*at]) == self.held;
        let through =
            (0..terms.len()).filter(is_held).find(|&at| code(*function, at, [0; 3]).is_some());
        if let Some(held) = self.held.filter(|held| !self.slots.contains_key(held)) {
            let uses_now = (0..terms.len()).filter(is_held).count();
            if uses_now > usize::from(through.is_some()) || self.last_use.get(&held) > Some(&index)
            {
                let slot = self.register(held, index);
                self.emit(Code::Store(slot));
            }
        }
        let slot = |at: usize| self.slots.get(terms.get(at).unwrap_or(&terms[0])).copied();
        let arguments = std::array::from_fn(|at| slot(at).unwrap_or(0));
        if let Some(code) = code(*function, through.unwrap_or(0), arguments) {
            self.hold(terms[through.unwrap_or(0)]);
            self.emit(code);
            self.held = Some(Term::Call(index));
        } else {
            let to = self.register(Term::Call(index), index);
            self.assembly.stages.push(Stage::Apply { function: *function, arguments, to });
            self.held = None;
        }
        for term in terms.iter().filter(|term| matches!(term, Term::Call(_))) {
            if self.last_use[term] == index {
                self.free.extend(self.slots.remove(term));
            }
        }
    }
}
