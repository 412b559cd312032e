//! Weights, batches and the optimiser. Candle's own optimisers lack momentum, RMSprop and clipping.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Shape, Tensor, Var};

pub use crate::arrays::Result;
use crate::arrays::{self, Array, Arrays, Elements};
use crate::recipe::{Method, Recipe, is_statistic, is_within};

pub fn device(cuda: bool, _trains: bool) -> Result<Device> {
    Ok(if cuda { Device::new_cuda(0)? } else { Device::Cpu })
}

pub fn to_tensor(array: &Array, device: &Device) -> Result<Tensor> {
    let shape = &array.shape[..];
    Ok(match &array.elements {
        Elements::Floats(all) => Tensor::from_slice(all, shape, device),
        Elements::Integers(all) => Tensor::from_slice(all, shape, device),
        Elements::Bools(all) => {
            Tensor::from_vec(all.iter().map(|&it| u8::from(it)).collect(), shape, device)
        }
    }?)
}

pub fn to_array(tensor: &Tensor) -> Result<Array> {
    let flat = tensor.flatten_all()?;
    let elements = match tensor.dtype() {
        DType::U8 => Elements::Bools(flat.to_vec1::<u8>()?.into_iter().map(|it| it != 0).collect()),
        DType::I64 => Elements::Integers(flat.to_vec1()?),
        _ => Elements::Floats(flat.to_vec1()?),
    };
    Ok(Array { shape: tensor.dims().to_vec(), elements })
}

/// By name.
#[derive(Default)]
pub struct Tensors(pub BTreeMap<String, Tensor>);

impl Tensors {
    pub fn read(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::of(arrays::read(path)?, device)
    }

    pub fn of(arrays: Arrays, device: &Device) -> Result<Self> {
        let each = arrays.into_iter().map(|(name, array)| Ok((name, to_tensor(&array, device)?)));
        each.collect::<Result<_>>().map(Self)
    }

    pub fn into_arrays(self) -> Result<Arrays> {
        self.0.into_iter().map(|(name, tensor)| Ok((name, to_array(&tensor)?))).collect()
    }

    pub fn get(&self, name: &str) -> Result<&Tensor> {
        Ok(self.0.get(name).ok_or_else(|| format!("there is no tensor `{name}`"))?)
    }

    pub fn put_any(&mut self, name: &str, tensor: Tensor) {
        self.0.insert(name.to_owned(), tensor);
    }
}

/// A file's weights, seen from one block of the model.
#[derive(Clone)]
pub struct Weights {
    pub variables: Rc<BTreeMap<String, Var>>,
    /// Otherwise all are detached, so that no pass builds a graph.
    pub trains: bool,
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
        let each = Tensors::of(arrays, device)?
            .0
            .into_iter()
            .map(|(name, it)| Ok((name, Var::from_tensor(&it)?)));
        Ok(Self {
            variables: Rc::new(each.collect::<Result<_>>()?),
            trains,
            frozen,
            path: Vec::new(),
        })
    }

    pub fn at(&self, name: impl ToString) -> Self {
        Self { path: [&self.path[..], &[name.to_string()]].concat(), ..self.clone() }
    }

    /// The weights as they are now, ready to be written.
    pub fn values(&self) -> Result<Arrays> {
        self.variables.iter().map(|(name, weight)| Ok((name.clone(), to_array(weight)?))).collect()
    }

    pub fn is_trained(&self, name: &str) -> bool {
        self.trains && !is_statistic(name) && !is_within(name, self.frozen)
    }

    pub fn tensor(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let (name, shape) = (self.path.join("."), Shape::from(shape.as_ref()));
        let variable = self.variables.get(&name).filter(|it| *it.shape() == shape);
        let variable =
            variable.ok_or_else(|| format!("the weights have no `{name}` of {shape:?}"))?;
        Ok(if self.is_trained(&name) || is_statistic(&name) {
            variable.as_tensor().clone()
        } else {
            variable.as_detached_tensor()
        })
    }
}

