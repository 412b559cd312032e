//! The graph between a file and a model: layers of known shapes, with equal ones made once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fathomer_model::{DType, Layer, Type};
use fathomer_tensor::Tensors;

use super::value::Value;
use super::{LEAST_WEIGHTS, Outcome, fold};
use crate::data::{Data, count, stored_shape};
use crate::element::Element;
use crate::proto;

/// The engine numbers elements in 32 bits.
const MAX_ELEMENTS: usize = i32::MAX as usize;
const MAX_NODES: usize = 500_000;
/// The elements that may be worked out before any weight is, beyond a few times those of the file.
const FOLDING_BUDGET: u64 = 1 << 27;
const MAX_FROZEN_ELEMENTS: usize = 64;

pub type Id = usize;

pub enum Op {
    Input(String),
    Stored(Box<proto::Tensor>),
    /// Values and indices.
    Sparse(Box<[proto::Tensor; 2]>),
    Known(Rc<Data>),
    Layer(Layer),
    /// A later output of its one input.
    Output(usize),
}

pub struct Node {
    pub op: Op,
    pub inputs: Vec<Id>,
    pub element: Element,
    pub shape: Vec<usize>,
    /// The dotted path of the module that the file's node came from, if the file tells.
    pub path: Rc<str>,
    /// It can be worked out without the inputs.
    pub is_constant: bool,
    /// It is constant, and made from a weight.
    pub is_weight: bool,
    /// The model holds it as a number or as state. Arithmetic on weights is left to each step.
    pub is_folded: bool,
    /// Several of the file's nodes read it, so a layer that swallowed it would compute it again.
    pub is_shared: Cell<bool>,
}

pub struct Graph {
    nodes: RefCell<Vec<Rc<Node>>>,
    by_definition: RefCell<HashMap<String, Id>>,
    /// What new nodes get.
    pub path: RefCell<Rc<str>>,
    pub folder: PathBuf,
    pub steady: HashMap<String, Rc<Data>>,
    pub frozen: RefCell<BTreeSet<String>>,
    /// Small results, as shapes are asked for again and again.
    pub worked_out: RefCell<HashMap<Id, Rc<Data>>>,
    /// By the integers that a value was turned into: that value, rounded.
    pub rounded: RefCell<HashMap<Id, Id>>,
    budget: Cell<u64>,
}

impl Graph {
    pub fn new(folder: &Path, steady: &Tensors, stored_elements: u64) -> Self {
        let small = steady
            .iter()
            .filter(|(_, tensor)| tensor.len() <= MAX_FROZEN_ELEMENTS && tensor.shape().len() <= 1);
        Self {
            nodes: RefCell::default(),
            by_definition: RefCell::default(),
            path: RefCell::new("".into()),
            folder: folder.to_owned(),
            steady: small
                .map(|(name, tensor)| (name.clone(), Rc::new(tensor.elements().into())))
                .collect(),
            frozen: RefCell::default(),
            worked_out: RefCell::default(),
            rounded: RefCell::default(),
            budget: Cell::new(stored_elements.saturating_mul(4).saturating_add(FOLDING_BUDGET)),
        }
    }

    pub fn frozen(&self) -> Vec<String> {
        self.frozen.borrow().iter().cloned().collect()
    }

    pub fn node(&self, id: Id) -> Rc<Node> {
        self.nodes.borrow()[id].clone()
    }

