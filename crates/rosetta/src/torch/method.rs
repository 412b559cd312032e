//! Methods: their signatures, their variables, and their calls of blocks.

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{DType, Layer, NodeId, Value};

use super::Program;
use super::attributes::{FORWARD, Segment, follow};
use super::recurrent::Packed;
use crate::ExportError;
use crate::names::{plural, singular, snake_case};
use crate::outline::{Argument, BlockId, Member, ROOT, Repeat, Step};
use crate::python::*;

/// Writes one function, an assignment for each operation.
pub struct Writer<'p> {
    pub program: &'p Program<'p>,
    pub block: BlockId,
    pub function: Function,
    pub bound: BTreeMap<Value, Expr>,
    /// The lists of gathered results, by their first.
    gathered: BTreeMap<Value, Expr>,
    /// The nodes that it has written.
    pub written: BTreeSet<NodeId>,
    /// The outputs of recurrent layers, as they were before padding.
    pub packed: BTreeMap<Value, Packed>,
    /// The masks of loops, by their lengths and first sequence.
    pub masks: BTreeMap<[Value; 2], Expr>,
    /// What the latest call of each layer or block assigned to.
    latest: BTreeMap<Member, Expr>,
}

impl Program<'_> {
    pub(super) fn method(&self, block: BlockId, index: usize) -> Result<Function, ExportError> {
        let method = &self.outline.blocks[block].methods[index];
        let entry = self.model.entries.get(index).filter(|_| block == ROOT);
        let assignments = entry.map_or(0, |entry| entry.assignments.len());
        let results = &method.results[..method.results.len() - assignments];
        let returns = match results.len() {
            0 => "None".to_owned(),
            1 => "Tensor".to_owned(),
            count @ 2..=4 => format!("tuple[{}]", vec!["Tensor"; count].join(", ")),
            _ => "tuple[Tensor, ...]".to_owned(),
        };
        let function = Function::new(self.attributes.method(block, index), &returns);
        let mut writer = Writer::new(self, block, function);
        for &parameter in &method.parameters {
            let parameter = writer.declare(parameter).annotated("Tensor");
            writer.function.parameters.push(parameter);
        }
        writer.steps(&method.steps)?;
        if let Some(entry) = entry {
            if entry.trains() && !entry.outputs.is_empty() {
                writer.function.doc = Some("Return the loss, and then the outputs.".to_owned());
            }
            writer.assign_state(&entry.assignments);
        }
        if !results.is_empty() {
            writer.push(Statement::give(several(writer.values(results))));
        }
        Ok(writer.function)
    }
}

impl<'p> Writer<'p> {
    pub fn new(program: &'p Program<'p>, block: BlockId, mut function: Function) -> Self {
        function.parameters.push(text("self"));
        Self {
            program,
            block,
            function,
            bound: BTreeMap::new(),
            gathered: BTreeMap::new(),
            written: BTreeSet::new(),
            packed: BTreeMap::new(),
            masks: BTreeMap::new(),
            latest: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, statement: Statement) {
        self.function.body.push(statement);
    }

    /// A new variable that holds a value from here on.
    pub fn declare(&mut self, value: Value) -> Expr {
        self.declare_as(value, None)
    }

    /// As `declare`, with a name in case the model has none.
    pub fn declare_as(&mut self, value: Value, fallback: Option<&str>) -> Expr {
        let model = self.program.model;
        let node = model.node(value.node);
        let is_loss = model.entries.iter().any(|entry| entry.loss == Some(value));
        let local = match self.program.outline.name_of(value).or(fallback.map(str::to_owned)) {
            Some(name) if node.label.is_some() || is_loss => self.function.kept(name),
            Some(name) => self.function.local([name]),
            None => {
                let layer = node.name.as_deref().filter(|_| node.layer == Layer::Linear);
                let layer = layer.map(snake_case);
                self.function.local(std::iter::once("x".to_owned()).chain(layer))
            }
        };
        self.bound.insert(value, local.clone());
        local
    }

    pub fn value(&self, value: Value) -> Expr {
        let Program { model, .. } = self.program;
        if let Some(bound) = self.bound.get(&value) {
            return bound.clone();
        }
        match (self.program.tensor_path(self.block, value.node), &model.node(value.node).layer) {
            (Some(path), _) => follow(text("self"), &path),
            (None, Layer::Fill(number)) => literal(*number, model.type_of(value).dtype),
            _ => unreachable!("the outline passes a method all that it cannot reach"),
        }
    }

    pub fn values(&self, values: &[Value]) -> Vec<Expr> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// Gives what `write` writes, in place of adding it to the function.
    pub fn nested(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), ExportError>,
    ) -> Result<Vec<Statement>, ExportError> {
        let outer = std::mem::take(&mut self.function.body);
        write(self)?;
        Ok(std::mem::replace(&mut self.function.body, outer))
    }

