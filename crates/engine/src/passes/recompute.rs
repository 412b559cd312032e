//! Keeps fewer of the forward pass's values for the backward pass.
//!
//! Those that are cheapest for their size are computed again when they are needed. If that is not
//! enough, the oldest of the rest wait in the slower tier.

use std::collections::{HashMap, HashSet};

use crate::graph::{Builder, Graph, Node, Op, Origin, Phase, Value};

/// A value is not worth dropping if it is this many times smaller than the largest.
const NEGLIGIBLE: usize = 64;
/// Computing an element again may cost about as much as copying it out and back.
const MOST_MULTIPLY_ADDS: usize = 1024;
/// What any other function of an element costs, in multiply-adds.
const FUNCTION_COST: usize = 4;
const MOST_NODES: usize = 64;

/// A large value that the backward pass uses. Times are the numbers of nodes.
struct Kept {
    value: Value,
    len: usize,
    last_forward: usize,
    /// Its first and last use there.
    backward: [usize; 2],
    /// If it can be computed again: the cost, and the others that it is computed from.
    recipe: Option<(usize, Vec<usize>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    Recomputed,
    Spilled,
}

struct Activations<'g> {
    graph: &'g Graph,
    /// In the order in which they are made.
    kept: Vec<Kept>,
    numbers: HashMap<Value, usize>,
    least_len: usize,
}

/// The elements that a graph keeps, and that [`recompute`] can do something about.
pub fn kept_len(graph: &Graph) -> usize {
    Activations::of(graph).kept.iter().map(|kept| kept.len).sum()
}

/// Aims to hold at most `room` of those elements at any time. It leaves unused nodes behind.
pub fn recompute(graph: &Graph, room: usize) -> Graph {
    let activations = Activations::of(graph);
    let fates = activations.choose(room);
    let mut rebuilt = Rebuilt {
        activations: &activations,
        fates: &fates,
        b: Builder::default(),
        first: HashMap::new(),
        second: HashMap::new(),
        spills: HashMap::new(),
    };
    let mut spilled_after: HashMap<usize, Vec<Value>> = HashMap::new();
    for (kept, _) in activations.kept.iter().zip(&fates).filter(|pair| *pair.1 == Fate::Spilled) {
        spilled_after.entry(kept.last_forward).or_default().push(kept.value);
    }
    for (id, node) in graph.nodes.iter().enumerate() {
        let node = match node.origin.phase {
            // A view is taken again by whatever uses it.
            Phase::Backward if !node.op.is_view() => node.renamed(|value| rebuilt.again(value)),
            _ => node.renamed(|value| rebuilt.first[&value]),
        };
        let origin = node.origin;
        let outputs = rebuilt.b.copy(node).into_iter().enumerate();
        rebuilt.first.extend(outputs.map(|(index, new)| (Value { node: id, index }, new)));
        for &value in spilled_after.get(&id).into_iter().flatten() {
            let spill = rebuilt.transfer(Op::Spill(None), rebuilt.first[&value], origin);
            rebuilt.spills.insert(value, spill);
        }
    }
    let results = graph.results.iter().map(|result| rebuilt.first[result]).collect();
    rebuilt.b.finish(results)
}

impl<'g> Activations<'g> {
    fn of(graph: &'g Graph) -> Self {
        let mut uses: HashMap<Value, Kept> = HashMap::new();
        for (id, node) in graph.nodes.iter().enumerate().filter(|(_, node)| !node.op.is_view()) {
            for value in node.inputs.iter().map(|&input| graph.source(input)) {
                let maker = &graph.nodes[value.node];
                if maker.origin.phase != Phase::Forward || maker.inputs.is_empty() {
                    continue;
                }
                let (len, backward) = (graph.type_of(value).len(), [usize::MAX, 0]);
                let new = Kept { value, len, last_forward: value.node, backward, recipe: None };
                let kept = uses.entry(value).or_insert(new);
                match node.origin.phase {
                    Phase::Backward => kept.backward = [kept.backward[0].min(id), id],
                    Phase::Forward => kept.last_forward = id,
                    Phase::Update => {}
                }
            }
        }
        let mut kept = Vec::from_iter(uses.into_values().filter(|kept| kept.backward[1] > 0));
        let least_len = kept.iter().map(|kept| kept.len).max().unwrap_or(0) / NEGLIGIBLE;
        // A mean or a sum is small beside what it was made from.
        let is_summary = |kept: &Kept| is_reduction(&graph.nodes[kept.value.node]);
        kept.retain(|kept| kept.len > least_len && !is_summary(kept));
        kept.sort_by_key(|kept| kept.value);
        let numbers = kept.iter().enumerate().map(|(number, kept)| (kept.value, number)).collect();
        let mut all = Self { graph, kept, numbers, least_len };
        for number in 0..all.kept.len() {
            all.kept[number].recipe = all.recipe(number);
        }
        all
    }

    /// Whether a value that the backward pass does not use is computed again for one that it does.
    fn is_passing(&self, value: Value) -> bool {
        let node = &self.graph.nodes[value.node];
        let is_large = self.graph.type_of(value).len() > self.least_len;
        !node.inputs.is_empty()
            && is_large
            && !is_reduction(node)
            && !self.numbers.contains_key(&value)
    }