    pub fn value(&self, id: Id) -> Value<'_> {
        Value { graph: self, id }
    }

    /// Comes before any work or memory in proportion to a size that the file chose.
    pub fn spend(&self, elements: usize) -> Outcome<()> {
        let left = self
            .budget
            .get()
            .checked_sub(elements as u64)
            .ok_or("its constants are too large to work out")?;
        self.budget.set(left);
        Ok(())
    }

    /// The roots and what they are made from, in order. The inputs of a node that `stops` are left out.
    pub fn needed(
        &self,
        roots: impl IntoIterator<Item = Id>,
        stops: impl Fn(Id, &Node) -> bool,
    ) -> Vec<Id> {
        let (mut pending, mut found) = (Vec::from_iter(roots), HashSet::new());
        while let Some(id) = pending.pop() {
            let node = self.node(id);
            if found.insert(id) && !stops(id, &node) {
                pending.extend(&node.inputs);
            }
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        found
    }

    pub fn leaf(&self, op: Op, element: Element, shape: &[usize]) -> Outcome<Value<'_>> {
        let len = len(shape)?;
        let op = if len == 0 {
            Op::Known(Rc::new(Data::of_integers(element, [].into_iter())))
        } else {
            op
        };
        let is_constant = !matches!(op, Op::Input(_));
        let is_weight = matches!(op, Op::Stored(_) | Op::Sparse(_))
            && element.is_float()
            && element != Element::DOUBLE
            && len >= LEAST_WEIGHTS;
        self.push(op, Vec::new(), (element, shape.to_vec()), [is_constant, is_weight, is_constant])
    }

    pub fn stored(&self, tensor: &proto::Tensor) -> Outcome<Value<'_>> {
        self.leaf(
            Op::Stored(tensor.clone().into()),
            Element(tensor.element),
            &stored_shape(&tensor.dims)?,
        )
    }

    pub fn sparse(&self, tensor: &proto::SparseTensor) -> Outcome<Value<'_>> {
        let parts = tensor
            .values
            .clone()
            .zip(tensor.indices.clone())
            .ok_or("a sparse tensor lacks its values or indices")?;
        let element = Element(parts.0.element);
        self.leaf(Op::Sparse(Box::new(parts.into())), element, &stored_shape(&tensor.dims)?)
    }

    pub fn known(&self, element: Element, shape: &[usize], data: Data) -> Outcome<Value<'_>> {
        self.leaf(Op::Known(data.into()), element, shape)
    }

    /// A constant with a value for each row-major place.
    pub fn table(
        &self,
        element: Element,
        shape: &[usize],
        value: impl FnMut(usize) -> f64,
    ) -> Outcome<Value<'_>> {
        self.spend(len(shape)?)?;
        self.known(element, shape, Data::of_numbers(element, (0..len(shape)?).map(value)))
    }

    pub fn integers(&self, integers: Vec<i64>) -> Outcome<Value<'_>> {
        self.known(Element::INT64, &[integers.len()], Data::Integers(integers))
    }

    pub fn filled(&self, element: Element, shape: &[usize], value: f64) -> Outcome<Value<'_>> {
        self.table(element, &[], |_| value)?.expand(shape)
    }

    /// The first output of a layer. Its integers are of the type `element`, or else of its inputs'.
    pub fn layer<'g>(
        &'g self,
        layer: Layer,
        inputs: &[Value<'g>],
        element: Option<Element>,
    ) -> Outcome<Value<'g>> {
        let (nodes, ids): (Vec<_>, Vec<_>) =
            inputs.iter().map(|input| (input.node(), input.id)).unzip();
        let definition = format!("{layer:?}{ids:?}{element:?}");
        if let Some(&id) =
            self.by_definition.borrow().get(&definition).filter(|_| layer != Layer::NormalLike)
        {
            return Ok(self.value(id));
        }
        let (moves, has_empty) =
            (fold::only_moves(&layer), inputs.iter().any(|input| input.len() == 0));
        if has_empty && !fold::is_possible(&layer) {
            return Err("an input has no elements".into());
        }
        let ty =
            layer.outputs(&Vec::from_iter(inputs.iter().map(|input| input.ty())))?.swap_remove(0);
        let shape = Vec::from_iter(ty.shape.iter().map(|dim| dim.factor()));
        let operands =
            &nodes[usize::from(matches!(layer, Layer::Where | Layer::Embedding { .. }))..];
        let mut alike = operands
            .iter()
            .map(|node| node.element)
            .filter(|element| element.dtype() == operands[0].element.dtype());
        if let Some(other) = alike.find(|element| *element != operands[0].element) {
            return Err(format!("it mixes {} and {other}", operands[0].element));
        }
        let element = element
            .or(Some(operands[0].element).filter(|it| it.dtype() == Some(ty.dtype)))
            .unwrap_or(ty.dtype.into());
        if len(&shape)? == 0 {
            return self.known(element, &shape, Data::Integers(Vec::new()));
        }
        if has_empty {
            return Err("an input has no elements".into());
        }
        let is_constant = fold::is_possible(&layer) && nodes.iter().all(|node| node.is_constant);
        let is_weight = is_constant && nodes.iter().any(|node| node.is_weight);
        // Scaling bytes, or looking them up, only unpacks a weight.
        let is_folded = is_constant
            && nodes.iter().all(|node| node.is_folded)
            && (moves || !is_weight || inputs[0].is_of_bytes());
        let is_sound = |element: Element| match element {
            Element::DOUBLE => is_folded,
            Element::HALF | Element::BFLOAT => is_folded && moves,
            _ => true,
        };
        let rounds =
            matches!(layer, Layer::Cast(_)) && matches!(element, Element::HALF | Element::BFLOAT);
        if let Some(other) = nodes
            .iter()
            .map(|node| node.element)
            .chain([element])
            .find(|&it| !is_sound(it))
            .or(rounds.then_some(element))
        {
            return Err(format!("it computes in {other}"));
        }
        let value = self.push(
            Op::Layer(layer),
            ids,
            (element, shape),
            [is_constant, is_weight, is_folded],
        )?;
        self.by_definition.borrow_mut().insert(definition, value.id);
        Ok(value)
    }

    /// A later output of a layer of floats.
    pub fn output<'g>(
        &'g self,
        of: Value<'g>,
        index: usize,
        shape: &[usize],
    ) -> Outcome<Value<'g>> {
        self.push(Op::Output(index), vec![of.id], (Element::FLOAT, shape.to_vec()), [false; 3])
    }

    fn push(
        &self,
        op: Op,
        inputs: Vec<Id>,
        (element, shape): (Element, Vec<usize>),
        [is_constant, is_weight, is_folded]: [bool; 3],
    ) -> Outcome<Value<'_>> {
        if element.dtype().is_none()
            || !is_constant && element.dtype() == Some(DType::F32) && element != Element::FLOAT
        {
            return Err(format!("it is of {element}"));
        }
        let (mut nodes, path) = (self.nodes.borrow_mut(), self.path.borrow().clone());
        if nodes.len() == MAX_NODES {
            return Err(format!("the model would have over {MAX_NODES} layers"));
        }
        nodes.push(Rc::new(Node {
            op,
            inputs,
            element,
            shape,
            path,
            is_constant,
            is_weight,
            is_folded,
            is_shared: Cell::new(false),
        }));
        Ok(self.value(nodes.len() - 1))
    }
}

impl Node {
    pub fn ty(&self) -> Type {
        Type::new(
            self.element.dtype().expect("other types are refused"),
            self.shape.iter().map(|&size| size.into()).collect(),
        )
    }

    pub fn layer(&self) -> Option<&Layer> {
        if let Op::Layer(layer) = &self.op { Some(layer) } else { None }
    }
}

pub fn len(shape: &[usize]) -> Outcome<usize> {
    count(shape, MAX_ELEMENTS)
        .ok_or_else(|| "a tensor would have 2^31 elements or more, or over 16 axes".to_owned())
}
