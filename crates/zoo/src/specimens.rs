//! Tiny models that between them use every layer, optimiser and kind of state, in awkward shapes.
//! A backend that computes these right computes the layers right.

mod layers;
mod training;

use fathomer_model::{
    BATCH, Builder, Cell, DType, Dims, INFER, LENGTH, Model, ModelError, Optimiser, Var, shape,
};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use layers::*;
use training::*;

const ROWS: usize = 3;
const STEPS: usize = 5;

/// Has the entry points `train` and `infer`, and perhaps others.
pub struct Specimen {
    pub model: Model,
    pub dims: Dims,
}

type Build = fn(&Builder);

const SPECIMENS: &[(&str, Build)] = &[
    ("linear", |b| regress(b, sequences(b).linear("fc1", 19).relu().linear("fc2", 1))),
    ("conv", convolutions),
    ("max-pool", max_pools),
    ("batch-norm", batch_norms),
    ("tied-embedding", tied_embedding),
    ("gru", |b| recurrent(b, Cell::Gru, false, false)),
    ("gru-both-ways", |b| recurrent(b, Cell::Gru, true, true)),
    ("lstm", |b| recurrent(b, Cell::Lstm, false, true)),
    ("lstm-both-ways", |b| recurrent(b, Cell::Lstm, true, false)),
    ("scan", |b| scan(b, false)),
    ("scan-reversed", |b| scan(b, true)),
    ("random", random),
    ("stochastic-depth", stochastic_depth),
    ("pointwise", pointwise),
    ("attention", attention),
    ("movement", movement),
    ("losses", losses),
    ("groups", groups),
    ("norms", norms),
    ("average-pool", average_pools),
    ("tanh-rnn", |b| recurrent(b, Cell::Tanh, true, true)),
    ("decoder", decoder),
    ("masked-attention", masked_attention),
    ("activations", activations),
    ("ignored-labels", ignored_labels),
    ("ctc", ctc),
    ("grouped-conv", grouped_convolutions),
    ("padding", padding),
    ("functions", functions),
    ("biased-attention", biased_attention),
    ("target-network", target_network),
];

pub fn all() -> Result<Vec<Specimen>, ModelError> {
    let specimen = |(name, build): &(&str, Build)| {
        let builder = Builder::new(name);
        build(&builder);
        let dims = Dims::from([(BATCH.to_owned(), ROWS), (LENGTH.to_owned(), STEPS)]);
        Ok(Specimen { model: builder.finish()?, dims })
    };
    SPECIMENS.iter().map(specimen).collect()
}

impl Specimen {
    /// Seeded inputs for every entry point. Integers are valid as ids and labels, or as lengths if so named.
    pub fn batch(&self, seed: u64) -> Result<Tensors, ModelError> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut batch = Tensors::new();
        let inputs = self.model.entries.iter().flat_map(|entry| self.model.inputs(entry));
        for (name, ty) in inputs {
            if batch.contains_key(name) {
                continue;
            }
            let shape = ty.bind(&self.dims)?;
            let elements = 0..shape.iter().product();
            let least = i64::from(name.ends_with("lengths"));
            let tensor = match ty.dtype {
                DType::F32 => {
                    Tensor::f32(shape, elements.map(|_| rng.random_range(-1.0..1.0)).collect())
                }
                DType::I64 => {
                    let integer = |_| least + rng.random_range(0..STEPS as i64);
                    Tensor::i64(shape, elements.map(integer).collect())
                }
                DType::Bool => Tensor::bool(shape, elements.map(|_| rng.random()).collect()),
            };
            batch.insert(name.to_owned(), tensor);
        }
        Ok(batch)
    }
}

fn sequences(b: &Builder) -> Var<'_> {
    b.input("x", DType::F32, shape![BATCH, LENGTH, 7])
}

fn images(b: &Builder) -> Var<'_> {
    b.input("x", DType::F32, shape![BATCH, 3, 9, 8])
}

fn lengths(b: &Builder) -> Var<'_> {
    b.input("lengths", DType::I64, shape![BATCH])
}

fn finish(b: &Builder, y: Var<'_>, loss: Var<'_>, optimiser: Optimiser) {
    b.entry(INFER, &[("y", y)]);
    b.train(&[("y", y)], loss, optimiser);
}

fn squared_error<'b>(b: &'b Builder, y: Var<'b>) -> Var<'b> {
    let target = b.input("target", DType::F32, y.ty().shape);
    (y - target).square().mean(&Vec::from_iter(0..y.ty().rank()))
}

fn regress(b: &Builder, y: Var<'_>) {
    finish(b, y, squared_error(b, y), Optimiser::sgd(0.1, 0.9));
}
