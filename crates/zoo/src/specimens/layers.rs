//! Specimens of the layers.

use fathomer_model::{
    BATCH, Binary, Builder, Cell, Conv, DECODE_STEP, DType, Dim, Init, LENGTH, Layer,
    LocalResponse, Loop, Norm, Seen, Unary, Window, shape,
};

use super::{images, lengths, regress, sequences};

pub fn convolutions(b: &Builder) {
    let window = Window::new;
    let strided = Conv { filters: 18, window: window([3, 2], [2, 3], [2, 0]), bias: false };
    let pointwise = Conv { filters: 2, window: window([1, 1], [2, 1], [0, 1]), bias: true };
    let x = images(b).conv("conv1", Conv::same(3, 5)).tanh();
    regress(b, x.conv("conv2", strided).conv("conv3", pointwise));
}

pub fn max_pools(b: &Builder) {
    let overlapping = Window::new([3, 3], [2, 1], [1, 1]);
    let x = images(b).conv("conv", Conv::same(1, 17)).max_pool_over(overlapping);
    regress(b, x.max_pool(2).flatten().linear("fc", 4));
}

pub fn batch_norms(b: &Builder) {
    let x = images(b).conv("conv", Conv::same(3, 4)).batch_norm("norm1").tanh();
    regress(b, x.flatten().linear("fc", 6).batch_norm("norm2"));
}

pub fn tied_embedding(b: &Builder) {
    let (x, table) =
        b.input("ids", DType::I64, shape![BATCH, LENGTH]).embed("embedding", [6, 4], Some(1));
    let (context, _) =
        b.input("context", DType::I64, shape![BATCH, 2]).embed("other", [5, 4], None);
    let extra = table.lookup(b.input("extra", DType::I64, shape![BATCH]) + 1.0);
    regress(b, (x.mean(&[1]) + context.sum(&[1]) * extra).linear_with(table.table));
}

pub fn recurrent(b: &Builder, cell: Cell, bidirectional: bool, has_lengths: bool) {
    let x = sequences(b).linear("fc", 4);
    let (all, last) = x.recurrent("rnn", cell, 6, bidirectional, has_lengths.then(|| lengths(b)));
    regress(b, all + last.unsqueeze(1));
}

