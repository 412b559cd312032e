//! What the workers of Burn and Candle share: every request, given a [`Runner`].

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::arrays::{self, Array, Arrays, Elements, Result};
use crate::channel::{self, Unsupported, count, done, items, number, text};
use crate::recipe::{Recipe, is_statistic};
use crate::runner::{self, Device};
use crate::training::{self, Tensors, Weights};
use crate::{draws, hello};

pub const SLOT_PREFIX: &str = "optimiser.";
pub const STEPS: &str = "optimiser.steps";
pub const TRAIN: &str = "train";
/// Odd and large, so that the steps of two seeds do not meet.
const SEED_STRIDE: u64 = 0x9E37_79B9_7F4A_7C15;

/// What is generated beside each model.
pub trait Exported: Sized + 'static {
    const FROZEN: &[&str];
    const COPIES: &[[&str; 3]];
    const RECIPE: Option<Recipe>;

    fn load(weights: &Weights) -> Result<Self>;

    /// Gives `loss` and `output/NAME`.
    fn run_entry(model: &Self, entry: &str, batch: &Tensors) -> Result<Tensors>;
}

/// A model with its optimiser, if it trains. What it gives is finished.
pub trait Runner {
    fn infer(&mut self, entry: &str, batch: &Tensors) -> Result<Tensors>;

    /// The code that is timed.
    fn train(&mut self, batch: &Tensors) -> Result<Tensors>;

    /// One pass, which moves the running statistics and no weight.
    fn gradients(&mut self, batch: &Tensors) -> Result<(Tensors, Arrays)>;

    fn apply(&mut self, gradients: Arrays) -> Result<()>;

    /// Under a checkpoint's names.
    fn state(&self) -> Result<Arrays>;

    /// By weight, what a schedule multiplies its rate by.
    fn set_factors(&mut self, factors: BTreeMap<String, f64>);
}

/// Takes a checkpoint's state, and whether to train.
type Start = fn(Arrays, &Device, bool) -> Result<Box<dyn Runner>>;

#[derive(Clone, Copy)]
pub struct Program {
    pub start: Start,
    pub copies: &'static [[&'static str; 3]],
}

/// One binary may hold many models, and is linked under the key of each.
pub fn main(programs: &[(&str, Program)]) -> Result<()> {
    channel::flush_denormals();
    let name = std::env::args_os().next().unwrap_or_default();
    let (_, program) = programs
        .iter()
        .find(|(key, _)| Path::new(&name).ends_with(key))
        .ok_or("it holds no model of this name")?;
    let mut session = None;
    channel::serve(hello::hello()?, |kind, request| match (kind, &mut session) {
        ("load", session) => {
            let start = Instant::now();
            let settings = session.insert(Session::new(*program, &request["job"])?).settings();
            Ok(
                json!({ "type": "loaded", "settings": settings, "setup_seconds": start.elapsed().as_secs_f64() }),
            )
        }
        ("inspect", Some(session)) => session.inspect(request),
        ("update", Some(session)) => session.update(request),
        ("steps", Some(session)) => session.steps(request),
        ("draw", Some(session)) => session.draw(request),
        ("time", Some(session)) => session.time(request),
        ("call", Some(session)) => session.call(request),
        ("save", Some(session)) => write(&request["out"], &session.runner.state()?),
        ("restore", Some(session)) => session.restore(read(&request["state"])?).map(|()| done()),
        _ => channel::unknown(kind),
    })
}

struct Session {
    program: Program,
    job: Value,
    trains: bool,
    device: Device,
    batches: Vec<Tensors>,
    next: usize,
    runner: Box<dyn Runner>,
    /// Each trained weight's group, and that group's rate in the recipe.
    groups: BTreeMap<String, (String, f64)>,
    factors: BTreeMap<String, f64>,
}

fn read(path: &Value) -> Result<Arrays> {
    arrays::read(text(path))
}

fn write(path: &Value, arrays: &Arrays) -> Result<Value> {
    arrays::write(text(path), arrays).map(|()| done())
}

