//! One entry point of a specimen, put to a worker through the protocol.

use std::fs;
use std::path::PathBuf;

use fathomer_backends::protocol::{
    self, Call, Draw, Inspect, Job, ModelJob, Setup, Signature, Steps, Time, Update,
};
use fathomer_backends::{Fault, Worker};
use fathomer_model::{Entry, Layer, Model, RandomKind, RandomLayer};
use fathomer_rosetta::{Framework, export};
use fathomer_tensor::{Tensor, Tensors};
use fathomer_zoo::specimens::Specimen;
use tempfile::TempDir;

const STEPS: usize = 3;

pub struct Trial {
    folder: TempDir,
    job: ModelJob,
    draws: Vec<PathBuf>,
    gradients: Vec<PathBuf>,
    /// The named layers that PyTorch has modules for, as `inspect` reports them.
    modules: Vec<String>,
}

pub fn threads() -> usize {
    std::thread::available_parallelism().unwrap().get().min(2)
}

impl Trial {
    pub fn new(specimen: &Specimen, entry: &str) -> Self {
        let (model, folder) = (&specimen.model, TempDir::new().unwrap());
        let entry = model.entry(entry).unwrap();
        let write = |name: &str, bytes: &[u8]| {
            fs::write(folder.path().join(name), bytes).unwrap();
            folder.path().join(name)
        };
        let save = |name: String, tensors: Tensors| {
            let path = folder.path().join(name + ".safetensors");
            fathomer_tensor::save(&path, &tensors).unwrap();
            path
        };
        let each_step = |name: &str, make: &dyn Fn(usize) -> Tensors| {
            (0..STEPS).map(|step| save(format!("{name}-{step}"), make(step))).collect::<Vec<_>>()
        };

        let layers = model.random_layers(entry);
        let draws = each_step("draws", &|step| {
            let drawn = layers.iter().enumerate().map(|(index, layer)| {
                let shape = layer.draw.bind(&specimen.dims).unwrap();
                (layer.path.clone(), made_up_draw(layer, shape, step + index))
            });
            drawn.collect()
        });
        let gradients = each_step("gradients", &|step| {
            let trained = model.trained(entry).into_iter().map(|id| &model.state[id.0]);
            let wave = |state: &fathomer_model::State| wave(state.shape.clone(), step);
            trained.map(|state| (state.name.clone(), wave(state))).collect()
        });
        let source = export(model, Framework::Torch).unwrap().sources.remove(0);
        // Not the recipe's rates, which the source has as its defaults.
        let groups = model.optimiser.iter().flat_map(|optimiser| &optimiser.groups);
        let rates = groups.map(|group| (group.name.clone(), group.learning_rate / 2.0));
        let callable = model.entries.iter().filter(|other| !other.trains() || *other == entry);
        let Signature { trains, inputs, outputs } = signature(model, entry);
        let job = ModelJob {
            model: write("model.json", &serde_json::to_vec(model).unwrap()),
            source: Some(write(&source.name, source.text.as_bytes())),
            entry: entry.name.clone(),
            model_format: fathomer_model::FORMAT,
            outputs,
            channels_last: Vec::new(),
            entries: callable.map(|entry| (entry.name.clone(), signature(model, entry))).collect(),

            weights: save("weights".to_owned(), model.initial_weights(1)),

            learning_rates: rates.collect(),
            setup: Setup {
                trains,
                inputs,
                cache: folder.path().to_owned(),
                dims: specimen.dims.clone(),
                batches: each_step("batch", &|step| specimen.batch(step as u64).unwrap()),
                threads: threads(),
                device: "cpu".to_owned(),
                precision: "f32".to_owned(),
                ..Setup::default()
            },
            random_layers: layers.iter().map(described).collect(),
        };
        let modules = model.named_layers(entry).into_iter().filter(|(_, value)| {
            !matches!(
                model.node(value.node).layer,
                Layer::Attention { .. } | Layer::NormalLike | Layer::StochasticDepth { .. }
            )
        });
        let modules = modules.map(|(path, _)| format!("layer/{path}")).collect();
        Self { folder, job, draws, gradients, modules }
    }

    pub fn load(&self, worker: &mut Worker, options: &[(&str, &str)]) {
        let options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        sure(worker.load(Job::Model(ModelJob {
            setup: Setup { options, ..self.job.setup.clone() },
            ..self.job.clone()
        })));
    }

