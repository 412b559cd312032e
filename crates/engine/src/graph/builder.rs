//! Appends primitives to a graph, working out their types.

use std::cell::{Cell, Ref, RefCell};

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::Levels;

use super::{Element, Graph, Node, Op, Origin, Scan, Type, Value};

/// Its methods take `&self`, so that calls nest as formulas do.
#[derive(Default)]
pub struct Builder {
    graph: RefCell<Graph>,
    /// What new nodes get.
    pub origin: Cell<Origin>,
    pub guard: Cell<Option<Value>>,
}

/// A value, or a float constant.
pub trait Operand {
    fn value(self, builder: &Builder) -> Value;
}

impl Operand for Value {
    fn value(self, _: &Builder) -> Value {
        self
    }
}

impl Operand for f64 {
    fn value(self, builder: &Builder) -> Value {
        builder.fill(self, Type::float([]))
    }
}

pub struct ScanInputs<'a> {
    pub initial: &'a [Value],
    pub sequences: &'a [Value],
    pub whole: &'a [Value],
    pub reverse: bool,
}

impl Builder {
    pub fn extending(graph: Graph) -> Self {
        Self { graph: RefCell::new(graph), ..Self::default() }
    }

    pub fn finish(self, results: Vec<Value>) -> Graph {
        Graph { results, ..self.graph.into_inner() }
    }

