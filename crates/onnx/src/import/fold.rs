//! Works constants out: shape arithmetic, masks, and weights in the order that a layer wants.

use std::collections::HashMap;
use std::rc::Rc;

use fathomer_model::{Binary, Layer, Reduction, Unary};

use super::Outcome;
use super::graph::{Id, Node, Op};
use super::value::Value;
use crate::data::Data;

const MAX_KEPT_ELEMENTS: usize = 4096;
const RUN_TIME: &str = "a size or a setting of it is known only at run time";

pub fn only_moves(layer: &Layer) -> bool {
    matches!(
        layer,
        Layer::Reshape(_)
            | Layer::Permute(_)
            | Layer::Slice { .. }
            | Layer::Concat { .. }
            | Layer::Cast(_)
    )
}

pub fn is_possible(layer: &Layer) -> bool {
    use Layer::*;
    match layer {
        Unary(function) => unary(*function).is_some(),
        Binary(_)
        | Where
        | Clip { .. }
        | Expand(_)
        | Pad { .. }
        | Embedding { .. }
        | Reduce { .. }
        | Maximum { .. } => true,
        _ => only_moves(layer),
    }
}

impl Value<'_> {
    /// For a size or a setting. It may build in a small input that never changes.
    pub fn data(self) -> Outcome<Rc<Data>> {
        self.work_out(true)
    }

    /// For the model's state, whose size the caller has had the chance to refuse.
    pub fn weights(self) -> Outcome<Rc<Data>> {
        self.work_out(false)
    }

    pub fn integers(self) -> Outcome<Vec<i64>> {
        match &*self.data()? {
            Data::Integers(integers) => Ok(integers.clone()),
            _ => Err(format!("it is given {} in place of integers", self.element())),
        }
    }

    pub fn numbers(self) -> Outcome<Vec<f64>> {
        Ok(self.data()?.numbers().collect())
    }

    pub fn number(self) -> Outcome<f64> {
        if self.len() == 1 {
            Ok(self.data()?.number(0))
        } else {
            Err(format!("it is given {:?} in place of one number", self.shape()))
        }
    }

    /// The one value that all its elements have, if it is a constant and no weight.
    pub fn uniform(self) -> Option<f64> {
        let node = self.node();
        match node.layer() {
            _ if !node.is_constant || node.is_weight || self.len() == 0 => None,
            Some(Layer::Expand(_)) => self.input(0).uniform(),
            _ => {
                let data = self.data().ok()?;
                let first = data.number(0);
                data.numbers().all(|number| number.to_bits() == first.to_bits()).then_some(first)
            }
        }
    }

    fn work_out(self, is_charged: bool) -> Outcome<Rc<Data>> {
        let graph = self.graph;
        let needed = graph.needed([self.id], |id, _| graph.worked_out.borrow().contains_key(&id));
        let mut found: HashMap<Id, Rc<Data>> = HashMap::new();
        // All is refused before any is read, so that no input is built in for nothing.
        for node in needed.iter().map(|&id| graph.node(id)) {
            match &node.op {
                Op::Input(name) if !graph.steady.contains_key(name) => return Err(RUN_TIME.into()),
                Op::Layer(layer) if !is_possible(layer) => return Err(RUN_TIME.into()),
                _ => {}
            }
        }
        let largest = self.len().max(MAX_KEPT_ELEMENTS);
        for id in needed {
            let (node, len) = (graph.node(id), graph.value(id).len());
            if let Some(data) = graph.worked_out.borrow().get(&id) {
                found.insert(id, data.clone());
                continue;
            }
            graph.spend(if is_charged || len > largest { len } else { 0 })?;
            let data = match &node.op {
                Op::Input(name) => {
                    graph.frozen.borrow_mut().insert(name.clone());
                    graph.steady[name].clone()
                }
                Op::Stored(tensor) => Data::read(tensor, &graph.folder)?.into(),
                Op::Sparse(parts) => {
                    Data::read_sparse(&parts[0], &parts[1], &node.shape, &graph.folder)?.into()
                }
                Op::Known(data) => data.clone(),
                Op::Output(_) => return Err(RUN_TIME.into()),
                Op::Layer(Layer::Reshape(_)) => found[&node.inputs[0]].clone(),
                Op::Layer(layer) => {
                    let inputs = Vec::from_iter(
                        node.inputs
                            .iter()
                            .map(|input| (&*found[input], graph.value(*input).shape())),
                    );
                    evaluate(layer, &node, &inputs)?.into()
                }
            };
            if len <= MAX_KEPT_ELEMENTS {
                graph.worked_out.borrow_mut().insert(id, data.clone());
            }
            found.insert(id, data);
        }
        Ok(found.remove(&self.id).expect("it is among what it needs"))
    }
}

