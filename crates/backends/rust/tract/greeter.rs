//! The tract worker. It reads ONNX files, so one program serves every model.

mod channel;
mod files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Value, json};
use tract_onnx::prelude::*;

use channel::{Result, Unsupported, count, done, items, text};
use files::Tensors;

const MAX_REASON: usize = 400;

/// One file, built for inputs of certain shapes.
struct Runner {
    state: TypedSimpleState,
    inputs: Vec<(String, DatumType)>,
    outputs: Vec<String>,
}

impl Runner {
    fn open(path: &Path, like: &Tensors, job: &Value) -> TractResult<Self> {
        let onnx = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
        let mut model = onnx.model_for_path(path)?;
        let names = Vec::from_iter(
            model.input_outlets()?.iter().map(|outlet| model.node(outlet.node).name.clone()),
        );
        let label = |outlet: &OutletId| {
            model.outlet_label(*outlet).unwrap_or(&model.node(outlet.node).name).to_owned()
        };
        let outputs = model.output_outlets()?.iter().map(label).collect();
        for (at, name) in names.iter().enumerate() {
            let given = like
                .get(name)
                .ok_or_else(|| TractError::msg(format!("the batch has no `{name}`")))?;
            let fact = model.input_fact(at)?.clone().with_shape(given.shape());
            model.set_input_fact(at, fact)?;
        }
        let mut model = model.into_typed()?.into_decluttered()?;
        if let Some(halving) = tract_onnx::tract_core::transform::get_transform("f32_to_f16")?
            .filter(|_| job["precision"] == "f16")
        {
            halving.transform(&mut model)?;
        }
        let inputs = names
            .into_iter()
            .enumerate()
            .map(|(at, name)| Ok((name, model.input_fact(at)?.datum_type)))
            .collect::<TractResult<_>>()?;
        Ok(Self { state: model.into_optimized()?.into_runnable()?.spawn()?, inputs, outputs })
    }

    fn feeds(&self, given: &Tensors) -> Result<TVec<TValue>> {
        self.inputs
            .iter()
            .map(|(name, dtype)| Ok(given[name].cast_to_dt(*dtype)?.into_owned().into_tvalue()))
            .collect()
    }
}

struct Session {
    job: Value,
    path: PathBuf,
    given: Vec<Tensors>,
    runner: Runner,
    batches: Vec<TVec<TValue>>,
    next: usize,
    /// By file and shapes.
    others: BTreeMap<String, Runner>,
}

fn shapes(tensors: &Tensors, runner: &Runner) -> String {
    format!(
        "{:?}",
        Vec::from_iter(runner.inputs.iter().map(|(name, _)| tensors.get(name).map(Tensor::shape)))
    )
}

impl Session {
    fn new(job: &Value) -> Result<Self> {
        if job["trains"] == true {
            return Err(Unsupported("it only infers".to_owned()).into());
        }
        if job["options"]["pool"] != "off" && count(&job["threads"]) > 1 {
            multithread::set_default_executor(multithread::Executor::multithread(count(
                &job["threads"],
            )));
        }
        let path =
            PathBuf::from(text(if job["kind"] == "model" { &job["source"] } else { &job["path"] }));
        let given = items(&job["batches"])
            .iter()
            .map(|file| files::read(text(file)))
            .collect::<Result<Vec<_>>>()?;
        let refused = |error: TractError| {
            let cause = format!("{error:#}");
            let missing =
                cause.split_once("Unimplemented(").and_then(|(_, rest)| rest.split_once(')'));
            Unsupported(missing.map_or_else(
                || format!("it cannot load the file: {cause:.MAX_REASON$}"),
                |(name, _)| format!("it has no operator `{name}`"),
            ))
        };
        let runner = Runner::open(&path, &given[0], job).map_err(refused)?;
        let batches = given.iter().map(|batch| runner.feeds(batch)).collect::<Result<_>>()?;
        Ok(Self {
            job: job.clone(),
            path,
            given,
            runner,
            batches,
            next: 0,
            others: BTreeMap::new(),
        })
    }

