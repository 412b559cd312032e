//! Functions of corresponding elements.

use fathomer_model::{Binary, DType, Layer, Type, Unary, Value};

use super::{Library, Writer, number, rank};
use crate::code::*;
use crate::outline::Origin;

pub fn candle_type(dtype: DType) -> Expr {
    text(match dtype {
        DType::F32 => "DType::F32",
        DType::I64 => "DType::I64",
        DType::Bool => "DType::U8",
    })
}

impl Writer<'_> {
    fn literal(&self, value: Value) -> Option<f64> {
        let Layer::Fill(number) = self.program.model.node(value.node).layer else { return None };
        (self.program.outline.flow.origin(value.node) == Origin::Literal).then_some(number)
    }

    /// As a tensor, which in Burn must have so many axes to broadcast.
    pub(super) fn with_rank(&self, value: Value, wanted: usize) -> Expr {
        let (ty, library) = (self.program.model.type_of(value), self.program.own);
        match self.literal(value) {
            Some(number) => self.filled(
                number,
                ty.dtype,
                library.pick(text(format!("[1; {wanted}]")), tuple([])),
                wanted,
            ),
            None if library == Library::Burn && rank(ty) < wanted => {
                library.method(self.value(value), &format!("unsqueeze::<{wanted}>"), [])
            }
            None => self.value(value),
        }
    }

    pub(super) fn cast(&self, x: Expr, from: DType, to: DType) -> Expr {
        let library = self.program.own;
        match (library, to) {
            _ if from == to => x,
            (Library::Burn, DType::F32) => library.method(x, "float", []),
            (Library::Burn, DType::I64) => library.method(x, "int", []),
            (_, DType::Bool) => {
                library.method(x, library.pick("not_equal_elem", "ne"), [text("0.0")])
            }
            (Library::Candle, _) => library.method(x, "to_dtype", [candle_type(to)]),
        }
    }

    pub(super) fn unary(&self, function: Unary, x: Expr) -> Expr {
        let (library, name) = (self.program.own, Layer::Unary(function).name());
        match (function, library) {
            (Unary::Negate, _) => library.method(x, "neg", []),
            (Unary::Square, _) => library.method(x, library.pick("square", "sqr"), []),
            (
                Unary::Tanh
                | Unary::Exp
                | Unary::Log
                | Unary::Sqrt
                | Unary::Erf
                | Unary::Sin
                | Unary::Cos
                | Unary::Floor,
                _,
            )
            | (Unary::Abs, Library::Burn) => library.method(x, &name, []),
            (Unary::Relu | Unary::Sigmoid | Unary::Gelu | Unary::Silu, Library::Burn) => {
                call(&format!("activation::{name}"), [x.owned()])
            }
            (Unary::GeluTanh, Library::Burn) => call("activation::gelu_approximate", [x.owned()]),
            // Its `gelu` is the approximation.
            (Unary::Gelu, Library::Candle) => library.method(x, "gelu_erf", []),
            (Unary::GeluTanh, Library::Candle) => library.method(x, "gelu", []),
            (Unary::Silu, Library::Candle) => library.method(x, "silu", []),
            (
                Unary::Relu
                | Unary::Sigmoid
                | Unary::Abs
                | Unary::HardSigmoid
                | Unary::HardSwish
                | Unary::Softplus,
                _,
            ) => library.helper(&name, [x], []),
        }
    }

    pub(super) fn binary(&self, function: Binary, [a, b]: [Value; 2], ty: &Type) -> Expr {
        let (library, types) =
            (self.program.own, [a, b].map(|value| self.program.model.type_of(value)));
        let operation = |a: Expr, b: Expr| library.tried(a.operation(function, b));
        let (is_arithmetic, is_float) = (
            matches!(function, Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide),
            types[0].dtype == DType::F32,
        );
        let (tensor, scalar) =
            (|value: Value| library.pass(self.value(value)), |value: f64| number("value", value));
        let names = match function {
            Binary::Power => ["powf", "pow"],
            Binary::Equal => ["equal", "eq"],
            Binary::Greater => ["greater", "gt"],
            Binary::Add => ["add", "add"],
            Binary::Subtract => ["sub", "sub"],
            Binary::Multiply => ["mul", "mul"],
            Binary::Divide => ["div", "div"],
        };
        match (self.literal(a), self.literal(b), function) {
            (_, Some(b), _) if is_float && is_arithmetic => operation(tensor(a), scalar(b)),
            (Some(a), _, Binary::Add | Binary::Multiply) if is_float => {
                operation(tensor(b), scalar(a))
            }
            (Some(a), _, Binary::Subtract) if is_float => library.tried(
                library.pass(library.method(self.value(b), "neg", [])).infix("+", scalar(a)),
            ),
            (_, Some(b), Binary::Power) => {
                library.method(self.value(a), library.pick("powf_scalar", "powf"), [scalar(b)])
            }
            (_, Some(_), Binary::Equal | Binary::Greater) => library.method(
                self.value(a),
                &library.pick(format!("{}_elem", names[0]), names[1].to_owned()),
                [self.value(b)],
            ),
            _ => {
                let [left, right] = [a, b].map(|value| self.with_rank(value, rank(ty)));
                match library {
                    _ if is_arithmetic && (library == Library::Burn || types[0] == types[1]) => {
                        operation(library.pass(left), library.pass(right))
                    }
                    _ => library.method(
                        left,
                        &library.pick(names[0].to_owned(), format!("broadcast_{}", names[1])),
                        [library.pass(right)],
                    ),
                }
            }
        }
    }
}