/// The distance between neighbours along each axis, in row-major order.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The offset of each element of a shape, in row-major order.
fn offsets(shape: &[usize], strides: Vec<usize>) -> impl Iterator<Item = usize> {
    let (mut index, mut next) = (vec![0; shape.len()], 0);
    (0..shape.iter().product()).map(move |_: usize| {
        let offset = next;
        for axis in (0..shape.len()).rev() {
            (index[axis], next) = (index[axis] + 1, next + strides[axis]);
            if index[axis] < shape[axis] {
                break;
            }
            (index[axis], next) = (0, next - shape[axis] * strides[axis]);
        }
        offset
    })
}

fn stretched<'a>(from: &[usize], to: &'a [usize]) -> impl Iterator<Item = usize> + use<'a> {
    let own = strides(from)
        .into_iter()
        .zip(from)
        .map(|(stride, &size)| if size == 1 { 0 } else { stride });
    offsets(to, std::iter::repeat_n(0, to.len() - from.len()).chain(own).collect())
}

fn evaluate(layer: &Layer, node: &Node, inputs: &[(&Data, Vec<usize>)]) -> Outcome<Data> {
    let ((x, from), shape, element) = (&inputs[0], &node.shape[..], node.element);
    let joined = |parts: &[(&Data, Vec<usize>)]| {
        let mut all = parts[0].0.clone();
        parts[1..].iter().for_each(|part| all.append(part.0));
        all
    };
    Ok(match layer {
        Layer::Cast(_) => match x {
            Data::Integers(all) => Data::of_integers(element, all.iter().copied()),
            _ => Data::of_numbers(element, x.numbers()),
        },
        Layer::Permute(order) => {
            x.pick(offsets(shape, order.iter().map(|&axis| strides(from)[axis]).collect()))
        }
        Layer::Expand(_) => x.pick(stretched(from, shape)),
        &Layer::Slice { axis, start, step, .. } => {
            let mut strides = strides(from);
            let first = start * strides[axis];
            strides[axis] *= step;
            x.pick(offsets(shape, strides).map(|offset| first + offset))
        }
        &Layer::Concat { axis } => {
            let (rows, mut start) = (shape[..axis].iter().product::<usize>(), 0);
            let runs = Vec::from_iter(inputs.iter().map(|(part, _)| {
                start += part.len();
                (start - part.len(), part.len() / rows)
            }));
            joined(inputs).pick((0..rows).flat_map(|row| {
                runs.iter()
                    .flat_map(move |&(start, len)| start + row * len..start + (row + 1) * len)
            }))
        }
        Layer::Pad { widths, value } => {
            let first: usize = widths
                .iter()
                .zip(strides(shape))
                .map(|([before, _], stride)| before * stride)
                .sum();
            let mut places = vec![x.len(); shape.iter().product()];
            offsets(from, strides(shape))
                .enumerate()
                .for_each(|(at, offset)| places[first + offset] = at);
            let mut all = (*x).clone();
            all.append(&Data::of_numbers(element, [*value].into_iter()));
            all.pick(places.into_iter())
        }
        Layer::Embedding { .. } => {
            let (table, [rows, width]) = (inputs[1].0, [inputs[1].1[0], inputs[1].1[1]]);
            if let Some(id) = x.numbers().find(|id| !(0.0..rows as f64).contains(id)) {
                return Err(format!("the index {id} is outside {rows} rows"));
            }
            table.pick(x.numbers().flat_map(|id| id as usize * width..(id as usize + 1) * width))
        }
        Layer::Where => {
            let places = stretched(from, shape)
                .zip(stretched(&inputs[1].1, shape).zip(stretched(&inputs[2].1, shape)));
            joined(&inputs[1..]).pick(places.map(|(holds, (yes, no))| {
                if x.number(holds) != 0.0 { yes } else { inputs[1].0.len() + no }
            }))
        }
        &Layer::Binary(function) => {
            let places = stretched(from, shape).zip(stretched(&inputs[1].1, shape));
            match (x, inputs[1].0) {
                (Data::Integers(a), Data::Integers(b)) => Data::of_integers(
                    element,
                    places.map(|(i, j)| on_integers(function, a[i], b[j])),
                ),
                (a, b) => Data::of_numbers(
                    element,
                    places.map(|(i, j)| on_numbers(function, a.number(i), b.number(j))),
                ),
            }
        }
        &Layer::Unary(function) => {
            Data::of_numbers(element, x.numbers().map(unary(function).ok_or(RUN_TIME)?))
        }
        &Layer::Clip { low, high } => {
            Data::of_numbers(element, x.numbers().map(|number| number.clamp(low, high)))
        }
        Layer::Reduce { reduction, axes } => {
            let divisor = if *reduction == Reduction::Mean {
                x.len() / shape.iter().product::<usize>()
            } else {
                1
            };
            Data::of_numbers(
                element,
                reduced(&inputs[0], axes, 0.0, |sum, x| sum + x).map(|sum| sum / divisor as f64),
            )
        }
        Layer::Maximum { axis } => {
            Data::of_numbers(element, reduced(&inputs[0], &[*axis], f64::NEG_INFINITY, f64::max))
        }
        _ => return Err(RUN_TIME.into()),
    })
}

