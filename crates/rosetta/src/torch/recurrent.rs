//! Recurrent layers and cells.

use fathomer_model::{NodeId, Recurrent, Value};

use super::Writer;
use super::layers::dim;
use crate::code::*;
use crate::outline::first_output;

#[derive(Clone)]
pub struct Packed {
    sequence: Expr,
    lengths: Value,
    /// The size of the axis that it was padded to.
    total_length: Expr,
}

impl Writer<'_> {
    pub fn recurrent(&mut self, id: NodeId, recurrent: &Recurrent) {
        let inputs = &self.program.model.node(id).inputs;
        let finals = (1..=recurrent.cell.states()).map(|index| Value { node: id, index });
        let state = |(last, usual): (Value, &str)| {
            let name = self.program.outline.name_of(last).filter(|_| !recurrent.bidirectional);
            self.function.local([name.unwrap_or(usual.to_owned())])
        };
        let states: Vec<Expr> = finals.clone().zip(["hidden", "cell"]).map(state).collect();
        let (module, state) = (self.module(id), several(states.clone()));
        let outputs = self.declare_as(first_output(id), Some("outputs"));
        if recurrent.has_lengths {
            let given = self.pack(inputs[0], inputs[inputs.len() - 1]);
            let sequence = self.function.kept("packed");
            let called = module.call([given.sequence.clone()]);
            self.push(Statement::layer(tuple([sequence.clone(), state]), called));
            let length = keyword("total_length", given.total_length.clone());
            let padded = call("pad_packed_sequence", [sequence.clone(), batch_first(), length]);
            self.push(Statement::assign(tuple([outputs, text("_")]), padded));
            self.notes.packed.insert(first_output(id), Packed { sequence, ..given });
        } else {
            self.push(Statement::layer(
                tuple([outputs, state]),
                module.call([self.value(inputs[0])]),
            ));
        }
        for (last, state) in finals.zip(states) {
            let value = match recurrent.bidirectional {
                true => {
                    call("torch.cat", [list([0, 1].map(|way| state.clone().item(way))), dim(1)])
                }
                false => state.item(0),
            };
            let target = self.declare_as(last, Some("last"));
            self.push(Statement::assign(target, value));
        }
    }

    /// A sequence goes from one recurrent layer to the next as it is.
    fn pack(&mut self, x: Value, lengths: Value) -> Packed {
        if let Some(packed) = self.notes.packed.get(&x).filter(|packed| packed.lengths == lengths) {
            return packed.clone();
        }
        let (sequence, x) = (self.function.kept("packed"), self.value(x));
        let on_cpu = self.value(lengths).method("cpu", []);
        let arguments =
            [x.clone(), on_cpu, batch_first(), keyword("enforce_sorted", text("False"))];
        self.push(Statement::assign(sequence.clone(), call("pack_padded_sequence", arguments)));
        Packed { sequence, lengths, total_length: x.dot("shape").item(1) }
    }

    pub fn lstm_cell(&mut self, id: NodeId) {
        let inputs = &self.program.model.node(id).inputs;
        let state = tuple(self.values(&inputs[inputs.len() - 2..]));
        let called = self.module(id).call([self.value(inputs[0]), state]);
        let next = [(0, "h"), (1, "c")];
        let next = next.map(|(index, name)| self.declare_as(Value { node: id, index }, Some(name)));
        self.push(Statement::layer(tuple(next), called));
    }
}

pub fn batch_first() -> Expr {
    keyword("batch_first", text("True"))
}
