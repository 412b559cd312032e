//! Each primitive by its definition, in f64, with no thought for speed.

use fathomer_kernels::pointwise::Function;
use fathomer_kernels::random;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::{Model, Window};
use fathomer_tensor::Tensors;

use crate::graph::{Feed, Graph, Node, Op, Saving, Scan, Term};

pub type Numbers = Vec<f64>;

pub struct Interpreter<'a> {
    pub model: &'a Model,
    pub state: &'a [Numbers],
    pub inputs: &'a Tensors,
    pub seed: u64,
    pub call: u64,
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(|mut flat: usize| {
        let mut index = vec![0; shape.len()];
        for axis in (0..shape.len()).rev() {
            (index[axis], flat) = (flat % shape[axis], flat / shape[axis]);
        }
        index
    })
}

/// The row-major position of an index. Axes of size one take any index.
fn at(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(index).fold(0, |flat, (&size, &i)| flat * size + if size == 1 { 0 } else { i })
}

/// The taps of the window at a position that fall on the image: place in the window, and pixel.
fn taps(window: &Window, image: &[usize], position: &[usize]) -> Vec<([usize; 2], [usize; 2])> {
    let pixel = |axis: usize, tap: usize| {
        let pixel = (position[axis + 2] * window.stride[axis] + tap * window.dilation[axis])
            .checked_sub(window.padding[axis]);
        pixel.filter(|&pixel| pixel < image[axis + 2])
    };
    indices(&window.size)
        .filter_map(|tap| Some(([tap[0], tap[1]], [pixel(0, tap[0])?, pixel(1, tap[1])?])))
        .collect()
}

/// Visits every product of a convolution: the positions of its pixel, its weight and its output.
fn products(
    window: &Window,
    [image, filters, output]: [&[usize]; 3],
    mut visit: impl FnMut([usize; 3]),
) {
    for index in indices(output) {
        for (tap, pixel) in taps(window, image, &index) {
            let group = index[1] / (filters[0] * filters[1] / image[1]);
            for channel in 0..filters[1] {
                let x = at(image, &[index[0], group * filters[1] + channel, pixel[0], pixel[1]]);
                visit([x, at(filters, &[index[1], channel, tap[0], tap[1]]), at(output, &index)]);
            }
        }
    }
}

/// The position of each window's first maximum.
fn winners(window: &Window, x: &[f64], image: &[usize], output: &[usize]) -> Vec<usize> {
    let winner = |index: Vec<usize>| {
        let pixels = taps(window, image, &index)
            .into_iter()
            .map(|(_, p)| at(image, &[index[0], index[1], p[0], p[1]]));
        pixels.reduce(|best, next| if x[next] > x[best] { next } else { best }).unwrap()
    };
    indices(output).map(winner).collect()
}

/// By the series `1/2 + φ(x) Σ x²ⁿ⁺¹ / (1·3·…·(2n + 1))`.
fn normal_cdf(x: f64) -> f64 {
    let x = x.clamp(-9.0, 9.0);
    let terms = (1..300)
        .scan(x, |term, n| Some(std::mem::replace(term, *term * x * x / f64::from(2 * n + 1))));
    0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
}

/// Tries every path through the frames.
fn alignments(x: &[&[f64]], shapes: &[&[usize]]) -> Vec<Numbers> {
    let (mut losses, mut shares) = (Vec::new(), vec![0.0; x[0].len()]);
    for row in 0..shapes[0][0] {
        let labels = &x[2][row * shapes[2][1]..][..x[3][row] as usize];
        let spells = |path: &Vec<usize>| {
            let runs = path.chunk_by(|a, b| a == b).map(|run| run[0] as f64);
            runs.filter(|&class| class != 0.0).eq(labels.iter().copied())
        };
        let cells = |path: Vec<usize>| -> Vec<usize> {
            (0..path.len()).map(|frame| at(shapes[0], &[row, frame, path[frame]])).collect()
        };
        let frames = vec![shapes[0][2]; x[1][row] as usize];
        let paths: Vec<_> = indices(&frames).filter(spells).map(cells).collect();
        let chance = |path: &Vec<usize>| path.iter().map(|&cell| x[0][cell]).sum::<f64>().exp();
        let whole: f64 = paths.iter().map(chance).sum();
        for path in &paths {
            path.iter().for_each(|&cell| shares[cell] += chance(path) / whole);
        }
        losses.push(if paths.is_empty() { 0.0 } else { -whole.ln() });
    }
    vec![losses, shares]
}

