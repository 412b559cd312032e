//! A worker that is trained or scored, with the files that carry its tensors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fathomer_backends::protocol::{CALL_REQUESTS, Call, Called};
use fathomer_backends::{Contender, Fault, FaultKind, Worker};
use fathomer_model::{DType, Model, TRAIN};
use fathomer_results::Mode;
use fathomer_tensor::{Tensor, Tensors};
use tempfile::TempDir;

use crate::error::Halt;
use crate::{Case, CaseError};

/// Knows nothing of the model, so a user's own file can be called too.
pub struct Caller<'a> {
    pub backend: &'a str,
    pub prefetches: bool,
    /// Of all calls so far.
    tuning: Duration,
    worker: Worker,
    folder: TempDir,
}

pub struct Session<'a> {
    pub model: &'a Model,
    pub caller: Caller<'a>,
    /// Of all calls so far, by the worker's own clock.
    pub worker_seconds: f64,
}

impl<'a> Caller<'a> {
    pub fn start(case: &'a Case, contender: &'a Contender) -> Result<Self, Halt> {
        let mut worker = case.start(contender)?.worker;
        let needed =
            if case.task.mode == Mode::Train { &CALL_REQUESTS[..] } else { &CALL_REQUESTS[..1] };
        let declared = &worker.hello().requests;
        if let Some(request) = needed.iter().find(|name| !declared.iter().any(|it| it == *name)) {
            let reason = format!("it does not declare the request `{request}`");
            return Err(worker.fault(FaultKind::Unsupported, reason).into());
        }
        let folder = tempfile::tempdir_in(case.scratch()).map_err(CaseError::files)?;
        Ok(Self {
            backend: contender.typed(),
            prefetches: contender.prefetches(),
            tuning: Duration::ZERO,
            worker,
            folder,
        })
    }

    /// For further files, and removed with the worker.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Ends the worker.
    pub fn fault(&mut self, kind: FaultKind, message: impl ToString) -> Halt {
        self.worker.fault(kind, message.to_string()).into()
    }

    pub fn not_finite(&mut self, name: &str) -> Halt {
        self.fault(FaultKind::Diverged, format!("`{name}` is no longer finite"))
    }

    /// Of an entry point that does not train. Gives the worker's seconds, and its answer if it has outputs.
    pub fn call(
        &mut self,
        entry: &str,
        inputs: &Tensors,
        step: u64,
        has_outputs: bool,
    ) -> Result<(f64, Tensors), Halt> {
        let (inputs, out) = (self.write(inputs)?, has_outputs.then(|| self.answer_file()));
        let called = self.ask(Call {
            entry: entry.to_owned(),
            inputs,
            step,
            learning_rates: BTreeMap::new(),
            out,
        })?;
        Ok((called.seconds, if has_outputs { self.read()? } else { Tensors::new() }))
    }

    fn ask(&mut self, call: Call) -> Result<Called, Fault> {
        let clock = Instant::now();
        let called = self.worker.call(call)?;
        let claimed = Duration::try_from_secs_f64(called.tuning_seconds).unwrap_or_default();
        self.tuning += claimed.min(clock.elapsed());
        Ok(called)
    }

    /// The time on a clock that stands still while the worker tunes, as only a first run would.
    pub fn now(&self) -> Instant {
        Instant::now() - self.tuning
    }

    pub fn write(&self, tensors: &Tensors) -> Result<PathBuf, CaseError> {
        let path = self.folder().join("inputs.safetensors");
        fathomer_tensor::save(&path, tensors).map_err(CaseError::files)?;
        Ok(path)
    }

    fn answer_file(&self) -> PathBuf {
        self.folder().join("answer.safetensors")
    }

    /// Removes the file, so that an old answer can never stand in for a missing one.
    fn read(&mut self) -> Result<Tensors, Halt> {
        let answer = fathomer_tensor::load(&self.answer_file()).map_err(|error| {
            self.fault(FaultKind::Failed, format!("the worker's answer is unusable: {error}"))
        })?;
        std::fs::remove_file(self.answer_file()).map_err(CaseError::files)?;
        Ok(answer)
    }
}

impl<'a> Session<'a> {
    pub fn start(case: &'a Case, contender: &'a Contender) -> Result<Self, Halt> {
        Ok(Self {
            caller: Caller::start(case, contender)?,
            model: &case.definition()?.model,
            worker_seconds: 0.0,
        })
    }

    /// One training step, on the batch in a file. Gives the loss.
    pub fn train(
        &mut self,
        inputs: PathBuf,
        step: u64,
        learning_rates: BTreeMap<String, f64>,
    ) -> Result<f64, Halt> {
        let call = Call { entry: TRAIN.to_owned(), inputs, step, learning_rates, out: None };
        let called = self.caller.ask(call).map_err(|fault| Fault {
            message: format!("{}, at step {}", fault.message, step + 1),
            ..fault
        })?;
        self.worker_seconds += called.seconds;
        let loss = called.loss.map(|loss| loss.0);
        loss.ok_or_else(|| self.caller.fault(FaultKind::Failed, "its training step gave no loss"))
    }

    /// Calls an entry point that does not train. Its outputs have the types that the model says.
    pub fn call(&mut self, name: &str, inputs: &Tensors, step: u64) -> Result<Tensors, Halt> {
        let model = self.model;
        let entry = model.entry(name).map_err(CaseError::from)?;
        let dims = model.dims_of(entry, inputs).map_err(CaseError::from)?;
        let (seconds, mut answer) =
            self.caller.call(name, inputs, step, !entry.outputs.is_empty())?;
        self.worker_seconds += seconds;
        let mut outputs = Tensors::new();
        for (name, value) in &entry.outputs {
            let wanted = model.type_of(*value);
            let shape = wanted.bind(&dims).map_err(CaseError::from)?;
            let output = answer.remove(&format!("output/{name}"));
            outputs.insert(name.clone(), self.accept(name, output, wanted.dtype, &shape)?);
        }
        Ok(outputs)
    }

    /// All the model's state, finite. A slot that the worker leaves out is zero.
    pub fn state(&mut self) -> Result<Tensors, Halt> {
        self.caller.worker.save(self.caller.answer_file())?;
        let (mut answer, mut all) = (self.caller.read()?, Tensors::new());
        for state in &self.model.state {
            let zeros = || Tensor::f32(&*state.shape, vec![0.0; state.elements()]);
            let found = answer.remove(&state.name).or_else(|| (!state.is_weight()).then(zeros));
            let tensor = self.accept(&state.name, found, DType::F32, &state.shape)?;
            if !is_finite(&tensor) {
                return Err(self.caller.not_finite(&state.name));
            }
            all.insert(state.name.clone(), tensor);
        }
        Ok(all)
    }

    pub fn restore(&mut self, state: &Tensors) -> Result<(), Halt> {
        Ok(self.caller.worker.restore(self.caller.write(state)?)?)
    }

    fn accept(
        &mut self,
        name: &str,
        found: Option<Tensor>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor, Halt> {
        found.filter(|found| found.dtype() == dtype && found.shape() == shape).ok_or_else(|| {
            let message = format!("the worker's answer lacks `{name}` as {dtype}{shape:?}");
            self.caller.fault(FaultKind::Failed, message)
        })
    }
}

pub fn is_finite(tensor: &Tensor) -> bool {
    tensor.as_f32().into_iter().flatten().all(|value| value.is_finite())
}
