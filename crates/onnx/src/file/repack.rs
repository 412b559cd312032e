//! A copy of a file with other weights, stored more narrowly, and with some activations rounded.
//! All else stays as it is, so its sizes stay open.

use std::collections::{HashMap, HashSet};

use prost::Message;

use super::external::Place;
use super::{MAX_BYTES, OnnxFile};
use crate::element::Element;
use crate::export::rounding::zero_points;
use crate::export::writer::int;
use crate::proto::{self, Attribute};

/// A weight of the model, as one of the file's initializers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Initializer {
    pub name: String,
    /// Whether it is a matrix that is stored by inputs, where the model's is by outputs.
    pub is_transposed: bool,
}

/// Elements, in the model's order.
pub enum Stored {
    Floats(Vec<f32>),
    Halves(Vec<u16>),
    /// With one step, or one for each output.
    Steps(Vec<i8>, Vec<f32>),
    /// With the levels that they stand for.
    Codes(Vec<u8>, Vec<f32>),
}

/// A step, and the least and the greatest number of them.
pub type Grid = (f32, [i32; 2]);

pub struct Repacking {
    pub initializer: Initializer,
    pub stored: Stored,
    /// Of the input and of the output of the product that reads it.
    pub grids: [Option<Grid>; 2],
}

/// Of so many elements of a width, of which `used` are not zero. Not every runtime reads a list of
/// those and their places, so one is made only if it halves the size.
pub fn stored_bytes(count: usize, used: usize, width: usize) -> usize {
    Some(used * (width + size_of::<i64>()))
        .filter(|&listed| 2 * listed < count * width)
        .unwrap_or(count * width)
}

#[derive(Default)]
struct Rebuilt {
    graph: proto::Graph,
    /// What has been rounded so far, to what, and under which name.
    rounded: Vec<(String, Grid, String)>,
}

impl Rebuilt {
    fn store(&mut self, name: String, tensor: proto::Tensor) -> String {
        self.graph.initializers.push(proto::Tensor { name: name.clone(), ..tensor });
        name
    }

