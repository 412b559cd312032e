//! Recurrent operators: the model's own layer where that means the same, and else step by step.

use fathomer_model::{Cell, Layer, Recurrent, Unary};

use super::Many;
use crate::element::Element;
use crate::export::gate_order;
use crate::import::Outcome;
use crate::import::node::Node;
use crate::import::value::Value;

struct Operands<'g> {
    cell: Cell,
    /// `[batch, length, features]`.
    x: Value<'g>,
    width: usize,
    /// For each direction, in the model's order of gates: input and hidden weights, and their biases.
    weights: Vec<[Value<'g>; 4]>,
    lengths: Option<Value<'g>>,
    /// `[directions, batch, width]` for each state.
    initial: Vec<Value<'g>>,
}

pub fn recurrent<'g>(node: &Node<'_, 'g>) -> Many<'g> {
    let (is_batch_first, direction) = (node.flag("layout")?, node.word("direction", "forward")?);
    let operands =
        Operands::of(node, is_batch_first, 1 + usize::from(direction == "bidirectional"))?;
    let is_plain = direction != "reverse"
        && node.attribute("clip").is_none()
        && node.optional(7).is_none()
        && (operands.cell != Cell::Gru || node.flag("linear_before_reset")?)
        && operands.weights.iter().flatten().all(|weight| weight.is_constant())
        && operands.initial.iter().all(|state| {
            state.is_constant() && state.data().is_ok_and(|all| all.numbers().all(|it| it == 0.0))
        });
    // Every step as `[batch, length, directions, width]`, then each last state as `[batch, directions, width]`.
    let outputs = if is_plain {
        operands.whole()?
    } else {
        operands.unrolled(node, direction == "reverse")?
    };
    outputs
        .into_iter()
        .map(|output| if is_batch_first { Ok(output) } else { output.moved(0, output.rank() - 2) })
        .collect()
}

impl<'g> Operands<'g> {
    fn of(node: &Node<'_, 'g>, is_batch_first: bool, directions: usize) -> Outcome<Self> {
        let (cell, usual): (_, &[&str]) = match node.operator {
            "LSTM" => (Cell::Lstm, &["sigmoid", "tanh", "tanh"]),
            "GRU" => (Cell::Gru, &["sigmoid", "tanh"]),
            _ => (Cell::Tanh, &["tanh"]),
        };
        let mut named = node
            .attribute("activations")
            .into_iter()
            .flat_map(|given| &given.texts)
            .zip(usual.iter().cycle());
        if named.any(|(given, usual)| !given.eq_ignore_ascii_case(usual.as_bytes())) {
            return Err("its activations are not the usual ones".into());
        }
        let x = if is_batch_first { node.input(0)? } else { node.input(0)?.moved(1, 0)? };
        let ([batch, ..], [own, rows, width]) = (x.sizes::<3>()?, node.input(2)?.sizes()?);
        if own != directions
            || rows != cell.gates() * width
            || node.int("hidden_size", width as i64)? != width as i64
            || x.len() == 0
        {
            return Err("its weights do not fit its settings".into());
        }
        let zeros = |shape: &[usize]| node.graph.filled(Element::FLOAT, shape, 0.0);
        let biases = node.optional(3).map_or_else(|| zeros(&[directions, 2 * rows]), Ok)?;
        let reordered = |stacked: Value<'g>| {
            let gate = |own: usize| {
                stacked.slice(
                    0,
                    width * gate_order(cell).iter().position(|&it| it == own).unwrap_or(0),
                    width,
                )
            };
            Value::concat(&(0..cell.gates()).map(gate).collect::<Many<'g>>()?, 0)
        };
        let of_direction = |at: usize| {
            let bias = |half: usize| reordered(biases.at(0, at)?.slice(0, half * rows, rows)?);
            Ok([
                reordered(node.input(1)?.at(0, at)?)?,
                reordered(node.input(2)?.at(0, at)?)?,
                bias(0)?,
                bias(1)?,
            ])
        };
        let state = |at: usize| match node.optional(5 + at) {
            Some(given) => if is_batch_first { given.moved(1, 0)? } else { given }
                .expand(&[directions, batch, width]),
            None => zeros(&[directions, batch, width]),
        };
        Ok(Self {
            cell,
            x,
            width,
            weights: (0..directions).map(of_direction).collect::<Outcome<_>>()?,
            lengths: node.optional(4).map(|lengths| lengths.cast(Element::INT64)).transpose()?,
            initial: (0..cell.states()).map(state).collect::<Many<'g>>()?,
        })
    }

