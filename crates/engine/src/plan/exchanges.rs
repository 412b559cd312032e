//! Steps that exchange tensors with other ranks. Nothing is staged: a gradient is computed in its
//! bucket, a send reads the tensor where it lies, and a receiver computes from its inbox.

use std::collections::HashMap;

use fathomer_model::StateId;

use super::memory::Home;
use super::planner::Planner;
use super::view::{CHANNELS_LAST, View, row_major};
use super::{ALIGNMENT, Access, Grid, Place, Work};
use crate::graph::{Graph, Op, Value};
use crate::{Edge, Exchange};

#[derive(Default)]
pub(super) struct Exchanges {
    /// By bucket: whether each gradient is needed by nothing later, and so may be summed in place.
    are_spent: HashMap<usize, Vec<bool>>,
    buckets: HashMap<usize, Access>,
    sent: Vec<Access>,
}

impl Exchanges {
    pub fn of(graph: &Graph) -> Self {
        let sums = graph.nodes.iter().enumerate().filter_map(|(id, node)| match node.op {
            Op::BeginSum(bucket, _) => Some((bucket, id)),
            _ => None,
        });
        let sums = Vec::from_iter(sums);
        let mut last_use: HashMap<Value, usize> = HashMap::new();
        for (id, node) in graph.nodes.iter().enumerate().filter(|_| !sums.is_empty()) {
            // A send reads until the call ends.
            let until = if matches!(node.op, Op::Send(_)) { usize::MAX } else { id };
            for used in node.uses() {
                let last = last_use.entry(graph.source(used)).or_default();
                *last = until.max(*last);
            }
        }
        last_use.extend(graph.results.iter().map(|&result| (graph.source(result), usize::MAX)));
        let spent = |(bucket, id): (usize, usize)| {
            let inputs = graph.nodes[id].inputs.iter();
            (bucket, inputs.map(|&input| last_use[&graph.source(input)] == id).collect())
        };
        Self { are_spent: sums.into_iter().map(spent).collect(), ..Self::default() }
    }
}

/// Each end of an edge is planned by itself, so the order of axes follows from the shape alone.
fn edge_order(shape: &[usize]) -> Vec<usize> {
    if shape.len() == 4 { CHANNELS_LAST.into() } else { row_major(shape.len()) }
}

impl Planner<'_> {
    pub fn exchange(&mut self, exchange: Exchange, reads: Vec<Access>, writes: Vec<Access>) {
        self.step(Work::Exchange(exchange), reads, writes, Grid::of_rows(1, 0));
    }

    /// Each gradient lies as its parameter does, which is the same in every replica.
    pub fn begin_sum(&mut self, bucket: usize, parameters: &[StateId], x: &[&View]) -> Vec<View> {
        let len = x.iter().map(|view| view.len().next_multiple_of(ALIGNMENT)).sum();
        let (whole, mut offset, mut views) = (self.temporary(&[len], &[0]), 0, Vec::new());
        for (at, (view, id)) in x.iter().zip(parameters).enumerate() {
            let order = self.layout.states[id.0].order.clone();
            let part = self.buffer(view.len(), Home::Within(Place { offset, ..whole.place() }));
            match self.exchanges.are_spent[&bucket][at] {
                true => self.store_in_order(view, Place::start(part), &order, 0),
                false => self.copy_to(view, Place::start(part), &order),
            }
            views.push(View::dense(Some(part), &view.shape, &order));
            offset += view.len().next_multiple_of(ALIGNMENT);
        }
        let whole = self.whole(&whole);
        self.exchanges.buckets.insert(bucket, whole);
        self.exchange(Exchange::BeginSum { bucket }, Vec::new(), vec![whole]);
        views
    }

    pub fn await_sum(&mut self, bucket: usize, x: &[&View]) -> Vec<View> {
        let whole = self.exchanges.buckets[&bucket];
        self.exchange(Exchange::AwaitSum { bucket }, Vec::new(), vec![whole]);
        x.iter().map(|&view| view.clone()).collect()
    }

    pub fn send(&mut self, edge: Edge, view: &View) -> View {
        let order = edge_order(&view.shape);
        let is_whole = view.is_dense(&order) && self.buffers[view.place().buffer].len == view.len();
        let from = if is_whole { view.clone() } else { self.copy(view, &order) };
        let from = self.whole(&from);
        self.exchanges.sent.push(from);
        self.exchange(Exchange::Send(edge), vec![from], Vec::new());
        View::dense(None, &[], &[])
    }

    pub fn receive(&mut self, edge: Edge, shape: &[usize]) -> View {
        let buffer = self.buffer(shape.iter().product(), Home::Inbox(edge.offset));
        let view = View::dense(Some(buffer), shape, &edge_order(shape));
        self.exchange(Exchange::Receive(edge), Vec::new(), vec![self.whole(&view)]);
        view
    }

    pub fn await_sends(&mut self) {
        let sent = std::mem::take(&mut self.exchanges.sent);
        if !sent.is_empty() {
            self.exchange(Exchange::AwaitSends, sent, Vec::new());
        }
    }
}