    pub fn graph(&self) -> Ref<'_, Graph> {
        self.graph.borrow()
    }

    pub fn ty(&self, value: Value) -> Type {
        self.graph().type_of(value).clone()
    }

    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.ty(value).shape
    }

    pub fn push(&self, op: Op, inputs: &[Value], outputs: Vec<Type>) -> Vec<Value> {
        let (guard, origin) = (self.guard.get(), self.origin.get());
        self.graph.borrow_mut().push(Node { op, inputs: inputs.to_vec(), outputs, guard, origin })
    }

    /// Appends a node as it is, with its own guard and origin.
    pub fn copy(&self, node: Node) -> Vec<Value> {
        self.graph.borrow_mut().push(node)
    }

    /// New nodes get this one's guard and origin.
    pub fn imitate(&self, node: &Node) {
        self.guard.set(node.guard);
        self.origin.set(node.origin);
    }

    /// The primitive that makes a value, and its inputs. A scan's body is not worth cloning.
    pub fn maker(&self, value: Value) -> Option<(Op, Vec<Value>)> {
        let node = &self.graph().nodes[value.node];
        (!matches!(node.op, Op::Scan(_))).then(|| (node.op.clone(), node.inputs.clone()))
    }

    /// What a value is a broadcast of.
    pub fn unbroadcast(&self, value: Value) -> Option<Value> {
        let node = &self.graph().nodes[value.node];
        (node.op == Op::Broadcast).then(|| node.inputs[0])
    }

    pub fn op(&self, op: Op, inputs: &[Value], output: Type) -> Value {
        self.push(op, inputs, vec![output])[0]
    }

    pub fn guarded<T>(&self, guard: Option<Value>, build: impl FnOnce() -> T) -> T {
        let outer = self.guard.replace(guard);
        let built = build();
        self.guard.set(outer);
        built
    }

    pub fn fill(&self, value: f64, ty: Type) -> Value {
        self.op(Op::Fill(value), &[], ty)
    }

    pub fn iota(&self, shape: &[usize]) -> Value {
        self.op(Op::Iota, &[], Type::integer(shape))
    }

    /// Broadcasts the arguments as NumPy does.
    pub fn call(&self, function: Function, arguments: &[Value]) -> Value {
        let shapes: Vec<_> = arguments.iter().map(|&argument| self.shape(argument)).collect();
        let mut shape = vec![1; shapes.iter().map(Vec::len).max().unwrap_or(0)];
        for own in &shapes {
            shape
                .iter_mut()
                .rev()
                .zip(own.iter().rev())
                .for_each(|(all, &own)| *all = own.max(*all));
        }
        use Function::*;
        let element = match function {
            ToInteger | IntegerAdd | IntegerSubtract | IntegerMultiply | IntegerDivide => {
                Element::Integer
            }
            Select => self.ty(arguments[1]).element,
            _ => Element::Float,
        };
        let inputs: Vec<_> =
            arguments.iter().map(|&argument| self.broadcast(argument, &shape)).collect();
        self.op(Op::Pointwise(function), &inputs, Type { element, shape })
    }

    pub fn unary(&self, function: Function, x: Value) -> Value {
        self.call(function, &[x])
    }

    pub fn binary(&self, function: Function, a: impl Operand, b: impl Operand) -> Value {
        self.call(function, &[a.value(self), b.value(self)])
    }

    pub fn add(&self, a: impl Operand, b: impl Operand) -> Value {
        self.binary(Function::Add, a, b)
    }

    pub fn sub(&self, a: impl Operand, b: impl Operand) -> Value {
        self.binary(Function::Subtract, a, b)
    }

    pub fn mul(&self, a: impl Operand, b: impl Operand) -> Value {
        self.binary(Function::Multiply, a, b)
    }

    pub fn div(&self, a: impl Operand, b: impl Operand) -> Value {
        self.binary(Function::Divide, a, b)
    }

    pub fn select(&self, condition: Value, yes: impl Operand, no: impl Operand) -> Value {
        self.call(Function::Select, &[condition, yes.value(self), no.value(self)])
    }

    /// Without steps, the greatest magnitude is the highest level.
    pub fn quantise(
        &self,
        x: Value,
        Levels { low, high, axis }: Levels,
        steps: Option<Value>,
    ) -> Value {
        let mut shape = vec![1; self.shape(x).len()];
        let steps = steps.unwrap_or_else(|| {
            let magnitudes = self.binary(Function::AtLeast, x, self.unary(Function::Negate, x));
            let greatest = self.reduce(Reducer::Max, magnitudes, &Vec::from_iter(0..shape.len()));
            // A tensor of zeros needs a step that can be divided by, too.
            self.div(self.binary(Function::AtLeast, greatest, 1e-30), f64::from(high))
        });
        if let len @ 2.. = self.ty(steps).len() {
            shape[axis] = len;
        }
        let steps = self.op(Op::Detach, &[steps], self.ty(steps));
        self.op(Op::Quantise([low, high]), &[x, self.reshape(steps, &shape)], self.ty(x))
    }

    /// `from + share * (to - from)`.
    pub fn blend(&self, from: Value, to: Value, share: impl Operand) -> Value {
        self.add(from, self.mul(share, self.sub(to, from)))
    }

    /// A view in another shape, or the value itself if it has that shape.
    fn view(&self, op: Op, x: Value, shape: &[usize]) -> Value {
        let ty = self.ty(x);
        if ty.shape == shape { x } else { self.op(op, &[x], ty.with_shape(shape)) }
    }

    pub fn reshape(&self, x: Value, shape: &[usize]) -> Value {
        self.view(Op::Reshape, x, shape)
    }

    pub fn broadcast(&self, x: Value, shape: &[usize]) -> Value {
        let own = self.shape(x);
        let padded = [vec![1; shape.len() - own.len()], own].concat();
        self.view(Op::Broadcast, self.reshape(x, &padded), shape)
    }

    pub fn slice(&self, x: Value, axis: usize, start: usize, size: usize) -> Value {
        let mut shape = self.shape(x);
        shape[axis] = size;
        self.view(Op::Slice { axis, start }, x, &shape)
    }

    pub fn permute(&self, x: Value, order: &[usize]) -> Value {
        let ty = self.ty(x);
        let shape: Vec<_> = order.iter().map(|&axis| ty.shape[axis]).collect();
        self.op(Op::Permute(order.to_vec()), &[x], ty.with_shape(shape))
    }

    pub fn swap_axes(&self, x: Value, a: usize, b: usize) -> Value {
        let mut order = Vec::from_iter(0..self.shape(x).len());
        order.swap(a, b);
        self.permute(x, &order)
    }

    /// Swaps the last two axes.
    pub fn transpose(&self, x: Value) -> Value {
        let rank = self.shape(x).len();
        self.swap_axes(x, rank - 2, rank - 1)
    }

    pub fn concat(&self, parts: &[Value], axis: usize) -> Value {
        if let [only] = parts {
            return *only;
        }
        let mut ty = self.ty(parts[0]);
        ty.shape[axis] = parts.iter().map(|&part| self.shape(part)[axis]).sum();
        self.op(Op::Concat { axis }, parts, ty)
    }

    pub fn reduce(&self, reducer: Reducer, x: Value, axes: &[usize]) -> Value {
        let mut shape = self.shape(x);
        axes.iter().for_each(|&axis| shape[axis] = 1);
        self.view(Op::Reduce { reducer, axes: axes.to_vec() }, x, &shape)
    }

    pub fn sum(&self, x: Value, axes: &[usize]) -> Value {
        self.reduce(Reducer::Sum, x, axes)
    }

    pub fn mean(&self, x: Value, axes: &[usize]) -> Value {
        let count: usize = axes.iter().map(|&axis| self.shape(x)[axis]).product();
        self.div(self.sum(x, axes), count as f64)
    }

    /// The mean and the biased variance.
    pub fn moments(&self, x: Value, axes: &[usize]) -> [Value; 2] {
        let mut shape = self.shape(x);
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let both =
            self.push(Op::Moments { axes: axes.to_vec() }, &[x], vec![Type::float(shape); 2]);
        [both[0], both[1]]
    }

    pub fn matmul(&self, a: Value, b: Value) -> Value {
        let mut shape = self.shape(a);
        let last = shape.len() - 1;
        shape[last] = self.shape(b)[last];
        self.op(Op::MatMul, &[a, b], Type::float(shape))
    }

    /// `body` gets a builder of its own, and an argument for each input in order.
    pub fn scan(
        &self,
        length: usize,
        over: ScanInputs<'_>,
        body: impl FnOnce(&Builder, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (carried, sequences) = (over.initial.len(), over.sequences.len());
        let inputs = [over.initial, over.sequences, over.whole].concat();
        let inner = Builder { origin: self.origin.clone(), ..Builder::default() };
        let argument = |(index, &input): (usize, &Value)| {
            let mut ty = self.ty(input);
            if (carried..carried + sequences).contains(&index) {
                ty.shape.remove(0);
            }
            inner.op(Op::Argument(index), &[], ty)
        };
        let results = body(&inner, &inputs.iter().enumerate().map(argument).collect::<Vec<_>>());
        let mut outputs: Vec<_> = results.iter().map(|&result| inner.ty(result)).collect();
        outputs[carried..].iter_mut().for_each(|ty| *ty = ty.stacked(length));
        let scan =
            Scan { body: inner.finish(results), carried, sequences, length, reverse: over.reverse };
        self.push(Op::Scan(scan), &inputs, outputs)
    }

    /// Every step's value of something in the body of a scan that is already built.
    pub fn stack_from(&self, node: usize, inside: Value) -> Value {
        let Node { op, outputs, .. } = &mut self.graph.borrow_mut().nodes[node];
        let Op::Scan(Scan { body, carried, length, .. }) = op else { unreachable!("not a scan") };
        let stacked = (*carried..outputs.len()).find(|&index| body.results[index] == inside);
        let index = stacked.unwrap_or_else(|| {
            outputs.push(body.type_of(inside).stacked(*length));
            body.results.push(inside);
            outputs.len() - 1
        });
        Value { node, index }
    }
}
