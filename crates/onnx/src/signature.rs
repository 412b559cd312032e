//! A file's inputs, and sizes for the dimensions that it leaves open.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fathomer_model::{DType, Dims};
use fathomer_tensor::Tensors;

use crate::data::count;
use crate::element::Element;
use crate::proto::{self, Size};
use crate::{FileError, OnnxFile};

/// Of one input: a gibibyte of floats.
const MAX_ELEMENTS: usize = 1 << 28;
/// By a part of a dimension's name. The first that matches wins.
const DEFAULTS: [(&str, usize); 9] = [
    ("past", 0),
    ("seq", 128),
    ("len", 128),
    ("token", 128),
    ("time", 128),
    ("frame", 128),
    ("height", 224),
    ("width", 224),
    ("channel", 3),
];

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub(crate) element: Element,
    /// Absent if the file does not even give their number.
    axes: Option<Vec<Axis>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Axis {
    Fixed(usize),
    Named(String),
}

/// A size for every axis of every input.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// The axis of each input that counts samples, where it has one.
    pub batch_axes: BTreeMap<String, usize>,
    pub batch: usize,
    batch_names: Vec<String>,
    /// The input whose first axis is taken for the batch, though its name does not say so.
    pub guessed_batch: Option<String>,
    /// The file's other named dimensions.
    pub dims: Dims,
    /// Those of them that nothing gave a size.
    pub defaults: Vec<String>,
}

pub(crate) fn inputs(graph: &proto::Graph) -> Result<Vec<Input>, String> {
    let mut taken: HashSet<&str> = graph.stored().collect();
    graph.inputs.iter().filter(|input| taken.insert(&input.name)).map(Input::of).collect()
}

impl Input {
    fn of(declared: &proto::ValueInfo) -> Result<Self, String> {
        let name = declared.name.clone();
        let unfit = |what: String| {
            format!(
                "its input `{name:.100}` is {what}; export it with tensors of numbers or bools for inputs"
            )
        };
        let ty = declared
            .ty
            .as_ref()
            .and_then(|ty| ty.tensor.as_ref())
            .ok_or_else(|| unfit("not a tensor".into()))?;
        let element = Element(ty.element);
        let dtype = element.dtype().ok_or_else(|| unfit(format!("of {element}")))?;
        let axis = |(at, dimension): (usize, &proto::Dimension)| match &dimension.size {
            &Some(Size::Fixed(size @ 0..)) => Axis::Fixed(size as usize),
            Some(Size::Named(symbol)) if !matches!(symbol.as_str(), "" | "?" | "-1" | "None") => {
                Axis::Named(symbol.clone())
            }
            _ if at == 0 => Axis::Named(fathomer_model::BATCH.to_owned()),
            _ => Axis::Named(format!("{name}_{at}")),
        };
        let axes = ty.shape.as_ref().map(|shape| shape.dims.iter().enumerate().map(axis).collect());
        Ok(Self { name, dtype, element, axes })
    }

    fn named(&self) -> impl Iterator<Item = (usize, &str)> {
        let axes = self.axes.iter().flatten().enumerate();
        axes.filter_map(
            |(at, axis)| {
                if let Axis::Named(name) = axis { Some((at, name.as_str())) } else { None }
            },
        )
    }
}

impl OnnxFile {
    /// The names of the dimensions that count samples: those that say so, or else the first input's first.
    /// Some exporters give that one a new name in each input.
    fn batch_names(&self) -> BTreeSet<&str> {
        let all = || self.inputs().iter().flat_map(Input::named);
        let said: BTreeSet<&str> = all()
            .map(|(_, name)| name)
            .filter(|name| name.to_lowercase().contains("batch"))
            .collect();
        let first = self
            .inputs()
            .first()
            .and_then(|input| input.named().next())
            .filter(|&(at, name)| at == 0 && said.is_empty() && default_size(name).is_none());
        let is_made_up = |name: &str| name.starts_with("unk__") || name.contains("dynamic_axes");
        let twins = all().filter(|&(at, name)| {
            at == 0 && is_made_up(name) && first.is_some_and(|first| is_made_up(first.1))
        });
        first.into_iter().chain(twins).map(|(_, name)| name).chain(said).collect()
    }

    /// The names that `--dim` may give.
    pub fn dimensions(&self) -> BTreeSet<&str> {
        let names = self.inputs().iter().flat_map(Input::named).map(|(_, name)| name);
        &names
            .flat_map(|name| terms(name).chain([name]))
            .filter(|name| name.parse::<usize>().is_err())
            .collect()
            - &self.batch_names()
    }

    /// Sizes come from `given` tensors, then `dims`, then defaults. Those tensors may hold more or fewer samples than a batch.
    pub fn bind(
        &self,
        batch: Option<usize>,
        dims: &Dims,
        given: &Tensors,
    ) -> Result<Binding, FileError> {
        self.try_bind(batch, dims, given).map_err(|cause| self.refusal(cause))
    }