fn rounded(x: f64, step: f64, [low, high]: [i32; 2]) -> f64 {
    (x / step).round_ties_even().clamp(low.into(), high.into()) * step
}

fn function(function: Function, x: &[f64]) -> f64 {
    use Function::*;
    match function {
        Relu => x[0].max(0.0),
        Sigmoid => 1.0 / (1.0 + (-x[0]).exp()),
        Tanh => x[0].tanh(),
        Exp => x[0].exp(),
        ExpMinusOne => x[0].exp_m1(),
        Log => x[0].ln(),
        Softplus => x[0].exp().ln_1p(),
        NormalCdf => normal_cdf(x[0]),
        AtLeast => x[0].max(x[1]),
        AtMost => x[0].min(x[1]),
        Erf => 2.0 * normal_cdf(x[0] * std::f64::consts::SQRT_2) - 1.0,
        Sin => x[0].sin(),
        Cos => x[0].cos(),
        Floor => x[0].floor(),
        Round => x[0].round_ties_even(),
        Power => x[0].powf(x[1]),
        IntegerDivide => (x[0] / x[1]).trunc(),
        Sqrt => x[0].sqrt(),
        Negate => -x[0],
        ToFloat => x[0],
        ToInteger => x[0].trunc(),
        Add | IntegerAdd => x[0] + x[1],
        Subtract | IntegerSubtract => x[0] - x[1],
        Multiply | IntegerMultiply => x[0] * x[1],
        Divide => x[0] / x[1],
        Equal | IntegerEqual => f64::from(x[0] == x[1]),
        Greater | IntegerGreater => f64::from(x[0] > x[1]),
        Uniform => random::uniform(x[0] as i32, x[1] as i32).into(),
        Normal => random::normal(x[0] as i32, x[1] as i32).into(),
        Select if x[0] != 0.0 => x[1],
        Select => x[2],
    }
}

