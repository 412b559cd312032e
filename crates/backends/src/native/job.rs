//! A model job on the built-in engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use fathomer_engine::{Compiled, Engine, Isa, Options, Passes, Purpose, Request};

use fathomer_tensor::{Tensor, Tensors, load, save};

use super::Outcome;
use super::timeline::Timeline;
use crate::channel::{cpu_seconds, peak_memory_bytes};
use crate::protocol::{
    self, Call, Called, Draw, Inspect, ModelJob, Number, Profile, Reply, Steps, Time, Timed, Update,
};

/// The contender's options, whose names and values Fathomer has already checked.
pub struct Settings {
    isa: Isa,
    passes: Passes,
    /// Percent added to each step's time, to test the method of measuring.
    handicap: f64,
}

impl Settings {
    /// Fails with the reason why this machine cannot do as asked.
    pub fn read(options: &BTreeMap<String, String>) -> Result<Self, String> {
        let switch =
            |name: &str, default: bool| options.get(name).map_or(default, |value| value == "on");
        let usual = if switch("passes", true) { Passes::ALL } else { Passes::NONE };
        let isa = options.get("isa").map_or(Ok(Isa::best()), |name| {
            let found = Isa::available().into_iter().find(|isa| isa.name() == name);
            found.ok_or_else(|| format!("this processor has no {name}"))
        })?;
        let handicap = options.get("handicap").map_or(Ok(0.0), |percent| percent.parse());
        let handicap = handicap.map_err(|error| format!("handicap: {error}"))?;
        Ok(Self { isa, passes: Passes { fuse: switch("fuse", usual.fuse) }, handicap })
    }
}

pub struct Loaded {
    job: ModelJob,
    settings: Settings,
    engine: Engine,
    step: Compiled,
    batches: Vec<Tensors>,
    steps_timed: usize,
    setup_seconds: f64,
}

fn request(job: &ModelJob, purpose: Purpose, supplied_draws: bool) -> Request {
    // With nothing to supply, the plan that is checked is the very one that is timed.
    let supplied_draws = supplied_draws && !job.random_layers.is_empty();
    Request { entry: job.entry.clone(), dims: job.setup.dims.clone(), purpose, supplied_draws }
}

fn loss(outputs: &Tensors) -> Option<Number> {
    outputs.get("loss").map(|loss| Number(loss.to_f64()[0]))
}

impl Loaded {
    pub fn new(job: ModelJob, settings: Settings) -> Outcome<Self> {
        let started = Instant::now();
        let model = serde_json::from_slice(&std::fs::read(&job.model)?)?;
        let options = Options {
            threads: job.setup.threads,
            isa: settings.isa,
            passes: settings.passes,
            seed: job.setup.seed,
        };
        let mut engine = Engine::new(model, options)?;
        engine.load(&load(&job.weights)?)?;
        for (group, &rate) in job.learning_rates.iter().filter(|_| job.setup.trains) {
            engine.set_learning_rate(group, rate)?;
        }
        let step = engine.compile(&request(&job, Purpose::Step, false))?;
        let setup_seconds = started.elapsed().as_secs_f64();
        let batches =
            job.setup.batches.iter().map(|path| load(path)).collect::<Result<Vec<_>, _>>()?;
        if batches.is_empty() {
            return Err("the job has no batch".into());
        }
        Ok(Self { job, settings, engine, step, batches, steps_timed: 0, setup_seconds })
    }

