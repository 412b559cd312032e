//! Moves each parameter's update to just after its gradient and its last use.
//!
//! The gradient is then still in cache, and no longer needed afterwards.

use std::collections::HashMap;

use crate::graph::{Graph, Op, Phase, Value};

pub fn reorder(graph: Graph) -> Graph {
    let moves = |id: usize| graph.nodes[id].origin.phase == Phase::Update;
    let mut last_use = HashMap::new();
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| !moves(id)) {
        for used in node.uses() {
            if let Op::State(state) = graph.nodes[graph.source(used).node].op {
                last_use.insert(state, id);
            }
        }
    }

    // The node that stays, after which each one can run.
    let mut ready: Vec<usize> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        ready.push(match node.op {
            _ if !moves(id) => id,
            Op::State(state) => last_use.get(&state).copied().unwrap_or(0),
            _ => node.uses().map(|used| ready[used.node]).max().unwrap_or(0),
        });
    }
    // Results come as soon as they can, and what they need no sooner than it must.
    let mut after = vec![usize::MAX; ready.len()];
    graph.results.iter().for_each(|result| after[result.node] = ready[result.node]);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if !moves(id) {
            after[id] = id;
        }
        for used in node.uses() {
            after[used.node] = after[used.node].min(after[id]);
        }
    }

    let mut order = Vec::from_iter(0..ready.len());
    order.sort_by_key(|&id| after[id]);
    let mut numbers = vec![0; order.len()];
    order.iter().enumerate().for_each(|(number, &id)| numbers[id] = number);
    let rename = |value: Value| Value { node: numbers[value.node], ..value };
    let Graph { mut nodes, results } = graph;
    nodes.iter_mut().for_each(|node| node.rename(rename));
    let results = results.into_iter().map(rename).collect();
    for at in 0..nodes.len() {
        while numbers[at] != at {
            let place = numbers[at];
            nodes.swap(at, place);
            numbers.swap(at, place);
        }
    }
    Graph { nodes, results }
}