pub struct Optimizer {
    recipe: Recipe,
    pub parameters: BTreeMap<String, Var>,
    /// By kind and weight. One that is absent is zero.
    pub slots: BTreeMap<String, Tensor>,
    pub steps: i32,
    /// By weight, what a schedule multiplies its rate by.
    pub factors: BTreeMap<String, f64>,
}

impl Optimizer {
    pub fn new(recipe: Recipe, weights: &Weights) -> Self {
        let mut parameters = BTreeMap::clone(&weights.variables);
        parameters.retain(|name, _| weights.is_trained(name));
        Self { recipe, parameters, slots: BTreeMap::new(), steps: 0, factors: BTreeMap::new() }
    }

    /// A skipped branch has zero gradients, so momentum and decay still move it.
    pub fn gradients(&self, found: &GradStore) -> Result<Tensors> {
        let of = |weight: &Var| {
            found.get(weight).map_or_else(|| weight.zeros_like(), |it| Ok(it.detach()))
        };
        self.parameters
            .iter()
            .map(|(name, weight)| Ok((name.clone(), of(weight)?)))
            .collect::<Result<_>>()
            .map(Tensors)
    }

    pub fn step(&mut self, found: &GradStore) -> Result<()> {
        self.apply(&self.gradients(found)?)
    }

    pub fn apply(&mut self, gradients: &Tensors) -> Result<()> {
        let mut scale = 1.0;
        if let Some(limit) = self.recipe.clip_norm {
            let squares = gradients
                .0
                .values()
                .map(|it| Ok(f64::from(it.sqr()?.sum_all()?.to_scalar::<f32>()?)));
            scale = (limit / (squares.sum::<Result<f64>>()?.sqrt() + 1e-6)).min(1.0);
        }
        self.steps += 1;
        for (name, variable) in self.parameters.clone() {
            let (recipe, weight, mut gradient) =
                (self.recipe, variable.as_detached_tensor(), gradients.get(&name)?.clone());
            let group = recipe.group_of(&name);
            if scale < 1.0 {
                gradient = (gradient * scale)?;
            }
            if group.weight_decay != 0.0 {
                gradient = (gradient + &weight * group.weight_decay)?;
            }
            let rate = group.rate * self.factors.get(&name).unwrap_or(&1.0);
            variable.set(&(weight - self.direction(&name, gradient)? * rate)?)?;
        }
        Ok(())
    }

    fn direction(&mut self, name: &str, gradient: Tensor) -> Result<Tensor> {
        let (method, steps) = (self.recipe.method, self.steps);
        let mut blend = |slot: &str, kept: f64, new: Tensor| {
            let key = format!("{slot}.{name}");
            let value = self.slots.get(&key).map_or(Ok(new.clone()), |old| (old * kept)? + new)?;
            self.slots.insert(key, value.clone());
            Result::Ok(value)
        };
        Ok(match method {
            Method::Sgd { momentum: 0.0, .. } => gradient,
            Method::Sgd { momentum, nesterov: false } => blend("first_moment", momentum, gradient)?,
            Method::Sgd { momentum, nesterov: true } => {
                (&gradient + blend("first_moment", momentum, gradient.clone())? * momentum)?
            }
            Method::Adam { beta1, beta2, epsilon } => {
                let mean = blend("first_moment", beta1, (&gradient * (1.0 - beta1))?)?;
                let square = blend("second_moment", beta2, (gradient.sqr()? * (1.0 - beta2))?)?;
                let [first, second] = [beta1, beta2].map(|beta| 1.0 - beta.powi(steps));
                (mean / square.sqrt()?.affine(first / second.sqrt(), first * epsilon)?)?
            }
            Method::RmsProp { decay, epsilon, momentum, centred } => {
                let mut square = blend("second_moment", decay, (gradient.sqr()? * (1.0 - decay))?)?;
                if centred {
                    square = (square
                        - blend("mean_gradient", decay, (&gradient * (1.0 - decay))?)?.sqr()?)?;
                }
                let scaled = (gradient / (square.sqrt()? + epsilon)?)?;
                if momentum == 0.0 { scaled } else { blend("first_moment", momentum, scaled)? }
            }
        })
    }
}
