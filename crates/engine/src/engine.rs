//! A model's state, with the plans that have been compiled for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fathomer_kernels::{FlushDenormals, from_integer, random};
use fathomer_model::{DType, Model, State, StateId};
use fathomer_tensor::{Tensor, Tensors};

use crate::compile::Compiler;
use crate::execute::{Arena, Copying, Fault, Lent, Memory, Pool, Watch, execute};
use crate::graph::Feed;
use crate::plan::{Place, Plan, Port, Problem, Space, Tactics};
use crate::store::Store;
use crate::tune::tune;
use crate::{EngineError, Fabric, Operation, Options, Passes, Request, operations, ports};

pub struct Engine {
    model: Model,
    options: Options,
    pool: Pool,
    store: Store,
    fabric: Option<Arc<dyn Fabric>>,
    /// By piece of state: whether this stage has it.
    is_kept: Vec<bool>,
    plans: Vec<(Request, Plan)>,
    /// Shared by all plans, so that length buckets cost no more memory than the longest.
    arena: Arena,
    /// The plan whose outputs are in the arena, and the one whose prelude's results are.
    last_run: Option<Compiled>,
    prepared: Option<Compiled>,
    learning_rates: BTreeMap<String, f64>,
    calls: u64,
    tuning_time: Duration,
    /// What later plans follow. Tuning adds to it.
    pub tactics: Tactics,
}

/// One of an engine's plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compiled(usize);

/// A call's time, and its parts: each an index among [`Engine::operations`].
pub struct Watched {
    pub whole: Duration,
    pub calls: Vec<(usize, Duration)>,
}

impl Engine {
    /// The state is all zeros until weights are loaded. Learning rates start as the model's own.
    pub fn new(mut model: Model, options: Options) -> Result<Self, EngineError> {
        let options = Options { threads: options.threads.max(1), ..options };
        if options.team.is_stale && options.trains {
            model.add_stale_gradients()?;
        }
        let keepers = model.keepers(&options.team.cuts).into_iter();
        let groups = model.optimiser.iter().flat_map(|optimiser| &optimiser.groups);
        Ok(Self {
            learning_rates: groups.map(|group| (group.name.clone(), group.learning_rate)).collect(),
            pool: Pool::new(options.threads)?,
            store: Store::new(&model, &options)?,
            fabric: None,
            is_kept: keepers
                .map(|keeper| keeper.is_none_or(|it| it == options.team.stage))
                .collect(),
            plans: Vec::new(),
            arena: Arena::default(),
            last_run: None,
            prepared: None,
            calls: 0,
            tactics: Tactics::new(),
            tuning_time: Duration::ZERO,
            model,
            options,
        })
    }