    fn floats(&mut self, name: String, dims: Vec<i64>, values: &[f32]) -> String {
        let raw = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())).into();
        self.store(
            name,
            proto::Tensor { element: Element::FLOAT.0, dims, raw, ..proto::Tensor::default() },
        )
    }

    fn node(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attributes: Vec<Attribute>,
        output: String,
    ) -> String {
        let (inputs, outputs) =
            (inputs.iter().map(|&input| input.to_owned()).collect(), vec![output.clone()]);
        self.graph.nodes.push(proto::Node {
            operator: operator.to_owned(),
            inputs,
            outputs,
            attributes,
            ..proto::Node::default()
        });
        output
    }

    fn elements(
        &mut self,
        name: String,
        (old, is_transposed): (&proto::Tensor, bool),
        element: Element,
        bytes: Vec<u8>,
    ) -> String {
        let (width, dims) = (element.bytes().expect("it is a number"), old.dims.clone());
        let from = |at: usize| {
            if is_transposed {
                at % dims[1] as usize * dims[0] as usize + at / dims[1] as usize
            } else {
                at
            }
        };
        let (count, each) = (bytes.len() / width, |at: usize| &bytes[from(at) * width..][..width]);
        let used = Vec::from_iter((0..count).filter(|&at| each(at).iter().any(|&byte| byte != 0)));
        let tensor = |element: Element, dims, raw: Vec<u8>| proto::Tensor {
            element: element.0,
            dims,
            raw: raw.into(),
            ..proto::Tensor::default()
        };
        if dims.len() < 2
            || used.is_empty()
            || stored_bytes(count, used.len(), width) == bytes.len()
        {
            return self.store(
                name,
                tensor(element, dims.clone(), (0..count).flat_map(each).copied().collect()),
            );
        }
        let values = tensor(
            element,
            vec![used.len() as i64],
            used.iter().flat_map(|&at| each(at)).copied().collect(),
        );
        let places = tensor(
            Element::INT64,
            vec![used.len() as i64],
            used.iter().flat_map(|&at| (at as i64).to_le_bytes()).collect(),
        );
        let values = Some(proto::Tensor { name: name.clone(), ..values });
        // A sparse initializer has a type that no operator takes, while this node gives a dense tensor.
        let sparse = Some(Box::new(proto::SparseTensor {
            values,
            indices: Some(places),
            dims: dims.clone(),
        }));
        let value = Attribute {
            name: "sparse_value".to_owned(),
            kind: proto::kind::SPARSE,
            sparse,
            ..Attribute::default()
        };
        self.node("Constant", &[], vec![value], name)
    }

    /// Gives the weight its old name, through operators that runtimes work out as they load.
    fn weight(
        &mut self,
        old: &proto::Tensor,
        Repacking { initializer, stored, grids }: &Repacking,
    ) {
        let (name, like) = (old.name.clone(), (old, initializer.is_transposed));
        let (part, to) = (
            |part: &str| format!("{}.{part}", old.name),
            |element: Element| vec![int("to", element.0)],
        );
        match stored {
            Stored::Floats(all) => self.elements(
                name,
                like,
                Element::FLOAT,
                all.iter().flat_map(|it| it.to_le_bytes()).collect(),
            ),
            Stored::Halves(all) => {
                let halves = self.elements(
                    part("halves"),
                    like,
                    Element::HALF,
                    all.iter().flat_map(|it| it.to_le_bytes()).collect(),
                );
                self.node("Cast", &[&halves], to(Element::FLOAT), name)
            }
            Stored::Codes(codes, levels) => {
                let codes = self.elements(part("codes"), like, Element::UINT8, codes.clone());
                let places = self.node("Cast", &[&codes], to(Element::INT32), part("places"));
                let levels = self.floats(part("levels"), vec![levels.len() as i64], levels);
                self.node("Gather", &[&levels, &places], Vec::new(), name)
            }
            Stored::Steps(levels, steps) => {
                let levels = self.elements(
                    part("codes"),
                    like,
                    Element::INT8,
                    levels.iter().map(|&it| it as u8).collect(),
                );
                let (axis, count) = (
                    usize::from(initializer.is_transposed),
                    Some(steps.len()).filter(|&count| count > 1),
                );
                let mut dims = Vec::from_iter(count.map(|count| count as i64));
                if grids[0].is_some() {
                    let (steps, zero) = (
                        self.floats(part("steps"), dims, steps),
                        self.store(part("zero"), zero_points(Element::INT8, 0, count)),
                    );
                    self.node(
                        "DequantizeLinear",
                        &[&levels, &steps, &zero],
                        count.map(|_| int("axis", axis)).into_iter().collect(),
                        name,
                    );
                    return;
                }
                // A runtime would dequantise at every call, for a product that is in floats.
                dims.resize(count.map_or(0, |_| old.dims.len() - axis), 1);
                let (steps, floats) = (
                    self.floats(part("steps"), dims, steps),
                    self.node("Cast", &[&levels], to(Element::FLOAT), part("floats")),
                );
                self.node("Mul", &[&floats, &steps], Vec::new(), name)
            }
        };
    }

    fn round(
        &mut self,
        mut x: String,
        grid @ (step, [low, high]): Grid,
        output: Option<String>,
    ) -> String {
        if let Some(known) = self
            .rounded
            .iter()
            .find(|it| (it.0 == x || it.2 == x) && it.1 == grid && output.is_none())
        {
            return known.2.clone();
        }
        let (number, from) = (self.rounded.len(), x.clone());
        let part = |part: &str| format!("{from}.rounding{number}.{part}");
        if high - low < 255 {
            let limit = self.floats(part("limit"), Vec::new(), &[high as f32 * step]);
            x = self.node("Min", &[&x, &limit], Vec::new(), part("limited"));
        }
        let (step, zero) = (
            self.floats(part("step"), Vec::new(), &[step]),
            self.store(part("zero"), zero_points(Element::UINT8, -low, None)),
        );
        let integers =
            self.node("QuantizeLinear", &[&x, &step, &zero], Vec::new(), part("integers"));
        let rounded = self.node(
            "DequantizeLinear",
            &[&integers, &step, &zero],
            Vec::new(),
            output.unwrap_or_else(|| part("rounded")),
        );
        self.rounded.push((from, grid, rounded.clone()));
        rounded
    }
}

