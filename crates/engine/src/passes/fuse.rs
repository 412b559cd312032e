//! Merges pointwise nodes that feed one another, so that what passes between them stays in cache.
//!
//! A group grows until something outside it uses one of its values. It then runs in the place of
//! its last member, which is always sound: up to there, nothing else has needed it.

use std::collections::{HashMap, HashSet};

use crate::graph::{Expression, Graph, Node, Op, Term, Value};

/// The most functions in a group, so that its operands can be numbered by a byte.
const LARGEST: usize = 48;

pub fn fuse(graph: &Graph) -> Graph {
    let leaders = group(graph);
    let mut members: HashMap<usize, Vec<usize>> = HashMap::new();
    let mut escaping: HashSet<Value> = graph.results.iter().copied().collect();
    for (id, node) in graph.nodes.iter().enumerate() {
        members.entry(leaders[id]).or_default().push(id);
        escaping.extend(node.uses().filter(|used| leaders[used.node] != leaders[id]));
    }

    let mut fused = Graph::default();
    let mut renamed: HashMap<Value, Value> = HashMap::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let (mut node, outputs) = match members.get(&id).map(Vec::as_slice) {
            None => continue,
            Some([_]) => (
                node.clone(),
                (0..node.outputs.len()).map(|index| Value { node: id, index }).collect(),
            ),
            Some(members) => merge(graph, members, &escaping),
        };
        if let Op::Scan(scan) = &mut node.op {
            scan.body = fuse(&scan.body);
        }
        let node = node.renamed(|value| renamed[&value]);
        renamed.extend(outputs.into_iter().zip(fused.push(node)));
    }
    fused.results = graph.results.iter().map(|result| renamed[result]).collect();
    fused
}

/// For each node, the last member of its group.
fn group(graph: &Graph) -> Vec<usize> {
    let mut next: Vec<usize> = (0..graph.nodes.len()).collect();
    let mut open = vec![false; graph.nodes.len()];
    let mut sizes = vec![1; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        open[id] = matches!(node.op, Op::Pointwise(_));
        if let Some(guard) = node.guard {
            open[leader(&mut next, guard.node)] = false;
        }
        for input in &node.inputs {
            let last = leader(&mut next, input.node);
            let other = &graph.nodes[last];
            // Keeping phases apart keeps each one's time its own.
            if last == id {
                continue;
            } else if open[id]
                && open[last]
                && sizes[id] + sizes[last] <= LARGEST
                && other.guard == node.guard
                && other.origin.phase == node.origin.phase
            {
                (next[last], sizes[id]) = (id, sizes[id] + sizes[last]);
            } else {
                open[last] = false;
            }
        }
    }
    (0..next.len()).map(|id| leader(&mut next, id)).collect()
}

fn leader(next: &mut [usize], mut id: usize) -> usize {
    while next[id] != id {
        next[id] = next[next[id]];
        id = next[id];
    }
    id
}

/// One node for a group, and the values that its outputs stand for.
fn merge(graph: &Graph, members: &[usize], escaping: &HashSet<Value>) -> (Node, Vec<Value>) {
    let mut terms: HashMap<Value, Term> = HashMap::new();
    let (mut inputs, mut calls) = (Vec::new(), Vec::new());
    for &id in members {
        let Node { op: Op::Pointwise(function), inputs: arguments, .. } = &graph.nodes[id] else {
            unreachable!("only pointwise nodes are grouped")
        };
        let term = |&argument: &Value| {
            *terms.entry(argument).or_insert_with(|| {
                inputs.push(argument);
                Term::Input(inputs.len() - 1)
            })
        };
        calls.push((*function, arguments.iter().map(term).collect()));
        terms.insert(Value { node: id, index: 0 }, Term::Call(calls.len() - 1));
    }
    let values = members.iter().map(|&node| Value { node, index: 0 });
    let outputs: Vec<Value> = values.filter(|value| escaping.contains(value)).collect();
    let first = &graph.nodes[members[0]];
    let node = Node {
        op: Op::Fused(Expression {
            calls,
            results: outputs.iter().map(|output| terms[output]).collect(),
        }),
        inputs,
        outputs: outputs.iter().map(|&output| graph.type_of(output).clone()).collect(),
        guard: first.guard,
        origin: first.origin,
    };
    (node, outputs)
}
