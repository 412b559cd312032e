//! Runs one layer in Burn, and prints what differs from the expected.

mod compare;

use std::collections::BTreeMap;

use burn::optim::GradientsParams;
use burn::tensor::Tensor;
use exported::model::{FROZEN, Model};
use exported::training::{self, Result, Tensors, Weights};

fn main() -> Result<()> {
    let device = training::device(cfg!(feature = "cuda"), TRAINS)?;
    let weights = Weights::read("weights.safetensors", &device, TRAINS, FROZEN)?;
    let (model, batch) = (Model::new(&weights)?, Tensors::read("batch.safetensors", &device)?);
    let (y, loss): (_, Option<Tensor<1>>) = PASS;
    let mut found = BTreeMap::from([("output/y".to_owned(), y.into_data().iter().collect())]);
    if let Some(loss) = loss {
        for (name, gradient) in
            weights.gradients(&model, &GradientsParams::from_grads(loss.backward(), &model))
        {
            found.insert(format!("gradient/{name}"), gradient.floats().to_vec());
        }
    }
    compare::compare(found)
}
