//! Layers that take several statements: recurrent ones, loops and branches.

use fathomer_model::{Cell, NodeId, Recurrent, Region, Scan, Value};

use super::layers::dim;
use super::method::{Writer, literal};
use crate::ExportError;
use crate::outline::{Member, Step, first_output};
use crate::python::*;

impl Writer<'_> {
    pub fn recurrent(&mut self, id: NodeId, recurrent: &Recurrent) {
        let inputs = self.values(&self.program.model.node(id).inputs);
        let (x, lengths) = (inputs[0].clone(), inputs[inputs.len() - 1].clone());
        let module = self.member(Member::Layer(id));
        let batch_first = keyword("batch_first", text("True"));
        let hidden = self.function.local(["hidden"]);
        let state = match recurrent.cell {
            Cell::Gru => hidden.clone(),
            Cell::Lstm => tuple([hidden.clone(), text("_")]),
        };
        let outputs = self.declare_as(first_output(id), Some("outputs"));
        if recurrent.has_lengths {
            let [packed, stepped] = [(); 2].map(|()| self.function.kept("packed"));
            let unsorted = keyword("enforce_sorted", text("False"));
            let arguments = [x.clone(), lengths.method("cpu", []), batch_first.clone(), unsorted];
            self.push(Statement::assign(packed.clone(), call("pack_padded_sequence", arguments)));
            self.push(Statement::layer(tuple([stepped.clone(), state]), module.call([packed])));
            let arguments = [stepped, batch_first, keyword("total_length", length_of(x))];
            let padded = call("pad_packed_sequence", arguments);
            self.push(Statement::assign(tuple([outputs, text("_")]), padded));
        } else {
            self.push(Statement::layer(tuple([outputs, state]), module.call([x])));
        }
        let last = match recurrent.bidirectional {
            true => call("torch.cat", [list([0, 1].map(|way| hidden.clone().item(way))), dim(1)]),
            false => hidden.item(0),
        };
        let target = self.declare_as(Value { node: id, index: 1 }, Some("last"));
        self.push(Statement::assign(target, last));
    }

    pub fn scan(&mut self, id: NodeId, scan: &Scan, inside: &[Step]) -> Result<(), ExportError> {
        let model = self.program.model;
        let mut sequences = self.values(&model.node(id).inputs);
        let lengths = sequences.pop_if(|_| scan.has_lengths);
        let mut states = Vec::new();
        for (index, initial) in sequences.drain(..scan.carried).enumerate() {
            let state = self.declare_as(Value { node: id, index }, Some("state"));
            self.bound.insert(scan.body.arguments[index], state.clone());
            self.push(Statement::assign(state.clone(), initial));
            states.push(state);
        }
        let steps = scan.body.arguments[scan.carried..].iter();
        let mut targets: Vec<Expr> =
            steps.map(|&step| self.declare_as(step, Some("step"))).collect();
        let active = lengths.map(|lengths| {
            let mask = self.mask(sequences[0].clone(), lengths);
            sequences.push(mask);
            targets.push(self.function.local(["active"]));
            targets[targets.len() - 1].clone()
        });
        let over = self.steps_of(sequences, scan.reverse);

        let mut stacks = Vec::new();
        for index in scan.carried..scan.body.results.len() {
            if self.program.outline.flow.is_read(Value { node: id, index }) {
                let stack = self.function.local(["history"]);
                self.push(Statement::assign(stack.clone(), list([])));
                stacks.push((index, stack));
            }
        }
        let body = self.nested(|writer| {
            writer.steps(inside)?;
            let masked = |writer: &mut Self, index: usize, otherwise: Expr| {
                let result = scan.body.results[index];
                let Some(active) = &active else { return writer.value(result) };
                let rows = match model.type_of(result).rank() {
                    1 => active.clone(),
                    rank => active
                        .clone()
                        .index([vec![text(":")], vec![text("None"); rank - 1]].concat()),
                };
                let masked = writer.function.local(["masked"]);
                let chosen = call("torch.where", [rows, writer.value(result), otherwise]);
                writer.push(Statement::assign(masked.clone(), chosen));
                masked
            };
            for (index, stack) in &stacks {
                let zero = literal(0.0, model.type_of(scan.body.results[*index]).dtype);
                let step = masked(writer, *index, zero);
                writer.push(Statement::run(stack.clone().method("append", [step])));
            }
            if !states.is_empty() {
                let next = states.iter().enumerate().map(|(i, old)| masked(writer, i, old.clone()));
                let next = several(next.collect::<Vec<_>>());
                writer.push(Statement::assign(several(states.clone()), next));
            }
            Ok(())
        })?;
        self.push(Statement::each(several(targets), over, body));
        for (index, stack) in stacks {
            let ordered = if scan.reverse { stack.index([text("::-1")]) } else { stack };
            let target = self.declare_as(Value { node: id, index }, Some("outputs"));
            self.push(Statement::assign(target, call("torch.stack", [ordered, dim(1)])));
        }
        Ok(())
    }

    /// True within each row's length.
    fn mask(&mut self, sequence: Expr, lengths: Expr) -> Expr {
        let (positions, mask) = (self.function.local(["positions"]), self.function.kept("mask"));
        let device = keyword("device", lengths.clone().dot("device"));
        let range = call("torch.arange", [length_of(sequence), device]);
        self.push(Statement::assign(positions.clone(), range));
        let within = positions.infix("<", lengths.method("unsqueeze", [text(1)]));
        self.push(Statement::assign(mask.clone(), within));
        mask
    }

    /// Unbinding has one backward pass for all steps, where indexing has a whole one for each.
    fn steps_of(&mut self, sequences: Vec<Expr>, reverse: bool) -> Expr {
        let mut all = Vec::new();
        for sequence in sequences {
            let steps = sequence.method("unbind", [text(1)]);
            let local = self.function.local(["steps"]);
            self.push(Statement::assign(
                local.clone(),
                if reverse { call("reversed", [steps]) } else { steps },
            ));
            all.push(local);
        }
        match all.len() {
            1 => all.remove(0),
            _ => call("zip", all.into_iter().chain([keyword("strict", text("True"))])),
        }
    }

    pub fn stochastic_depth(
        &mut self,
        id: NodeId,
        survival: f64,
        branch: &Region,
        inside: &[Step],
    ) -> Result<(), ExportError> {
        let shortcut = self.program.model.node(id).inputs[0];
        let original = self.value(shortcut);
        let sum = self.declare(first_output(id));
        self.push(Statement::assign(sum.clone(), original.clone()));
        // Until the branch is added the two are the same, so they may share a name.
        self.bound.insert(shortcut, sum.clone());
        let (survival, training) = (size("survival", float(survival)), text("self.training"));
        let body = self.nested(|writer| {
            writer.steps(inside)?;
            let [result, scaled] = [(); 2].map(|()| writer.function.kept("branch"));
            writer.push(Statement::assign(result.clone(), writer.value(branch.results[0])));
            let divided = result.clone().infix("/", survival.clone());
            writer
                .push(Statement::assign(scaled.clone(), choice(divided, training.clone(), result)));
            writer.push(Statement::assign(sum.clone(), sum.clone().infix("+", scaled)));
            Ok(())
        })?;
        self.bound.insert(shortcut, original);
        // The draw is on the CPU, so that a GPU is not waited for.
        let survives = text("torch.rand(())").infix("<", survival);
        self.push(Statement::when(prefix("not ", training).infix("or", survives), body));
        Ok(())
    }
}

fn length_of(sequence: Expr) -> Expr {
    sequence.dot("shape").item(1)
}