    fn whole(&self) -> Many<'g> {
        let (directions, batch) = (self.weights.len(), self.x.shape()[0]);
        let layer = Recurrent {
            cell: self.cell,
            bidirectional: directions == 2,
            has_lengths: self.lengths.is_some(),
        };
        let steps = self.x.then(
            Layer::Recurrent(layer),
            &Vec::from_iter(self.weights.iter().flatten().copied().chain(self.lengths)),
        )?;
        let last = (1..=self.cell.states())
            .map(|index| self.x.graph.output(steps, index, &[batch, directions * self.width]));
        [Ok(steps)]
            .into_iter()
            .chain(last)
            .map(|output| {
                output.and_then(|it| it.respan(it.rank() - 1..it.rank(), &[directions, self.width]))
            })
            .collect()
    }

    fn unrolled(&self, node: &Node<'_, 'g>, is_reversed: bool) -> Many<'g> {
        let (length, mut by_direction) = (self.x.shape()[1], Vec::new());
        for (direction, &[weight, _, bias, _]) in self.weights.iter().enumerate() {
            let (inputs, is_reversed) =
                (self.x.then(Layer::Linear, &[weight, bias])?, is_reversed || direction == 1);
            let (mut state, mut steps) = (
                self.initial.iter().map(|state| state.at(0, direction)).collect::<Many<'g>>()?,
                Vec::new(),
            );
            for step in
                (0..length).map(|round| if is_reversed { length - 1 - round } else { round })
            {
                let next = self.step(node, direction, inputs.at(1, step)?, &state)?;
                let is_live = self
                    .lengths
                    .map(|lengths| lengths.exceeds(step as f64)?.respan(1..1, &[1]))
                    .transpose()?;
                steps.push(is_live.map_or(Ok(next[0]), |is_live| is_live.choose(next[0], 0.0))?);
                state = next
                    .into_iter()
                    .zip(state)
                    .map(|(new, old)| is_live.map_or(Ok(new), |is_live| is_live.choose(new, old)))
                    .collect::<Many<'g>>()?;
            }
            if is_reversed {
                steps.reverse();
            }
            by_direction.push([vec![Value::stack(&steps, 1)?], state].concat());
        }
        let output = |at: usize| {
            Value::stack(
                &Vec::from_iter(by_direction.iter().map(|outputs| outputs[at])),
                if at == 0 { 2 } else { 1 },
            )
        };
        (0..=self.cell.states()).map(output).collect()
    }

    fn step(
        &self,
        node: &Node<'_, 'g>,
        direction: usize,
        input: Value<'g>,
        state: &[Value<'g>],
    ) -> Many<'g> {
        let ([_, weight, _, bias], width, limit) =
            (self.weights[direction], self.width, node.float("clip", f64::INFINITY)?);
        let hidden = state[0].then(Layer::Linear, &[weight, bias])?;
        let part = |all: Value<'g>, gate: usize| all.slice(1, gate * width, width);
        let sum = |gate: usize| part(input, gate)?.add(part(hidden, gate)?);
        let squash = |x: Value<'g>, function| {
            if limit.is_finite() {
                x.then(Layer::Clip { low: -limit, high: limit }, &[])?
            } else {
                x
            }
            .unary(function)
        };
        match self.cell {
            Cell::Tanh => Ok(vec![squash(sum(0)?, Unary::Tanh)?]),
            Cell::Gru => {
                let (reset, update) =
                    (squash(sum(0)?, Unary::Sigmoid)?, squash(sum(1)?, Unary::Sigmoid)?);
                let recalled = match node.flag("linear_before_reset")? {
                    true => reset.mul(part(hidden, 2)?)?,
                    false => reset.mul(state[0])?.then(
                        Layer::Linear,
                        &[weight.slice(0, 2 * width, width)?, bias.slice(0, 2 * width, width)?],
                    )?,
                };
                let new = squash(part(input, 2)?.add(recalled)?, Unary::Tanh)?;
                Ok(vec![new.add(update.mul(state[0].sub(new)?)?)?])
            }
            Cell::Lstm => {
                // Peepholes are in the order input, output, forget.
                let gate = |gate: usize, peephole: usize, c: Value<'g>| {
                    let seen = node
                        .optional(7)
                        .map(|all| {
                            c.mul(all.at(0, direction)?.slice(0, peephole * width, width)?)
                        })
                        .transpose()?;
                    squash(seen.map_or(sum(gate), |seen| sum(gate)?.add(seen))?, Unary::Sigmoid)
                };
                let c = gate(1, 2, state[1])?
                    .mul(state[1])?
                    .add(gate(0, 0, state[1])?.mul(squash(sum(2)?, Unary::Tanh)?)?)?;
                Ok(vec![gate(3, 1, c)?.mul(c.unary(Unary::Tanh)?)?, c])
            }
        }
    }
}
