//! A model job on the built-in engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fathomer_engine::{Compiled, Engine, Purpose, Request};
use fathomer_model::State;
use fathomer_tensor::{FloatFile, Tensor, Tensors, load, save};

use super::Outcome;
use super::peers::{self, Peers};
use super::plans::digest;
use super::settings::Settings;
use super::timeline::Timeline;
use crate::channel::{cpu_seconds, peak_memory_bytes};
use crate::protocol::{
    self, Call, Called, Draw, Inspect, ModelJob, Number, Profile, Reply, Setup, Steps, Time, Timed,
    Update,
};

pub struct Loaded {
    job: ModelJob,
    settings: Settings,
    engine: Engine,
    step: Compiled,
    batches: Vec<Tensors>,
    steps_timed: usize,
    setup_seconds: f64,
    peers: Option<Arc<dyn Peers>>,
}

fn request(job: &ModelJob, purpose: Purpose, supplied_draws: bool) -> Request {
    // With nothing to supply, the plan that is checked is the very one that is timed.
    let supplied_draws = supplied_draws && !job.random_layers.is_empty();
    Request { entry: job.entry.clone(), dims: job.setup.dims.clone(), purpose, supplied_draws }
}

fn loss(outputs: &Tensors) -> Option<Number> {
    outputs.get("loss").map(|loss| Number(loss.to_f64()[0]))
}

fn compile(engine: &mut Engine, settings: &Settings, request: &Request) -> Outcome<Compiled> {
    match settings.plans.as_ref().filter(|_| engine.compiled(request).is_none()) {
        Some(plans) => plans.compile(engine, request),
        None => Ok(engine.compile(request)?),
    }
}

/// A piece at a time if it can, so that the peak of memory is the engine's own.
fn load_weights(engine: &mut Engine, path: &Path) -> Outcome<()> {
    let mut file = FloatFile::open(path)?;
    let mut weights = engine.model().state.iter().filter(|state| state.is_weight());
    if weights.all(|state| file.holds(&state.name, &state.shape)) {
        engine.load_pieces(|state, first, to| Ok(file.read(&state.name, first, to)?))
    } else {
        Ok(engine.load(&load(path)?)?)
    }
}

/// Named so that the tasks and contenders of a sweep can share a folder.
fn dump(engine: &Engine, request: &Request, setup: &Setup, folder: &Path) -> Outcome<()> {
    let sizes = String::from_iter(request.dims.iter().map(|(name, size)| format!("-{name}{size}")));
    let contender = digest(&format!("{:?}", (&setup.options, setup.threads)));
    let task = format!("{}-{}{sizes}-{contender}", engine.model().name, request.entry);
    let task = task.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    for (number, (pass, text)) in engine.dump(request)?.into_iter().enumerate() {
        let path = folder.join(format!("{task}-{number}-{pass}.txt"));
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text));
        written.map_err(|cause| {
            format!("cannot write {}: {cause}; name another folder with `dump`", path.display())
        })?;
    }
    Ok(())
}

impl Loaded {
    pub fn new(job: ModelJob, mut settings: Settings) -> Outcome<Self> {
        let started = Instant::now();
        let model = serde_json::from_slice(&std::fs::read(&job.model)?)?;
        settings.engine.team.cuts = settings.layout.first_nodes(&model)?;
        let mut engine = Engine::new(model, settings.engine.clone())?;
        let peers = job.setup.rank.as_ref().map(|rank| peers::join(rank, settings.layout.replicas));
        let peers = peers.transpose()?.inspect(|peers| engine.join(peers.clone()));
        // Before the weights come, so that tuning does not raise the peak of memory.
        let step = compile(&mut engine, &settings, &request(&job, Purpose::Step, false))?;
        load_weights(&mut engine, &job.weights)?;
        for (group, &rate) in job.learning_rates.iter().filter(|_| job.setup.trains) {
            engine.set_learning_rate(group, rate)?;
        }
        let setup_seconds = started.elapsed().as_secs_f64();
        if let Some(folder) = &settings.dump {
            dump(&engine, &request(&job, Purpose::Step, false), &job.setup, folder)?;
        }
        let batches =
            job.setup.batches.iter().map(|path| load(path)).collect::<Result<Vec<_>, _>>()?;
        if batches.is_empty() {
            return Err("the job has no batch".into());
        }
        Ok(Self { job, settings, engine, step, batches, steps_timed: 0, setup_seconds, peers })
    }

