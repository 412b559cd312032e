//! Weights, batches and the optimiser, which adds groups and a limit on the whole norm to Burn's own.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::optim::momentum::MomentumConfig;
use burn::optim::{
    self, AdamConfig, DynOptimizer, DynState, GradientsParams, RmsPropConfig, SgdConfig,
};
use burn::tensor::{Bool, Device, Gradients, Int, Tensor, TensorData};

pub use crate::arrays::Result;
use crate::arrays::{self, Array, Arrays, Elements};
use crate::recipe::{Method, Recipe, is_statistic, is_within};

pub fn device(cuda: bool, trains: bool) -> Result<Device> {
    let device = match cuda {
        #[cfg(feature = "cuda")]
        true => Device::cuda(0),
        #[cfg(not(feature = "cuda"))]
        true => return Err("it was built without the feature `cuda`".into()),
        false => Device::flex(),
    };
    Ok(if trains { device.autodiff() } else { device })
}

#[derive(Clone)]
pub enum Flat {
    Float(Tensor<1>),
    Int(Tensor<1, Int>),
    Bool(Tensor<1, Bool>),
}

/// By name, each with its shape.
#[derive(Default)]
pub struct Tensors(pub BTreeMap<String, (Flat, Vec<usize>)>);

/// Burn has no tensor without axes, so a number has one.
fn sizes<const D: usize>(shape: &[usize]) -> Result<[usize; D]> {
    Ok(if shape.is_empty() { &[1] } else { shape }
        .try_into()
        .map_err(|_| format!("{shape:?} has not {D} axes"))?)
}

macro_rules! access {
    ($get:ident, $put:ident, $variant:ident, $tensor:ty) => {
        pub fn $get<const D: usize>(&self, name: &str) -> Result<$tensor> {
            match self.0.get(name) {
                Some((Flat::$variant(flat), shape)) => Ok(flat.clone().reshape(sizes::<D>(shape)?)),
                _ => Err(format!("there is no such tensor as `{name}`").into()),
            }
        }

        pub fn $put<const D: usize>(&mut self, name: &str, tensor: $tensor, axes: usize) {
            let shape = tensor.dims()[..axes].to_vec();
            self.0.insert(name.to_owned(), (Flat::$variant(tensor.reshape([-1])), shape));
        }
    };
}

impl Tensors {
    pub fn read(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::of(arrays::read(path)?, device)
    }

    pub fn of(arrays: Arrays, device: &Device) -> Result<Self> {
        let tensor = |(name, Array { shape, elements }): (String, Array)| {
            let count = [shape.iter().product::<usize>()];
            let flat = match elements {
                Elements::Floats(all) => {
                    Flat::Float(Tensor::from_data(TensorData::new(all, count), device))
                }
                Elements::Integers(all) => {
                    Flat::Int(Tensor::from_data(TensorData::new(all, count), device))
                }
                Elements::Bools(all) => {
                    Flat::Bool(Tensor::from_data(TensorData::new(all, count), device))
                }
            };
            (name, (flat, shape))
        };
        Ok(Self(arrays.into_iter().map(tensor).collect()))
    }

    pub fn into_arrays(self) -> Result<Arrays> {
        let array = |(name, (flat, shape)): (String, (Flat, Vec<usize>))| {
            let elements = match flat {
                Flat::Float(all) => Elements::Floats(all.into_data().iter().collect()),
                Flat::Int(all) => Elements::Integers(all.into_data().iter().collect()),
                Flat::Bool(all) => Elements::Bools(all.into_data().iter().collect()),
            };
            (name, Array { shape, elements })
        };
        Ok(self.0.into_iter().map(array).collect())
    }

    access!(float, put_float, Float, Tensor<D>);
    access!(int, put_int, Int, Tensor<D, Int>);
    access!(bool, put_bool, Bool, Tensor<D, Bool>);
}

/// What a parameter is in the file.
#[derive(Clone)]
pub struct Origin {
    pub name: String,
    pub axes: usize,
    pub is_transposed: bool,
    pub is_trained: bool,
}

impl Origin {
    /// From the file's order of axes to Burn's, or back.
    fn turned(&self, data: TensorData) -> TensorData {
        if self.is_transposed {
            Tensor::<2>::from_data(data, &Device::flex()).transpose().into_data()
        } else {
            data
        }
    }

