//! Merges pointwise nodes that feed one another, so that what passes between them stays in cache.
//!
//! A group grows until something outside it uses one of its values. It then runs in the place of
//! its last member, which is always sound: up to there, nothing else has needed it.

use std::collections::HashMap;

use crate::graph::{Expression, Graph, Node, Op, Term, Value};

/// The most functions in a group, so that its operands can be numbered by a byte.
const LARGEST: usize = 48;

pub fn fuse(graph: Graph) -> Graph {
    let leaders = group(&graph);
    // A group's members have one output each, so a node stands for its value.
    let mut escapes = vec![false; leaders.len()];
    graph.results.iter().for_each(|result| escapes[result.node] = true);
    for (id, node) in graph.nodes.iter().enumerate() {
        node.uses().for_each(|used| escapes[used.node] |= leaders[used.node] != leaders[id]);
    }

    let (mut fused, mut waiting) = (Graph::default(), HashMap::<usize, Vec<_>>::new());
    // By node: its first output's new name.
    let mut firsts = vec![Value { node: usize::MAX, index: 0 }; leaders.len()];
    let renamed = |firsts: &[Value], Value { node, index }| Value {
        index: firsts[node].index + index,
        ..firsts[node]
    };
    for (id, node) in graph.nodes.into_iter().enumerate() {
        if leaders[id] != id {
            waiting.entry(leaders[id]).or_default().push((id, node));
            continue;
        }
        let (mut node, makers) = match waiting.remove(&id) {
            None => (node, vec![id]),
            Some(others) => merge(others.into_iter().chain([(id, node)]).collect(), &escapes),
        };
        if let Op::Scan(scan) = &mut node.op {
            scan.body = fuse(std::mem::take(&mut scan.body));
        }
        node.rename(|value| renamed(&firsts, value));
        makers.into_iter().zip(fused.push(node)).for_each(|(maker, value)| firsts[maker] = value);
    }
    fused.results = graph.results.iter().map(|&result| renamed(&firsts, result)).collect();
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

/// One node for a group, and the members whose values its outputs stand for.
fn merge(members: Vec<(usize, Node)>, escapes: &[bool]) -> (Node, Vec<usize>) {
    let (guard, origin, mut terms) = (members[0].1.guard, members[0].1.origin, HashMap::new());
    let mut expression = Expression { calls: Vec::new(), results: Vec::new() };
    let (mut inputs, mut outputs, mut makers) = (Vec::new(), Vec::new(), Vec::new());
    for (id, member) in members {
        let Op::Pointwise(function) = member.op else {
            unreachable!("only pointwise nodes are grouped")
        };
        let term = |&argument: &Value| {
            *terms.entry(argument).or_insert_with(|| {
                inputs.push(argument);
                Term::Input(inputs.len() - 1)
            })
        };
        let call = Term::Call(expression.calls.len());
        expression.calls.push((function, member.inputs.iter().map(term).collect()));
        terms.insert(Value { node: id, index: 0 }, call);
        if escapes[id] {
            expression.results.push(call);
            outputs.extend(member.outputs);
            makers.push(id);
        }
    }
    (Node { op: Op::Fused(expression), inputs, outputs, guard, origin }, makers)
}
