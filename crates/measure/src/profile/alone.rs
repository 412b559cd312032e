//! For a backend without a profiler: each layer timed in a model of its own.

use std::collections::{BTreeMap, HashMap};

use fathomer_analysis::median;
use fathomer_backends::protocol::Time;
use fathomer_backends::{Contender, Fault, FaultKind};
use fathomer_model::{DType, Dims, INFER, Layer, Model, TRAIN};
use fathomer_results::{Class, Mode, Phase, Site, Task, Work};
use fathomer_tensor::Tensor;

use crate::{Case, Definition};

const TURN: Time = Time { min_seconds: 0.02, min_steps: 2, max_steps: 1000 };

/// A step's worth. A layer's backward time is that of training it less that of running it, so it
/// holds its update too.
pub(super) fn time(
    case: &Case,
    contender: &Contender,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<Site, Work>, Fault> {
    let (Definition { model, entry, dims, .. }, mut sites) =
        (case.definition()?, BTreeMap::<Site, Work>::new());
    let (mut known, mut refused) = (HashMap::new(), Vec::new());
    let learning = model.learning(entry);
    let all = model.calls(entry, dims).map_err(Fault::failed)?;
    let each = all.iter().flat_map(|&(id, _)| {
        [false, learning[id.0]].map(|trains| model.layer_alone(id, dims, trains))
    });
    crate::source::build_ahead(contender, &Vec::from_iter(each.flatten()));
    for (id, calls) in all {
        let node = model.node(id);
        let mut milliseconds = |trains: bool| {
            let alone = model.layer_alone(id, dims, trains).map_err(Fault::failed)?;
            let key = serde_json::to_string(&alone).map_err(Fault::failed)?;
            known.entry(key).or_insert_with(|| step_ms(case, contender, alone, trains)).clone()
        };
        let learns = learning[id.0] && node.outputs[0].dtype == DType::F32;
        let times = milliseconds(false)
            .and_then(|forward| Ok((forward, learns.then(|| milliseconds(true)).transpose()?)));
        let ((forward, cost), training) = match times {
            Err(fault) if fault.kind == FaultKind::Unsupported => {
                refused.push(node.layer.name());
                continue;
            }
            times => times?,
        };
        let backward = training.map(|(ms, _)| (Phase::Backward, (ms - forward).max(0.0), 2.0));
        for (phase, self_ms, passes) in [(Phase::Forward, forward, 1.0)].into_iter().chain(backward)
        {
            let layer = Some(node.path()).filter(|path| !path.is_empty());
            let total = sites
                .entry(Site { name: node.layer.name(), class: class(&node.layer), layer, phase })
                .or_default();
            let flops = Some(cost.flops * passes).filter(|&flops| flops > 0.0);
            *total = total.plus(
                Work { calls: 1.0, self_ms, flops, bytes: Some(cost.bytes * passes) }.times(calls),
            );
        }
    }
    if let Some(first) = refused.first() {
        warnings
            .push(format!("{} layers could not be timed alone, such as a {first}", refused.len()));
    }
    if sites.is_empty() {
        let reason = "it has no profiler, and runs no layer alone";
        return Err(Fault { kind: FaultKind::Unsupported, ..Fault::failed(reason) });
    }
    Ok(sites)
}

/// Also gives the cost of a forward pass.
fn step_ms(
    whole: &Case,
    contender: &Contender,
    model: Model,
    trains: bool,
) -> Result<(f64, fathomer_model::Cost), Fault> {
    let (dims, entry) =
        (Dims::new(), model.entry(if trains { TRAIN } else { INFER }).map_err(Fault::failed)?);
    let mut batch = fathomer_tensor::Tensors::new();
    for (name, ty) in model.inputs(entry) {
        let shape = ty.bind(&dims).map_err(Fault::failed)?;
        let count = shape.iter().product();
        // Positive values suit every function, and 1 is a sound id, label and length.
        batch.insert(
            name.to_owned(),
            match ty.dtype {
                DType::F32 => Tensor::f32(
                    shape,
                    (0..count).map(|at| (1 + at * 37 % 97) as f32 / 98.0).collect(),
                ),
                DType::I64 => Tensor::i64(shape, vec![1; count]),
                DType::Bool => Tensor::bool(shape, vec![true; count]),
            },
        );
    }
    let cost =
        model.entry(INFER).and_then(|entry| model.cost(entry, &dims)).map_err(Fault::failed)?;
    let (task, weights) = (
        Task { mode: if trains { Mode::Train } else { Mode::Infer }, ..whole.task.clone() },
        model.initial_weights(0),
    );
    let mut case = Case::new(task, model, weights, vec![batch]).map_err(Fault::failed)?;
    case.timeout = whole.timeout;
    let mut worker = case.start(&contender.for_other_models())?.worker;
    worker.time(Time::exactly(1))?;
    Ok((1e3 * median(worker.time(TURN)?.step_seconds).unwrap_or(0.0), cost))
}

fn class(layer: &Layer) -> Class {
    use Layer::*;
    match layer {
        Conv2d(_) | ConvTranspose2d(_) => Class::Convolution,
        Linear | MatMul | Recurrent(_) | LstmCell | Attention { .. } => Class::Matrix,
        Dropout { .. } | NormalLike => Class::Random,
        MaxPool2d(_) | AvgPool2d(_) | Reduce { .. } | Maximum { .. } | ArgMax { .. } => {
            Class::Reduction
        }
        CrossEntropy { .. } | BinaryCrossEntropy(_) | Huber | Ctc => Class::Reduction,
        Embedding { .. } | Concat { .. } | Pad { .. } | Cast(_) => Class::Movement,
        _ => Class::Elementwise,
    }
}
