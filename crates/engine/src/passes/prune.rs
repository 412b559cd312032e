//! Removes what no result depends on.

use std::collections::{HashMap, HashSet};

use crate::graph::{Graph, Op, Value};

pub fn prune(graph: &Graph) -> Graph {
    let mut live: HashSet<Value> = graph.results.iter().copied().collect();
    let outputs =
        |id: usize| (0..graph.nodes[id].outputs.len()).map(move |index| Value { node: id, index });
    let mut kept = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if outputs(id).any(|output| live.contains(&output)) {
            live.extend(node.uses());
            kept.push(id);
        }
    }

    let mut pruned = Graph::default();
    let mut renamed: HashMap<Value, Value> = HashMap::new();
    for id in kept.into_iter().rev() {
        let mut node = graph.nodes[id].renamed(|value| renamed[&value]);
        let mut outputs: Vec<Value> = outputs(id).collect();
        if let Op::Scan(scan) = &mut node.op {
            outputs.retain(|output| output.index < scan.carried || live.contains(output));
            scan.body.results =
                outputs.iter().map(|output| scan.body.results[output.index]).collect();
            scan.body = prune(&scan.body);
            node.outputs = outputs.iter().map(|&output| graph.type_of(output).clone()).collect();
        }
        renamed.extend(outputs.into_iter().zip(pruned.push(node)));
    }
    pruned.results = graph.results.iter().map(|result| renamed[result]).collect();
    pruned
}