    fn try_bind(
        &self,
        batch: Option<usize>,
        dims: &Dims,
        given: &Tensors,
    ) -> Result<Binding, String> {
        let (batch_names, known) = (self.batch_names(), self.dimensions());
        let mut dims = dims.clone();
        dims.retain(|name, _| known.contains(name.as_str()));
        let mut binding = Binding {
            shapes: BTreeMap::new(),
            batch_axes: BTreeMap::new(),
            batch: 1,
            batch_names: batch_names.iter().map(|&name| name.to_owned()).collect(),
            dims,
            defaults: Vec::new(),
            guessed_batch: None,
        };
        let fixed = match self.inputs().first().and_then(|input| input.axes.as_deref()) {
            _ if !batch_names.is_empty() => None,
            Some(&[Axis::Fixed(size @ 1..), _, ..]) => Some(size),
            _ => Some(1),
        };
        if let Some((fixed, asked)) = fixed.zip(batch).filter(|(fixed, asked)| fixed != asked) {
            return Err(format!(
                "its batch is fixed at {fixed}, so it cannot be {asked}; leave out --batch, or export it with a dynamic batch"
            ));
        }
        for input in self.inputs() {
            let axis = match input.axes.as_deref() {
                Some(&[Axis::Fixed(size), ..]) if Some(size) == fixed => Some(0),
                _ => input.named().find(|(_, name)| batch_names.contains(name)).map(|(at, _)| at),
            };
            binding.batch_axes.extend(axis.map(|axis| (input.name.clone(), axis)));
            if let Some(tensor) = given.get(&input.name) {
                binding.learn(input, tensor.shape(), axis)?;
            }
        }
        let rows = binding
            .batch_axes
            .iter()
            .find_map(|(name, &axis)| Some(given.get(name)?.shape()[axis]));
        binding.batch = fixed.or(batch).or(rows).unwrap_or(1);
        let is_said = batch_names
            .iter()
            .any(|name| name.to_lowercase().contains("batch") || name.eq_ignore_ascii_case("n"));
        binding.guessed_batch = self
            .inputs()
            .first()
            .filter(|_| !is_said && fixed != Some(1))
            .map(|input| input.name.clone());
        for input in self.inputs() {
            let name = &input.name;
            let shape: Vec<usize> = match (&input.axes, given.get(name)) {
                (None, Some(tensor)) => tensor.shape().to_vec(),
                (None, None) => {
                    return Err(format!(
                        "it gives no shape for its input `{name:.100}`; give one with --inputs"
                    ));
                }
                (Some(axes), _) => {
                    let size = |(at, axis): (usize, &Axis)| match axis {
                        Axis::Fixed(size) => *size,
                        Axis::Named(name) if batch_names.contains(name.as_str()) => binding.batch,
                        Axis::Named(name) => binding.size(name, at, axes),
                    };
                    axes.iter().enumerate().map(size).collect()
                }
            };
            if count(&shape, MAX_ELEMENTS).is_none() {
                return Err(format!(
                    "its input `{name:.100}` would be {:.200}, which passes the limit of 2^28 elements on 16 axes; choose smaller sizes",
                    format!("{shape:?}")
                ));
            }
            binding.shapes.insert(name.clone(), shape);
        }
        Ok(binding)
    }
}

fn default_size(name: &str) -> Option<usize> {
    DEFAULTS.iter().find(|(part, _)| name.to_lowercase().contains(part)).map(|&(_, size)| size)
}

/// Exporters write sums, such as `past_sequence_length + 1`.
fn terms(name: &str) -> impl Iterator<Item = &str> {
    name.split('+').map(str::trim)
}

impl Binding {
    /// By the file's own names, those of the batch too.
    pub fn all_dims(&self) -> Dims {
        self.batch_names
            .iter()
            .map(|name| (name.clone(), self.batch))
            .chain(self.dims.clone())
            .collect()
    }

    fn learn(
        &mut self,
        input: &Input,
        shape: &[usize],
        batch_axis: Option<usize>,
    ) -> Result<(), String> {
        let Some(axes) = &input.axes else { return Ok(()) };
        let mut fits = axes.len() == shape.len();
        for (at, (axis, &size)) in axes.iter().zip(shape).enumerate() {
            fits &= match axis {
                _ if Some(at) == batch_axis => size > 0,
                Axis::Fixed(fixed) => *fixed == size,
                Axis::Named(name) => *self.dims.entry(name.clone()).or_insert(size) == size,
            };
        }
        let spelt = |axis: &Axis| match axis {
            Axis::Fixed(size) => size.to_string(),
            Axis::Named(name) => {
                self.dims.get(name).map_or(name.clone(), |size| format!("{name}={size}"))
            }
        };
        let wanted = Vec::from_iter(axes.iter().map(spelt)).join(", ");
        if fits {
            Ok(())
        } else {
            Err(format!(
                "its input `{:.100}` is [{wanted:.300}], but --inputs gives {shape:?}; give that shape",
                input.name
            ))
        }
    }

    fn size(&mut self, name: &str, at: usize, axes: &[Axis]) -> usize {
        if let Some(size) = self.dims.get(name).copied().or(name.parse().ok()) {
            return size;
        }
        if name.contains('+') {
            return terms(name)
                .map(|term| self.size(term, at, axes))
                .fold(0, usize::saturating_add);
        }
        let by_place = if axes.len() == 4 && at > 0 {
            if at == 1 && axes[3] != Axis::Fixed(3) { 3 } else { 224 }
        } else {
            128
        };

        self.defaults.push(name.to_owned());
        *self.dims.entry(name.to_owned()).or_insert(default_size(name).unwrap_or(by_place))
    }
}
