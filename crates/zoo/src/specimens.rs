//! Tiny models that between them use every layer, optimiser and kind of state, in awkward shapes.
//! A backend that computes these right computes the layers right.

use fathomer_model::{
    BATCH, Binary, Builder, Cell, Conv, DType, Dim, Dims, Group, INFER, Init, LENGTH, Loop, Method,
    Model, ModelError, Optimiser, Reduction, TRAIN, Unary, Var, Window, shape,
};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROWS: usize = 3;
const STEPS: usize = 5;

/// Has the entry points `train` and `infer`.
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
    /// Seeded inputs for training. Integers are valid as ids and labels, or as lengths if so named.
    pub fn batch(&self, seed: u64) -> Result<Tensors, ModelError> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut batch = Tensors::new();
        for (name, ty) in self.model.inputs(self.model.entry(TRAIN)?) {
            let shape = ty.bind(&self.dims)?;
            let elements = 0..shape.iter().product();
            let least = i64::from(name == "lengths");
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

fn convolutions(b: &Builder) {
    let window = |size, stride, padding| Window { size, stride, padding };
    let strided = Conv { filters: 18, window: window([3, 2], [2, 3], [2, 0]), bias: false };
    let pointwise = Conv { filters: 2, window: window([1, 1], [2, 1], [0, 1]), bias: true };
    let x = images(b).conv("conv1", Conv::same(3, 5)).tanh();
    regress(b, x.conv("conv2", strided).conv("conv3", pointwise));
}

fn max_pools(b: &Builder) {
    let overlapping = Window { size: [3, 3], stride: [2, 1], padding: [1, 1] };
    let x = images(b).conv("conv", Conv::same(1, 17)).max_pool_over(overlapping);
    regress(b, x.max_pool(2).flatten().linear("fc", 4));
}

fn batch_norms(b: &Builder) {
    let x = images(b).conv("conv", Conv::same(3, 4)).batch_norm("norm1").tanh();
    regress(b, x.flatten().linear("fc", 6).batch_norm("norm2"));
}

fn tied_embedding(b: &Builder) {
    let (x, table) =
        b.input("ids", DType::I64, shape![BATCH, LENGTH]).embed("embedding", [6, 4], Some(1));
    let (context, _) =
        b.input("context", DType::I64, shape![BATCH, 2]).embed("other", [5, 4], None);
    let extra = table.lookup(b.input("extra", DType::I64, shape![BATCH]) + 1.0);
    regress(b, (x.mean(&[1]) + context.sum(&[1]) * extra).linear_with(table.table));
}

fn recurrent(b: &Builder, cell: Cell, bidirectional: bool, has_lengths: bool) {
    let x = sequences(b).linear("fc", 4);
    let (all, last) = x.recurrent("rnn", cell, 6, bidirectional, has_lengths.then(|| lengths(b)));
    regress(b, all + last.unsqueeze(1));
}

fn scan(b: &Builder, reverse: bool) {
    let x = sequences(b).linear("fc", 4);
    let context = x.mean(&[1]);
    let initial = [context.tanh(), context * 0.5];
    let over =
        Loop { initial: &initial, sequences: &[x], lengths: reverse.then(|| lengths(b)), reverse };
    let outputs = b.scan(over, |state, step| {
        let next = (state[1].linear("cell", 4) + step[0] * context).tanh();
        // Handing one state on as the other catches an executor that overwrites it too early.
        vec![next, state[0], next * state[0]]
    });
    regress(b, outputs[2] + (outputs[0] * outputs[1]).unsqueeze(1));
}

fn random(b: &Builder) {
    let x = images(b).conv("conv", Conv::same(3, 4)).dropout("dropout1", 0.3).flatten();
    let x = x.linear("fc", 9).dropout("dropout2", 0.5);
    regress(b, x + x.tanh() * x.normal_like("noise"));
}

fn stochastic_depth(b: &Builder) {
    let mut x = images(b).conv("stem", Conv::same(1, 4));
    for (index, survival) in [0.7, 0.5].into_iter().enumerate() {
        x = b.block(&format!("blocks.{index}"), "Residual", || {
            let branch = || x.conv("conv", Conv::same(3, 4)).batch_norm("norm");
            x.stochastic_depth("skip", survival, branch).tanh()
        });
    }
    regress(b, x);
}

fn pointwise(b: &Builder) {
    let x = sequences(b).linear("fc", 7);
    let scale = b.parameter("scale", &[1, 7], Init::Normal { deviation: 1.0 });
    let positive = x.square() + 1.0;
    let smooth = positive.unary(Unary::Log) / positive.unary(Unary::Sqrt) - x.sigmoid() * scale;
    let mask = b.input("mask", DType::Bool, shape![BATCH, LENGTH, 1]);
    let chosen = mask.choose(smooth, x.unary(Unary::Negate).exp());
    let ids = b.input("ids", DType::I64, shape![BATCH, LENGTH]);
    let matches = (ids * 2.0 - 2.0).binary(Binary::Equal, b.range(LENGTH, DType::I64));
    let whole = (b.input("real", DType::F32, shape![7]) * 4.0).cast(DType::I64).cast(DType::F32);
    let bumped = chosen + matches.cast(DType::F32).unsqueeze(2) + whole;
    regress(b, x.binary(Binary::Greater, 0.1).choose(bumped, 2.0) + 1.0 / positive);
}

fn attention(b: &Builder) {
    let x = sequences(b);
    let heads =
        |name| x.linear(name, 6).reshape(shape![BATCH, LENGTH, 2, 3]).permute(&[0, 2, 1, 3]);
    let (query, key, value) = (heads("query"), heads("key"), heads("value"));
    let weights = query.matmul(key.permute(&[0, 1, 3, 2])).softmax(3);
    regress(b, weights.matmul(value).softmax(1));
}

fn movement(b: &Builder) {
    let x = sequences(b).linear("fc", 8);
    let joined = x.slice(2, 5..8).concat(&[x.slice(2, 0..6).tanh(), x.slice(2, 1..2)], 2);
    let rows = Dim::product(&[BATCH, LENGTH].map(Dim::from));
    let flat = joined.permute(&[1, 0, 2]).reshape(shape![rows, 5, 2]);
    regress(b, flat * flat.sum(&[0, 2]).unsqueeze(1));
}

fn losses(b: &Builder) {
    let logits = sequences(b).mean(&[1]).linear("fc", STEPS) * 20.0;
    let labels = b.input("labels", DType::I64, shape![BATCH]);
    let targets = b.input("targets", DType::F32, shape![BATCH, STEPS]).sigmoid();
    let loss = logits.cross_entropy(labels, Reduction::Mean)
        + logits.cross_entropy(labels, Reduction::Sum)
        + logits.binary_cross_entropy(targets, Some(Reduction::Mean))
        + logits.binary_cross_entropy(targets, Some(Reduction::Sum))
        + logits.binary_cross_entropy(targets, None).mean(&[0, 1]);
    finish(b, logits, loss, Optimiser::adam(0.01).weight_decay(0.1).clip_norm(1.0));
}

fn groups(b: &Builder) {
    let x = b.frozen(|| sequences(b).linear("frozen", 5)).linear("body", 5);
    let head = Group { name: "head".to_owned(), learning_rate: 0.02, weight_decay: 0.0 };
    let y = b.group(head, || x.linear("head", 5)) + x.linear("target_head", 5).detach();
    let optimiser = Optimiser::new(Method::Sgd { momentum: 0.8, nesterov: true }, 0.1);
    finish(b, y, squared_error(b, y), optimiser.weight_decay(0.05));
}