fn reduced(
    (x, shape): &(&Data, Vec<usize>),
    axes: &[usize],
    start: f64,
    combine: fn(f64, f64) -> f64,
) -> impl Iterator<Item = f64> + use<> {
    let kept = Vec::from_iter(
        (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }),
    );
    let mut all = vec![start; kept.iter().product()];
    stretched(&kept, shape)
        .zip(x.numbers())
        .for_each(|(at, number)| all[at] = combine(all[at], number));
    all.into_iter()
}

fn unary(function: Unary) -> Option<fn(f64) -> f64> {
    Some(match function {
        Unary::Relu => |x| x.max(0.0),
        Unary::Tanh => f64::tanh,
        Unary::Exp => f64::exp,
        Unary::Log => f64::ln,
        Unary::Sqrt => f64::sqrt,
        Unary::Square => |x| x * x,
        Unary::Negate => |x| -x,
        Unary::Abs => f64::abs,
        Unary::Sin => f64::sin,
        Unary::Cos => f64::cos,
        Unary::Floor => f64::floor,
        _ => return None,
    })
}

fn on_numbers(function: Binary, a: f64, b: f64) -> f64 {
    match function {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        Binary::Power => a.powf(b),
        Binary::Equal => f64::from(a == b),
        Binary::Greater => f64::from(a > b),
    }
}

fn on_integers(function: Binary, a: i64, b: i64) -> i64 {
    match function {
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide => a.checked_div(b).unwrap_or(0),
        Binary::Power => unreachable!("typing demands floats"),
        Binary::Equal => i64::from(a == b),
        Binary::Greater => i64::from(a > b),
    }
}
