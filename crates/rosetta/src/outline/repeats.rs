//! Rolls the calls of a list's blocks into a loop.

use fathomer_model::Value;

use super::{Argument, BlockId, Call, Member, Outline, Repeat, Step};

impl Outline<'_> {
    pub(super) fn rolled(&self, block: BlockId, steps: Vec<Step>) -> Vec<Step> {
        let mut rolled = Vec::new();
        let mut rest = &steps[..];
        while let Some(first) = rest.first() {
            let repeat =
                self.calls_of_list(block, rest).and_then(|calls| self.roll(calls, &rolled));
            rest = &rest[repeat.as_ref().map_or(1, |repeat| repeat.calls.len())..];
            rolled.push(repeat.map_or_else(|| first.clone(), Step::Repeat));
        }
        rolled
    }

    /// The first steps, if they call each block of a list in turn and in one way.
    fn calls_of_list(&self, block: BlockId, steps: &[Step]) -> Option<Vec<Call>> {
        let Step::Call(first) = &steps[0] else { return None };
        let mut lists = self.blocks[block].fields.iter().map(|field| &field.members);
        let list = lists.find(|list| list.len() > 1 && list[0] == Member::Block(first.block))?;
        let form = |call: &Call| (call.method, call.arguments.len(), call.results.len());
        let call = |(step, member): (&Step, &Member)| match step {
            Step::Call(call) if Member::Block(call.block) == *member => {
                (form(call) == form(first)).then(|| call.clone())
            }
            _ => None,
        };
        steps.get(..list.len())?.iter().zip(list).map(call).collect()
    }

    fn roll(&self, calls: Vec<Call>, earlier: &[Step]) -> Option<Repeat> {
        let positions = 0..calls[0].arguments.len();
        let arguments: Vec<Argument> =
            positions.map(|position| argument(&calls, position, earlier)).collect::<Option<_>>()?;
        let is_chain = arguments.iter().any(|argument| matches!(argument, Argument::Carried(_)));
        let feeds_only_the_next = |pair: &[Call]| {
            let is_next = |id| pair[1].nodes.contains(&id);
            pair[0].results.iter().all(|&result| !self.flow.escapes(result, is_next))
        };
        let results = calls[0].results.len();
        let fits = if is_chain {
            (0..results).all(|result| arguments.contains(&Argument::Carried(result)))
                && calls.windows(2).all(feeds_only_the_next)
        } else {
            results == 1
        };
        fits.then_some(Repeat { calls, arguments, is_chain })
    }
}

fn argument(calls: &[Call], position: usize, earlier: &[Step]) -> Option<Argument> {
    let values: Vec<Value> = calls.iter().map(|call| call.arguments[position]).collect();
    if values.iter().all(|value| *value == values[0]) {
        return Some(Argument::Same);
    }
    let is_carried = |result: &usize| {
        calls.iter().zip(&values[1..]).all(|(call, next)| call.results[*result] == *next)
    };
    let item = |step: &Step| match step {
        Step::Repeat(Repeat { calls, is_chain: false, .. }) => {
            let gathered: Vec<Value> = calls.iter().map(|call| call.results[0]).collect();
            let offset = gathered.windows(values.len()).position(|window| window == values)?;
            Some(Argument::Item { first: gathered[0], offset })
        }
        _ => None,
    };
    let carried = (0..calls[0].results.len()).find(is_carried);
    carried.map(Argument::Carried).or_else(|| earlier.iter().find_map(item))
}
