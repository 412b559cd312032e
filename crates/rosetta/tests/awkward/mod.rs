//! Models that are hard to write out rather than hard to compute.

use fathomer_model::{
    BATCH, Builder, Cell, Conv, DType, Fan, Group, INFER, Init, LENGTH, Loop, Model, Optimiser,
    Reduction, Type, Var, Weights, Window, shape,
};

/// Each has the entry points `train` and `infer`, and the dimensions of a specimen.
pub fn all() -> Vec<Model> {
    vec![nested(), tangled(), reused(), padded(), fused(), hostile()]
}

fn build(name: &str, build: impl FnOnce(&Builder)) -> Model {
    let builder = Builder::new(name);
    build(&builder);
    builder.finish().unwrap()
}

fn classify(b: &Builder, logits: Var<'_>, optimiser: Optimiser) {
    let labels = b.input("labels", DType::I64, shape![BATCH]);
    b.entry(INFER, &[("logits", logits)]);
    b.train(&[("logits", logits)], logits.cross_entropy(labels, Reduction::Mean), optimiser);
}

fn residual<'b>(x: Var<'b>, filters: usize, stride: usize) -> Var<'b> {
    let conv = |size, stride| {
        let window = Window::new([size; 2], [stride; 2], [size / 2; 2]);
        Conv { filters, window, bias: false }
    };
    let y = x.conv("conv1", conv(3, stride)).batch_norm("bn1").relu();
    let y = y.conv("conv2", conv(3, 1)).batch_norm("bn2");
    let shortcut = match stride {
        1 => x,
        _ => x.conv("downsample.0", conv(1, stride)).batch_norm("downsample.1"),
    };
    (y + shortcut).relu()
}

/// A ResNet: blocks within blocks, of one kind but two structures.
pub fn nested() -> Model {
    build("nested", |b| {
        let images = b.input("images", DType::F32, shape![BATCH, 3, 16, 16]);
        let mut x = images.conv("stem", Conv::same(3, 4));
        for (stage, filters) in [6, 8].into_iter().enumerate() {
            x = b.block(&format!("stages.{stage}"), "Stage", || {
                (0..3).fold(x, |x, index| {
                    let stride = if index == 0 { 2 } else { 1 };
                    b.block(&format!("blocks.{index}"), "Basic", || residual(x, filters, stride))
                })
            });
        }
        classify(b, x.mean(&[2, 3]).linear("fc", 5), Optimiser::sgd(0.01, 0.9));
    })
}

/// Blocks that share state, are entered twice, hold the loss or sit in a loop; and more entries.
pub fn tangled() -> Model {
    build("tangled", |b| {
        b.initialise(Weights::Glorot);
        let x = b.input("x", DType::F32, shape![BATCH, LENGTH, 4]);
        let lengths = b.input("lengths", DType::I64, shape![BATCH]);
        let shared = b.parameter("shared", &[4, 4], Init::FanIn { fan: 4 });
        let other = b.buffer("other", &[4, 4], Init::Constant(0.25));
        let mut taps = vec![x];
        for (index, scale) in [2.0, -0.5].into_iter().enumerate() {
            let tap = || (taps[index].linear_with(shared) * scale).tanh();
            taps.push(b.block(&format!("taps.{index}"), "Tap", tap));
        }
        let (_, last) = b.block("reader", "Reader", || {
            (taps[1] + taps[2]).recurrent("rnn", Cell::Lstm, 4, false, Some(lengths))
        });
        let initial = [b.fill(0.0, Type::f32(shape![BATCH, 4]))];
        let over = Loop { initial: &initial, sequences: &[x], lengths: None, reverse: true };
        let scanned = b.scan(over, |state, step| {
            let next = b.block("cell", "Cell", || (state[0].linear("fc", 4) + step[0]).tanh());
            vec![next, next.exp()]
        });
        let mixed = x.reshape(shape![4, LENGTH, BATCH]).mean(&[1]).permute(&[1, 0]);
        let sum = (last + scanned[0] - (mixed - b.fill(3.0, Type::f32(vec![])).exp() * 0.1)).relu();
        let again = b.block("reader", "Reader", || sum.linear_with(other));
        let (logits, loss) = b.block("head", "Head", || {
            let logits = again.linear("fc", 5);
            let labels = b.input("labels", DType::I64, shape![BATCH]);
            (logits, logits.cross_entropy(labels, Reduction::Mean))
        });
        b.entry(INFER, &[("probabilities", logits.softmax(1))]);
        b.train(&[], loss, Optimiser::sgd(0.1, 0.0));
        b.entry("encode", &[("code", last)]);
        b.assign("swap", &[(shared, other), (other, shared.permute(&[1, 0]))]);
    })
}

