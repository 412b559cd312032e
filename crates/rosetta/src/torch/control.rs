//! Loops and branches.

use fathomer_model::{Layer, NodeId, Region, Scan, Value};

use super::Program;
use super::layers::dim;
use super::{Writer, literal};
use crate::ExportError;
use crate::code::*;
use crate::outline::{Step, first_output};

/// An output of a loop, by its index, and the list that gathers its steps.
type Stack = (usize, Expr);

impl Program<'_> {
    /// Whether rows may run on past their lengths, since nothing would see what their state becomes.
    fn may_overrun(&self, id: NodeId, scan: &Scan) -> bool {
        let batch = self.model.node(id).outputs[0].shape.first();
        let keeps_rows_apart = |&inner: &NodeId| {
            let node = self.model.node(inner);
            let mixes = match &node.layer {
                Layer::Softmax { axis } => *axis == 0,
                Layer::Permute(order) => order.first() != Some(&0),
                Layer::MatMul => node.outputs[0].rank() == 2,
                _ => false,
            };
            !mixes && node.outputs[0].shape.first() == batch
        };
        !scan.reverse
            && (0..scan.carried).all(|index| !self.outline.flow.is_read(Value { node: id, index }))
            && scan.body.nodes.iter().all(keeps_rows_apart)
    }
}

impl Writer<'_> {
    pub fn scan(&mut self, id: NodeId, scan: &Scan, inside: &[Step]) -> Result<(), ExportError> {
        let Program { model, outline, .. } = self.program;
        let (initial, rest) = model.node(id).inputs.split_at(scan.carried);
        let (sequences, lengths) = rest.split_at(rest.len() - usize::from(scan.has_lengths));
        let mask = lengths.first().map(|&lengths| self.mask(sequences[0], lengths));
        for (index, &first) in initial.iter().enumerate() {
            let (name, first) = (outline.name_of(first), self.value(first));
            let state =
                self.declare_as(Value { node: id, index }, name.as_deref().or(Some("state")));
            self.bound.insert(scan.body.arguments[index], state.clone());
            self.push(Statement::assign(state, first));
        }
        let mut stacks = Vec::new();
        for index in scan.carried..scan.body.results.len() {
            if outline.flow.is_read(Value { node: id, index }) {
                let stack = self.function.local(["history"]);
                self.push(Statement::assign(stack.clone(), list([])));
                stacks.push((index, stack));
            }
        }

        let steps = scan.body.arguments[scan.carried..].iter();
        let mut targets: Vec<Expr> =
            steps.map(|&step| self.declare_as(step, Some("step"))).collect();
        let mut sequences = self.values(sequences);
        let overruns = self.program.may_overrun(id, scan);
        let active = mask.clone().filter(|_| !overruns).map(|mask| {
            sequences.push(mask);
            targets.push(self.function.local(["active"]));
            targets[targets.len() - 1].clone()
        });
        let over = self.steps_of(sequences, scan.reverse);
        let body = self.nested(|writer| {
            writer.steps(inside)?;
            writer.end_turn(initial, scan, active.as_ref(), &stacks);
            Ok(())
        })?;
        self.push(Statement::each(several(targets), over, body));

        for (index, stack) in stacks {
            let output = Value { node: id, index };
            let ordered = if scan.reverse { stack.index([text("::-1")]) } else { stack };
            let mut value = call("torch.stack", [ordered, dim(1)]);
            if let Some(mask) = mask.as_ref().filter(|_| overruns) {
                value = self.masked(output, value, (mask, 2), None);
            }
            let target = self.declare_as(output, Some("outputs"));
            self.function.keep(&target);
            self.push(Statement::assign(target, value));
        }
        Ok(())
    }

    /// Gathers a step's outputs, and hands its state on.
    fn end_turn(
        &mut self,
        initial: &[Value],
        scan: &Scan,
        active: Option<&Expr>,
        stacks: &[Stack],
    ) {
        let (model, results) = (self.program.model, &scan.body.results);
        let states = self.values(&scan.body.arguments[..scan.carried]);
        // Backwards from zeros, a state is zero past its row's length, just as an output is.
        let waits_at_zero = |index: usize| {
            scan.reverse && model.node(initial[index].node).layer == Layer::Fill(0.0)
        };
        let mut result = |index: usize, otherwise: Option<Expr>| {
            let value = self.value(results[index]);
            match active {
                Some(active) => self.masked(results[index], value, (active, 1), otherwise),
                None => value,
            }
        };
        let next: Vec<Expr> = (0..scan.carried)
            .map(|index| result(index, (!waits_at_zero(index)).then(|| states[index].clone())))
            .collect();
        let gather = |(index, stack): &Stack| {
            let same =
                (0..scan.carried).find(|&i| results[i] == results[*index] && waits_at_zero(i));
            let step = same.map_or_else(|| result(*index, None), |state| next[state].clone());
            Statement::run(stack.clone().method("append", [step]))
        };
        let gathered: Vec<Statement> = stacks.iter().map(gather).collect();
        self.function.body.extend(gathered);
        if !states.is_empty() {
            self.push(Statement::assign(several(states), several(next)));
        }
    }

    /// `value` where a mask of so many leading axes is true, and elsewhere `otherwise` or zero.
    fn masked(
        &mut self,
        like: Value,
        value: Expr,
        (mask, axes): (&Expr, usize),
        otherwise: Option<Expr>,
    ) -> Expr {
        let ty = self.program.model.type_of(like);
        let spread = match ty.rank() - axes {
            0 => mask.clone(),
            more => mask.clone().index([vec![text(":"); axes], vec![text("None"); more]].concat()),
        };
        let otherwise = otherwise.unwrap_or_else(|| literal(0.0, ty.dtype));
        let masked = self.function.local(["masked"]);
        self.push(Statement::assign(
            masked.clone(),
            call("torch.where", [spread, value, otherwise]),
        ));
        masked
    }

    /// True within each row's length.
    fn mask(&mut self, sequence: Value, lengths: Value) -> Expr {
        if let Some(mask) = self.notes.masks.get(&[lengths, sequence]) {
            return mask.clone();
        }
        let (positions, mask) = (self.function.local(["positions"]), self.function.kept("mask"));
        self.notes.masks.insert([lengths, sequence], mask.clone());
        let (length, lengths) = (self.value(sequence).dot("shape").item(1), self.value(lengths));
        let device = keyword("device", lengths.clone().dot("device"));
        self.push(Statement::assign(positions.clone(), call("torch.arange", [length, device])));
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
            let [result, scale] = ["branch", "scale"].map(|name| writer.function.kept(name));
            writer.push(Statement::assign(result.clone(), writer.value(branch.results[0])));
            let raised = choice(text(1).infix("/", survival.clone()), training.clone(), text(1));
            writer.push(Statement::assign(scale.clone(), raised));
            let added = call("torch.add", [sum.clone(), result, keyword("alpha", scale)]);
            writer.push(Statement::assign(sum.clone(), added));
            Ok(())
        })?;
        self.bound.insert(shortcut, original);
        // The draw is on the CPU, so that a GPU is not waited for.
        let survives = text("torch.rand(())").infix("<", survival);
        self.push(Statement::when(prefix("not ", training).infix("or", survives), body));
        Ok(())
    }
}