    fn recipe(&self, number: usize) -> Option<(usize, Vec<usize>)> {
        let (mut cost, mut sources) = (0, Vec::new());
        let (mut open, mut seen) = (vec![self.kept[number].value], HashSet::new());
        while let Some(value) = open.pop() {
            let node = &self.graph.nodes[value.node];
            if node.outputs.len() > 1 || matches!(node.op, Op::Scan(_)) || seen.len() > MOST_NODES {
                return None;
            }
            cost += self.graph.multiply_adds(node) + FUNCTION_COST * node.outputs[0].len();
            for input in node.inputs.iter().map(|&input| self.graph.source(input)) {
                if seen.insert(input) {
                    sources.extend(self.numbers.get(&input));
                    open.extend(self.is_passing(input).then_some(input));
                }
            }
        }
        (cost <= MOST_MULTIPLY_ADDS * self.kept[number].len).then_some((cost, sources))
    }

    /// Over time: the sum of squares of what is held beyond `room`, and the most that is held of
    /// what was computed again.
    fn assess(&self, fates: &[Fate], room: usize) -> (f64, usize) {
        let mut needed = Vec::from_iter(self.kept.iter().map(|kept| kept.backward));
        let mut changes = Vec::with_capacity(4 * fates.len());
        for (number, kept) in self.kept.iter().enumerate().rev() {
            let ([first, last], len) = (needed[number], kept.len as i64);
            let again = if fates[number] == Fate::Recomputed { len } else { 0 };
            changes.extend([(kept.value.node, len, 0), (last + 1, -len, -again)]);
            if fates[number] != Fate::Stays {
                changes.extend([(kept.last_forward + 1, -len, 0), (first, len, again)]);
            }
            for &source in kept.recipe.iter().filter(|_| again > 0).flat_map(|recipe| &recipe.1) {
                needed[source] = [needed[source][0].min(first), needed[source][1].max(first)];
            }
        }
        changes.sort_unstable();
        let (mut excess, mut most, mut held, mut again, mut since) = (0.0, 0, 0, 0, 0);
        for (time, change, change_again) in changes {
            excess += (time - since) as f64 * ((held - room as i64).max(0) as f64).powi(2);
            (held, again, since) = (held + change, again + change_again, time);
            most = most.max(again);
        }
        (excess, most as usize)
    }

    fn choose(&self, room: usize) -> Vec<Fate> {
        let mut cheapest = Vec::from_iter(
            self.kept
                .iter()
                .enumerate()
                .filter_map(|(number, kept)| Some((kept.recipe.as_ref()?.0 / kept.len, number))),
        );
        cheapest.sort_unstable();
        let recomputed = cheapest.into_iter().map(|(_, number)| (number, Fate::Recomputed));
        let spilled = (0..self.kept.len()).map(|number| (number, Fate::Spilled));
        // A long run of values that are computed from one another all comes back at once.
        let most_again = (room / 3).max(3 * NEGLIGIBLE * (self.least_len + 1));

        let mut fates = vec![Fate::Stays; self.kept.len()];
        let mut excess = self.assess(&fates, room).0;
        for (number, fate) in recomputed.chain(spilled) {
            if excess > 0.0 && fates[number] == Fate::Stays {
                fates[number] = fate;
                match self.assess(&fates, room) {
                    (less, again) if less < excess && again <= most_again => excess = less,
                    _ => fates[number] = Fate::Stays,
                }
            }
        }
        fates
    }
}

fn is_reduction(node: &Node) -> bool {
    matches!(node.op, Op::Reduce { .. } | Op::Moments { .. })
}

struct Rebuilt<'a> {
    activations: &'a Activations<'a>,
    fates: &'a [Fate],
    b: Builder,
    /// The new graph's values for the old one's: as first made, and as the backward pass has them.
    first: HashMap<Value, Value>,
    second: HashMap<Value, Value>,
    spills: HashMap<Value, Value>,
}

impl Rebuilt<'_> {
    /// It has no guard: copying what a skipped branch left is harmless.
    fn transfer(&self, op: Op, value: Value, origin: Origin) -> Value {
        let outputs = vec![self.b.ty(value)];
        self.b.copy(Node { op, inputs: vec![value], outputs, guard: None, origin })[0]
    }

    /// A value for the backward pass to use.
    fn again(&mut self, value: Value) -> Value {
        let Activations { graph, numbers, .. } = self.activations;
        let source = graph.source(value);
        let fate = match numbers.get(&source) {
            Some(&number) => self.fates[number],
            None if graph.nodes[source.node].origin.phase == Phase::Forward
                && graph.nodes[source.node].outputs.len() == 1
                && self.activations.is_passing(source) =>
            {
                Fate::Recomputed
            }
            None => Fate::Stays,
        };
        if fate == Fate::Stays {
            return self.first[&value];
        }
        if let Some(&known) = self.second.get(&value) {
            return known;
        }
        let node = &graph.nodes[value.node];
        let origin = Origin { phase: Phase::Backward, ..node.origin };
        let made = match self.spills.get(&value) {
            Some(&spill) => self.transfer(Op::Fetch, spill, origin),
            None => {
                let node = node.renamed(|input| self.again(input));
                self.b.copy(Node { origin, ..node })[0]
            }
        };
        self.second.insert(value, made);
        made
    }
}
