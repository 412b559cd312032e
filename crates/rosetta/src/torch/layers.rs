//! The call that computes each layer.

use fathomer_model::{Binary, DType, Dim, Layer, NodeId, Reduction, Unary, Value, Window};

use super::constructor::{padding_row, pair};
use super::dtype;
use super::method::{Writer, literal};
use crate::ExportError;
use crate::names::snake_case;
use crate::outline::{Member, Step, first_output};
use crate::python::*;
use crate::reshaping::{Reshaping, exchanged_axes, inferred_axis};

impl Writer<'_> {
    /// `inside` are the steps of the node's region.
    pub fn node(&mut self, id: NodeId, inside: &[Step]) -> Result<(), ExportError> {
        let model = self.program.model;
        let node = model.node(id);
        let (ty, inputs) = (&node.outputs[0], self.values(&node.inputs));
        let x = || inputs[0].clone();
        let with = |extra: Expr| inputs.iter().cloned().chain([extra]);
        let is_named = node.name.is_some();
        let value = match &node.layer {
            Layer::Input(_) | Layer::Argument | Layer::State(_) => return Ok(()),
            Layer::Fill(number) => {
                let shape = tuple(ty.shape.iter().map(|dim| self.extent(id, dim)));
                let kind = optional("dtype", dtype(ty.dtype), "torch.float32");
                let (function, number) = match *number {
                    0.0 => ("torch.zeros", None),
                    1.0 => ("torch.ones", None),
                    number => ("torch.full", Some(literal(number, ty.dtype))),
                };
                call(
                    function,
                    [Some(shape), number, Some(kind), self.device(id)].into_iter().flatten(),
                )
            }
            Layer::Range => {
                let kind = optional("dtype", dtype(ty.dtype), "torch.int64");
                call(
                    "torch.arange",
                    [self.extent(id, &ty.shape[0]), kind].into_iter().chain(self.device(id)),
                )
            }

            Layer::Linear if !is_named => call("F.linear", inputs.clone()),
            Layer::Embedding { padding } if !is_named => {
                call("F.embedding", with(padding_row(*padding)))
            }
            Layer::Conv2d(_)
            | Layer::BatchNorm { .. }
            | Layer::Recurrent(_)
            | Layer::Dropout { .. }
                if !is_named =>
            {
                return Err(ExportError::at(model, id, "a layer of this kind needs a name"));
            }
            Layer::Linear
            | Layer::Conv2d(_)
            | Layer::BatchNorm { .. }
            | Layer::Embedding { .. }
            | Layer::Dropout { .. } => self.member(Member::Layer(id)).call([x()]),
            Layer::MaxPool2d(window) => max_pool(x(), window),
            Layer::Recurrent(recurrent) => {
                self.recurrent(id, recurrent);
                return Ok(());
            }
            Layer::Scan(scan) => return self.scan(id, scan, inside),
            Layer::NormalLike => call("torch.randn_like", [x()]),
            Layer::StochasticDepth { survival, branch } => {
                return self.stochastic_depth(id, *survival, branch, inside);
            }

            Layer::Unary(op) => unary(*op, x(), self.may_overwrite(node.inputs[0], id)),
            Layer::Binary(op) => x().infix(operator(*op), inputs[1].clone()),
            Layer::Where => call("torch.where", inputs.clone()),
            Layer::Cast(DType::F32) => x().method("float", []),
            Layer::Cast(DType::I64) => x().method("long", []),
            Layer::Cast(DType::Bool) => x().method("bool", []),
            Layer::Detach => x().method("detach", []),
            Layer::MatMul => x().infix("@", inputs[1].clone()),
            Layer::Softmax { axis } => x().method("softmax", [dim(*axis)]),
            Layer::Reduce { reduction, axes } => {
                let axes = keyword("dim", several(axes.iter().map(text)));
                x().method(reduction_name(*reduction), (ty.rank() > 0).then_some(axes))
            }

            Layer::Reshape(shape) => self.reshape(id, x(), shape),
            Layer::Permute(order) => match exchanged_axes(order) {
                Some(axes) => x().method("transpose", axes.map(text)),
                None if order.is_sorted() => x(),
                None => x().method("permute", order.iter().map(text)),
            },
            &Layer::Slice { axis, start, end } => {
                let is_to_end = model.type_of(node.inputs[0]).shape[axis] == end.into();
                let shown =
                    |bound: usize, implied| if implied { String::new() } else { bound.to_string() };
                let range = format!("{}:{}", shown(start, start == 0), shown(end, is_to_end));
                x().index(vec![text(":"); axis].into_iter().chain([text(range)]))
            }
            Layer::Concat { axis } => call("torch.cat", [list(inputs.clone()), dim(*axis)]),

            Layer::CrossEntropy(reduction) => {
                call("F.cross_entropy", with(reduced(Some(*reduction))))
            }
            Layer::BinaryCrossEntropy(reduction) => {
                call("F.binary_cross_entropy_with_logits", with(reduced(*reduction)))
            }
        };
        let target = self.target(id);
        self.push(match node.layer {
            Layer::Linear | Layer::Conv2d(_) | Layer::MaxPool2d(_) | Layer::Embedding { .. } => {
                Statement::layer(target, value)
            }
            _ => Statement::assign(target, value),
        });
        Ok(())
    }

    fn target(&mut self, id: NodeId) -> Expr {
        let node = self.program.model.node(id);
        if node.layer != Layer::NormalLike {
            return self.declare(first_output(id));
        }
        // A statement of its own keeps the draws in the model's order.
        let name = node.label.as_ref().or(node.name.as_ref());
        let local = self.function.kept(snake_case(name.map_or("noise", |name| name)));
        self.bound.insert(first_output(id), local.clone());
        local
    }

    /// Whether a value is a tensor of its own that neither another node nor the backward pass reads.
    fn may_overwrite(&self, value: Value, reader: NodeId) -> bool {
        let model = self.program.model;
        let source = model.node(value.node);
        let is_fresh = match source.layer {
            Layer::Conv2d(_) | Layer::BatchNorm { .. } | Layer::Binary(Binary::Add) => true,
            // With more axes the result is a view, which autograd is slow to overwrite.
            Layer::Linear => source.outputs[0].rank() == 2,
            _ => false,
        };
        is_fresh
            && source.scope == model.node(reader).scope
            && self.program.outline.flow.is_consumed_by(value, reader)
    }

    fn extent(&self, id: NodeId, dim: &Dim) -> Expr {
        let read = |symbol: &String| {
            let witness = self.program.outline.flow.witness(id, symbol);
            self.value(witness.value).dot("shape").item(witness.axis)
        };
        let factor =
            (dim.factor() != 1 || dim.fixed().is_some()).then(|| size("size", dim.factor()));
        let factors = dim.symbols().iter().map(read).chain(factor);
        factors.reduce(|a, b| a.infix("*", b)).expect("a size has a factor or a symbol")
    }

    /// Constants need none, since buffers move with their module.
    fn device(&self, id: NodeId) -> Option<Expr> {
        let beside = self.program.outline.flow.witnesses(id).next()?;
        Some(keyword("device", self.value(beside).dot("device")))
    }

    fn reshape(&self, id: NodeId, x: Expr, shape: &[Dim]) -> Expr {
        let model = self.program.model;
        let from = &model.type_of(model.node(id).inputs[0]).shape;
        let sizes = |shape: &[Dim]| -> Vec<Expr> {
            let spell = |(axis, dim)| {
                if Some(axis) == inferred_axis(shape) { text(-1) } else { self.extent(id, dim) }
            };
            shape.iter().enumerate().map(spell).collect()
        };
        match Reshaping::between(from, shape) {
            Reshaping::Nothing => x,
            Reshaping::Flatten { first, last } => {
                let axes = [first].into_iter().chain((last + 1 < from.len()).then_some(last));
                x.method("flatten", axes.map(text))
            }
            Reshaping::Unflatten { axis, sizes: parts } => {
                x.method("unflatten", [text(axis), tuple(sizes(parts))])
            }
            Reshaping::Unsqueeze(axis) => x.method("unsqueeze", [text(axis)]),
            Reshaping::Squeeze(axis) => x.method("squeeze", [text(axis)]),
            Reshaping::General if shape.is_empty() => x.method("squeeze", []),
            Reshaping::General => x.method("reshape", sizes(shape)),
        }
    }
}

