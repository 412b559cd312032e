//! A plan as a list of operations, for profiles and for architects.

mod names;

use std::collections::{BTreeSet, HashMap};

use fathomer_model::{Model, NodeId};
use serde::Serialize;

use crate::compile::Compiler;
use crate::graph::{Element, Phase, Type};
use crate::plan::{Access, Loop, Plan, Role, Space, StateLayout, Step, Tactics, Work};
use crate::{EngineError, Exchange, Options, Request};

pub(crate) use names::name_of;

const ELEMENT_BYTES: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Convolution,
    Matrix,
    Elementwise,
    Reduction,
    Random,
    Optimiser,
    Movement,
}

/// One kernel call, which all threads share. Amounts are for one call.
#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    pub index: usize,
    pub name: String,
    pub class: Class,
    pub layer: Option<String>,
    pub phase: Phase,
    /// The functions that are fused in it.
    pub functions: Vec<String>,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// In a step; more than one in a loop.
    pub calls: usize,
    /// By stochastic depth.
    pub may_be_skipped: bool,
    pub flops: f64,
    /// Read and written, each once.
    pub bytes: f64,
    /// The operations that write what it reads. A later one does so in the loop's round before.
    pub depends_on: BTreeSet<usize>,
    /// Since its largest input was last used. Absent at that input's first use in a step.
    pub reuse_distance: Option<Reuse>,
    #[serde(skip)]
    pub node: Option<NodeId>,
    #[serde(skip)]
    pub exchange: Option<Exchange>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Operand {
    #[serde(rename = "type")]
    pub dtype: &'static str,
    pub shape: Vec<usize>,
}

/// What lies between two uses.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Reuse {
    pub calls: usize,
    pub bytes: f64,
}

/// What a request would run. It allocates no tensor.
pub fn operations(
    model: &Model,
    request: &Request,
    options: &Options,
) -> Result<Vec<Operation>, EngineError> {
    let (layout, tactics) = (&StateLayout::new(model, options), &Tactics::new());
    Ok(of(model, &Compiler { model, options, layout, tactics }.plan(request)?))
}

/// The first converts the inputs; the rest are the plan's steps.
pub(crate) fn of(model: &Model, plan: &Plan) -> Vec<Operation> {
    let copied =
        plan.feeds.iter().filter(|it| plan.addresses[it.1.place.buffer].space == Space::Arena);
    let fed = copied.map(|(_, port)| port.shape.iter().product::<usize>() as f64);
    let feed = Operation {
        index: 0,
        name: "feed".to_owned(),
        class: Class::Movement,
        layer: None,
        phase: Phase::Forward,
        functions: Vec::new(),
        inputs: Vec::new(),
        outputs: Vec::new(),
        calls: 1,
        may_be_skipped: false,
        flops: 0.0,
        bytes: 2.0 * ELEMENT_BYTES * fed.sum::<f64>(),
        depends_on: BTreeSet::new(),
        reuse_distance: None,
        node: None,
        exchange: None,
    };
    let steps = plan.body.steps.iter().zip(1..).map(|(step, index)| {
        let (name, class, functions) = name_of(model, step);
        let calls = Loop::indices(step.within).count();
        let [inputs, outputs] = operands(plan, step, class, calls);
        let elements: usize = match step.work {
            _ if step.work.is_product() => step.account.elements(),
            Work::Await(_) | Work::Exchange(_) => 0,
            _ => step
                .reads
                .iter()
                .chain(&step.writes)
                .map(|&it| touched(plan, step, it, calls))
                .sum(),
        };
        Operation {
            index,
            name,
            class,
            layer: step
                .origin
                .layer
                .map(|layer| model.node(layer).path())
                .filter(|path| !path.is_empty()),
            phase: step.origin.phase,
            functions,
            inputs,
            outputs,
            flops: step.account.flops(&step.work, step.grid.rows),
            bytes: ELEMENT_BYTES * elements as f64,
            calls,
            may_be_skipped: step.guard.is_some(),
            node: step.origin.layer,
            exchange: if let Work::Exchange(exchange) = step.work { Some(exchange) } else { None },
            ..feed.clone()
        }
    });
    let mut all: Vec<_> = [feed.clone()].into_iter().chain(steps).collect();
    link(plan, &mut all);
    all
}

/// A copy, a packing and a sum of partial sums have their own sizes. Any other step has its node's tensors.
fn operands(plan: &Plan, step: &Step, class: Class, rounds: usize) -> [Vec<Operand>; 2] {
    let operand = |ty: &Type| Operand {
        dtype: if ty.element == Element::Float { "f32" } else { "i32" },
        shape: ty.shape.clone(),
    };
    let moved = [&step.reads, &step.writes]
        .map(|places| Vec::from_iter(places.iter().map(|&it| touched(plan, step, it, rounds))));
    let is_whole = moved.iter().flatten().sum::<usize>() == step.account.elements();
    match &step.work {
        Work::Pack(_) | Work::PackCheaply(..) | Work::Reduce(_) if !is_whole => {
            moved.map(|sizes| sizes.into_iter().map(|size| operand(&Type::float([size]))).collect())
        }
        Work::Map(_) if class == Class::Movement || step.account.role != Role::Other => {
            [(); 2].map(|()| vec![operand(&Type::float([step.grid.rows]))])
        }
        _ => [&step.account.inputs, &step.account.outputs]
            .map(|types| types.iter().map(operand).collect()),
    }
}

/// The elements of a buffer that one call reads or writes.
fn touched(plan: &Plan, step: &Step, Access { place, .. }: Access, rounds: usize) -> usize {
    let whole = plan.addresses[place.buffer].len;
    let part = if place.per_index > 0 { whole / rounds } else { whole };
    match &step.work {
        Work::Map(_) => part.min(step.grid.rows),
        Work::Gather(_) => part.min(step.account.outputs[0].len()),
        Work::Bags(bags) => part.min(step.grid.rows * bags.count * bags.width),
        _ => part,
    }
}

/// Finds dependencies and reuse distances, by going through a step as it runs.
fn link(plan: &Plan, all: &mut [Operation]) {
    let mut writers: HashMap<usize, BTreeSet<usize>> = HashMap::new();
    writers.extend(plan.feeds.iter().map(|(_, port)| (port.place.buffer, [0].into())));
    let (mut now, mut last_use) = (Reuse::default(), HashMap::<usize, Reuse>::new());
    last_use.extend(writers.keys().map(|&buffer| (buffer, now)));
    for (number, round) in plan.body.order() {
        let (step, operation) = (&plan.body.steps[number], &mut all[number + 1]);
        let root = |access: &Access| plan.roots[access.place.buffer];
        // From the third round on, nothing new is seen.
        if round < 2 {
            let sources = step.uses().filter_map(|read| writers.get(&root(read)));
            operation.depends_on.extend(sources.flatten());
            for write in &step.writes {
                let earlier = writers.entry(root(write)).or_default();
                // Memory that is written over in full no longer holds what others wrote.
                if touched(plan, step, *write, operation.calls) == plan.addresses[root(write)].len {
                    earlier.clear();
                }
                earlier.insert(number + 1);
            }
            let largest =
                step.reads.iter().max_by_key(|&&read| touched(plan, step, read, operation.calls));
            let then = largest.and_then(|read| last_use.get(&root(read)));
            operation.reuse_distance = then
                .map(|then| Reuse { calls: now.calls - then.calls, bytes: now.bytes - then.bytes });
        }
        now = Reuse { calls: now.calls + 1, bytes: now.bytes + operation.bytes };
        last_use.extend(step.reads.iter().chain(&step.writes).map(|place| (root(place), now)));
    }
}