    pub fn data(&self, array: &Array) -> TensorData {
        let shape = if array.shape.is_empty() { vec![1] } else { array.shape.clone() };
        self.turned(TensorData::new(array.floats().to_vec(), shape))
    }

    pub fn array(&self, data: TensorData) -> Array {
        let data = self.turned(data);
        Array::of_floats(&data.shape()[..self.axes], data.iter().collect())
    }
}

/// A file's weights, seen from one block of the model.
#[derive(Clone)]
pub struct Weights {
    file: Rc<RefCell<Arrays>>,
    device: Device,
    pub origins: Rc<RefCell<HashMap<ParamId, Origin>>>,
    trains: bool,
    frozen: &'static [&'static str],
    path: Vec<String>,
}

impl Weights {
    pub fn read(
        path: impl AsRef<Path>,
        device: &Device,
        trains: bool,
        frozen: &'static [&'static str],
    ) -> Result<Self> {
        Self::of(arrays::read(path)?, device, trains, frozen)
    }

    pub fn of(
        arrays: Arrays,
        device: &Device,
        trains: bool,
        frozen: &'static [&'static str],
    ) -> Result<Self> {
        Ok(Self {
            file: Rc::new(arrays.into()),
            device: device.clone(),
            origins: Rc::default(),
            trains,
            frozen,
            path: Vec::new(),
        })
    }

    /// The model's weights as they are now, ready to be written.
    pub fn values(&self, model: &impl Module) -> Arrays {
        let mut found = Gather(self, None, Arrays::new());
        model.visit(&mut found);
        found.2
    }

    /// Those of the trained weights, in the same form.
    pub fn gradients(&self, model: &impl Module, gradients: &GradientsParams) -> Arrays {
        let mut found = Gather(self, Some(gradients), Arrays::new());
        model.visit(&mut found);
        found.2
    }

    pub fn at(&self, name: impl ToString) -> Self {
        Self { path: [&self.path[..], &[name.to_string()]].concat(), ..self.clone() }
    }

    pub fn tensor<const D: usize>(&self, shape: [usize; D]) -> Result<Param<Tensor<D>>> {
        self.take(shape, false)
    }

    pub fn transposed(&self, shape: [usize; 2]) -> Result<Param<Tensor<2>>> {
        self.take(shape, true)
    }

    fn take<const D: usize>(
        &self,
        shape: [usize; D],
        is_transposed: bool,
    ) -> Result<Param<Tensor<D>>> {
        let (name, id) = (self.path.join("."), ParamId::new());
        let array =
            self.file.borrow_mut().remove(&name).filter(|array| array.shape.len().max(1) == D);
        let array = array.ok_or_else(|| format!("the weights have no `{name}` of {D} axes"))?;
        let is_trained = self.trains && !is_statistic(&name) && !is_within(&name, self.frozen);
        let origin = Origin { name, axes: array.shape.len(), is_transposed, is_trained };
        let tensor = Tensor::<D>::from_data(origin.data(&array), &self.device);
        if tensor.dims() != shape {
            return Err(format!("the weight `{}` is not of {shape:?}", origin.name).into());
        }
        self.origins.borrow_mut().insert(id, origin);
        Ok(Param::initialized(id, if is_trained { tensor.require_grad() } else { tensor }))
    }
}

struct Gather<'a>(&'a Weights, Option<&'a GradientsParams>, Arrays);

impl ModuleVisitor for Gather<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let origin = &self.0.origins.borrow()[&param.id];
        let tensor = match self.1 {
            None => param.val(),
            Some(all) if origin.is_trained => {
                all.get::<D>(param.id).unwrap_or_else(|| param.val().zeros_like())
            }
            Some(_) => return,
        };
        self.2.insert(origin.name.clone(), origin.array(tensor.into_data()));
    }
}

pub enum Rule {
    Sgd(optim::Sgd),
    Adam(optim::Adam),
    RmsProp(optim::RmsProp),
}