    /// All that the worker computes, each tensor named after its request.
    pub fn results(&self, worker: &mut Worker, options: &[(&str, &str)]) -> Tensors {
        self.load(worker, options);
        let mut results = Tensors::new();
        let mut keep = |request: &str, tensors: Tensors| {
            results.extend(tensors.into_iter().map(|(name, t)| (format!("{request} {name}"), t)));
        };
        let losses = |losses: Vec<f64>| {
            let named = losses.into_iter().enumerate();
            named
                .map(|(step, loss)| (format!("loss {step}"), Tensor::scalar(loss as f32)))
                .collect()
        };
        for (batch, draws) in self.draws.iter().cloned().enumerate() {
            let request = Inspect { weights: None, batch, draws, layers: false, out: self.out() };
            sure(worker.inspect(request));
            keep(&format!("inspect {batch}"), self.written());
        }
        let draws = self.draws[0].clone();
        sure(worker.inspect(Inspect {
            weights: None,
            batch: 0,
            draws,
            layers: true,
            out: self.out(),
        }));
        let mut layers = self.written();
        layers.retain(|name, _| self.modules.contains(name));
        assert_eq!(
            layers.len(),
            self.modules.len(),
            "{:?} are not {:?}",
            layers.keys(),
            self.modules
        );
        keep("inspect", layers);
        if self.job.setup.trains {
            let gradients = self.gradients.clone();
            sure(worker.update(Update { weights: None, gradients, out: self.out() }));
            keep("update", self.written());
        }
        let request = Steps { weights: None, draws: self.draws.clone(), out: self.out() };
        keep("steps", losses(sure(worker.steps(request))));
        keep("steps", self.written());
        results
    }

    /// The losses after two turns of two steps, unless they depend on the worker's own draws.
    pub fn timed_losses(&self, worker: &mut Worker) -> Tensors {
        let turn = |turn| {
            let timed = sure(worker.time(Time { min_seconds: 0.0, min_steps: 2, max_steps: 2 }));
            Some((format!("time {turn}"), Tensor::scalar(timed.loss?.0 as f32)))
        };
        let losses = (0..2).filter_map(turn).collect();
        if self.job.random_layers.is_empty() { losses } else { Tensors::new() }
    }

    /// Calls each entry point that does not train, and gives its outputs and the weights after it.
    pub fn calls(&self, worker: &mut Worker) -> Tensors {
        self.load(worker, &[]);
        let mut results = Tensors::new();
        for (entry, _) in self.job.entries.iter().filter(|(_, signature)| !signature.trains) {
            sure(worker.call(Call {
                entry: entry.clone(),
                inputs: self.job.setup.batches[0].clone(),
                step: 0,
                learning_rates: Default::default(),
                out: Some(self.out()),
            }));
            let outputs = self.written();
            sure(worker.save(self.out()));
            let weights =
                self.written().into_iter().filter(|(name, _)| !name.starts_with("optimiser."));
            let found = outputs.into_iter().chain(weights);
            results.extend(found.map(|(name, tensor)| (format!("{entry} {name}"), tensor)));
        }
        results
    }

    pub fn draw(&self, worker: &mut Worker) -> Tensors {
        sure(worker.draw(Draw { weights: None, batch: 0, out: self.out() }));
        self.written()
    }

    fn out(&self) -> PathBuf {
        self.folder.path().join("out.safetensors")
    }

    fn written(&self) -> Tensors {
        let tensors = fathomer_tensor::load(&self.out()).unwrap();
        fs::remove_file(self.out()).unwrap();
        tensors
    }
}

fn sure<T>(result: Result<T, Fault>) -> T {
    result.unwrap_or_else(|fault| panic!("{fault}\n{}", fault.log_tail))
}

fn signature(model: &Model, entry: &Entry) -> Signature {
    Signature {
        trains: entry.trains(),
        inputs: model.inputs(entry).into_iter().map(|(name, _)| name.to_owned()).collect(),
        outputs: entry.outputs.iter().map(|(name, _)| name.clone()).collect(),
    }
}

fn described(layer: &RandomLayer) -> protocol::RandomLayer {
    let kind = match layer.kind {
        RandomKind::Dropout { .. } => protocol::RandomKind::Dropout,
        RandomKind::Normal => protocol::RandomKind::Normal,
        RandomKind::Survival { .. } => protocol::RandomKind::Survival,
    };
    protocol::RandomLayer { name: layer.path.clone(), kind }
}

/// Numbers from -1 to 1 with no short period.
fn wave(shape: Vec<usize>, phase: usize) -> Tensor {
    let elements =
        (0..shape.iter().product()).map(|i: usize| ((i * i + 7 * phase + 1) as f32).sin());
    Tensor::f32(shape, elements.collect())
}

/// A branch runs on every other step, so that each is both taken and skipped.
fn made_up_draw(layer: &RandomLayer, shape: Vec<usize>, phase: usize) -> Tensor {
    let numbers = wave(shape.clone(), phase);
    match layer.kind {
        RandomKind::Normal => numbers,
        RandomKind::Dropout { .. } => {
            Tensor::bool(shape, numbers.to_f64().iter().map(|&number| number > -0.3).collect())
        }
        RandomKind::Survival { .. } => Tensor::bool(shape, vec![phase.is_multiple_of(2)]),
    }
}
