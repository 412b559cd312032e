//! Puts nodes in an order in which they can run. The format asks for one, but tools leave others.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use crate::proto::{Graph, Node};

pub fn sort_graph(graph: &mut Graph) -> Result<(), String> {
    sort(&mut graph.nodes)
}

/// Nodes that are in order already stay so.
pub fn sort(nodes: &mut Vec<Node>) -> Result<(), String> {
    let attributes = nodes.iter_mut().flat_map(|node| &mut node.attributes);
    attributes.filter_map(|attribute| attribute.graph.as_deref_mut()).try_for_each(sort_graph)?;
    let mut makers = HashMap::new();
    for (at, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            if makers.insert(name.as_str(), at).is_some() {
                return Err(format!("two nodes give `{name:.100}`"));
            }
        }
    }
    let (mut awaited, mut readers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (at, node) in nodes.iter().enumerate() {
        for &maker in node.reads().iter().filter_map(|name| makers.get(name)) {
            awaited[at] += 1;
            readers[maker].push(at);
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&at| awaited[at] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(at)) = ready.pop() {
        order.push(at);
        for &reader in &readers[at] {
            awaited[reader] -= 1;
            ready.extend((awaited[reader] == 0).then_some(Reverse(reader)));
        }
    }
    if let Some((node, _)) = nodes.iter().zip(&awaited).find(|(_, awaited)| **awaited > 0) {
        return Err(format!(
            "its graph has a cycle, which the {:.40} node `{:.100}` waits on",
            node.operator, node.name
        ));
    }
    *nodes = order.into_iter().map(|at| std::mem::take(&mut nodes[at])).collect();
    Ok(())
}

pub fn require_defined(graph: &Graph) -> Result<(), String> {
    let defined: HashSet<&str> = graph.defined().collect();
    let mut read = graph
        .nodes
        .iter()
        .flat_map(Node::reads)
        .chain(graph.outputs.iter().map(|output| output.name.as_str()));
    read.find(|name| !defined.contains(name))
        .map_or(Ok(()), |name| Err(format!("nothing in its graph gives `{name:.100}`")))
}