pub fn scan(b: &Builder, reverse: bool) {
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

pub fn random(b: &Builder) {
    let x = images(b).conv("conv", Conv::same(3, 4)).dropout("dropout1", 0.3).flatten();
    let x = x.linear("fc", 9).dropout("dropout2", 0.5);
    regress(b, x + x.tanh() * x.normal_like("noise"));
}

pub fn stochastic_depth(b: &Builder) {
    let mut x = images(b).conv("stem", Conv::same(1, 4));
    for (index, survival) in [0.7, 0.5].into_iter().enumerate() {
        x = b.block(&format!("blocks.{index}"), "Residual", || {
            let branch = || x.conv("conv", Conv::same(3, 4)).batch_norm("norm");
            x.stochastic_depth("skip", survival, branch).tanh()
        });
    }
    regress(b, x);
}

pub fn pointwise(b: &Builder) {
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

pub fn attention(b: &Builder) {
    let x = sequences(b);
    let heads =
        |name| x.linear(name, 6).reshape(shape![BATCH, LENGTH, 2, 3]).permute(&[0, 2, 1, 3]);
    let (query, key, value) = (heads("query"), heads("key"), heads("value"));
    let weights = query.matmul(key.permute(&[0, 1, 3, 2])).softmax(3);
    regress(b, weights.matmul(value).softmax(1));
}

pub fn movement(b: &Builder) {
    let x = sequences(b).linear("fc", 8);
    let joined = x.slice(2, 5..8).concat(&[x.slice(2, 0..6).tanh(), x.slice(2, 1..2)], 2);
    let rows = Dim::product(&[BATCH, LENGTH].map(Dim::from));
    let flat = joined.permute(&[1, 0, 2]).reshape(shape![rows, 5, 2]);
    regress(b, flat * flat.sum(&[0, 2]).unsqueeze(1));
}

pub fn norms(b: &Builder) {
    let response = LocalResponse { size: 5, alpha: 2.0, beta: 0.75, offset: 1.5 };
    let norm = Norm { epsilon: 1e-3, momentum: 0.4, learns_scale: false };
    let x = images(b).conv("conv", Conv::same(1, 7)).local_response_norm(response);
    regress(b, x.batch_norm_with("norm1", norm).layer_norm("norm2", 1e-2));
}

pub fn average_pools(b: &Builder) {
    regress(b, images(b).conv("conv", Conv::same(3, 5)).avg_pool(2).tanh().avg_pool(3));
}

/// Wide enough that a weight's gradient is one product over all the steps.
pub fn decoder(b: &Builder) {
    let (memory, state) = sequences(b).lstm("encoder", 16, Some(lengths(b)));
    let over = Loop { initial: &state, sequences: &[memory], lengths: None, reverse: false };
    let outputs = b.scan(over, |state, step| {
        let [h, c] = step[0].lstm_cell("cell", [state[0], state[1]]);
        vec![h, c, h]
    });
    regress(b, outputs[2] + outputs[1].unsqueeze(1));

    let [word, h, c] = ["word", "h", "c"].map(|name| b.input(name, DType::F32, shape![BATCH, 16]));
    let [h, c] = b.shared(|| word.lstm_cell("cell", [h, c]));
    b.entry(DECODE_STEP, &[("h", h), ("c", c), ("token", h.arg_max(1))]);
}

pub fn masked_attention(b: &Builder) {
    let x = sequences(b);
    let heads =
        |name| x.linear(name, 6).reshape(shape![BATCH, LENGTH, 2, 3]).permute(&[0, 2, 1, 3]);
    let (query, others) = (heads("query"), [heads("key"), heads("value")]);
    let seen = crate::parts::within(b, lengths(b), LENGTH).unsqueeze(1).unsqueeze(1);
    let x = query.attend("all", others, Seen::All, 0.0);
    let x = (x + query).attend("earlier", others, Seen::Earlier, 0.25);
    regress(b, x + query.attend("masked", others, Seen::Where(seen), 0.4));
}

pub fn activations(b: &Builder) {
    let x = sequences(b).linear("fc", 21) * 4.0;
    let y = x.gelu() + 0.5 * x.unary(Unary::GeluTanh) + x.clip(-0.5, 1.0);
    // Clipping makes equal maxima.
    let first = x.clip(-9.0, 2.0).arg_max(2).cast(DType::F32);
    regress(b, 0.1 * (y.maximum(2) + y.maximum(1).mean(&[1]).unsqueeze(1) + first));
}

pub fn grouped_convolutions(b: &Builder) {
    let mut x = images(b).conv("stem", Conv::same(1, 18));
    let dilated =
        |size, stride, padding, dilation| Window { dilation, ..Window::new(size, stride, padding) };
    let layers = [
        ([18, 1], dilated([3, 2], [1, 2], [3, 1], [2, 1])),
        ([6, 6], Window::new([2, 2], [1, 1], [1, 1])),
        ([12, 1], dilated([1, 2], [1, 1], [0, 1], [1, 2])),
        ([4, 12], dilated([3, 2], [2, 1], [1, 0], [2, 3])),
    ];
    for (at, (filters, window)) in layers.into_iter().enumerate() {
        let weight = b.parameter(
            &format!("conv{at}.weight"),
            &[filters, window.size].concat(),
            Init::Glorot,
        );
        x = b.apply(Layer::Conv2d(window), Some(&format!("conv{at}")), &[x, weight])[0].tanh();
    }
    let weight = b.parameter("up.weight", &[4, 3, 3, 2], Init::Glorot);
    let bias = b.parameter("up.bias", &[3], Init::Normal { deviation: 1.0 });
    let up = Layer::ConvTranspose2d(Window::new([3, 2], [2, 3], [1, 0]));
    regress(b, b.apply(up, Some("up"), &[x, weight, bias])[0]);
}

pub fn padding(b: &Builder) {
    let x = images(b).conv("conv", Conv::same(1, 4));
    let x = x.then(Layer::Pad { widths: vec![[0, 0], [1, 0], [0, 2], [1, 1]], value: 0.5 }, &[]);
    let x = x.then(Layer::AvgPool2d(Window::new([3, 2], [1, 2], [1, 0])), &[]);
    let x = x.then(Layer::Slice { axis: 2, start: 2, end: 11, step: 4 }, &[]);
    let token = b.parameter("token", &[1, 1, 3, 1], Init::Normal { deviation: 1.0 });
    let tokens = token.then(Layer::Expand(shape![BATCH, 2, 3, 5]), &[]);
    regress(
        b,
        x.concat(&[tokens], 1) * b.constant("mask", &[3, 5], Init::Normal { deviation: 1.0 }),
    );
}

pub fn functions(b: &Builder) {
    use Unary::*;
    let x = sequences(b).linear("fc", 21) * 4.0;
    let each =
        [Erf, Abs, Sin, Cos, Floor, Silu, HardSigmoid, HardSwish, Softplus].map(|op| x.unary(op));
    let power = (x.sigmoid() + 0.5).binary(Binary::Power, x.tanh());
    let sum = each
        .into_iter()
        .fold(power + x.then(Layer::LeakyRelu { slope: 0.2 }, &[]), |sum, y| sum + y);
    let ids = b.input("ids", DType::I64, shape![BATCH, LENGTH, 1]);
    let integers =
        (ids - 3.0) / 2.0 + ids.squeeze(2).rows_of(b.range(5, DType::I64).unsqueeze(1) * 3.0);
    regress(b, 0.05 * (sum + integers.cast(DType::F32)));
}

pub fn biased_attention(b: &Builder) {
    let x = sequences(b);
    let heads =
        |name| x.linear(name, 6).reshape(shape![BATCH, LENGTH, 2, 3]).permute(&[0, 2, 1, 3]);
    let bias = x.linear("bias", 1).reshape(shape![BATCH, 1, 1, LENGTH]);
    regress(
        b,
        heads("query").attend("biased", [heads("key"), heads("value")], Seen::Where(bias), 0.0),
    );
}
