//! FLOPs and bytes, from the shapes that a trace records.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::events::{Arguments, parsed};

fn elements(shape: &[f64]) -> f64 {
    shape.iter().product()
}

/// Of a type as PyTorch or ONNX Runtime names it.
fn width(name: &str) -> f64 {
    match name {
        "double" | "int64" | "uint64" | "long int" => 8.0,
        "c10::Half" | "c10::BFloat16" | "float16" | "bfloat16" | "int16" | "uint16" => 2.0,
        "bool" | "int8" | "uint8" | "signed char" | "unsigned char" => 1.0,
        _ => 4.0,
    }
}

/// Of products and convolutions alone, since PyTorch records no outputs.
pub fn of_aten(name: &str, arguments: Arguments<'_>) -> Option<(f64, f64)> {
    let inputs: Vec<Value> = parsed(arguments.inputs)?;
    let shape = |index: usize| serde_json::from_value::<Vec<f64>>(inputs.get(index)?.clone()).ok();
    let value = |index: usize| {
        let text = parsed::<Vec<String>>(arguments.values)?
            .get(index)?
            .replace("True", "1")
            .replace("False", "0");
        serde_json::from_str::<Vec<f64>>(&text).ok()
    };
    let product = |first: usize| {
        let (left, right) = (shape(first)?, shape(first + 1)?);
        let multiply_adds = elements(&left) * right.last()?;
        Some((multiply_adds, elements(&left) + elements(&right) + multiply_adds / left.last()?))
    };
    let convolution = |[padding, stride, dilation]: [Option<Vec<f64>>; 3]| {
        let (images, filters, padding, stride, dilation) =
            (shape(0)?, shape(1)?, padding?, stride?, dilation?);
        let mut outputs = images.first()? * filters.first()?;
        for (axis, (extent, size)) in images.iter().zip(&filters).skip(2).enumerate() {
            let room = extent + 2.0 * padding.get(axis)? - dilation.get(axis)? * (size - 1.0) - 1.0;
            outputs *= (room / stride.get(axis)?).floor() + 1.0;
        }
        Some((outputs * elements(&filters[1..]), elements(&images) + elements(&filters) + outputs))
    };
    let (multiply_adds, moved) = match name.strip_prefix("aten::")? {
        "mm" | "bmm" => product(0)?,
        "addmm" | "baddbmm" => product(1)?,
        "mkldnn_convolution" | "miopen_convolution" => convolution([3, 4, 5].map(value))?,
        "_slow_conv2d_forward" => convolution([value(5), value(4), Some(vec![1.0; 2])])?,
        "cudnn_convolution" => convolution([2, 3, 4].map(value))?,
        "convolution_backward" => {
            let (gradient, images, filters, wanted) = (shape(0)?, shape(1)?, shape(2)?, value(10)?);
            let (passes, [gradient, images]) =
                (wanted.first()? + wanted.get(1)?, [gradient, images].map(|it| elements(&it)));
            let is_transposed = parsed::<Vec<String>>(arguments.values)?.get(7)? == "True";
            (
                passes
                    * if is_transposed { images } else { gradient }
                    * elements(filters.get(1..)?),
                passes * (gradient + images + elements(&filters)),
            )
        }
        // Their work is counted with an operation that they call, or that calls them.
        "conv1d"
        | "conv2d"
        | "conv3d"
        | "convolution"
        | "_convolution"
        | "linear"
        | "matmul"
        | "einsum"
        | "lstm"
        | "gru"
        | "rnn_tanh"
        | "rnn_relu"
        | "thnn_conv2d"
        | "_convolution_mode"
        | "_slow_conv2d_backward" => return Some((0.0, 0.0)),
        _ => return None,
    };
    let types: Vec<String> = parsed(arguments.types)?;
    Some((2.0 * multiply_adds, moved * width(types.first()?)))
        .filter(|(flops, bytes)| (flops + bytes).is_finite())
}

pub fn of_onnx(name: &str, arguments: Arguments<'_>) -> (Option<f64>, Option<f64>) {
    let tensors = |raw| {
        Some(
            parsed::<Vec<BTreeMap<String, Vec<f64>>>>(raw)?
                .into_iter()
                .flatten()
                .collect::<Vec<_>>(),
        )
    };
    let Some((inputs, outputs)) = tensors(arguments.inputs).zip(tensors(arguments.outputs)) else {
        return (None, None);
    };
    let flops = || {
        let (first, output) = (&inputs.first()?.1, &outputs.first()?.1);
        let depth = match name {
            "Conv" | "FusedConv" => elements(inputs.get(1)?.1.get(1..)?),
            "MatMul" => *first.last()?,
            "Gemm" | "FusedGemm" => elements(first) / output.first()?,
            _ => return None,
        };
        Some(2.0 * elements(output) * depth).filter(|flops| flops.is_finite())
    };
    let bytes: f64 =
        inputs.iter().chain(&outputs).map(|(kind, shape)| elements(shape) * width(kind)).sum();
    (flops(), Some(bytes).filter(|bytes| bytes.is_finite()))
}
