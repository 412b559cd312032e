//! The name and the class of a step.

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::{Method, Model};

use super::Class;
use crate::Exchange;
use crate::graph::Phase;
use crate::plan::{Cheap, Packed, Role, Step, Work};

/// Also gives the functions that are fused in it.
pub(crate) fn name_of(model: &Model, step: &Step) -> (String, Class, Vec<String>) {
    let functions = if let Work::Map(map) = &step.work { &map.functions[..] } else { &[] };
    let (name, class) = match (&step.work, step.account.role) {
        (Work::Map(_), _) if functions.is_empty() => ("copy", Class::Movement),
        (Work::Start(_), _) => ("transfer_start", Class::Movement),
        (Work::Await(_), _) => ("transfer_wait", Class::Movement),
        (&Work::Exchange(exchange), _) => (exchange_name(exchange), Class::Movement),
        _ if step.origin.phase == Phase::Update => (optimiser(model), Class::Optimiser),
        (Work::Map(_), Role::Other) => {
            let is_random =
                functions.iter().any(|it| matches!(it, Function::Uniform | Function::Normal));
            let layer =
                step.origin.layer.map_or("pointwise".to_owned(), |id| model.node(id).layer.name());
            // So that what is left of a convolution or a product is not taken for it.
            let is_remnant =
                matches!(layer.as_str(), "conv2d" | "conv_transpose2d" | "linear" | "mat_mul");
            let layer = if is_remnant { layer + "_pointwise" } else { layer };
            let name =
                if step.origin.phase == Phase::Backward { layer + "_gradient" } else { layer };
            let functions = functions.iter().map(|function| format!("{function:?}").to_lowercase());
            return match is_random {
                true => ("draw".to_owned(), Class::Random, functions.collect()),
                false => (name, Class::Elementwise, functions.collect()),
            };
        }
        (work, Role::MatMul) if work.is_pack() => ("matmul_pack", Class::Matrix),
        (work, _) if work.is_pack() => ("conv_pack", Class::Convolution),
        (Work::Cheap(Cheap { right: Packed::Integers(_), .. }), Role::MatMul) => {
            ("matmul_int8", Class::Matrix)
        }
        (Work::Cheap(Cheap { right: Packed::Integers(_), .. }), _) => {
            ("conv_int8", Class::Convolution)
        }
        (Work::Cheap(_) | Work::Skipping(_), Role::MatMul) => ("matmul_sparse", Class::Matrix),
        (Work::Cheap(_), _) => ("conv_sparse", Class::Convolution),
        (Work::Largest { .. }, _) => ("top_k", Class::Reduction),
        (_, Role::MatMul) => ("matmul", Class::Matrix),
        (_, Role::Conv) => ("conv", Class::Convolution),
        (_, Role::ConvInputGradient) => ("conv_input_gradient", Class::Convolution),
        (_, Role::ConvFilterGradient) => ("conv_filter_gradient", Class::Convolution),
        (Work::Reduce(reduce), _) if reduce.reducer == Some(Reducer::Sum) => {
            ("sum", Class::Reduction)
        }
        (Work::Reduce(reduce), _) if reduce.reducer.is_none() => ("moments", Class::Reduction),
        (Work::MaxPool(_), _) => ("max_pool", Class::Reduction),
        (Work::MaxPoolGradient(_), _) => ("max_pool_gradient", Class::Reduction),
        (Work::Gather(_), _) => ("gather", Class::Movement),
        (Work::Bags(_), _) => ("gather_sum", Class::Reduction),
        (Work::ScatterAdd(_), _) => ("scatter_add", Class::Movement),
        (Work::Alignments(_), _) => ("ctc_alignments", Class::Reduction),
        _ => ("max", Class::Reduction),
    };
    (
        name.to_owned(),
        class,
        functions.iter().map(|function| format!("{function:?}").to_lowercase()).collect(),
    )
}

fn exchange_name(exchange: Exchange) -> &'static str {
    match exchange {
        Exchange::BeginSum { .. } => "all_reduce_start",
        Exchange::AwaitSum { .. } => "all_reduce_wait",
        Exchange::Send(_) => "send",
        Exchange::Receive(_) => "receive_wait",
        Exchange::AwaitSends => "send_wait",
        Exchange::Barrier => "barrier_wait",
    }
}

fn optimiser(model: &Model) -> &'static str {
    match model.optimiser.as_ref().map(|optimiser| optimiser.method) {
        Some(Method::Adam { .. }) => "adam",
        Some(Method::RmsProp { .. }) => "rms_prop",
        _ => "sgd",
    }
}
