//! Runs one layer in Candle, and prints what differs from the expected.

mod compare;

use std::collections::BTreeMap;

use candle_core::Tensor;
use exported::model::{FROZEN, Model};
use exported::training::{self, Result, Tensors, Weights};

fn main() -> Result<()> {
    let device = training::device(cfg!(feature = "cuda"), TRAINS)?;
    let weights = Weights::read("weights.safetensors", &device, TRAINS, FROZEN)?;
    let (model, batch) = (Model::new(&weights)?, Tensors::read("batch.safetensors", &device)?);
    let (y, loss): (Tensor, Option<Tensor>) = PASS;
    let mut found = BTreeMap::from([("output/y".to_owned(), y.flatten_all()?.to_vec1()?)]);
    if let Some(loss) = loss {
        let gradients = loss.backward()?;
        for (name, weight) in weights.variables.iter() {
            let gradient = gradients.get(weight).cloned().unwrap_or(weight.zeros_like()?);
            found.insert(format!("gradient/{name}"), gradient.flatten_all()?.to_vec1()?);
        }
    }
    compare::compare(found)
}
