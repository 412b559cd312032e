//! Loops and branches, as functions that the framework traces once.

use fathomer_model::{NodeId, Region, Scan, Value};

use super::Writer;
use crate::ExportError;
use crate::code::*;
use crate::outline::Step;

impl Writer<'_> {
    pub(super) fn scan(
        &mut self,
        id: NodeId,
        scan: &Scan,
        inside: &[Step],
    ) -> Result<(), ExportError> {
        let (inputs, tensor) =
            (self.values(&self.program.model.node(id).inputs), self.program.own.tensor());
        let (initial, rest) = inputs.split_at(scan.carried);
        let (sequences, lengths) = rest.split_at(rest.len() - usize::from(scan.has_lengths));
        let usual =
            |at: usize, otherwise| Some(if at < scan.carried { "state" } else { otherwise });
        let parameters = scan
            .body
            .arguments
            .iter()
            .enumerate()
            .map(|(at, &it)| self.declare_as(it, usual(at, "step")).annotated(tensor))
            .collect();
        // What nothing reads is not gathered.
        let wanted = Vec::from_iter((0..scan.body.results.len()).filter(|&index| {
            index < scan.carried || self.program.outline.flow.is_read(Value { node: id, index })
        }));
        let body = self.nested(|writer| {
            writer.steps(inside)?;
            writer.push(Statement::give(tuple(
                wanted.iter().map(|&index| writer.value(scan.body.results[index])),
            )));
            Ok(())
        })?;
        self.push(Statement::define("advance", parameters, &format!("tuple[{tensor}, ...]"), body));
        let arguments = [text("advance"), list(initial.to_vec()), list(sequences.to_vec())]
            .into_iter()
            .chain(lengths.to_vec());
        let called = call(
            "layers.scan",
            arguments.chain([optional("reverse", text(boolean(scan.reverse)), "False")]),
        );
        let targets = tuple(
            wanted
                .into_iter()
                .map(|index| self.declare_as(Value { node: id, index }, usual(index, "outputs"))),
        );
        self.push(Statement::layer(targets, called));
        Ok(())
    }

    /// Flax lets a branch change only the module that it is handed.
    pub(super) fn stochastic_depth(
        &mut self,
        id: NodeId,
        branch: &Region,
        inside: &[Step],
    ) -> Result<Expr, ExportError> {
        let library = self.program.own;
        let body = self.nested(|writer| {
            writer.steps(inside)?;
            writer.push(Statement::give(writer.value(branch.results[0])));
            Ok(())
        })?;
        self.push(Statement::define(
            "branch",
            library.pick(vec![text("self").annotated("nnx.Module")], Vec::new()),
            library.tensor(),
            body,
        ));
        let shortcut = self.value(self.program.model.node(id).inputs[0]);
        Ok(self.module(id).call(library.pick(
            vec![shortcut.clone(), text("branch"), text("self")],
            vec![shortcut, keyword("branch", text("branch"))],
        )))
    }
}
