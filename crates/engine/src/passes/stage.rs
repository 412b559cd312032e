//! Keeps one stage's part of a whole step, and turns what crosses a cut into sends and receives.
//!
//! Every stage keeps the whole's order, sends as soon as it can and receives as late as it can.
//! A send never waits, so no two stages can wait for each other.

use std::collections::{BTreeMap, HashMap, HashSet};

use fathomer_model::Model;

use crate::graph::{Graph, Node, Op, Origin, Phase, Program, Sink, Type, Value};
use crate::plan::ALIGNMENT;
use crate::{Edge, Inbox, Team};

struct Cutter<'a> {
    whole: &'a Graph,
    /// By node. One without is made by whichever stage needs it.
    homes: Vec<Option<usize>>,
    /// By the value and its receiver.
    edges: BTreeMap<(Value, usize), Edge>,
    /// By stage: the floats of its inbox so far.
    filled: Vec<usize>,
    visited: HashSet<(usize, usize)>,
    stage: usize,
    own: Graph,
    renamed: HashMap<Value, Value>,
}

pub fn stage(program: &Program, model: &Model, team: &Team) -> Program {
    let (whole, keepers) = (&program.graph, model.keepers(&team.cuts));
    let homes = homes(whole, &model.stages(&team.cuts), &keepers);
    let (edges, visited, own, renamed) = Default::default();
    let (filled, stage) = (vec![0; team.cuts.len() + 1], team.stage);
    let mut cutter = Cutter { whole, homes, edges, filled, visited, stage, own, renamed };

    let mut results = Vec::new();
    for (sink, &result) in program.sinks.iter().zip(&whole.results) {
        let home = match sink {
            Sink::State(id) => keepers[id.0],
            _ => cutter.homes[whole.source(result).node].or(Some(0)),
        };
        let takers = home.map_or(0..team.cuts.len() + 1, |home| home..home + 1);
        takers.clone().for_each(|taker| cutter.route(result, taker));
        results.extend(takers.contains(&stage).then(|| (sink.clone(), result)));
    }
    for (id, node) in whole.nodes.iter().enumerate() {
        if let Some(home) = cutter.homes[id] {
            node.uses().for_each(|used| cutter.route(used, home));
        }
    }

    let mut kept = Vec::new();
    for id in 0..whole.nodes.len() {
        if cutter.homes[id] == Some(stage) {
            cutter.copy(id);
            kept.extend(cutter.send(id).into_iter().map(|sent| (Sink::Others, sent)));
        }
    }
    kept.extend(results.into_iter().map(|(sink, result)| (sink, cutter.local(result))));
    let (sinks, results) = kept.into_iter().unzip();
    let len = cutter.filled.iter().copied().max().unwrap_or(0);
    let inbox = Some(Inbox { edges: cutter.edges.len(), len });
    Program { graph: Graph { results, ..cutter.own }, sinks, inbox }
}

/// What belongs to no layer, as the optimiser's work does, is done where its largest input is.
fn homes(graph: &Graph, stages: &[usize], keepers: &[Option<usize>]) -> Vec<Option<usize>> {
    let mut homes: Vec<Option<usize>> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let sources = node.inputs.iter().rev().map(|&input| graph.source(input));
        let placed = sources.filter_map(|it| Some((graph.type_of(it).len(), homes[it.node]?)));
        homes.push(match (&node.op, node.origin.layer) {
            (Op::State(id), _) => keepers[id.0],
            (Op::Feed(_), _) => None,
            (op, _) if op.is_view() => None,
            (_, Some(layer)) => Some(stages[layer.0]),
            (_, None) => placed.max_by_key(|&(len, _)| len).map(|(_, home)| home),
        });
    }
    homes
}

impl Cutter<'_> {
    /// Plans the edges that bring a value to a stage.
    fn route(&mut self, value: Value, to: usize) {
        match self.homes[value.node] {
            Some(from) if from != to && !self.edges.contains_key(&(value, to)) => {
                let edge = Edge { number: self.edges.len(), from, to, offset: self.filled[to] };
                self.filled[to] += self.whole.type_of(value).len().next_multiple_of(ALIGNMENT);
                self.edges.insert((value, to), edge);
            }
            None if self.visited.insert((value.node, to)) => {
                self.whole.nodes[value.node].uses().for_each(|used| self.route(used, to));
            }
            _ => {}
        }
    }

    fn copy(&mut self, id: usize) {
        let node = self.whole.nodes[id].renamed(|used| self.local(used));
        let outputs = self.own.push(node).into_iter().enumerate();
        self.renamed.extend(outputs.map(|(index, output)| (Value { node: id, index }, output)));
    }

    fn local(&mut self, value: Value) -> Value {
        if !self.renamed.contains_key(&value) {
            match self.edges.get(&(value, self.stage)) {
                Some(&edge) => {
                    let ty = self.whole.type_of(value).clone();
                    let received = self.exchange(Op::Receive(edge), Vec::new(), ty, value);
                    self.renamed.insert(value, received);
                }
                None => self.copy(value.node),
            }
        }
        self.renamed[&value]
    }

    fn send(&mut self, id: usize) -> Vec<Value> {
        let leaving = self.edges.range((Value::of(id), 0)..(Value::of(id + 1), 0));
        let leaving = Vec::from_iter(leaving.map(|(&(value, _), &edge)| (value, edge)));
        let send = |(value, edge): (Value, Edge)| {
            self.exchange(Op::Send(edge), vec![self.renamed[&value]], Type::float([]), value)
        };
        leaving.into_iter().map(send).collect()
    }

    /// It is never a part of the update, whose nodes a later pass moves.
    fn exchange(&mut self, op: Op, inputs: Vec<Value>, output: Type, of: Value) -> Value {
        let origin = match self.whole.nodes[of.node].origin {
            Origin { layer, phase: Phase::Update } => Origin { layer, phase: Phase::Backward },
            origin => origin,
        };
        self.own.push(Node { op, inputs, outputs: vec![output], guard: None, origin })[0]
    }
}