impl Interpreter<'_> {
    pub fn run(&self, graph: &Graph, arguments: &[&[f64]]) -> Vec<Numbers> {
        let mut values: Vec<Vec<Numbers>> = Vec::new();
        for node in &graph.nodes {
            let x: Vec<&[f64]> = node.inputs.iter().map(|v| &values[v.node][v.index][..]).collect();
            let shapes: Vec<&[usize]> =
                node.inputs.iter().map(|&v| &graph.type_of(v).shape[..]).collect();
            let outputs =
                if node.guard.is_some_and(|guard| values[guard.node][guard.index][0] == 0.0) {
                    // Whatever wrongly uses a skipped node then shows.
                    node.outputs.iter().map(|ty| vec![f64::NAN; ty.len()]).collect()
                } else {
                    self.node(node, &x, &shapes, arguments)
                };
            assert!(
                outputs.iter().map(Vec::len).eq(node.outputs.iter().map(|ty| ty.len())),
                "{node:?}"
            );
            values.push(outputs);
        }
        graph.results.iter().map(|v| values[v.node][v.index].clone()).collect()
    }

    fn node(
        &self,
        node: &Node,
        x: &[&[f64]],
        shapes: &[&[usize]],
        arguments: &[&[f64]],
    ) -> Vec<Numbers> {
        let (shape, len) = (&node.outputs[0].shape[..], node.outputs[0].len());
        let each = |element: &dyn Fn(Vec<usize>) -> f64| indices(shape).map(element).collect();
        let mut y = vec![0.0; len];
        match &node.op {
            Op::Feed(Feed::Tensor { name, .. }) => y = self.inputs[name].to_f64(),
            Op::Feed(Feed::LearningRate { group }) => {
                let groups = &self.model.optimiser.as_ref().unwrap().groups;
                y.fill(groups.iter().find(|each| each.name == *group).unwrap().learning_rate);
            }
            Op::Feed(Feed::Key { stream }) => {
                y.fill(random::key(self.seed, self.call, *stream).into())
            }
            Op::State(id) => y.clone_from(&self.state[id.0]),
            Op::Argument(index) => y = arguments[*index].to_vec(),
            Op::Fill(value) => y.fill(*value),
            Op::Iota => y = (0..len).map(|i| i as f64).collect(),
            Op::Pointwise(f) => {
                y = (0..len)
                    .map(|i| function(*f, &x.iter().map(|x| x[i]).collect::<Vec<_>>()))
                    .collect()
            }
            Op::Fused(expression) => {
                let mut results = vec![Vec::new(); expression.results.len()];
                for inputs in (0..len).map(|i| x.iter().map(|x| x[i]).collect::<Vec<_>>()) {
                    let mut calls = Vec::new();
                    let term = |term: &Term, calls: &[f64]| match *term {
                        Term::Input(input) => inputs[input],
                        Term::Call(call) => calls[call],
                    };
                    for (f, terms) in &expression.calls {
                        calls.push(function(
                            *f,
                            &terms.iter().map(|t| term(t, &calls)).collect::<Vec<_>>(),
                        ));
                    }
                    results
                        .iter_mut()
                        .zip(&expression.results)
                        .for_each(|(all, t)| all.push(term(t, &calls)));
                }
                return results;
            }
            &Op::Quantise(levels) => {
                y = each(&|index| {
                    rounded(x[0][at(shape, &index)], x[1][at(shapes[1], &index)], levels)
                })
            }
            &Op::Largest(count) => {
                let rows = x[0].chunks(shape[shape.len() - 1]);
                let kept = |row: &[f64], x: f64| {
                    row.iter().filter(|it| it.abs() > x.abs()).count() < count
                };
                y = rows
                    .flat_map(|row| row.iter().map(|&x| if kept(row, x) { x } else { 0.0 }))
                    .collect()
            }
            &Op::Cheap(window, saving) => {
                let [mut left, mut right] = [x[0].to_vec(), x[1].to_vec()];
                if let Saving::Integers(levels) = saving {
                    left.iter_mut().for_each(|it| *it = rounded(*it, x[2][0], levels[0]));
                    for (it, index) in right.iter_mut().zip(indices(shapes[1])) {
                        *it = rounded(*it, x[3][index[usize::from(window.is_none())]], levels[1]);
                    }
                }
                let plain = Node { op: window.map_or(Op::MatMul, Op::Conv), ..node.clone() };
                return self.node(&plain, &[&left, &right], shapes, arguments);
            }
            Op::BeginSum(..) | Op::AwaitSum(_) | Op::Send(_) | Op::Receive(_) => {
                unreachable!("the interpreter is alone")
            }
            Op::Detach | Op::CheapGradient(_) | Op::Reshape | Op::Spill(_) | Op::Fetch => {
                y = x[0].to_vec()
            }
            Op::Permute(order) => {
                for (index, &value) in indices(shapes[0]).zip(x[0]) {
                    y[at(shape, &order.iter().map(|&axis| index[axis]).collect::<Vec<_>>())] =
                        value;
                }
            }
            Op::Broadcast => y = each(&|index| x[0][at(shapes[0], &index)]),
            &Op::Slice { axis, start } => {
                y = each(&|mut index| {
                    index[axis] += start;
                    x[0][at(shapes[0], &index)]
                });
            }
            &Op::Concat { axis } => {
                y = each(&|mut index| {
                    let mut part = 0;
                    while index[axis] >= shapes[part][axis] {
                        index[axis] -= shapes[part][axis];
                        part += 1;
                    }
                    x[part][at(shapes[part], &index)]
                });
            }
            Op::Reduce { reducer, .. } => {
                y.fill(if *reducer == Reducer::Sum { 0.0 } else { f64::NEG_INFINITY });
                for (index, &value) in indices(shapes[0]).zip(x[0]) {
                    let y = &mut y[at(shape, &index)];
                    *y = if *reducer == Reducer::Sum { *y + value } else { y.max(value) };
                }
            }
            Op::Moments { .. } => {
                let (count, mut variances) = ((x[0].len() / len) as f64, y.clone());
                let terms = || indices(shapes[0]).map(|index| at(shape, &index)).zip(x[0]);
                terms().for_each(|(to, x)| y[to] += x / count);
                terms().for_each(|(to, x)| variances[to] += (x - y[to]).powi(2) / count);
                return vec![y, variances];
            }
            Op::MatMul => {
                let &[rows, depth] = shapes[0].last_chunk().unwrap();
                let columns = shape[shape.len() - 1];
                for (flat, y) in y.iter_mut().enumerate() {
                    let (row, column) = (flat / columns, flat % columns);
                    let right = |k| x[1][(row / rows * depth + k) * columns + column];
                    *y = (0..depth).map(|k| x[0][row * depth + k] * right(k)).sum();
                }
            }
            Op::Conv(window) => products(window, [shapes[0], shapes[1], shape], |[i, w, o]| {
                y[o] += x[0][i] * x[1][w]
            }),
            Op::ConvInputGradient(window) => {
                products(window, [shape, shapes[1], shapes[0]], |[i, w, o]| {
                    y[i] += x[0][o] * x[1][w]
                });
            }
            Op::ConvFilterGradient(window) => {
                products(window, [shapes[0], shape, shapes[1]], |[i, w, o]| {
                    y[w] += x[0][i] * x[1][o]
                });
            }
            Op::MaxPool(window) => {
                y = winners(window, x[0], shapes[0], shape).iter().map(|&i| x[0][i]).collect()
            }
            Op::MaxPoolGradient(window) => {
                winners(window, x[0], shape, shapes[1])
                    .into_iter()
                    .zip(x[2])
                    .for_each(|(i, g)| y[i] += g);
            }
            Op::Gather { .. } => {
                y = each(&|i| x[0][at(shapes[0], &[i[0], x[1][at(shapes[1], &i)] as usize, i[2]])])
            }
            Op::Bags => {
                let term = |i: &[usize], place: usize| {
                    let id = x[1][at(shapes[1], &[i[0], place])] as usize;
                    x[0][at(shapes[0], &[0, id, i[1]])] * x[2][at(shapes[2], &[place, i[1]])]
                };
                y = each(&|i| (0..shapes[1][1]).map(|place| term(&i, place)).sum())
            }
            Op::ScatterAdd { ignored } => {
                for (i, value) in indices(shapes[0]).zip(x[0]) {
                    let row = x[1][at(shapes[1], &i)] as usize;
                    if Some(row) != *ignored {
                        y[at(shape, &[i[0], row, i[2]])] += value;
                    }
                }
            }
            Op::Alignments => return alignments(x, shapes),
            Op::Scan(scan) => return self.scan(scan, x),
        }
        vec![y]
    }

    fn scan(&self, scan: &Scan, x: &[&[f64]]) -> Vec<Numbers> {
        let mut state: Vec<Numbers> = x[..scan.carried].iter().map(|x| x.to_vec()).collect();
        let (sequences, whole) = x[scan.carried..].split_at(scan.sequences);
        let mut stacked = vec![Vec::new(); scan.length];
        for round in 0..scan.length {
            let step = if scan.reverse { scan.length - 1 - round } else { round };
            let steps =
                sequences.iter().map(|all| all.chunks(all.len() / scan.length).nth(step).unwrap());
            let arguments: Vec<&[f64]> =
                state.iter().map(Vec::as_slice).chain(steps).chain(whole.iter().copied()).collect();
            state = self.run(&scan.body, &arguments);
            stacked[step] = state.split_off(scan.carried);
        }
        state.extend(
            (0..stacked[0].len())
                .map(|output| stacked.iter().flat_map(|step| step[output].clone()).collect()),
        );
        state
    }
}