pub fn dim(axis: usize) -> Expr {
    keyword("dim", text(axis))
}

fn max_pool(x: Expr, window: &Window) -> Expr {
    let stride =
        (window.stride != window.size).then(|| keyword("stride", pair("stride", window.stride)));
    let padding = optional("padding", pair("padding", window.padding), "0");
    let arguments = [x, pair("pool_size", window.size)].into_iter().chain(stride).chain([padding]);
    call("F.max_pool2d", arguments)
}

fn unary(op: Unary, x: Expr, in_place: bool) -> Expr {
    match op {
        Unary::Relu => call("F.relu", [x, optional("inplace", text(boolean(in_place)), "False")]),
        Unary::Sigmoid => call("torch.sigmoid", [x]),
        Unary::Tanh => call("torch.tanh", [x]),
        Unary::Exp => call("torch.exp", [x]),
        Unary::Log => call("torch.log", [x]),
        Unary::Sqrt => call("torch.sqrt", [x]),
        Unary::Square => x.method("square", []),
        Unary::Negate => prefix("-", x),
    }
}

fn operator(op: Binary) -> &'static str {
    match op {
        Binary::Add => "+",
        Binary::Subtract => "-",
        Binary::Multiply => "*",
        Binary::Divide => "/",
        Binary::Equal => "==",
        Binary::Greater => ">",
    }
}

fn reduction_name(reduction: Reduction) -> &'static str {
    match reduction {
        Reduction::Sum => "sum",
        Reduction::Mean => "mean",
    }
}

fn reduced(reduction: Option<Reduction>) -> Expr {
    optional("reduction", string(reduction.map_or("none", reduction_name)), "\"mean\"")
}
