//! Calls as pipes, and blocks as functions of the sizes that differ between them.

use std::collections::BTreeMap;

use fathomer_model::{Block, Model, Value};

use super::calls::{Argument, Call, Piped};
use crate::code::string;
use crate::names::{Namespace, numbered, snake_case};

pub struct Functions {
    pub source: String,
    names: Namespace,
}

/// A block of one input and one output.
struct Instance<'a> {
    /// Its place among the calls that are left.
    place: usize,
    kind: &'a str,
    input: Value,
    calls: Vec<Piped>,
}

impl Instance<'_> {
    fn source(&self) -> String {
        print(&self.calls, (self.input, "x"), &[], true)
    }

    fn arguments(&mut self) -> impl Iterator<Item = &mut Argument> {
        self.calls.iter_mut().flat_map(|piped| &mut piped.call.arguments)
    }

    /// Equal for blocks that differ only in sizes.
    fn outline(&self) -> String {
        let mut blank = Self { calls: self.calls.clone(), ..*self };
        blank.arguments().for_each(|argument| argument.value.clear());
        format!("{}\n{}", self.kind, blank.source())
    }
}

impl Functions {
    pub fn new(names: Namespace) -> Self {
        Self { source: String::new(), names }
    }

    /// Replaces each block's calls by one.
    pub fn fold(
        &mut self,
        model: &Model,
        calls: Vec<Piped>,
        outputs: &[(String, Value)],
    ) -> Vec<Piped> {
        let block =
            |piped: &Piped| -> Option<&Block> { model.node(piped.output.node).scope.first() };
        let reads = |calls: &[Piped], value: Value| {
            calls.iter().flat_map(|it| &it.inputs).filter(|&&input| input == value).count()
        };
        let (mut folded, mut families) = (Vec::new(), Vec::<Vec<Instance>>::new());
        for run in calls.chunk_by(|a, b| block(a) == block(b)) {
            let (input, (last, others)) =
                (run[0].inputs[0], run.split_last().expect("no run is empty"));
            let has_one_input = run
                .iter()
                .flat_map(|it| &it.inputs)
                .all(|&read| read == input || run.iter().any(|it| it.output == read));
            let stays_inside = |it: &Piped| {
                reads(run, it.output) == reads(&calls, it.output)
                    && outputs.iter().all(|(_, output)| *output != it.output)
            };
            let Some(block) =
                block(last).filter(|_| has_one_input && others.iter().all(stays_inside))
            else {
                folded.extend_from_slice(run);
                continue;
            };
            let mut instance =
                Instance { place: folded.len(), kind: &block.kind, input, calls: run.to_vec() };
            instance
                .calls
                .iter_mut()
                .filter_map(|it| it.call.name.as_mut())
                .for_each(|name| *name = name.split_off(block.name.len() + 1));
            folded.push(Piped {
                call: Call { name: Some(block.name.clone()), ..Call::new("") },
                inputs: vec![input],
                output: last.output,
            });
            match families.iter_mut().find(|family| family[0].outline() == instance.outline()) {
                Some(family) => family.push(instance),
                None => families.push(vec![instance]),
            }
        }
        families.iter_mut().for_each(|family| self.define(family, &mut folded));
        let is_private = |value: Value| {
            reads(&folded, value) == 1 && outputs.iter().all(|(_, output)| *output != value)
        };
        folded
            .chunk_by(|a, b| {
                b.inputs == [a.output] && is_private(a.output) && follows(&a.call, &b.call)
            })
            .map(repeated)
            .collect()
    }