/// A block and a layer with running statistics that are called more than once, alike and not.
pub fn reused() -> Model {
    build("reused", |b| {
        let [left, right] =
            ["left", "right"].map(|name| b.input(name, DType::F32, shape![BATCH, 4]));
        let tower = |x, scale: f64| {
            b.shared(|| {
                b.block("tower", "Tower", || {
                    (Var::linear(x, "fc", 4).batch_norm("bn") * scale).tanh()
                })
            })
        };
        let first = tower(left, 2.0);
        let second = tower(right + 1.0, 2.0);
        let third = tower(right - left, 0.5);
        let (early, late) = b.shared(|| (left.batch_norm("bn"), (right * 3.0).batch_norm("bn")));
        let sum = (late + third).linear("fc1", 4) * second + early;
        classify(b, (sum - first).linear("fc2", 5), Optimiser::sgd(0.1, 0.9));
    })
}

/// Rows of several lengths, in stacked recurrent layers and in loops that need more or less masking.
pub fn padded() -> Model {
    build("padded", |b| {
        let x = b.input("x", DType::F32, shape![BATCH, LENGTH, 4]);
        let lengths = Some(b.input("lengths", DType::I64, shape![BATCH]));
        let (x, _) = x.recurrent("lower", Cell::Gru, 2, true, lengths);
        let (x, [_, c]) = x.lstm("upper", 4, lengths);
        let initial = &[b.fill(0.0, Type::f32(shape![BATCH, 4]))];
        let recur = |name: &str, reverse: bool, mixes_rows: bool| {
            b.scan(Loop { initial, sequences: &[x], lengths, reverse }, |state, step| {
                let old = if mixes_rows { state[0].softmax(0) } else { state[0] };
                let next = (step[0] + old.linear(name, 4)).tanh();
                vec![next, next]
            })
        };
        let (kept, backwards) = (recur("kept", false, false), recur("backwards", true, false));
        let steps = recur("forwards", false, false)[1] + recur("mixed", false, true)[1];
        let sum = (steps + kept[1] * backwards[1]).mean(&[1]) + kept[0] - backwards[0] + c;
        classify(b, sum.linear("fc", 5), Optimiser::sgd(0.1, 0.9));
    })
}

/// Nodes that one call can compute, beside some that only look so; and each way of beginning.
pub fn fused() -> Model {
    build("fused", |b| {
        b.initialise(Weights::Identity);
        let images = b.input("images", DType::F32, shape![BATCH, 3, 4, 4]);
        let x = images.conv("identity", Conv::same(3, 6));
        b.initialise(Weights::He(Fan::Out));
        let read_again = x.conv("chain.0", Conv::same(1, 24));
        let x = (read_again.conv("chain.1", Conv::same(3, 24)) + read_again).relu();
        b.initialise(Weights::He(Fan::In));
        let narrow = x.conv("narrow", Conv::same(3, 1));
        let x = (narrow + x).flatten().linear("fc", 6);
        let [one, two, three] = [0, 2, 4].map(|start| x.slice(1, start..start + 2));
        let x = (three * one.tanh()).concat(&[two, x.slice(1, 0..3)], 1);
        let weight = b.parameter("weight", &[5, 7], Init::Glorot);
        let bias = b.parameter("bias", &[5], Init::Constant(0.5));
        let logits =
            (x.linear_with(weight) + bias).relu() + (x.linear_with(weight) + x.slice(1, 1..6));
        classify(b, logits, Optimiser::sgd(0.001, 0.9));
    })
}

/// Names that are code, keywords or attributes of a module, and that collide once mended.
pub fn hostile() -> Model {
    build("hostile\"\"\"\nraise SystemExit", |b| {
        let x = b.input("self", DType::F32, shape![BATCH, 4]);
        let y = b.input("model", DType::F32, shape![BATCH, 4]).label("torch");
        let x = (x + y).linear("class", 4).linear("training", 4).label("F").linear("a/b", 4);
        let x = x.linear("a_b", 4).linear("forward", 4).label("l").linear("features.3", 4);
        let x = b.block("x\nraise SystemExit", "Model", || {
            let x = x.linear("\"); raise SystemExit #", 4).dropout("eval", 0.5);
            let scale = b.parameter("größe\\", &[], Init::Constant(1.5));
            x * scale + x.normal_like("lambda").label("import")
        });
        let group = Group { name: "\"\n".to_owned(), learning_rate: 0.02, weight_decay: 0.1 };
        let x = b.group(group, || b.block("", "1 + 1", || x.linear("__class__", 4)));
        classify(b, x.linear("0", 5), Optimiser::adam(0.01));
    })
}
