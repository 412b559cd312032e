//! Removes what no result depends on.

use crate::graph::{Graph, Op, Value};

/// In place, as it follows every pass.
pub fn prune(graph: &mut Graph) {
    // Where each node's outputs start, in a row of them all.
    let mut starts = vec![0];
    for node in &graph.nodes {
        starts.push(starts[starts.len() - 1] + node.outputs.len());
    }
    let place = |value: Value| starts[value.node] + value.index;
    let outputs = |id: usize| starts[id]..starts[id + 1];

    let mut live = vec![false; starts[graph.nodes.len()]];
    graph.results.iter().for_each(|&result| live[place(result)] = true);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if live[outputs(id)].contains(&true) {
            node.uses().for_each(|used| live[place(used)] = true);
        }
    }

    let mut renamed = vec![Value { node: usize::MAX, index: 0 }; live.len()];
    let (mut ids, mut kept) = (0..graph.nodes.len(), 0);
    graph.nodes.retain_mut(|node| {
        let own = outputs(ids.next().expect("each node is visited once"));
        let live = &mut live[own.clone()];
        if !live.contains(&true) {
            return false;
        }
        node.rename(|used| renamed[place(used)]);
        if let Op::Scan(scan) = &mut node.op {
            live[..scan.carried].fill(true);
            keep(&mut scan.body.results, live);
            keep(&mut node.outputs, live);
            prune(&mut scan.body);
        } else {
            live.fill(true);
        }
        for (index, (old, _)) in own.zip(live).filter(|(_, is_live)| **is_live).enumerate() {
            renamed[old] = Value { node: kept, index };
        }
        kept += 1;
        true
    });
    graph.results.iter_mut().for_each(|result| *result = renamed[place(*result)]);
}

fn keep<T>(items: &mut Vec<T>, live: &[bool]) {
    let mut live = live.iter();
    items.retain(|_| live.next() == Some(&true));
}
