//! A model's outermost blocks and layers, for the report to draw.

use std::collections::HashMap;

use fathomer_model::{Dims, INFER, Layer, Model, Node};
use fathomer_results::Stage;

/// A model with more has no diagram.
const MOST_STAGES: usize = 120;

/// Its outermost block, and that block's kind.
fn block(node: &Node) -> Option<(&str, &str)> {
    node.scope.first().map(|block| (block.name.as_str(), block.kind.as_str()))
}

pub(super) fn stages(model: &Model, dims: &Dims) -> Vec<Stage> {
    let (mut stages, mut places) = (Vec::<Stage>::new(), HashMap::<_, usize>::new());
    for id in model.entry(INFER).map(|entry| model.nodes_of(entry)).unwrap_or_default() {
        let node = model.node(id);
        let inner = node
            .layer
            .region()
            .into_iter()
            .flat_map(|region| &region.nodes)
            .flat_map(|&inner| &model.node(inner).inputs);
        let inputs = Vec::from_iter(
            node.inputs.iter().chain(inner).filter_map(|input| places.get(&input.node).copied()),
        );
        let (name, kind) = match (&node.layer, block(node)) {
            (Layer::Input(name), _) => (name.clone(), "input".to_owned()),
            _ if inputs.is_empty() => continue,
            (_, Some((name, kind))) => (name.to_owned(), kind.to_owned()),
            (layer, None) => (node.name.clone().unwrap_or_default(), layer.name()),
        };
        let is_open = block(node).is_some()
            && stages.last().is_some_and(|last| (&last.name, &last.kind) == (&name, &kind));
        if !is_open {
            let own = model.state.iter().filter(|state| {
                state.is_weight()
                    && !state.role.is_buffer()
                    && state.name.starts_with(&format!("{name}."))
            });
            stages.push(Stage {
                parameters: own.map(|state| state.elements() as u64).sum(),
                name,
                kind,
                ..Stage::default()
            });
        }
        let at = stages.len() - 1;
        stages[at].shape = node.outputs[0].bind(dims).unwrap_or_default();
        stages[at].inputs.extend(inputs.into_iter().filter(|&input| input != at));
        stages[at].inputs.sort_unstable();
        stages[at].inputs.dedup();
        places.insert(id, at);
    }
    if stages.len() > MOST_STAGES { Vec::new() } else { stages }
}
