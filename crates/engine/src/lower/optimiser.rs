//! The optimiser's step, as ordinary nodes of the graph.

use std::collections::HashMap;

use fathomer_kernels::pointwise::Function;
use fathomer_model::{Method, Reduction, Role, Slot, StateId};

use super::Lowering;
use super::layers::total;
use crate::graph::{Builder, Feed, Op, Origin, Phase, Type, Value};

impl Lowering<'_> {
    pub(super) fn optimise(&self, b: &Builder, gradients: &[(StateId, Value)]) {
        let Some(optimiser) = self.model.optimiser.as_ref().filter(|_| !gradients.is_empty())
        else {
            return;
        };
        b.origin.set(Origin { layer: None, phase: Phase::Update });
        let slots =
            self.model.state.iter().enumerate().filter_map(|(index, state)| match state.role {
                Role::Slot { slot, parameter } => Some(((slot, parameter), StateId(index))),
                _ => None,
            });
        let slots: HashMap<_, _> = slots.collect();
        let advance = |slot, parameter, next: &dyn Fn(Value) -> Value| {
            let id = slots[&(slot, parameter)];
            let value = next(self.state(b, id));
            self.assign(id, value);
            value
        };

        let clipping = optimiser.clip_norm.map(|limit| clipping(b, gradients, limit));
        let mut rates: Vec<Value> = (optimiser.groups.iter())
            .map(|group| {
                b.op(
                    Op::Feed(Feed::LearningRate { group: group.name.clone() }),
                    &[],
                    Type::float([]),
                )
            })
            .collect();
        // Adam's corrections for bias are scalars, so they go into its rate and its epsilon.
        let mut corrected_epsilon = None;
        if let Method::Adam { beta1, beta2, epsilon } = optimiser.method {
            let steps = advance(Slot::Steps, None, &|steps| b.add(steps, 1.0));
            let root = b.unary(Function::Sqrt, one_minus_power(b, beta2, steps));
            let correction = b.div(root, one_minus_power(b, beta1, steps));
            rates.iter_mut().for_each(|rate| *rate = b.mul(*rate, correction));
            corrected_epsilon = Some(b.mul(epsilon, root));
        }

        for &(id, gradient) in gradients {
            let Role::Parameter { group } = self.model.state[id.0].role else { continue };
            let weight = self.state(b, id);
            let mut g = clipping.map_or(gradient, |factor| b.mul(gradient, factor));
            if optimiser.groups[group].weight_decay != 0.0 {
                g = b.add(g, b.mul(optimiser.groups[group].weight_decay, weight));
            }
            let direction = match optimiser.method {
                Method::Sgd { momentum: 0.0, .. } => g,
                Method::Sgd { momentum, nesterov } => {
                    let velocity =
                        advance(Slot::FirstMoment, Some(id), &|v| b.add(b.mul(momentum, v), g));
                    if nesterov { b.add(g, b.mul(momentum, velocity)) } else { velocity }
                }
                Method::Adam { beta1, beta2, .. } => {
                    let mean =
                        advance(Slot::FirstMoment, Some(id), &|m| b.blend(m, g, 1.0 - beta1));
                    let square = advance(Slot::SecondMoment, Some(id), &|v| {
                        b.blend(v, b.mul(g, g), 1.0 - beta2)
                    });
                    let epsilon = corrected_epsilon.expect("set above for Adam");
                    b.div(mean, b.add(b.unary(Function::Sqrt, square), epsilon))
                }
                Method::RmsProp { decay, epsilon, momentum, centred } => {
                    let average =
                        |slot, of| advance(slot, Some(id), &|a| b.blend(a, of, 1.0 - decay));
                    let mut square = average(Slot::SecondMoment, b.mul(g, g));
                    if centred {
                        // Rounding can take the variance of a steady gradient below zero.
                        let mean = average(Slot::MeanGradient, g);
                        square = b.binary(Function::AtLeast, b.sub(square, b.mul(mean, mean)), 0.0);
                    }
                    let scaled = b.div(g, b.add(b.unary(Function::Sqrt, square), epsilon));
                    let onward = |velocity| b.add(b.mul(momentum, velocity), scaled);
                    if momentum == 0.0 {
                        scaled
                    } else {
                        advance(Slot::FirstMoment, Some(id), &onward)
                    }
                }
            };
            self.assign(id, b.sub(weight, b.mul(rates[group], direction)));
        }
    }
}

/// The factor that brings the norm of all gradients down to a limit.
fn clipping(b: &Builder, gradients: &[(StateId, Value)], limit: f64) -> Value {
    let squares = gradients.iter().map(|&(_, g)| total(b, Reduction::Sum, b.mul(g, g)));
    let sum = squares.reduce(|sum, square| b.add(sum, square)).expect("there is a gradient");
    let factor = b.div(limit, b.add(b.unary(Function::Sqrt, sum), 1e-6));
    b.select(b.binary(Function::Greater, factor, 1.0), 1.0, factor)
}

/// `1 - base^power`, without the cancellation that a base near one would bring.
fn one_minus_power(b: &Builder, base: f64, power: Value) -> Value {
    b.unary(Function::Negate, b.unary(Function::ExpMinusOne, b.mul(power, base.ln())))
}