impl OnnxFile {
    /// The file must be in opset 13 or later if any activation is rounded.
    pub fn repacked(&self, changes: &[Repacking]) -> Result<Vec<u8>, String> {
        let (old, mut new) = (self.graph(), Rebuilt::default());
        let changes = HashMap::<&str, &Repacking>::from_iter(
            changes.iter().map(|it| (&*it.initializer.name, it)),
        );
        for tensor in &old.initializers {
            match (changes.get(&*tensor.name), Place::of(tensor)?) {
                (Some(change), _) => new.weight(tensor, change),
                (None, None) => new.graph.initializers.push(tensor.clone()),
                (None, Some(place)) => {
                    let raw = place.read(self.folder())?.into();
                    new.graph.initializers.push(proto::Tensor {
                        raw,
                        external: Vec::new(),
                        is_external: false,
                        ..tensor.clone()
                    });
                }
            }
        }
        let mut readers = HashMap::<&str, usize>::new();
        let given = old.outputs.iter().map(|output| &*output.name);
        old.nodes
            .iter()
            .flat_map(proto::Node::reads)
            .chain(given)
            .for_each(|name| *readers.entry(name).or_default() += 1);
        let relus = HashSet::<&str>::from_iter(
            old.nodes.iter().filter(|it| it.operator == "Relu").flat_map(|it| it.reads()),
        );
        // By name: a weight's grids, which go through transposes; and those that wait for a ReLU.
        let mut weights = HashMap::<&str, _>::from_iter(
            changes.iter().map(|(&name, change)| (name, change.grids)),
        );
        let mut waiting = HashMap::<&str, Grid>::new();
        for node in &old.nodes {
            let (input, output) = (
                |at: usize| node.inputs.get(at).map_or("", String::as_str),
                node.outputs.first().map_or("", String::as_str),
            );
            if let ("Transpose" | "Identity", Some(&grids)) =
                (&*node.operator, weights.get(input(0)))
            {
                weights.insert(output, grids);
            }
            let is_product = matches!(&*node.operator, "Conv" | "Gemm" | "MatMul");
            let [of_input, mut of_output] =
                weights.get(input(1)).copied().filter(|_| is_product).unwrap_or_default();
            if readers.get(output) == Some(&1) && relus.contains(output) {
                waiting.extend(of_output.take().map(|grid| (output, grid)));
            }
            let (mut copy, of_output) =
                (node.clone(), of_output.or(waiting.get(input(0)).copied()));
            if let Some(grid) = of_input {
                copy.inputs[0] = new.round(input(0).to_owned(), grid, None);
            }
            let unrounded = format!("{output}.unrounded");
            copy.outputs
                .iter_mut()
                .take(of_output.iter().len())
                .for_each(|name| name.clone_from(&unrounded));
            new.graph.nodes.push(copy);
            of_output.map(|grid| new.round(unrounded, grid, Some(output.to_owned())));
        }
        // Old files list their weights as inputs too, which keeps runtimes from working them out.
        let stored = HashSet::<&str>::from_iter(old.stored());
        new.graph.inputs =
            old.inputs.iter().filter(|input| !stored.contains(&*input.name)).cloned().collect();
        new.graph.sparse_initializers.extend(old.sparse_initializers.clone());
        let graph = Some(proto::Graph {
            name: old.name.clone(),
            outputs: old.outputs.clone(),
            ..new.graph
        });
        let model =
            proto::Model { graph, ir_version: self.model.ir_version.max(7), ..self.model.clone() };
        if model.all_tensors().iter().any(|tensor| tensor.is_external)
            || model.encoded_len() as u64 > MAX_BYTES
        {
            return Err("it does not fit one file of 2 GiB".to_owned());
        }
        Ok(model.encode_to_vec())
    }
}