    /// Runs a file, and gives the seconds that it took.
    fn run(&mut self, path: &Path, given: &Tensors, out: &Value) -> Result<f64> {
        let runner = if path == self.path
            && shapes(given, &self.runner) == shapes(&self.given[0], &self.runner)
        {
            &mut self.runner
        } else {
            let key = format!("{path:?} {:?}", Vec::from_iter(given.values().map(Tensor::shape)));
            if !self.others.contains_key(&key) {
                self.others.insert(key.clone(), Runner::open(path, given, &self.job)?);
            }
            self.others.get_mut(&key).expect("it was just opened")
        };
        let (feeds, start) = (runner.feeds(given)?, Instant::now());
        let results = runner.state.run(feeds)?;
        let seconds = start.elapsed().as_secs_f64();
        let is_named = |name: &str| {
            self.job["kind"] == "model"
                && ["output/", "layer/", "draw/"].iter().any(|kind| name.starts_with(kind))
        };
        let names = runner
            .outputs
            .iter()
            .map(|name| if is_named(name) { name.clone() } else { format!("output/{name}") });
        out.as_str().map_or(Ok(()), |out| files::write(out, names.zip(results))).map(|()| seconds)
    }

    /// From the timed runner, unless the check needs other weights or a variant of the file.
    fn answer(&mut self, request: &Value, batch: usize, draws: &Value) -> Result<()> {
        let (draws, mut given) =
            (files::read(text(draws))?, self.given[batch % self.given.len()].clone());
        let mut path = match (request["layers"] == true, draws.is_empty()) {
            (true, _) => self.path.with_file_name("check-layers.onnx"),
            (false, false) => self.path.with_file_name("check-supplied.onnx"),
            (false, true) => self.path.clone(),
        };
        given.extend(draws.into_iter().map(|(name, draw)| (format!("draw/{name}"), draw)));
        if let Some(weights) = request["weights"].as_str() {
            let copy = Path::new(text(&self.job["cache"])).join("model.onnx");
            std::fs::copy(weights, copy.with_file_name("weights.safetensors"))?;
            std::fs::copy(std::mem::replace(&mut path, copy.clone()), copy)?;
        }
        self.run(&path, &given, &request["out"])?;
        self.others.clear();
        Ok(())
    }

    fn reply(&mut self, kind: &str, request: &Value) -> Result<Value> {
        match kind {
            "inspect" => {
                self.answer(request, count(&request["batch"]), &request["draws"]).map(|()| done())
            }
            // Inference keeps no state, so only the last step shows.
            "steps" => {
                let last = items(&request["draws"]).len().saturating_sub(1);
                self.answer(request, last, &request["draws"][last])
                    .map(|()| json!({ "type": "stepped", "losses": [] }))
            }
            "draw" if items(&self.job["random_layers"]).is_empty() => {
                files::write(text(&request["out"]), []).map(|()| done())
            }
            "draw" => self
                .run(
                    &self.path.with_file_name("check-draws.onnx"),
                    &self.given[count(&request["batch"])].clone(),
                    &request["out"],
                )
                .map(|_| done()),
            "time" => {
                let (mut reply, results) = channel::time_steps(request, || {
                    self.next += 1;
                    Ok(self
                        .runner
                        .state
                        .run(self.batches[(self.next - 1) % self.batches.len()].clone())?)
                })?;
                reply["finite"] = json!(results.iter().all(|result| files::is_finite(result)));
                Ok(reply)
            }
            "call" => {
                let entry = text(&request["entry"]);
                let path = if entry == "infer" {
                    self.path.clone()
                } else {
                    self.path.with_file_name(format!("{entry}.onnx"))
                };
                Ok(
                    json!({ "type": "called", "seconds": self.run(&path, &files::read(text(&request["inputs"]))?, &request["out"])? }),
                )
            }
            _ => channel::unknown(kind),
        }
    }
}

fn main() -> Result<()> {
    channel::flush_denormals();
    let hello = json!({ "name": "tract", "source": "onnx", "jobs": ["model", "onnx"], "requests": ["call"], "devices": ["cpu"], "precisions": ["f32", "f16"] });
    let mut session = None;
    channel::serve(hello, |kind, request| match (kind, &mut session) {
        ("load", session) => {
            let (job, start) = (&request["job"], Instant::now());
            *session = Some(Session::new(job)?);
            let pool = job["options"]["pool"].as_str().unwrap_or("on");
            let settings = json!({ "threads": job["threads"].to_string(), "pool": pool, "precision": job["precision"], "shapes": "static", "denormals": "flush" });
            Ok(
                json!({ "type": "loaded", "settings": settings, "setup_seconds": start.elapsed().as_secs_f64() }),
            )
        }
        (_, Some(session)) => session.reply(kind, request),
        (_, None) => channel::unknown(kind),
    })
}