    pub fn describe(&self) -> Reply {
        let Settings { isa, passes, handicap } = self.settings;
        let settings = [
            ("isa", isa.name().to_owned()),
            ("fuse", if passes.fuse { "on" } else { "off" }.to_owned()),
            ("handicap", handicap.to_string()),
            ("threads", self.job.setup.threads.to_string()),
            ("denormals", "flush".to_owned()),
            ("build", if cfg!(debug_assertions) { "debug" } else { "release" }.to_owned()),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value)).into();
        Reply::Loaded(protocol::Loaded { settings, setup_seconds: self.setup_seconds })
    }

    pub fn inspect(&mut self, inspect: &Inspect) -> Outcome<Reply> {
        let plan =
            self.restart(&inspect.weights, Purpose::Inspect { layers: inspect.layers }, true)?;
        self.run(plan, inspect.batch, &load(&inspect.draws)?)?;
        self.write(&inspect.out, self.engine.outputs(plan), &["buffer"])
    }

    pub fn update(&mut self, update: &Update) -> Outcome<Reply> {
        let plan = self.restart(&update.weights, Purpose::Update, false)?;
        for gradients in &update.gradients {
            self.engine.run(plan, &[&load(gradients)?])?;
        }
        self.write(&update.out, Tensors::new(), &["weight"])
    }

    pub fn steps(&mut self, steps: &Steps) -> Outcome<Reply> {
        let plan = self.restart(&steps.weights, Purpose::Step, true)?;
        let (mut losses, mut outputs) = (Vec::new(), Tensors::new());
        for (step, draws) in steps.draws.iter().enumerate() {
            self.run(plan, step, &load(draws)?)?;
            outputs = self.engine.outputs(plan);
            losses.extend(loss(&outputs));
        }
        outputs.remove("loss");
        self.write(&steps.out, outputs, &["weight", "buffer"])?;
        Ok(Reply::Stepped { losses })
    }

    pub fn draw(&mut self, draw: &Draw) -> Outcome<Reply> {
        let plan = self.restart(&draw.weights, Purpose::Draw, false)?;
        self.run(plan, draw.batch, &Tensors::new())?;
        self.write(&draw.out, self.engine.outputs(plan), &[])
    }

    /// A step's time includes copying its batch into the engine's memory.
    pub fn time(&mut self, time: Time) -> Outcome<Reply> {
        let (mut step_seconds, no_draws) = (Vec::new(), Tensors::new());
        let (started, cpu_before) = (Instant::now(), cpu_seconds());
        while !time.is_met(step_seconds.len(), started.elapsed().as_secs_f64()) {
            let clock = Instant::now();
            self.run(self.step, self.steps_timed, &no_draws)?;
            let mut elapsed = clock.elapsed();
            let due = elapsed.mul_f64(1.0 + self.settings.handicap / 100.0);
            while self.settings.handicap > 0.0 && elapsed < due {
                elapsed = clock.elapsed();
            }
            step_seconds.push(elapsed.as_secs_f64());
            self.steps_timed += 1;
        }
        Ok(self.timed(step_seconds, cpu_seconds() - cpu_before))
    }

    /// Reads the clock once after each operation, and writes nothing until the last step is over.
    pub fn profile(&mut self, profile: &Profile) -> Outcome<Reply> {
        let mut timeline = Timeline::new(self.engine.operations(self.step), profile.steps);
        let cpu_before = cpu_seconds();
        for _ in 0..profile.steps {
            let batch = &self.batches[self.steps_timed % self.batches.len()];
            timeline.step(|ended| self.engine.watch(self.step, &[batch], ended))?;
            self.steps_timed += 1;
        }
        let reply = self.timed(timeline.step_seconds(), cpu_seconds() - cpu_before);
        timeline.write(&profile.out)?;
        Ok(reply)
    }

    fn timed(&self, step_seconds: Vec<f64>, cpu_seconds: f64) -> Reply {
        let outputs = self.engine.outputs(self.step);
        let is_finite =
            |tensor: &Tensor| tensor.as_f32().into_iter().flatten().all(|x| x.is_finite());
        Reply::Timed(Timed {
            step_seconds,
            loss: loss(&outputs),
            finite: outputs.values().all(is_finite),
            cpu_seconds,
            peak_memory_bytes: peak_memory_bytes(),
            device_memory_bytes: None,
        })
    }

    /// Compiles for each new shape, outside the time that it reports.
    pub fn call(&mut self, call: &Call) -> Outcome<Reply> {
        let (inputs, model) = (load(&call.inputs)?, self.engine.model());
        let dims = model.dims_of(model.entry(&call.entry)?, &inputs)?;
        let (entry, purpose) = (call.entry.clone(), Purpose::Step);
        let plan = self.engine.compile(&Request { entry, dims, purpose, supplied_draws: false })?;
        for (group, &rate) in &call.learning_rates {
            self.engine.set_learning_rate(group, rate)?;
        }
        self.engine.set_step(call.step);
        let clock = Instant::now();
        self.engine.run(plan, &[&inputs])?;
        let seconds = clock.elapsed().as_secs_f64();
        let outputs = self.engine.outputs(plan);
        if let Some(out) = &call.out {
            save(out, &outputs)?;
        }
        Ok(Reply::Called(Called { seconds, loss: loss(&outputs) }))
    }

    pub fn save(&self, out: &Path) -> Outcome<Reply> {
        save(out, &self.engine.state())?;
        Ok(Reply::Done)
    }

    pub fn restore(&mut self, state: &Path) -> Outcome<Reply> {
        self.engine.restore(&load(state)?)?;
        Ok(Reply::Done)
    }

    /// Goes back to the job's weights, or to others, and gives the plan for a check.
    fn restart(
        &mut self,
        weights: &Option<PathBuf>,
        purpose: Purpose,
        supplied_draws: bool,
    ) -> Outcome<Compiled> {
        self.engine.load(&load(weights.as_ref().unwrap_or(&self.job.weights))?)?;
        Ok(self.engine.compile(&request(&self.job, purpose, supplied_draws))?)
    }

    fn run(&mut self, plan: Compiled, batch: usize, draws: &Tensors) -> Outcome<()> {
        Ok(self.engine.run(plan, &[&self.batches[batch % self.batches.len()], draws])?)
    }

    /// Saves some tensors, with the state of the given kinds as `KIND/NAME`.
    fn write(&self, out: &Path, mut tensors: Tensors, kinds: &[&str]) -> Outcome<Reply> {
        let mut weights = self.engine.weights();
        for state in &self.engine.model().state {
            let kind = if state.role.is_buffer() { "buffer" } else { "weight" };
            let tensor = weights.remove(&state.name).filter(|_| kinds.contains(&kind));
            tensors.extend(tensor.map(|tensor| (format!("{kind}/{}", state.name), tensor)));
        }
        save(out, &tensors)?;
        Ok(Reply::Done)
    }
}
