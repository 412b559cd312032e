//! Scans, and the recurrent layers that are scans of a known cell.

use fathomer_kernels::pointwise::Function::{IntegerGreater, Sigmoid, Tanh};
use fathomer_model::{self as model, Cell, Recurrent};

use super::layers::linear;
use super::{Lowering, Values};
use crate::graph::{Builder, ScanInputs, Type, Value};

impl Lowering<'_> {
    pub(super) fn scan(
        &self,
        b: &Builder,
        scan: &model::Scan,
        inputs: &[Value],
        outer: &Values,
    ) -> Vec<Value> {
        let (initial, rest) = inputs.split_at(scan.carried);
        let (sequences, lengths) = rest.split_at(rest.len() - usize::from(scan.has_lengths));
        let sequences: Vec<Value> = sequences.iter().map(|&x| b.swap_axes(x, 0, 1)).collect();

        let region = &scan.body;
        let used =
            region.nodes.iter().flat_map(|&id| &self.model.node(id).inputs).chain(&region.results);
        let mut captured: Vec<model::Value> =
            used.copied().filter(|value| outer.contains_key(value)).collect();
        captured.sort_unstable();
        captured.dedup();
        let whole: Vec<Value> = captured.iter().map(|value| outer[value]).collect();

        let over =
            ScanInputs { initial, sequences: &sequences, whole: &whole, reverse: scan.reverse };
        let mut outputs = masked_scan(b, over, lengths.first().copied(), |b, arguments| {
            let names = region.arguments.iter().chain(&captured).copied();
            let mut values: Values = names.zip(arguments.iter().copied()).collect();
            self.nodes(b, &region.nodes, &mut values);
            region.results.iter().map(|result| values[result]).collect()
        });
        outputs[scan.carried..]
            .iter_mut()
            .for_each(|stacked| *stacked = b.swap_axes(*stacked, 0, 1));
        outputs
    }
}

/// A scan in which, past its length, a row keeps its state and gives zeros.
fn masked_scan(
    b: &Builder,
    over: ScanInputs<'_>,
    lengths: Option<Value>,
    body: impl FnOnce(&Builder, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let length = b.shape(over.sequences[0])[0];
    let Some(lengths) = lengths else { return b.scan(length, over, body) };
    let carried = over.initial.len();
    let sequences =
        [&[b.call(IntegerGreater, &[lengths, b.iota(&[length, 1])])], over.sequences].concat();
    b.scan(length, ScanInputs { sequences: &sequences, ..over }, |b, arguments| {
        let mut arguments = arguments.to_vec();
        let within = arguments.remove(carried);
        let masked = |(index, result): (usize, Value)| {
            let ty = b.ty(result);
            let mut rows = vec![1; ty.shape.len()];
            rows[0] = ty.shape[0];
            let otherwise = if index < carried { arguments[index] } else { b.fill(0.0, ty) };
            b.select(b.reshape(within, &rows), result, otherwise)
        };
        body(b, &arguments).into_iter().enumerate().map(masked).collect()
    })
}

pub(super) fn recurrent(b: &Builder, layer: &Recurrent, inputs: &[Value]) -> Vec<Value> {
    let x = b.swap_axes(inputs[0], 0, 1);
    let (weights, lengths) = inputs[1..].as_chunks();
    let direction = |(index, &[weight_ih, weight_hh, bias_ih, bias_hh]): (usize, &[Value; 4])| {
        // The inputs' share of every step is one large product, outside the loop.
        let sequences = [linear(b, x, weight_ih, Some(bias_ih))];
        let zeros = b.fill(0.0, Type::float([b.shape(x)[1], b.shape(weight_hh)[1]]));
        let initial = vec![zeros; layer.cell.states()];
        let whole = [weight_hh, bias_hh];
        let over = ScanInputs {
            initial: &initial,
            sequences: &sequences,
            whole: &whole,
            reverse: index == 1,
        };
        masked_scan(b, over, lengths.first().copied(), |b, arguments| {
            let (state, rest) = arguments.split_at(initial.len());
            let (from_x, from_h) = (rest[0], linear(b, state[0], rest[1], Some(rest[2])));
            let mut next = match layer.cell {
                Cell::Gru => vec![gru(b, from_x, from_h, state[0])],
                Cell::Lstm => lstm(b, b.add(from_x, from_h), state[1]),
                Cell::Tanh => vec![b.unary(Tanh, b.add(from_x, from_h))],
            };
            next.push(next[0]);
            next
        })
    };
    let directions: Vec<_> = weights.iter().enumerate().map(direction).collect();
    let joined = |output: usize, axis| {
        b.concat(&directions.iter().map(|outputs| outputs[output]).collect::<Vec<_>>(), axis)
    };
    let steps = b.swap_axes(joined(layer.cell.states(), 2), 0, 1);
    [steps].into_iter().chain((0..layer.cell.states()).map(|state| joined(state, 1))).collect()
}

pub(super) fn lstm_cell(b: &Builder, inputs: &[Value]) -> Vec<Value> {
    let &[x, weight_ih, weight_hh, bias_ih, bias_hh, h, c] = inputs else {
        unreachable!("typing demands these inputs")
    };
    lstm(
        b,
        b.add(linear(b, x, weight_ih, Some(bias_ih)), linear(b, h, weight_hh, Some(bias_hh))),
        c,
    )
}

fn gates<const COUNT: usize>(b: &Builder, all: Value) -> [Value; COUNT] {
    let width = b.shape(all)[1] / COUNT;
    std::array::from_fn(|gate| b.slice(all, 1, gate * width, width))
}

fn gru(b: &Builder, from_x: Value, from_h: Value, h: Value) -> Value {
    let ([x_reset, x_update, x_new], [h_reset, h_update, h_new]) =
        (gates(b, from_x), gates(b, from_h));
    let reset = b.unary(Sigmoid, b.add(x_reset, h_reset));
    let update = b.unary(Sigmoid, b.add(x_update, h_update));
    let new = b.unary(Tanh, b.add(x_new, b.mul(reset, h_new)));
    b.blend(new, h, update)
}

fn lstm(b: &Builder, sums: Value, c: Value) -> Vec<Value> {
    let [input, forget, new, output] = gates(b, sums);
    let c = b.add(
        b.mul(b.unary(Sigmoid, forget), c),
        b.mul(b.unary(Sigmoid, input), b.unary(Tanh, new)),
    );
    let h = b.mul(b.unary(Sigmoid, output), b.unary(Tanh, c));
    vec![h, c]
}
