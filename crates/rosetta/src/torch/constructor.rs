//! `__init__`: layers, parameters, their first values, and constants.

use fathomer_model::{Cell, Init, Layer, NodeId, Role, State, StateId, Value, Window};

use super::Program;
use super::attributes::{Segment, follow, parts};
use super::method::Writer;
use crate::ExportError;
use crate::outline::{BlockId, Member, Origin, first_output};
use crate::python::*;

/// Calls that prepare a layer, each as a function of the expression for that layer.
type Preparation<'a> = Box<dyn Fn(&Expr) -> Vec<Statement> + 'a>;

impl Program<'_> {
    pub(super) fn constructor(
        &self,
        block: BlockId,
        instances: &[Option<Instance>],
    ) -> Result<Function, ExportError> {
        let mut writer = Writer::new(self, block, Function::new("__init__", "None"));
        let fields = &self.outline.blocks[block].fields;
        let mut layers = Vec::new();
        let mut preparations = Vec::new();
        let mut constants = Vec::new();
        for field in fields {
            let mut made = Vec::new();
            let path = self.attributes.member(field.members[0]);
            let attribute = follow(text("self"), &path[..1]);
            for &member in &field.members {
                match member {
                    Member::Block(inner) => {
                        made.extend(instances[inner].as_ref().map(Instance::construction));
                    }
                    Member::Layer(id) => {
                        made.push(self.module(id)?);
                        layers.push(id);
                    }
                    Member::State(id) => {
                        let (state, value) = self.free_state(id, path, &attribute);
                        writer.push(state);
                        preparations.extend(value);
                    }
                    Member::Constant(id) => constants.push(first_output(id)),
                }
            }
            if field.is_list {
                made = vec![call("nn.ModuleList", [module_list(made)])];
            }
            made.into_iter()
                .for_each(|made| writer.push(Statement::assign(attribute.clone(), made)));
        }
        self.prepare_layers(&layers, &mut writer);
        preparations.into_iter().for_each(|statement| writer.push(statement));
        self.register_constants(&constants, &mut writer)?;
        Ok(writer.function)
    }

    fn state_of(&self, value: Value) -> Option<(StateId, &State)> {
        self.model.state_of(value).map(|id| (id, &self.model.state[id.0]))
    }

    fn module(&self, id: NodeId) -> Result<Expr, ExportError> {
        let node = self.model.node(id);
        let weight = node.inputs.get(1).and_then(|&weight| self.state_of(weight));
        let shape = weight.map_or(&[][..], |(_, state)| &state.shape);
        let bias = || optional("bias", size("bias", boolean(node.inputs.len() > 2)), "True");
        Ok(match (&node.layer, shape) {
            (Layer::Linear, [out, features]) => call(
                "nn.Linear",
                [size("in_features", features), size("out_features", out), bias()],
            ),
            (Layer::Conv2d(Window { size: kernel, stride, padding }), [out, channels, _, _]) => {
                call(
                    "nn.Conv2d",
                    [
                        size("in_channels", channels),
                        size("out_channels", out),
                        keyword("kernel_size", pair("kernel_size", *kernel)),
                        optional("stride", pair("stride", *stride), "1"),
                        optional("padding", pair("padding", *padding), "0"),
                        bias(),
                    ],
                )
            }
            (Layer::BatchNorm { epsilon, momentum }, [channels]) => {
                let class = match node.outputs[0].rank() {
                    2 | 3 => "nn.BatchNorm1d",
                    4 => "nn.BatchNorm2d",
                    5 => "nn.BatchNorm3d",
                    _ => return Err(ExportError::at(self.model, id, "it has over five axes")),
                };
                let epsilon = optional("eps", size("eps", float(epsilon)), "1e-5");
                let momentum = optional("momentum", size("momentum", float(momentum)), "0.1");
                call(class, [size("channels", channels), epsilon, momentum])
            }
            (Layer::Embedding { padding }, [rows, width]) => call(
                "nn.Embedding",
                [size("vocabulary", rows), size("width", width), padding_row(*padding)],
            ),
            (Layer::Recurrent(recurrent), [rows, features]) => {
                let class = match recurrent.cell {
                    Cell::Gru => "nn.GRU",
                    Cell::Lstm => "nn.LSTM",
                };
                let arguments = [
                    size("input_size", features),
                    size("hidden_size", rows / recurrent.cell.gates()),
                    keyword("batch_first", text("True")),
                    optional("bidirectional", text(boolean(recurrent.bidirectional)), "False"),
                ];
                call(class, arguments)
            }
            (Layer::Dropout { rate }, _) => call("nn.Dropout", [size("dropout_rate", float(rate))]),
            _ => return Err(ExportError::at(self.model, id, "PyTorch has no module for it")),
        })
    }

    /// The statement that makes it, and those that give it its first value.
    fn free_state(
        &self,
        id: NodeId,
        path: &[Segment],
        attribute: &Expr,
    ) -> (Statement, Vec<Statement>) {
        let (state_id, state) = self.state_of(first_output(id)).expect("the member is state");
        let sizes = state.shape.iter().map(|extent| size("size", extent));
        let sizes: Vec<Expr> = sizes.chain(state.shape.is_empty().then(|| tuple([]))).collect();
        let (value, preparation) = match state.init {
            Init::Constant(0.0) => (call("torch.zeros", sizes), Vec::new()),
            Init::Constant(1.0) => (call("torch.ones", sizes), Vec::new()),
            _ => (call("torch.empty", sizes), initialise(attribute, state, None)),
        };
        let made = if state.role == Role::Buffer {
            Statement::run(register(path, [value]))
        } else {
            let learns = optional("requires_grad", text(boolean(self.learns(state_id))), "True");
            Statement::assign(attribute.clone(), call("nn.Parameter", [value, learns]))
        };
        (made, preparation)
    }

    /// Layers that are prepared alike share a loop.
    fn prepare_layers(&self, layers: &[NodeId], writer: &mut Writer) {
        let item = writer.function.local(["layer"]);
        let mut groups: Vec<(Preparation, Vec<Expr>)> = Vec::new();
        for &id in layers {
            let attribute = follow(text("self"), self.attributes.member(Member::Layer(id)));
            let own = self.preparation(id, &item);
            match groups.iter_mut().find(|(prepare, _)| prepare(&item) == own) {
                Some((_, alike)) => alike.push(attribute),
                None if own.is_empty() => {}
                None => groups.push((Box::new(move |l| self.preparation(id, l)), vec![attribute])),
            }
        }
        for (prepare, alike) in groups {
            match &alike[..] {
                [only] => prepare(only).into_iter().for_each(|statement| writer.push(statement)),
                _ => writer.push(Statement::each(item.clone(), tuple(alike), prepare(&item))),
            }
        }
    }

    /// All in which the model departs from the module's defaults.
    fn preparation(&self, id: NodeId, module: &Expr) -> Vec<Statement> {
        let node = self.model.node(id);
        let owned = node.inputs.iter().skip(1).filter_map(|&input| self.state_of(input));
        let owned: Vec<_> = owned.zip(parts(&node.layer)).collect();
        let shape = |index: usize| &owned[index].0.1.shape;
        let mut statements = Vec::new();
        let mut frozen = Vec::new();
        for ((id, state), part) in &owned {
            let default = match node.layer {
                Layer::BatchNorm { .. } => {
                    Init::Constant(if part == "weight" || part == "running_var" {
                        1.0
                    } else {
                        0.0
                    })
                }
                Layer::Embedding { .. } => Init::Normal { deviation: 1.0 },
                Layer::Recurrent(_) => Init::FanIn { fan: shape(1)[1] },
                _ => Init::FanIn { fan: shape(0)[1..].iter().product() },
            };
            statements.extend(initialise(&module.clone().dot(part), state, Some(default)));
            if state.role != Role::Buffer && !self.learns(*id) {
                frozen.push(module.clone().dot(part));
            }
        }
        let parameters = owned.iter().filter(|((_, state), _)| state.role != Role::Buffer).count();
        if parameters > 0 && frozen.len() == parameters {
            frozen = vec![module.clone()];
        }
        let freeze = |what: Expr| Statement::run(what.method("requires_grad_", [text("False")]));
        statements.extend(frozen.into_iter().map(freeze));
        statements
    }

    fn register_constants(
        &self,
        constants: &[Value],
        writer: &mut Writer,
    ) -> Result<(), ExportError> {
        for id in self.model.needed_for(constants.iter().copied()) {
            if self.outline.flow.origin(id) != Origin::Literal {
                writer.node(id, &[])?;
            }
        }
        for &constant in constants {
            let path = self.attributes.member(Member::Constant(constant.node));
            let arguments = [writer.value(constant), keyword("persistent", text("False"))];
            writer.push(Statement::run(register(path, arguments)));
        }
        Ok(())
    }
}

