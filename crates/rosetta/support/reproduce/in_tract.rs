//! Runs one layer in tract, and prints what differs from the expected.

mod compare;

use std::error::Error;

use safetensors::SafeTensors;
use tract_onnx::prelude::*;

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let (model, bytes) =
        (tract_onnx::onnx().model_for_path("model.onnx")?, std::fs::read("batch.safetensors")?);
    let (batch, mut inputs) = (SafeTensors::deserialize(&bytes)?, tvec![]);
    for (at, outlet) in model.input_outlets()?.iter().enumerate() {
        let (view, dtype) = (
            batch.tensor(&model.node(outlet.node).name)?,
            model.input_fact(at)?.datum_type().ok_or("an input has no type")?,
        );
        // SAFETY: the file holds each input in the type that the model declares.
        inputs
            .push(unsafe { Tensor::from_raw_dt(dtype, view.shape(), view.data()) }?.into_tvalue());
    }
    let y = model.into_optimized()?.into_runnable()?.run(inputs)?.remove(0);
    compare::compare(
        [("output/y".to_owned(), y.to_plain_array_view::<f32>()?.iter().copied().collect())].into(),
    )
}
