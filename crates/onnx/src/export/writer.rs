//! Appends nodes, and keeps the name of each of the model's values.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use fathomer_model::{DType, Dim, Entry, Model, NodeId, Value};

use super::{ExportError, Variant};
use crate::element::Element;
use crate::proto::{self, Attribute, kind};

/// Its methods take `&self`, so that calls nest as formulas do.
pub struct Writer<'m> {
    pub model: &'m Model,
    pub variant: Variant,
    entry: &'m Entry,
    needed: BTreeSet<NodeId>,
    pub names: HashMap<Value, String>,
    pub nodes: RefCell<Vec<proto::Node>>,
    /// Sizes that are read from the inputs. They come first, so that loops may use them.
    sizes: RefCell<(Vec<proto::Node>, HashMap<String, String>)>,
    /// Of the layer that is being written.
    path: String,
    count: Cell<usize>,
}

pub fn int(name: &str, int: impl TryInto<i64>) -> Attribute {
    Attribute {
        name: name.to_owned(),
        kind: kind::INT,
        int: int.try_into().ok(),
        ..Attribute::default()
    }
}

pub fn ints(name: &str, ints: &[usize]) -> Attribute {
    Attribute {
        name: name.to_owned(),
        kind: kind::INTS,
        ints: ints.iter().map(|&int| int as i64).collect(),
        ..Attribute::default()
    }
}

pub fn float(name: &str, float: f64) -> Attribute {
    Attribute {
        name: name.to_owned(),
        kind: kind::FLOAT,
        float: Some(float as f32),
        ..Attribute::default()
    }
}

pub fn text(name: &str, text: &str) -> Attribute {
    Attribute {
        name: name.to_owned(),
        kind: kind::TEXT,
        text: Some(text.into()),
        ..Attribute::default()
    }
}

impl<'m> Writer<'m> {
    pub fn new(model: &'m Model, entry: &'m Entry, variant: Variant) -> Self {
        let (needed, (names, nodes, sizes, path, count)) =
            (model.nodes_of(entry).into_iter().collect(), Default::default());
        Self { model, variant, entry, needed, names, nodes, sizes, path, count }
    }

    pub fn finish(self) -> Vec<proto::Node> {
        [self.sizes.into_inner().0, self.nodes.into_inner()].concat()
    }

    /// Those of some nodes that the entry point needs.
    pub fn steps(&mut self, ids: &[NodeId]) -> Result<(), ExportError> {
        for &node in ids {
            if self.needed.contains(&node) {
                self.path = self.model.node(node).path();
                let outputs = self.layer(node).map_err(|cause| ExportError {
                    place: Some(self.model.node(node).path())
                        .filter(|path| !path.is_empty())
                        .unwrap_or_else(|| self.model.name.clone()),
                    cause: cause.cause,
                })?;
                self.names.extend(
                    outputs
                        .into_iter()
                        .enumerate()
                        .map(|(index, name)| (Value { node, index }, name)),
                );
            }
        }
        Ok(())
    }

    /// With the layer's path, as PyTorch's exporter writes it, so that profiles and imports find it again.
    pub fn fresh(&self, what: &str) -> String {
        let joint = if self.path.is_empty() { "" } else { "/" };
        format!("{joint}{}/{what}_{}", self.path, self.count.replace(self.count.get() + 1))
    }

    pub fn several(
        &self,
        operator: &str,
        inputs: &[&str],
        attributes: Vec<Attribute>,
        outputs: usize,
    ) -> Vec<String> {
        let (name, inputs) =
            (self.fresh(operator), inputs.iter().map(|&input| input.to_owned()).collect());
        let outputs = Vec::from_iter((0..outputs).map(|at| format!("{name}_output_{at}")));
        self.nodes.borrow_mut().push(proto::Node {
            // tract tells this operator from `RandomNormal` by the end of its node's name.
            name: if operator == "RandomNormalLike" { name + "_Like" } else { name },
            operator: operator.to_owned(),
            inputs,
            outputs: outputs.clone(),
            attributes,
            ..proto::Node::default()
        });
        outputs
    }

    pub fn with(&self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        self.several(operator, inputs, attributes, 1).remove(0)
    }

    pub fn op(&self, operator: &str, inputs: &[&str]) -> String {
        self.with(operator, inputs, Vec::new())
    }

    pub fn rename(&self, value: Value, name: &str) {
        self.op("Identity", &[&self.names[&value]]);
        self.nodes.borrow_mut().last_mut().expect("it was just added").outputs =
            vec![name.to_owned()];
    }

