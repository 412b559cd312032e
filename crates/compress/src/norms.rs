//! Merges a batch normalisation into the convolution before it, as integer runtimes need.

use std::collections::{BTreeSet, HashMap};

use fathomer_model::{Layer, Model, ModelError, NodeId, Value};
use fathomer_tensor::{Tensor, Tensors};

use crate::prune::floats;
use crate::targets;

/// The one that alone reads a convolution, if neither shares its state.
pub(crate) fn norm_after(model: &Model, readers: &[Vec<NodeId>], conv: NodeId) -> Option<NodeId> {
    let &[norm] = &readers[conv.0][..] else { return None };
    let is_own =
        |input: &Value| model.state_of(*input).is_some() && readers[input.node.0].len() == 1;
    let fits = matches!(
        (&model.node(conv).layer, &model.node(norm).layer),
        (Layer::Conv2d(_), Layer::BatchNorm { .. })
    );
    (fits && [conv, norm].iter().all(|&id| model.node(id).inputs[1..].iter().all(is_own)))
        .then_some(norm)
}

/// By the name of a convolution's weight: its node, and that of its normalisation.
pub(crate) fn foldable(model: &Model) -> HashMap<String, [NodeId; 2]> {
    let readers = model.readers();
    let pair = |conv: NodeId| Some([conv, norm_after(model, &readers, conv)?]);
    targets(model).into_iter().filter_map(|it| Some((it.weight, pair(it.product?)?))).collect()
}

fn name(model: &Model, value: Value) -> &str {
    &model.state[model.state_of(value).expect("it is a layer's own state").0].name
}

fn bias_name(model: &Model, conv: NodeId) -> String {
    let inputs = &model.node(conv).inputs;
    let usual = || format!("{}.bias", name(model, inputs[1]).trim_end_matches(".weight"));
    inputs.get(2).map_or_else(usual, |&bias| name(model, bias).to_owned())
}

/// For those of the named convolutions that can be.
pub(crate) fn fold_weights(model: &Model, names: &BTreeSet<String>, weights: &mut Tensors) {
    for (weight, [conv, norm]) in foldable(model).into_iter().filter(|it| names.contains(&it.0)) {
        let Layer::BatchNorm { epsilon, .. } = model.node(norm).layer else {
            unreachable!("it is a normalisation")
        };
        let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|at| {
            weights
                .remove(name(model, model.node(norm).inputs[at]))
                .expect("the weights are the model's")
                .to_f64()
        });
        let factors = Vec::from_iter(
            scale.iter().zip(&variance).map(|(scale, it)| scale / (it + epsilon).sqrt()),
        );
        let bias = bias_name(model, conv);
        let old = |at: usize| weights.get(&bias).map_or(0.0, |old| f64::from(floats(old)[at]));
        let new =
            (0..factors.len()).map(|at| ((old(at) - mean[at]) * factors[at] + shift[at]) as f32);
        let new = Tensor::f32([factors.len()], new.collect());
        weights.insert(bias, new);
        let values = weights
            .get_mut(&weight)
            .and_then(Tensor::as_f32_mut)
            .expect("the weights are the model's");
        for (filter, factor) in values.chunks_mut(values.len() / factors.len()).zip(factors) {
            filter.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
        }
    }
}

pub(crate) fn folded(model: &Model, names: &BTreeSet<String>) -> Result<Model, ModelError> {
    let pairs = Vec::from_iter(
        foldable(model).into_iter().filter(|it| names.contains(&it.0)).map(|it| it.1),
    );
    let dropped = BTreeSet::from_iter(
        pairs.iter().flat_map(|pair| &model.node(pair[1]).inputs[1..]).map(|it| it.node),
    );
    model.edited(|editor, id, mut node| {
        if dropped.contains(&id) {
            // Only the normalisation reads it, and that is dropped too.
            return vec![Value { node: id, index: 0 }];
        }
        if pairs.iter().any(|pair| pair[1] == id) {
            return vec![node.inputs[0]];
        }
        if pairs.iter().any(|pair| pair[0] == id) && node.inputs.len() == 2 {
            let weight = &model.state[model.weight_of(model.node(id)).expect("it is its own").0];
            let filters = editor.type_of(node.inputs[1]).shape[0].factor();
            node.inputs.push(editor.state(bias_name(model, id), &[filters], weight.role));
        }
        editor.keep(node)
    })
}