    fn define(&mut self, family: &mut [Instance], folded: &mut [Piped]) {
        let rows = Vec::from_iter(
            family
                .iter_mut()
                .map(|it| Vec::from_iter(it.arguments().map(|argument| argument.value.clone()))),
        );
        let (mut parameters, mut taken) = (Vec::<(String, Vec<&str>)>::new(), self.names.clone());
        // The smallest first, so that others can be its multiples.
        let mut arguments = Vec::from_iter(family[0].arguments().enumerate());
        arguments
            .sort_by_key(|(_, argument)| (argument.is_named, argument.value.parse::<usize>().ok()));
        for (at, argument) in arguments {
            let column = Vec::from_iter(rows.iter().map(|row| row[at].as_str()));
            if column.iter().any(|value| *value != column[0]) {
                let known = parameters.iter().find_map(|(name, values)| {
                    factor(values, &column)
                        .map(|it| if it == 1 { name.clone() } else { format!("{it} * {name}") })
                });
                argument.value = known.unwrap_or_else(|| {
                    parameters.push((taken.fresh(&argument.hint), column));
                    parameters[parameters.len() - 1].0.clone()
                });
            }
        }
        let spaced = String::from_iter(
            family[0]
                .kind
                .chars()
                .flat_map(|c| c.is_ascii_uppercase().then_some(' ').into_iter().chain([c])),
        );
        let function = self.names.fresh(&snake_case(&spaced));
        let declared = String::from_iter(parameters.iter().map(|(name, _)| format!(", {name}")));
        self.source +=
            &format!("{function} <- function(x, name{declared}) {{\n{}}}\n\n", family[0].source());
        for (row, instance) in family.iter().enumerate() {
            let call = parameters.iter().fold(Call::new(&function), |call, (name, values)| {
                call.optional(name, values[row], "")
            });
            folded[instance.place].call =
                Call { name: folded[instance.place].call.name.take(), ..call };
        }
    }
}

/// What every one of `base` is multiplied by.
fn factor(base: &[&str], multiples: &[&str]) -> Option<usize> {
    let ratio = |(base, multiple): (&&str, &&str)| {
        let (base, multiple) = (base.parse::<usize>().ok()?, multiple.parse::<usize>().ok()?);
        multiple.checked_div(base).filter(|ratio| ratio * base == multiple)
    };
    base.iter().zip(multiples).map(ratio).reduce(|a, b| a.filter(|_| a == b))?
}

/// As in `stages.2`.
fn list_and_place(call: &Call) -> Option<(&str, usize)> {
    let (list, place) = call.name.as_ref()?.rsplit_once('.')?;
    place
        .parse()
        .ok()
        .filter(|number: &usize| number.to_string() == place)
        .map(|place| (list, place))
}

fn follows(a: &Call, b: &Call) -> bool {
    let next = list_and_place(a).map(|(list, place)| (list, place + 1));
    (&a.function, &a.arguments) == (&b.function, &b.arguments)
        && next.is_some()
        && next == list_and_place(b)
}

fn repeated(run: &[Piped]) -> Piped {
    let (first, last) = (&run[0], &run[run.len() - 1]);
    let Some((list, start)) = list_and_place(&first.call).filter(|_| run.len() > 1) else {
        return first.clone();
    };
    let places = format!("{start}:{}", start + run.len() - 1);
    let mut call = Call::new("layers$repeated")
        .positional("block", &first.call.function)
        .positional("name", string(list).flat())
        .positional("places", places);
    call.arguments.extend(first.call.arguments.clone());
    Piped { call, inputs: first.inputs.clone(), output: last.output }
}

/// A function's statements. That of a block gives its last call's value.
pub fn print(
    calls: &[Piped],
    (start, name): (Value, &str),
    outputs: &[(String, Value)],
    is_block: bool,
) -> String {
    let output = |value: Value| {
        outputs.iter().find(|(_, output)| *output == value).map(|(name, _)| name.clone())
    };
    let is_private = |value: Value| {
        output(value).is_none()
            && calls.iter().flat_map(|it| &it.inputs).filter(|&&input| input == value).count() == 1
    };
    let (mut variables, mut text, mut done) =
        (BTreeMap::from([(start, name.to_owned())]), String::new(), 0);
    for pipe in calls.chunk_by(|a, b| b.inputs == [a.output] && is_private(a.output)) {
        let (given, result) = (
            Vec::from_iter(pipe[0].inputs.iter().map(|input| variables[input].as_str())).join(", "),
            pipe[pipe.len() - 1].output,
        );
        let given = if pipe[0].inputs.len() > 1 { format!("list({given})") } else { given };
        done += pipe.len();
        variables.retain(|value, _| calls[done..].iter().any(|it| it.inputs.contains(value)));
        let mut free = ["x", "y"]
            .map(str::to_owned)
            .into_iter()
            .chain(numbered("z"))
            .filter(|name| variables.values().all(|taken| taken != name));
        let variable = output(result).or_else(|| free.next()).unwrap_or_default();
        let target =
            if is_block && done == calls.len() { String::new() } else { format!("{variable} <- ") };
        text += &format!(
            "  {target}{given}{}\n",
            String::from_iter(
                pipe.iter().map(|it| format!(" |>\n    {}", it.call.source(4, is_block)))
            )
        );
        variables.insert(result, variable);
    }
    text
}
