//! Loops and branches.

use fathomer_model::{NodeId, Region, Scan, Value};

use super::{Library, Writer, number, rank};
use crate::ExportError;
use crate::code::*;
use crate::names::singular;
use crate::outline::{Argument, Call, Member, Repeat, Step, first_output};
use crate::program::{Dialect, Segment, follow};

impl Writer<'_> {
    /// A loop for each vector of a chain of blocks. Any other list is written out.
    pub(super) fn loops(&mut self, Repeat { calls, arguments, is_chain }: &Repeat) {
        let is_plain = *is_chain
            && !arguments.iter().any(|argument| matches!(argument, Argument::Item { .. }));
        let field = self.program.field_of(self.block, Member::Block(calls[0].block));
        for (start, run) in self.program.runs(field) {
            match &calls[start..][..run.len()] {
                calls @ [_, _, ..] if is_plain => self.chain(calls, arguments),
                calls => calls.iter().for_each(|call| self.call(call)),
            }
        }
    }

    fn chain(&mut self, calls: &[Call], arguments: &[Argument]) {
        let (first, last) = (&calls[0], &calls[calls.len() - 1]);
        let path = self.program.place(self.block, Member::Block(first.block));
        let Segment::Name(name) = &self.program.attributes.member(Member::Block(first.block))[0]
        else {
            unreachable!("a list has a name")
        };
        let (block, mut given) = (self.function.local([singular(name)]), Vec::new());
        for (argument, &initial) in arguments.iter().zip(&first.arguments) {
            given.push(self.value(initial));
            if let Argument::Carried(result) = *argument {
                let carried = self.declare(last.results[result]);
                self.push(Statement::assign(
                    carried.clone(),
                    std::mem::replace(given.last_mut().expect("it was just added"), carried),
                ));
            }
        }
        let called = Library::call(self.program, block.clone(), (first.block, first.method), given);
        let body = vec![Statement::layer(several(self.values(&last.results)), called)];
        self.push(Statement::each(block, prefix("&", follow(text("self"), &path[..1])), body));
    }

    pub(super) fn scan(
        &mut self,
        id: NodeId,
        scan: &Scan,
        inside: &[Step],
    ) -> Result<(), ExportError> {
        let (model, library) = (self.program.model, self.program.own);
        let (initial, rest) = model.node(id).inputs.split_at(scan.carried);
        let (sequences, lengths) = rest.split_at(rest.len() - usize::from(scan.has_lengths));
        for (index, &first) in initial.iter().enumerate() {
            let first = self.value(first);
            let state = self.declare_as(Value { node: id, index }, Some("state"));
            self.bound.insert(scan.body.arguments[index], state.clone());
            self.push(Statement::assign(state, first));
        }
        let wanted = (scan.carried..scan.body.results.len())
            .filter(|&index| self.program.outline.flow.is_read(Value { node: id, index }));
        let stacks = Vec::from_iter(
            Vec::from_iter(wanted).into_iter().map(|index| (index, self.function.kept("history"))),
        );
        stacks.iter().for_each(|(_, stack)| {
            self.push(Statement::mutable(stack.clone(), text("Vec::new()")))
        });

        let mut lists = Vec::new();
        for (&sequence, &step) in sequences.iter().zip(&scan.body.arguments[scan.carried..]) {
            let name = library
                .pick(format!("steps::<_, {}, _>", rank(model.type_of(step))), "steps".to_owned());
            lists.push((
                self.declare_as(step, Some("step")),
                library.helper(&name, [self.value(sequence)], []),
            ));
        }
        let active = lengths.first().map(|&lengths| {
            let within = library.helper(
                "within",
                [self.value(lengths)],
                [library.axis(self.value(sequences[0]), 1)],
            );
            lists.push((self.function.local(["active"]), within));
            lists[lists.len() - 1].0.clone()
        });
        let is_lone = lists.len() == 1 && !scan.reverse;
        let mut lists = lists.into_iter();
        let first = lists
            .next()
            .map(|(target, all)| (target, if is_lone { all } else { all.method("into_iter", []) }))
            .expect("a loop has a sequence");
        let (target, over) = lists.fold(first, |(targets, over), (target, all)| {
            (tuple([targets, target]), over.method("zip", [all]))
        });

        let body = self.nested(|writer| {
            writer.steps(inside)?;
            let (results, states) = (
                writer.values(&scan.body.results),
                writer.values(&scan.body.arguments[..scan.carried]),
            );
            let masked = |name: &str, tensors: Vec<Expr>| {
                active.as_ref().map_or(tensors[0].clone().owned(), |active| {
                    library.helper(name, [active.clone()].into_iter().chain(tensors), [])
                })
            };
            for (index, stack) in &stacks {
                writer.push(Statement::run(
                    stack
                        .clone()
                        .method("push", [masked("or_zero", vec![results[*index].clone()])]),
                ));
            }
            let next = Vec::from_iter(
                results
                    .iter()
                    .zip(&states)
                    .map(|(new, old)| masked("or_old", vec![new.clone(), old.clone()])),
            );
            writer.function.body.extend(
                (!states.is_empty()).then(|| Statement::assign(several(states), several(next))),
            );
            Ok(())
        })?;
        self.push(Statement::each(
            target,
            if scan.reverse { over.method("rev", []) } else { over },
            body,
        ));
        for (index, stack) in stacks {
            self.function
                .body
                .extend(scan.reverse.then(|| Statement::run(stack.clone().method("reverse", []))));
            let name = library.pick(
                format!("Tensor::stack::<{}>", model.node(id).outputs[index].rank()),
                "Tensor::stack".to_owned(),
            );
            let target = self.declare_as(Value { node: id, index }, Some("outputs"));
            self.push(Statement::assign(
                target,
                library.tried(call(&name, [library.pass(stack), text(1)])),
            ));
        }
        Ok(())
    }

    pub(super) fn stochastic_depth(
        &mut self,
        id: NodeId,
        survival: f64,
        branch: &Region,
        inside: &[Step],
    ) -> Result<(), ExportError> {
        let (library, shortcut) = (self.program.own, self.program.model.node(id).inputs[0]);
        let original = self.value(shortcut);
        let sum = self.declare(first_output(id));
        self.push(Statement::assign(sum.clone(), original.clone()));
        self.bound.insert(shortcut, sum.clone());
        let survival = number("survival", survival);
        let body = self.nested(|writer| {
            writer.steps(inside)?;
            let added = library.helper(
                "add_branch",
                [sum.clone(), writer.value(branch.results[0])],
                [survival.clone(), text("train")],
            );
            writer.push(Statement::layer(sum.clone(), added));
            Ok(())
        })?;
        self.bound.insert(shortcut, original);
        self.push(Statement::when(
            text("!train").infix("||", library.tried(call("random::survives", [survival]))),
            body,
        ));
        Ok(())
    }
}
