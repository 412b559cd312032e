//! Branches and loops whose course is known once sizes are. Loops are written out.

use super::{Body, Many};
use crate::element::Element;
use crate::import::Outcome;
use crate::import::node::{Node, index, size};
use crate::import::value::Value;

fn holds(condition: Value<'_>) -> Outcome<bool> {
    condition
        .number()
        .map(|number| number != 0.0)
        .map_err(|_| "its course depends on the data".to_owned())
}

pub fn branch<'g>(node: &Node<'_, 'g>, body: Body<'_, 'g>) -> Many<'g> {
    body(if holds(node.input(0)?)? { "then_branch" } else { "else_branch" }, &[])
}

/// Takes a round's state from its results, and gives the rest.
fn carry<'g>(state: &mut [Value<'g>], results: &[Value<'g>]) -> Many<'g> {
    let (next, rest) =
        results.split_at_checked(state.len()).ok_or("its body gives too few results")?;
    state.copy_from_slice(next);
    Ok(rest.to_vec())
}

fn of_each_round<'g>(rounds: &[Vec<Value<'g>>], output: usize) -> Vec<Value<'g>> {
    rounds.iter().map(|round| round[output]).collect()
}

pub fn repeat<'g>(node: &Node<'_, 'g>, body: Body<'_, 'g>) -> Many<'g> {
    let most = node.optional(0).map_or(Ok(f64::INFINITY), Value::number)?;
    let condition = node.optional(1).map_or_else(|| node.graph.filled(Element::BOOL, &[], 1.0), Ok);
    let mut state = [condition]
        .into_iter()
        .chain((2..node.inputs.len()).map(|at| node.input(at)))
        .collect::<Many<'g>>()?;
    let mut rounds = Vec::new();
    while (rounds.len() as f64) < most && (node.optional(1).is_none() || holds(state[0])?) {
        let results = body(
            "body",
            &[&[node.graph.filled(Element::INT64, &[], rounds.len() as f64)?], &state[..]].concat(),
        )?;
        rounds.push(carry(&mut state, &results)?);
    }
    let stacked = (0..rounds.first().map_or(0, Vec::len))
        .map(|output| Value::stack(&of_each_round(&rounds, output), 0));
    state.into_iter().skip(1).map(Ok).chain(stacked).collect()
}

pub fn scan<'g>(node: &Node<'_, 'g>, body: Body<'_, 'g>) -> Many<'g> {
    let mut state = node.all_inputs()?;
    let first = state
        .len()
        .checked_sub(size(node.required("num_scan_inputs")?, 1)?)
        .ok_or("it has too few inputs")?;
    let setting = |name: &str, at: usize| {
        Outcome::Ok(node.ints(name)?.and_then(|all| all.get(at).copied()).unwrap_or(0))
    };
    let along = |(at, sequence): (usize, Value<'g>)| {
        Ok((
            sequence,
            sequence.axis(setting("scan_input_axes", at)?)?,
            setting("scan_input_directions", at)? != 0,
        ))
    };
    let sequences =
        state.split_off(first).into_iter().enumerate().map(along).collect::<Outcome<Vec<_>>>()?;
    let length = sequences[0].0.shape()[sequences[0].1];
    if length == 0 || sequences.iter().any(|&(sequence, axis, _)| sequence.shape()[axis] != length)
    {
        return Err("its sequences are empty or differ in length".into());
    }
    let mut rounds = Vec::new();
    for round in 0..length {
        let steps = sequences.iter().map(|&(sequence, axis, is_reversed)| {
            sequence.at(axis, if is_reversed { length - 1 - round } else { round })
        });
        let results =
            body("body", &state.iter().copied().map(Ok).chain(steps).collect::<Many<'g>>()?)?;
        rounds.push(carry(&mut state, &results)?);
    }
    let stacked = |output: usize| {
        let mut steps = of_each_round(&rounds, output);
        if setting("scan_output_directions", output)? != 0 {
            steps.reverse();
        }
        Value::stack(&steps, index(setting("scan_output_axes", output)?, steps[0].rank() + 1)?)
    };
    state.into_iter().map(Ok).chain((0..rounds[0].len()).map(stacked)).collect()
}