    /// Before anything is compiled, if its team has other ranks.
    pub fn join(&mut self, fabric: Arc<dyn Fabric>) {
        self.fabric = Some(fabric);
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Sets the parameters and buffers, and clears what the optimiser remembers.
    pub fn load(&mut self, weights: &Tensors) -> Result<(), EngineError> {
        self.load_pieces(|state, first, to| copy_piece(weights, state, first, to))
    }

    /// The same, with `fill` giving a weight's elements from an index on.
    pub fn load_pieces<E: From<EngineError>>(
        &mut self,
        mut fill: impl FnMut(&State, usize, &mut [f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.prepared = None;
        kept(&self.model, &self.is_kept).try_for_each(|(id, state)| {
            self.store.write(StateId(id), |first, to| {
                if state.is_weight() {
                    return fill(state, first, to);
                }
                // Pages that are never written take no memory.
                to.iter_mut().filter(|old| old.to_bits() != 0).for_each(|old| *old = 0.0);
                Ok(())
            })
        })
    }

    /// Sets whatever of [`Self::state`] is given, and leaves the rest.
    pub fn restore(&mut self, given: &Tensors) -> Result<(), EngineError> {
        self.prepared = None;
        let all =
            kept(&self.model, &self.is_kept).filter(|it| self.options.trains || it.1.is_weight());
        all.filter(|(_, state)| given.contains_key(&state.name)).try_for_each(|(id, state)| {
            self.store.write(StateId(id), |first, to| copy_piece(given, state, first, to))
        })
    }

    /// The parameters and buffers.
    pub fn weights(&self) -> Result<Tensors, EngineError> {
        self.state_where(State::is_weight)
    }

    /// The weights, and what the optimiser remembers.
    pub fn state(&self) -> Result<Tensors, EngineError> {
        self.state_where(|state| self.options.trains || state.is_weight())
    }

    pub fn state_where(&self, wanted: impl Fn(&State) -> bool) -> Result<Tensors, EngineError> {
        let all = kept(&self.model, &self.is_kept).filter(|(_, state)| wanted(state));
        all.map(|(id, state)| {
            Ok((state.name.clone(), Tensor::f32(&state.shape[..], self.store.read(StateId(id))?)))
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

    fn compiler(&self) -> Compiler<'_> {
        let Self { model, options, store, tactics, .. } = self;
        Compiler { model, options, layout: &store.layout, tactics }
    }

    pub fn compiled(&self, request: &Request) -> Option<Compiled> {
        self.plans.iter().position(|(known, _)| known == request).map(Compiled)
    }

    /// Adds the best tactics for what a request needs and has none for. Says whether there was any;
    /// if not, the request is now compiled.
    pub fn tune(&mut self, request: &Request) -> Result<bool, EngineError> {
        let (plan, known, clock) =
            (self.compiler().plan(request)?, self.tactics.len(), Instant::now());
        for Problem { key, candidates, .. } in &plan.problems {
            if self
                .tactics
                .get(key)
                .is_some_and(|known| candidates.iter().all(|it| it.method != known.method))
            {
                return Err(EngineError::WrongMethod(key.clone()));
            }
        }
        for problem in
            plan.problems.iter().filter(|it| self.options.passes.tune && it.is_worth_tuning())
        {
            if !self.tactics.contains_key(&problem.key) {
                let best = tune(problem, &self.options.target(&self.model), &mut self.pool)?;
                self.tactics.insert(problem.key.clone(), best);
            }
        }
        let has_tuned = self.tactics.len() > known;
        if has_tuned {
            self.tuning_time += clock.elapsed();
        } else if self.compiled(request).is_none() {
            self.keep(request, plan)?;
        }
        Ok(has_tuned)
    }

    /// Since the engine was made.
    pub fn tuning_time(&self) -> Duration {
        self.tuning_time
    }

    /// A request that was compiled before gives the same plan.
    pub fn compile(&mut self, request: &Request) -> Result<Compiled, EngineError> {
        match self.compiled(request) {
            Some(known) => Ok(known),
            None => self.keep(request, self.compiler().plan(request)?),
        }
    }

    fn keep(&mut self, request: &Request, plan: Plan) -> Result<Compiled, EngineError> {
        if plan.len(self.options.threads) > self.arena.len() {
            (self.arena, self.last_run, self.prepared) = (Arena::default(), None, None);
            self.arena = Arena::new(plan.len(self.options.threads))?;
        }
        if let Some((fabric, inbox)) = self.fabric.as_ref().zip(plan.inbox) {
            fabric.reserve(inbox);
        }
        self.plans.push((request.clone(), plan));
        Ok(Compiled(self.plans.len() - 1))
    }

    /// Those of [`Self::tactics`] that a plan follows.
    pub fn tactics_of(&self, compiled: Compiled) -> Tactics {
        let problems = self.plans[compiled.0].1.problems.iter();
        problems.filter_map(|problem| Some((problem.key.clone(), problem.followed?))).collect()
    }

    /// A budget may have turned some off.
    pub fn passes_of(&self, compiled: Compiled) -> Passes {
        self.plans[compiled.0].1.passes
    }

    /// The graph after each pass, and last the plan, by name.
    pub fn dump(&self, request: &Request) -> Result<Vec<(String, String)>, EngineError> {
        self.compiler().dump(request)
    }

    /// What a plan holds in memory, with the state that is there.
    pub fn bytes(&self, compiled: Compiled) -> usize {
        self.compiler().len(&self.plans[compiled.0].1) * size_of::<f32>()
    }

    pub fn copying(&self) -> Copying {
        self.store.tier.as_ref().map(|tier| tier.copying()).unwrap_or_default()
    }

    /// Calls a plan, with its inputs found by name in any of `inputs`. It allocates nothing.
    pub fn run(&mut self, compiled: Compiled, inputs: &[&Tensors]) -> Result<(), EngineError> {
        let lent = self.feed(compiled, inputs)?;
        self.call(compiled, lent, None)
    }

    /// The same, with a clock on every operation.
    pub fn watch(
        &mut self,
        compiled: Compiled,
        inputs: &[&Tensors],
    ) -> Result<Watched, EngineError> {
        let watch = Watch::new(&self.plans[compiled.0].1.body, self.options.threads);
        let lent = self.feed(compiled, inputs)?;
        let fed = watch.begin();
        self.call(compiled, lent, Some(&watch))?;
        let whole = watch.elapsed();
        let steps =
            watch.calls(&self.plans[compiled.0].1.body).map(|(step, time)| (step + 1, time));
        Ok(Watched { whole, calls: [(0, fed)].into_iter().chain(steps).collect() })
    }

    /// Copies in all but the inputs that it gives.
    fn feed<'a>(
        &mut self,
        compiled: Compiled,
        inputs: &[&'a Tensors],
    ) -> Result<Lent<'a>, EngineError> {
        let (plan, arena) = (&self.plans[compiled.0].1, &mut self.arena);
        if self.last_run.replace(compiled) != Some(compiled) {
            self.prepared = None;
            for &(place, value) in &plan.constants {
                arena[elements(plan, place)].fill(value);
            }
        }
        let mut lent = Lent::default();
        for (feed, Port { place, shape }) in &plan.feeds {
            let own = elements(plan, *place);
            match feed {
                Feed::Tensor { name, dtype } => {
                    let tensor = ports::find(name, inputs, (*dtype, shape))?;
                    match plan.addresses[place.buffer].space {
                        Space::Lent(at) => lent[at] = tensor.as_f32().unwrap_or_default(),
                        _ => ports::write(name, tensor, &mut arena[own])?,
                    }
                }
                Feed::LearningRate { group } => arena[own].fill(self.learning_rates[group] as f32),
                Feed::Key { stream } => {
                    arena[own].fill(from_integer(random::key(
                        self.options.seed,
                        self.calls,
                        *stream,
                    )));
                }
            }
        }
        Ok(lent)
    }

    fn call(
        &mut self,
        compiled: Compiled,
        lent: Lent<'_>,
        watch: Option<&Watch>,
    ) -> Result<(), EngineError> {
        let (plan, Store { held, tier, .. }) = (&self.plans[compiled.0].1, &mut self.store);
        let (target, _flush) = (self.options.target(&self.model), FlushDenormals::enable());
        let memory = Memory::new(plan, [held, &mut self.arena], lent, tier.as_ref());
        let memory = memory.joined(self.fabric.as_deref());
        let mut run = |schedule, watch| execute(schedule, &target, &mut self.pool, &memory, watch);
        let prepared =
            if self.prepared == Some(compiled) { Ok(()) } else { run(&plan.prelude, None) };
        let outcome = prepared.and_then(|()| run(&plan.body, watch));
        (self.prepared, self.calls) = (outcome.is_ok().then_some(compiled), self.calls + 1);
        if let Some(tier) = tier {
            tier.settle(if outcome.is_ok() { &plan.assigned } else { &[] })?;
        }
        outcome.map_err(|Fault { id, rows, origin }| {
            let path = origin.layer.map(|layer| self.model.node(layer).path());
            let place =
                path.filter(|path| !path.is_empty()).unwrap_or_else(|| self.model.name.clone());
            EngineError::OutOfRange { id, rows, place }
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
            (name.clone(), ports::read(*dtype, &port.shape, &arena[elements(plan, port.place)]))
        };
        plan.outputs.iter().map(output).collect()
    }
}

fn kept<'a>(model: &'a Model, is_kept: &[bool]) -> impl Iterator<Item = (usize, &'a State)> {
    model.state.iter().enumerate().filter(|&(id, _)| is_kept[id])
}

/// Where a pinned buffer lies in the arena.
fn elements(plan: &Plan, place: Place) -> Range<usize> {
    let address = &plan.addresses[place.buffer];
    address.start..address.start + address.len
}

fn copy_piece(
    given: &Tensors,
    state: &State,
    first: usize,
    to: &mut [f32],
) -> Result<(), EngineError> {
    let tensor = ports::find(&state.name, &[given], (DType::F32, &state.shape))?;
    to.copy_from_slice(&tensor.as_f32().unwrap_or_default()[first..first + to.len()]);
    Ok(())
}