    pub fn describe(&self) -> Reply {
        let mut settings = self.settings.in_force(self.engine.passes_of(self.step));
        settings.extend(self.peers.iter().flat_map(|peers| peers.settings()));
        // The harness holds every worker to the settings that were checked.
        let tactics = self.engine.tactics_of(self.step);
        if !tactics.is_empty() {
            settings.insert("tactics".to_owned(), digest(&serde_json::json!(tactics).to_string()));
        }
        let figures = [
            ("tuning_s".to_owned(), self.engine.tuning_time().as_secs_f64()),
            ("planned_bytes".to_owned(), self.engine.bytes(self.step) as f64),
        ];
        Reply::Loaded(protocol::Loaded {
            settings,
            setup_seconds: self.setup_seconds,
            figures: figures.into(),
        })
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
        let waited_before = self.meet();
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
        let (waited, total) = (self.peers.as_ref().map(|peers| peers.waited()), started.elapsed());
        let mut timed = self.timed(step_seconds, cpu_seconds() - cpu_before);
        timed.figures.extend(waited.map(|all| {
            ("rank_waiting_share".to_owned(), (all - waited_before).div_duration_f64(total))
        }));
        Ok(Reply::Timed(timed))
    }

    /// Lets all ranks begin together. Gives how long this one has waited in steps so far.
    fn meet(&self) -> Duration {
        self.peers
            .as_ref()
            .inspect(|peers| peers.meet())
            .map(|peers| peers.waited())
            .unwrap_or_default()
    }

    /// Writes nothing until the last step is over.
    pub fn profile(&mut self, profile: &Profile) -> Outcome<Reply> {
        let mut timeline = Timeline::new(
            self.engine.operations(self.step),
            &self.settings.engine.team,
            &self.job.setup,
        );
        let cpu_before = cpu_seconds();
        for _ in 0..profile.steps {
            let batch = &self.batches[self.steps_timed % self.batches.len()];
            self.meet();
            timeline.steps.push(self.engine.watch(self.step, &[batch])?);
            self.steps_timed += 1;
        }
        let reply = self.timed(timeline.step_seconds(), cpu_seconds() - cpu_before);
        timeline.write(&profile.out)?;
        Ok(Reply::Timed(reply))
    }

    fn timed(&self, step_seconds: Vec<f64>, cpu_seconds: f64) -> Timed {
        let outputs = self.engine.outputs(self.step);
        let is_finite =
            |tensor: &Tensor| tensor.as_f32().into_iter().flatten().all(|x| x.is_finite());
        let copying = self.engine.copying();
        let figures = [
            ("copied_bytes_per_step", copying.bytes as f64 / self.steps_timed.max(1) as f64),
            ("hidden_copy_share", (1.0 - copying.waited.div_duration_f64(copying.busy)).max(0.0)),
        ];
        let figures = figures.into_iter().filter(|_| copying.bytes > 0);
        Timed {
            figures: figures.map(|(name, figure)| (name.to_owned(), figure)).collect(),
            step_seconds,
            loss: loss(&outputs),
            finite: outputs.values().all(is_finite),
            cpu_seconds,
            peak_memory_bytes: peak_memory_bytes(),
            device_memory_bytes: None,
        }
    }

    /// Compiles for each new shape, outside the time that it reports.
    pub fn call(&mut self, call: &Call) -> Outcome<Reply> {
        let (inputs, model) = (load(&call.inputs)?, self.engine.model());
        let dims = model.dims_of(model.entry(&call.entry)?, &inputs)?;
        let (entry, purpose) = (call.entry.clone(), Purpose::Step);
        let request = Request { entry, dims, purpose, supplied_draws: false };
        let tuned_before = self.engine.tuning_time();
        let plan = compile(&mut self.engine, &self.settings, &request)?;
        let tuning_seconds = (self.engine.tuning_time() - tuned_before).as_secs_f64();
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
        Ok(Reply::Called(Called { seconds, loss: loss(&outputs), tuning_seconds }))
    }

    pub fn save(&self, out: &Path) -> Outcome<Reply> {
        save(out, &self.engine.state()?)?;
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
        load_weights(&mut self.engine, weights.as_ref().unwrap_or(&self.job.weights))?;
        compile(&mut self.engine, &self.settings, &request(&self.job, purpose, supplied_draws))
    }

    fn run(&mut self, plan: Compiled, batch: usize, draws: &Tensors) -> Outcome<()> {
        Ok(self.engine.run(plan, &[&self.batches[batch % self.batches.len()], draws])?)
    }

    /// Saves some tensors, with the state of the given kinds as `KIND/NAME`.
    fn write(&self, out: &Path, mut tensors: Tensors, kinds: &[&str]) -> Outcome<Reply> {
        for &kind in kinds {
            let is_wanted =
                |state: &State| state.is_weight() && state.role.is_buffer() == (kind == "buffer");
            let found = self.engine.state_where(is_wanted)?.into_iter();
            tensors.extend(found.map(|(name, tensor)| (format!("{kind}/{name}"), tensor)));
        }
        save(out, &tensors)?;
        Ok(Reply::Done)
    }
}