impl Rule {
    /// Every setting is given, as Burn's defaults differ from PyTorch's: it dampens momentum, and has a larger epsilon.
    fn of(method: Method) -> Self {
        match method {
            Method::Sgd { momentum, nesterov } => {
                let config = (momentum != 0.0).then_some(MomentumConfig {
                    momentum,
                    dampening: 0.0,
                    nesterov,
                });
                Self::Sgd(SgdConfig::new().with_momentum(config).build())
            }
            Method::Adam { beta1, beta2, epsilon } => Self::Adam(
                AdamConfig::new()
                    .with_beta_1(beta1 as f32)
                    .with_beta_2(beta2 as f32)
                    .with_epsilon(epsilon as f32)
                    .build(),
            ),
            Method::RmsProp { decay, epsilon, momentum, centred } => {
                let config =
                    RmsPropConfig::new().with_alpha(decay as f32).with_epsilon(epsilon as f32);
                Self::RmsProp(config.with_momentum(momentum as f32).with_centered(centred).build())
            }
        }
    }

    pub fn erased(&self) -> &dyn DynOptimizer {
        match self {
            Self::Sgd(rule) => rule,
            Self::Adam(rule) => rule,
            Self::RmsProp(rule) => rule,
        }
    }
}

pub struct Optimizer {
    recipe: Recipe,
    pub rule: Rule,
    pub origins: HashMap<ParamId, Origin>,
    pub states: HashMap<ParamId, DynState>,
    /// By weight, what a schedule multiplies its rate by.
    pub factors: BTreeMap<String, f64>,
}

impl Optimizer {
    /// The model must have been made from the weights.
    pub fn new(recipe: Recipe, weights: &Weights) -> Self {
        let origins = weights.origins.borrow().clone();
        Self {
            recipe,
            rule: Rule::of(recipe.method),
            origins,
            states: HashMap::new(),
            factors: BTreeMap::new(),
        }
    }

    pub fn step<M: Module>(&mut self, model: M, found: Gradients) -> M {
        let gradients = GradientsParams::from_grads(found, &model);
        self.apply(model, gradients)
    }

    pub fn apply<M: Module>(&mut self, model: M, gradients: GradientsParams) -> M {
        let mut scale = 1.0;
        // Burn would limit each gradient's norm apart.
        if let Some(limit) = self.recipe.clip_norm {
            let mut squares = Squares(&gradients, Vec::new());
            model.visit(&mut squares);
            scale = (limit / (Tensor::cat(squares.1, 0).sum().into_scalar::<f64>().sqrt() + 1e-6))
                .min(1.0);
        }
        model.map(&mut Update { optimizer: self, gradients, scale })
    }
}

struct Squares<'a>(&'a GradientsParams, Vec<Tensor<1>>);

impl ModuleVisitor for Squares<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.1.extend(self.0.get::<D>(param.id).map(|gradient| gradient.square().sum()));
    }
}

struct Update<'a> {
    optimizer: &'a mut Optimizer,
    gradients: GradientsParams,
    scale: f64,
}

impl ModuleMapper for Update<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Optimizer { recipe, rule, origins, states, factors } = self.optimizer;
        let Some(origin) = origins.get(&param.id).filter(|origin| origin.is_trained) else {
            return param;
        };
        let ((id, weight, _), group) = (param.consume(), recipe.group_of(&origin.name));
        let weight = weight.inner();
        // A skipped branch has zero gradients, so momentum and decay still move it.
        let mut gradient = self.gradients.remove::<D>(id).unwrap_or_else(|| weight.zeros_like());
        if self.scale < 1.0 {
            gradient = gradient * self.scale;
        }
        if group.weight_decay != 0.0 {
            gradient = gradient + weight.clone() * group.weight_decay;
        }
        let (rate, state) =
            (group.rate * factors.get(&origin.name).unwrap_or(&1.0), states.remove(&id));
        let (weight, state) = match rule {
            Rule::Sgd(rule) => stepped(rule, rate, weight, gradient, state),
            Rule::Adam(rule) => stepped(rule, rate, weight, gradient, state),
            Rule::RmsProp(rule) => stepped(rule, rate, weight, gradient, state),
        };
        states.extend(state.map(|state| (id, state)));
        Param::initialized(id, Tensor::from_inner(weight).require_grad())
    }
}

fn stepped<O: optim::Optimizer, const D: usize>(
    rule: &O,
    rate: f64,
    weight: Tensor<D>,
    gradient: Tensor<D>,
    state: Option<DynState>,
) -> (Tensor<D>, Option<DynState>) {
    let (weight, state) = rule.step(rate, weight, gradient, state.map(DynState::downcast));
    (weight, state.map(|state| DynState::create(state, D)))
}