fn prefixed(kind: &str, arrays: Arrays) -> impl Iterator<Item = (String, Array)> {
    arrays.into_iter().map(move |(name, array)| (format!("{kind}/{name}"), array))
}

fn loss(results: &Arrays) -> Value {
    results
        .get("loss")
        .and_then(|loss| loss.floats().first())
        .map_or(Value::Null, |&loss| number(loss))
}

impl Session {
    fn new(program: Program, job: &Value) -> Result<Self> {
        let trains = job["trains"] == true;
        if !trains && job["entry"] != "infer" {
            return Err(Unsupported(format!(
                "it runs training and inference, not {}",
                job["entry"]
            ))
            .into());
        }
        let device = training::device(job["device"] == "cuda", trains)?;
        runner::seed(&device, job["seed"].as_u64().unwrap_or_default());
        let definition: Value = serde_json::from_slice(&std::fs::read(text(&job["model"]))?)?;
        let group_of = |state: &Value| {
            let group = &definition["optimiser"]["groups"]
                [state["role"]["parameter"]["group"].as_u64()? as usize];
            Some((
                text(&state["name"]).to_owned(),
                (text(&group["name"]).to_owned(), group["learning_rate"].as_f64()?),
            ))
        };
        let mut session = Self {
            batches: items(&job["batches"])
                .iter()
                .map(|file| Tensors::read(text(file), &device))
                .collect::<Result<_>>()?,
            runner: (program.start)(read(&job["weights"])?, &device, trains)?,
            groups: items(&definition["state"]).iter().filter_map(group_of).collect(),
            factors: BTreeMap::new(),
            job: job.clone(),
            next: 0,
            program,
            trains,
            device,
        };
        session.set_rates(&job["learning_rates"]);
        Ok(session)
    }

    fn settings(&self) -> Value {
        let (job, options) = (&self.job, &self.job["options"]);
        json!({
            "device": job["device"],
            "precision": job["precision"],
            "threads": job["threads"].to_string(),
            "denormals": "flush",
            "workarounds": options["workarounds"].as_str().unwrap_or("on"),
            "source": if options["source"].is_null() { "generated" } else { "edited" },
        })
    }

    /// Scales the source's rates and does not replace them, so the check sees a wrong one.
    fn set_rates(&mut self, rates: &Value) {
        for (weight, (group, own)) in self.groups.iter().filter(|(_, (_, own))| *own != 0.0) {
            self.factors.extend(rates[group].as_f64().map(|rate| (weight.clone(), rate / own)));
        }
        self.runner.set_factors(self.factors.clone());
    }

    fn begin(&mut self, state: Arrays) -> Result<()> {
        self.runner = (self.program.start)(state, &self.device, self.trains)?;
        self.runner.set_factors(self.factors.clone());
        Ok(())
    }

    fn restart(&mut self, request: &Value) -> Result<()> {
        self.begin(read(if request["weights"].is_null() {
            &self.job["weights"]
        } else {
            &request["weights"]
        })?)
    }

    fn restore(&mut self, given: Arrays) -> Result<()> {
        self.begin(self.runner.state()?.into_iter().chain(given).collect())
    }

    fn draws(&self, file: &Value) -> Result<VecDeque<Array>> {
        let mut held = read(file)?;
        Ok(items(&self.job["random_layers"])
            .iter()
            .filter_map(|layer| held.remove(text(&layer["name"])))
            .collect())
    }

    /// As `weight/NAME` and `buffer/NAME`.
    fn weights(&self) -> Result<Arrays> {
        let own =
            self.runner.state()?.into_iter().filter(|(name, _)| !name.starts_with(SLOT_PREFIX));
        let (buffers, weights) = own.partition(|(name, _)| is_statistic(name));
        Ok(prefixed("buffer", buffers).chain(prefixed("weight", weights)).collect())
    }

    fn step(&mut self, batch: usize) -> Result<Tensors> {
        let batch = &self.batches[batch % self.batches.len()];
        if self.trains { self.runner.train(batch) } else { self.runner.infer("infer", batch) }
    }

