//! A model in Burn, as a session runs it.

use std::collections::BTreeMap;

use burn::module::{Module, ModuleVisitor, Param};
use burn::optim::{GradientsParams, StateSink, StateSource};
pub use burn::tensor::Device;
use burn::tensor::{Tensor, TensorData};

use crate::arrays::{Array, Arrays, Result};
use crate::recipe::Method;
use crate::session::{Exported, Program, Runner, SLOT_PREFIX, STEPS, TRAIN};
use crate::training::{Optimizer, Origin, Tensors, Weights};

pub fn program<M: Exported + Module>() -> Program {
    Program { start: Loaded::<M>::start, copies: M::COPIES }
}

pub fn seed(device: &Device, seed: u64) {
    device.seed(seed);
    Device::flex().seed(seed);
}

/// Where Burn's state of one weight keeps each of a checkpoint's slots. RMSprop's `avg` is worked out anew at each step.
fn slots(method: Method) -> Vec<(&'static str, &'static str)> {
    match method {
        Method::Sgd { .. } => vec![("first_moment", "momentum.velocity")],
        Method::Adam { .. } => {
            vec![("first_moment", "momentum.moment_1"), ("second_moment", "momentum.moment_2")]
        }
        Method::RmsProp { .. } => {
            vec![
                ("second_moment", "centered.avg"),
                ("second_moment", "square_avg.square_avg"),
                ("mean_gradient", "centered.grad_avg"),
                ("first_moment", "momentum.buf"),
            ]
        }
    }
}

struct Loaded<M> {
    /// Burn's optimiser takes the model and gives another.
    model: Option<M>,
    /// The same without autodiff, until the next update.
    frozen: Option<M>,
    weights: Weights,
    optimizer: Option<Optimizer>,
    device: Device,
}

impl<M: Exported + Module> Loaded<M> {
    fn start(state: Arrays, device: &Device, trains: bool) -> Result<Box<dyn Runner>> {
        let (kept, weights): (Arrays, _) =
            state.into_iter().partition(|(name, _)| name.starts_with(SLOT_PREFIX));
        let weights = Weights::of(weights, device, trains, M::FROZEN)?;
        let model = M::load(&weights)?;
        let optimizer = M::RECIPE.filter(|_| trains).map(|recipe| {
            let mut optimizer = Optimizer::new(recipe, &weights);
            restore(&mut optimizer, recipe.method, &kept, &device.clone().inner());
            optimizer
        });
        Ok(Box::new(Self {
            model: Some(model),
            frozen: None,
            weights,
            optimizer,
            device: device.clone(),
        }))
    }

    fn model(&self) -> &M {
        self.model.as_ref().expect("an update gives it back")
    }

    fn update(&mut self, gradients: GradientsParams) -> Result<()> {
        let optimizer = self.optimizer.as_mut().ok_or("it does not train")?;
        (self.frozen, self.model) =
            (None, self.model.take().map(|model| optimizer.apply(model, gradients)));
        Ok(self.device.sync()?)
    }

    fn backward(&self, batch: &Tensors) -> Result<(Tensors, GradientsParams)> {
        let results = M::run_entry(self.model(), TRAIN, batch)?;
        let gradients =
            GradientsParams::from_grads(results.float::<1>("loss")?.backward(), self.model());
        Ok((results, gradients))
    }
}

impl<M: Exported + Module> Runner for Loaded<M> {
    fn infer(&mut self, entry: &str, batch: &Tensors) -> Result<Tensors> {
        if self.optimizer.is_some() && self.frozen.is_none() {
            self.frozen = Some(self.model().valid());
        }
        let results = M::run_entry(self.frozen.as_ref().unwrap_or(self.model()), entry, batch)?;
        Ok(self.device.sync().map(|()| results)?)
    }

    fn train(&mut self, batch: &Tensors) -> Result<Tensors> {
        let (results, gradients) = self.backward(batch)?;
        self.update(gradients).map(|()| results)
    }

    fn gradients(&mut self, batch: &Tensors) -> Result<(Tensors, Arrays)> {
        let (results, gradients) = self.backward(batch)?;
        Ok((results, self.weights.gradients(self.model(), &gradients)))
    }

    fn apply(&mut self, gradients: Arrays) -> Result<()> {
        let mut given =
            Given { arrays: gradients, weights: &self.weights, found: GradientsParams::new() };
        self.model().visit(&mut given);
        self.update(given.found)
    }

    fn state(&self) -> Result<Arrays> {
        let mut state = self.weights.values(self.model());
        state.extend(
            self.optimizer
                .iter()
                .zip(M::RECIPE)
                .flat_map(|(optimizer, recipe)| saved(optimizer, recipe.method)),
        );
        Ok(state)
    }

    fn set_factors(&mut self, factors: BTreeMap<String, f64>) {
        self.optimizer.iter_mut().for_each(|optimizer| optimizer.factors = factors.clone());
    }
}

struct Given<'a> {
    arrays: Arrays,
    weights: &'a Weights,
    found: GradientsParams,
}

impl ModuleVisitor for Given<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let origin = &self.weights.origins.borrow()[&param.id];
        if let Some(array) = self.arrays.get(&origin.name) {
            self.found.register::<D>(
                param.id,
                Tensor::from_data(origin.data(array), &param.val().device().inner()),
            );
        }
    }
}

fn slot_name(slot: &str, origin: &Origin) -> String {
    format!("{SLOT_PREFIX}{slot}.{}", origin.name)
}

fn saved(optimizer: &Optimizer, method: Method) -> Arrays {
    let mut found = Arrays::new();
    for (id, state) in &optimizer.states {
        let (mut sink, origin) = (StateSink::default(), &optimizer.origins[id]);
        optimizer.rule.erased().state_flatten("", state, &mut sink);
        let mut tensors = BTreeMap::<String, TensorData>::from_iter(sink.tensors);
        found.extend(slots(method).into_iter().filter_map(|(slot, path)| {
            Some((slot_name(slot, origin), origin.array(tensors.remove(path)?)))
        }));
        if let Some(steps) = sink.scalars.first().and_then(|&(_, steps)| u64::try_from(steps).ok())
        {
            found.insert(STEPS.to_owned(), Array::of_floats(&[], vec![steps as f32]));
        }
    }
    found
}

fn restore(optimizer: &mut Optimizer, method: Method, kept: &Arrays, device: &Device) {
    let steps = kept.get(STEPS).map_or(0, |steps| steps.floats()[0] as usize);
    for (id, origin) in &optimizer.origins {
        let (mut source, mut rank) =
            (StateSource::new([("momentum.time".to_owned(), steps.into())].into()), None);
        for (path, array) in slots(method)
            .into_iter()
            .filter_map(|(slot, path)| Some((path, kept.get(&slot_name(slot, origin))?)))
        {
            rank = Some(origin.axes.max(1));
            source.insert_tensor(path.to_owned(), origin.data(array));
        }
        optimizer.states.extend(
            rank.and_then(|rank| {
                optimizer.rule.erased().state_unflatten(rank, "", &mut source, device)
            })
            .map(|state| (*id, state)),
        );
    }
}
