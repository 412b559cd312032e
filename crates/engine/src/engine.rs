//! A model's state, with the plans that have been compiled for it.

use std::collections::BTreeMap;
use std::ops::Range;

use fathomer_kernels::{FlushDenormals, from_integer, random, to_integer};
use fathomer_model::{DType, Model, State};
use fathomer_tensor::{Elements, Tensor, Tensors};

use crate::execute::{Arena, Fault, Pool, arena_len, execute};
use crate::graph::{Feed, Program};
use crate::lower::lower;
use crate::plan::{Place, Plan, Port, StateLayout, plan};
use crate::{EngineError, Operation, Options, Request, operations};

pub struct Engine {
    model: Model,
    options: Options,
    pool: Pool,
    layout: StateLayout,
    state: Arena,
    plans: Vec<(Request, Plan)>,
    /// Shared by all plans, so that length buckets cost no more memory than the longest.
    arena: Arena,
    /// The plan whose constants and outputs are in the arena.
    last_run: Option<Compiled>,
    learning_rates: BTreeMap<String, f64>,
    calls: u64,
}

/// One of an engine's plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compiled(usize);

impl Engine {
    /// The state is all zeros until weights are loaded. Learning rates start as the model's own.
    pub fn new(model: Model, options: Options) -> Result<Self, EngineError> {
        let options = Options { threads: options.threads.max(1), ..options };
        let layout = StateLayout::new(&model);
        let groups = model.optimiser.iter().flat_map(|optimiser| &optimiser.groups);
        Ok(Self {
            learning_rates: groups.map(|group| (group.name.clone(), group.learning_rate)).collect(),
            pool: Pool::new(options.threads)?,
            state: Arena::new(layout.len())?,
            plans: Vec::new(),
            arena: Arena::new(0)?,
            last_run: None,
            calls: 0,
            model,
            options,
            layout,
        })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Sets the parameters and buffers, and clears what the optimiser remembers.
    pub fn load(&mut self, weights: &Tensors) -> Result<(), EngineError> {
        for (state, range) in self.model.state.iter().zip(&self.layout.ranges) {
            let to = &mut self.state[range.clone()];
            if state.is_weight() {
                write(&state.name, &[weights], (DType::F32, &state.shape), to)?;
            } else {
                to.fill(0.0);
            }
        }
        Ok(())
    }

    /// Sets whatever of [`Self::state`] is given, and leaves the rest.
    pub fn restore(&mut self, given: &Tensors) -> Result<(), EngineError> {
        let all = self.model.state.iter().zip(&self.layout.ranges);
        all.filter(|(state, _)| given.contains_key(&state.name)).try_for_each(|(state, range)| {
            write(&state.name, &[given], (DType::F32, &state.shape), &mut self.state[range.clone()])
        })
    }

    /// The parameters and buffers.
    pub fn weights(&self) -> Tensors {
        self.state_where(State::is_weight)
    }

    /// The weights, and what the optimiser remembers.
    pub fn state(&self) -> Tensors {
        self.state_where(|_| true)
    }

    fn state_where(&self, wanted: fn(&State) -> bool) -> Tensors {
        let all = self.model.state.iter().zip(&self.layout.ranges);
        all.filter(|(state, _)| wanted(state))
            .map(|(state, range)| {
                (state.name.clone(), read(DType::F32, &state.shape, &self.state[range.clone()]))
            })
            .collect()
    }

    /// The next call draws as the call of this number would.
    pub fn set_step(&mut self, step: u64) {
        self.calls = step;
    }

    /// Takes effect at the next call, with no compiling.
    pub fn set_learning_rate(&mut self, group: &str, rate: f64) -> Result<(), EngineError> {
        *self
            .learning_rates
            .get_mut(group)
            .ok_or_else(|| EngineError::NoGroup(group.to_owned()))? = rate;
        Ok(())
    }

    /// A request that was compiled before gives the same plan.
    pub fn compile(&mut self, request: &Request) -> Result<Compiled, EngineError> {
        if let Some(known) = self.plans.iter().position(|(known, ..)| known == request) {
            return Ok(Compiled(known));
        }
        let (plan, threads) = (planned(&self.model, request, self.options)?, self.options.threads);
        if arena_len(&plan, threads) > self.arena.len() {
            (self.arena, self.last_run) = (Arena::new(arena_len(&plan, threads))?, None);
        }
        self.plans.push((request.clone(), plan));
        Ok(Compiled(self.plans.len() - 1))
    }

    /// Calls a plan, with its inputs found by name in any of `inputs`. It allocates nothing.
    pub fn run(&mut self, compiled: Compiled, inputs: &[&Tensors]) -> Result<(), EngineError> {
        self.watch(compiled, inputs, |_| {})
    }

    /// The same, telling `ended` the index among [`Self::operations`] of each one as it ends.
    pub fn watch(
        &mut self,
        compiled: Compiled,
        inputs: &[&Tensors],
        mut ended: impl FnMut(usize),
    ) -> Result<(), EngineError> {
        let (plan, arena) = (&self.plans[compiled.0].1, &mut self.arena);
        if self.last_run.replace(compiled) != Some(compiled) {
            for &(place, value) in &plan.constants {
                arena[elements(plan, place)].fill(value);
            }
        }
        for (feed, Port { place, shape }) in &plan.feeds {
            let to = &mut arena[elements(plan, *place)];
            match feed {
                Feed::Tensor { name, dtype } => write(name, inputs, (*dtype, shape), to)?,
                Feed::LearningRate { group } => to.fill(self.learning_rates[group] as f32),
                Feed::Key { stream } => {
                    to.fill(from_integer(random::key(self.options.seed, self.calls, *stream)))
                }
            }
        }
        ended(0);
        self.calls += 1;
        let _flush = FlushDenormals::enable();
        execute(plan, self.options.isa, &mut self.pool, &mut self.state, arena, |step| {
            ended(step + 1)
        })
        .map_err(|Fault { id, rows, origin }| {
            let path = origin
                .layer
                .map(|layer| self.model.node(layer).path())
                .filter(|path| !path.is_empty());
            EngineError::OutOfRange {
                id,
                rows,
                place: path.unwrap_or_else(|| self.model.name.clone()),
            }
        })
    }

    pub fn operations(&self, compiled: Compiled) -> Vec<Operation> {
        operations::of(&self.model, &self.plans[compiled.0].1)
    }

    /// The outputs of a plan's call.
    ///
    /// # Panics
    /// If another plan has been compiled or run since.
    pub fn outputs(&self, compiled: Compiled) -> Tensors {
        assert_eq!(self.last_run, Some(compiled), "the outputs have been overwritten");
        let (plan, arena) = (&self.plans[compiled.0].1, &self.arena);
        let output = |(name, dtype, port): &(String, DType, Port)| {
            (name.clone(), read(*dtype, &port.shape, &arena[elements(plan, port.place)]))
        };
        plan.outputs.iter().map(output).collect()
    }
}

pub(crate) fn planned(
    model: &Model,
    request: &Request,
    options: Options,
) -> Result<Plan, EngineError> {
    let Program { graph, sinks } = lower(model, request)?;
    let program = Program { graph: options.passes.run(&graph), sinks };
    Ok(plan(&program, &StateLayout::new(model), options.isa, options.threads))
}

/// Where a pinned buffer lies in the arena.
fn elements(plan: &Plan, place: Place) -> Range<usize> {
    let address = &plan.addresses[place.buffer];
    address.start..address.start + address.len
}

fn write(
    name: &str,
    inputs: &[&Tensors],
    (dtype, shape): (DType, &[usize]),
    to: &mut [f32],
) -> Result<(), EngineError> {
    let tensor = inputs.iter().find_map(|tensors| tensors.get(name));
    let tensor = tensor.ok_or_else(|| EngineError::Missing(name.to_owned()))?;
    if (tensor.dtype(), tensor.shape()) != (dtype, shape) {
        let found = format!("{}{:?}", tensor.dtype(), tensor.shape());
        return Err(EngineError::WrongType {
            name: name.to_owned(),
            found,
            expected: format!("{dtype}{shape:?}"),
        });
    }
    match tensor.elements() {
        Elements::F32(from) => to.copy_from_slice(from),
        Elements::Bool(from) => {
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = f32::from(from))
        }
        Elements::I64(from) => {
            let mut fits = true;
            for (to, &from) in to.iter_mut().zip(from) {
                fits &= i64::from(from as i32) == from;
                *to = from_integer(from as i32);
            }
            if !fits {
                return Err(EngineError::WideInteger(name.to_owned()));
            }
        }
    }
    Ok(())
}

fn read(dtype: DType, shape: &[usize], from: &[f32]) -> Tensor {
    match dtype {
        DType::F32 => Tensor::f32(shape, from.to_vec()),
        DType::I64 => Tensor::i64(shape, from.iter().map(|&x| to_integer(x).into()).collect()),
        DType::Bool => Tensor::bool(shape, from.iter().map(|&x| x != 0.0).collect()),
    }
}