    pub fn steps(&mut self, steps: &[Step]) -> Result<(), ExportError> {
        for step in steps {
            match step {
                Step::Node(id, inside) => self.node(*id, inside)?,
                Step::Call(call) => {
                    let block = self.member(Member::Block(call.block));
                    let called = self.callee(block, call.block, call.method);
                    let called = called.call(self.values(&call.arguments));
                    let target = self.assign_results(&call.results, called);
                    self.note_call(Member::Block(call.block), target);
                }
                Step::Repeat(repeat) => self.repeat(repeat),
                Step::Own(index) => {
                    let method = &self.program.outline.blocks[ROOT].methods[*index];
                    let called = self.callee(text("self"), ROOT, *index);
                    let called = called.call(self.values(&method.parameters));
                    self.assign_results(&method.results, called);
                }
            }
        }
        Ok(())
    }

    pub fn member(&self, member: Member) -> Expr {
        follow(text("self"), self.program.attributes.member(member))
    }

    /// The module of a named layer.
    pub fn module(&self, id: NodeId) -> Expr {
        self.member(Member::Layer(self.program.model.node(id).repeats.unwrap_or(id)))
    }

    /// Keeps the calls of one module in order, which its running statistics depend on.
    pub fn note_call(&mut self, member: Member, target: Expr) {
        if let Some(earlier) = self.latest.insert(member, target) {
            self.function.keep(&earlier);
        }
    }

    fn callee(&self, module: Expr, block: BlockId, method: usize) -> Expr {
        match self.program.attributes.method(block, method) {
            FORWARD => module,
            other => module.dot(other),
        }
    }

    fn assign_results(&mut self, results: &[Value], called: Expr) -> Expr {
        let target = several(results.iter().map(|&result| self.declare(result)));
        self.push(Statement::layer(target.clone(), called));
        target
    }

    fn repeat(&mut self, Repeat { calls, arguments, is_chain }: &Repeat) {
        let (first, last) = (&calls[0], &calls[calls.len() - 1]);
        let list = &self.program.attributes.member(Member::Block(first.block))[..1];
        let [Segment::Name(list_name)] = list else { unreachable!("a list has a name") };
        let block = self.function.local([singular(list_name)]);
        let turn = self.function.local(["i"]);
        let mut given = Vec::new();
        for (argument, &initial) in arguments.iter().zip(&first.arguments) {
            given.push(match *argument {
                Argument::Same => self.value(initial),
                Argument::Carried(result) => {
                    let carried = self.declare(last.results[result]);
                    self.push(Statement::assign(carried.clone(), self.value(initial)));
                    carried
                }
                Argument::Item { first, offset: 0 } => {
                    self.gathered[&first].clone().index([turn.clone()])
                }
                Argument::Item { first, offset } => {
                    self.gathered[&first].clone().index([turn.clone().infix("+", text(offset))])
                }
            });
        }
        let called = self.callee(block.clone(), first.block, first.method).call(given);
        let (mut target, mut over) = (block, follow(text("self"), list));
        if arguments.iter().any(|argument| matches!(argument, Argument::Item { .. })) {
            (target, over) = (tuple([turn, target]), call("enumerate", [over]));
        }
        if *is_chain {
            let body = vec![Statement::layer(several(self.values(&last.results)), called)];
            return self.push(Statement::each(target, over, body));
        }
        let name = self.program.outline.name_of(first.results[0]);
        let gathered = self.function.kept(plural(name.as_deref().unwrap_or("output")));
        self.push(Statement::layer(gathered.clone(), comprehension(called, target, over)));
        for (index, call) in calls.iter().enumerate() {
            self.bound.insert(call.results[0], gathered.clone().item(index));
        }
        self.gathered.insert(first.results[0], gathered);
    }
}

pub fn literal(number: f64, dtype: DType) -> Expr {
    match dtype {
        DType::F32 => size("value", float(number)),
        DType::I64 => size("value", number as i64),
        DType::Bool => size("value", boolean(number != 0.0)),
    }
}