    fn inspect(&mut self, request: &Value) -> Result<Value> {
        self.restart(request)?;
        let batch = count(&request["batch"]);
        let (results, gradients) =
            draws::supplying(self.draws(&request["draws"])?, || match self.trains {
                true => self.runner.gradients(&self.batches[batch]),
                false => Ok((self.step(batch)?, Arrays::new())),
            })?;
        let buffers = self.weights()?.into_iter().filter(|(name, _)| name.starts_with("buffer/"));
        write(
            &request["out"],
            &results
                .into_arrays()?
                .into_iter()
                .chain(prefixed("gradient", gradients))
                .chain(buffers)
                .collect(),
        )
    }

    fn update(&mut self, request: &Value) -> Result<Value> {
        self.restart(request)?;
        items(&request["gradients"]).iter().try_for_each(|file| self.runner.apply(read(file)?))?;
        write(&request["out"], &self.weights()?)
    }

    fn steps(&mut self, request: &Value) -> Result<Value> {
        self.restart(request)?;
        let (mut losses, mut results) = (Vec::new(), Arrays::new());
        for (batch, file) in items(&request["draws"]).iter().enumerate() {
            results = draws::supplying(self.draws(file)?, || self.step(batch))?.into_arrays()?;
            losses.extend(self.trains.then(|| loss(&results)));
        }
        results.extend(self.weights()?);
        write(&request["out"], &results)?;
        Ok(json!({ "type": "stepped", "losses": losses }))
    }

    fn draw(&mut self, request: &Value) -> Result<Value> {
        self.restart(request)?;
        let (results, seen) = draws::watching(|| self.step(count(&request["batch"])));
        results?;
        let name = |at: usize| {
            self.job["random_layers"][at]["name"]
                .as_str()
                .map_or(format!("random layer {}", at + 1), str::to_owned)
        };
        write(&request["out"], &prefixed("draw", (0..).map(name).zip(seen).collect()).collect())
    }

    fn time(&mut self, request: &Value) -> Result<Value> {
        let (mut reply, results) = channel::time_steps(request, || {
            self.next += 1;
            self.step(self.next - 1)
        })?;
        let results = results.into_arrays()?;
        let is_finite = |array: &Array| !matches!(&array.elements, Elements::Floats(all) if all.iter().any(|it| !it.is_finite()));
        (reply["loss"], reply["finite"]) = (
            loss(&results),
            json!(results.get("loss").map_or_else(|| results.values().all(is_finite), is_finite)),
        );
        Ok(reply)
    }

    fn call(&mut self, request: &Value) -> Result<Value> {
        let entry = text(&request["entry"]);
        let trains = self.job["entries"][entry]["trains"] == true;
        let batch = Tensors::read(
            text(&request["inputs"]),
            &training::device(self.job["device"] == "cuda", trains)?,
        )?;
        self.set_rates(&request["learning_rates"]);
        let [seed, step] =
            [&self.job["seed"], &request["step"]].map(|it| it.as_u64().unwrap_or_default());
        runner::seed(&self.device, seed.wrapping_mul(SEED_STRIDE).wrapping_add(step));
        let start = Instant::now();
        let results = match self.program.copies.iter().find(|[name, ..]| *name == entry) {
            Some([_, from, to]) => {
                let copy = |(name, array): (String, Array)| {
                    Some((format!("{to}.{}", name.strip_prefix(from)?.strip_prefix('.')?), array))
                };
                self.restore(self.runner.state()?.into_iter().filter_map(copy).collect())?;
                Tensors::default()
            }
            None if trains => self.runner.train(&batch)?,
            None => self.runner.infer(entry, &batch)?,
        };
        let (seconds, results) = (start.elapsed().as_secs_f64(), results.into_arrays()?);
        if !request["out"].is_null() {
            write(&request["out"], &results)?;
        }
        Ok(json!({ "type": "called", "seconds": seconds, "loss": loss(&results) }))
    }
}