    pub fn constant(&self, tensor: proto::Tensor) -> String {
        self.with(
            "Constant",
            &[],
            vec![Attribute {
                name: "value".to_owned(),
                kind: kind::TENSOR,
                tensor: Some(tensor.into()),
                ..Attribute::default()
            }],
        )
    }

    pub fn scalar(&self, value: f64, dtype: DType) -> String {
        let mut tensor =
            proto::Tensor { element: Element::from(dtype).0, ..proto::Tensor::default() };
        match dtype {
            DType::F32 => tensor.floats.push(value as f32),
            DType::I64 => tensor.int64s.push(value as i64),
            DType::Bool => tensor.int32s.push((value != 0.0).into()),
        }
        self.constant(tensor)
    }

    pub fn number(&self, value: f64) -> String {
        self.scalar(value, DType::F32)
    }

    pub fn list(&self, int64s: &[i64]) -> String {
        self.constant(proto::Tensor {
            element: Element::INT64.0,
            dims: vec![int64s.len() as i64],
            int64s: int64s.to_vec(),
            ..proto::Tensor::default()
        })
    }

    pub fn sizes(&self, sizes: &[usize]) -> String {
        self.list(&Vec::from_iter(sizes.iter().map(|&size| size as i64)))
    }

    /// As a list of one.
    pub fn size(&self, dim: &Dim) -> Result<String, ExportError> {
        dim.symbols().iter().try_fold(self.sizes(&[dim.factor()]), |size, symbol| {
            Ok(self.op("Mul", &[&size, &self.symbol(symbol)?]))
        })
    }

    fn symbol(&self, symbol: &str) -> Result<String, ExportError> {
        if let Some(known) = self.sizes.borrow().1.get(symbol) {
            return Ok(known.clone());
        }
        let found = self.model.inputs(self.entry).into_iter().find_map(|(name, ty)| {
            Some((name, ty.shape.iter().position(|dim| *dim == symbol.into())?))
        });
        let (input, axis) = found.ok_or(refusal("no input has an axis of one of its sizes"))?;
        let (name, (nodes, known)) = (
            self.with("Shape", &[input], vec![int("start", axis), int("end", axis + 1)]),
            &mut *self.sizes.borrow_mut(),
        );
        nodes.extend(self.nodes.borrow_mut().pop());
        known.insert(symbol.to_owned(), name.clone());
        Ok(name)
    }

    pub fn shape(&self, shape: &[Dim]) -> Result<String, ExportError> {
        if let Some(fixed) = shape.iter().map(Dim::fixed).collect::<Option<Vec<_>>>() {
            return Ok(self.sizes(&fixed));
        }
        let sizes = shape.iter().map(|dim| self.size(dim)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.concat(&sizes, 0))
    }

    pub fn concat(&self, parts: &[String], axis: usize) -> String {
        self.with(
            "Concat",
            &Vec::from_iter(parts.iter().map(String::as_str)),
            vec![int("axis", axis)],
        )
    }

    /// The integers below a size.
    pub fn range(&self, size: &Dim) -> Result<String, ExportError> {
        let [start, step] = [0.0, 1.0].map(|number| self.scalar(number, DType::I64));
        Ok(self.op(
            "Range",
            &[&start, &self.op("Squeeze", &[&self.size(size)?, &self.list(&[0])]), &step],
        ))
    }

    pub fn permute(&self, x: &str, order: &[usize]) -> String {
        self.with("Transpose", &[x], vec![ints("perm", order)])
    }

    pub fn unsqueeze(&self, x: &str, axes: &[usize]) -> String {
        if axes.is_empty() { x.to_owned() } else { self.op("Unsqueeze", &[x, &self.sizes(axes)]) }
    }

    pub fn slice(&self, x: &str, axis: usize, [start, end, step]: [usize; 3]) -> String {
        self.op(
            "Slice",
            &[
                x,
                &self.sizes(&[start]),
                &self.sizes(&[end]),
                &self.sizes(&[axis]),
                &self.sizes(&[step]),
            ],
        )
    }

    pub fn cast(&self, x: &str, to: Element) -> String {
        self.with("Cast", &[x], vec![int("to", to.0)])
    }

    /// ONNX Runtime has no `Where` for bools.
    pub fn choose(&self, [condition, yes, no]: [&str; 3], dtype: DType) -> String {
        match dtype {
            DType::Bool => self.op(
                "Or",
                &[
                    &self.op("And", &[condition, yes]),
                    &self.op("And", &[&self.op("Not", &[condition]), no]),
                ],
            ),
            _ => self.op("Where", &[condition, yes, no]),
        }
    }
}

/// Its place is filled in by [`Writer::steps`].
pub fn refusal(cause: &'static str) -> ExportError {
    ExportError { place: String::new(), cause }
}