/// One number if both are the same.
pub fn pair(hint: &'static str, [rows, columns]: [usize; 2]) -> Expr {
    if rows == columns { size(hint, rows) } else { size(hint, format!("({rows}, {columns})")) }
}

pub fn padding_row(row: Option<usize>) -> Expr {
    let row = row.map_or("None".to_owned(), |row| row.to_string());
    optional("padding_idx", size("padding_idx", row), "None")
}

fn register(path: &[Segment], arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let name = path.iter().filter_map(|segment| match segment {
        Segment::Name(name) => Some(string(name)),
        Segment::Item(_) => None,
    });
    call("self.register_buffer", name.chain(arguments))
}

/// A list in which a run of equal modules is a comprehension.
fn module_list(modules: Vec<Expr>) -> Expr {
    let run = |run: &[Expr]| {
        comprehension(run[0].clone(), text("_"), call("range", [size("depth", run.len())]))
    };
    let runs: Vec<&[Expr]> = modules.chunk_by(|a, b| a == b).collect();
    match runs[..] {
        [only] => run(only),
        _ => list(runs.into_iter().map(|same| match same {
            [one] => one.clone(),
            _ => prefix("*", run(same)),
        })),
    }
}

fn initialise(tensor: &Expr, state: &State, default: Option<Init>) -> Vec<Statement> {
    let set = |function: &str, arguments: Vec<Expr>| {
        let arguments = std::iter::once(tensor.clone()).chain(arguments);
        Statement::run(call(&format!("nn.init.{function}_"), arguments))
    };
    let uniform = |bound: f32| {
        let bound = size("bound", float(bound));
        set("uniform", vec![prefix("-", bound.clone()), bound])
    };
    let first = match state.init {
        init if Some(init) == default => return Vec::new(),
        Init::Constant(0.0) => set("zeros", vec![]),
        Init::Constant(value) => set("constant", vec![size("value", float(value))]),
        Init::Normal { deviation } => {
            set("normal", vec![optional("std", size("std", float(deviation)), "1.0")])
        }
        Init::FanIn { fan } => uniform((fan as f32).sqrt().recip()),
        Init::Glorot if state.shape.len() < 2 => uniform(6_f32.sqrt()),
        Init::Glorot => set("xavier_uniform", vec![]),
    };
    let zero = |row| call("nn.init.zeros_", [tensor.clone().index([size("padding_idx", row)])]);
    std::iter::once(first).chain(state.zero_row.map(zero).map(Statement::run)).collect()
}
