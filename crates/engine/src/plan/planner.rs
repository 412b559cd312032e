//! Walks a graph, giving each value a view and each computation its steps.

use std::collections::HashSet;

use fathomer_kernels::{Isa, from_integer};

use super::loops::OpenLoop;
use super::memory::{self, Buffer, Home, StateLayout};
use super::view::{View, row_major};
use super::{Account, Feed, Loop, Place, Plan, Port, Split, Step, Work};
use crate::graph::{Element, Expression, Graph, Node, Op, Origin, Phase, Program, Sink, Type};

pub(super) struct Planner {
    pub isa: Isa,
    pub threads: usize,
    /// The state's buffers come first, in its order.
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    pub loops: Vec<Loop>,
    pub open_loop: Option<OpenLoop>,
    scratch_len: usize,
    constants: Vec<(Place, f32)>,
    feeds: Vec<(Feed, Port)>,
    /// What new steps get.
    guard: Option<Place>,
    origin: Origin,
    account: Account,
}

pub fn plan(program: &Program, state: &StateLayout, isa: Isa, threads: usize) -> Plan {
    let mut planner = Planner {
        isa,
        threads,
        buffers: state.buffers().collect(),
        steps: Vec::new(),
        loops: Vec::new(),
        open_loop: None,
        scratch_len: 0,
        constants: Vec::new(),
        feeds: Vec::new(),
        guard: None,
        origin: Origin::default(),
        account: Account::default(),
    };
    let results = planner.graph(&program.graph, &[]);

    let (mut outputs, mut assignments) = (Vec::new(), Vec::new());
    for ((sink, view), result) in program.sinks.iter().zip(results).zip(&program.graph.results) {
        match sink {
            Sink::State(id) => assignments.push((id.0, view)),
            Sink::Output { name, dtype } => {
                planner.origin = program.graph.nodes[result.node].origin;
                let buffer = planner.buffer(view.len(), Home::Pinned);
                planner.store(&view, Place::start(buffer), 0);
                outputs.push((
                    name.clone(),
                    *dtype,
                    Port { place: Place::start(buffer), shape: view.shape },
                ));
            }
        }
    }
    planner.origin = Origin { layer: None, phase: Phase::Update };
    planner.overwrite(assignments, 0);

    let Planner { mut buffers, steps, loops, scratch_len, constants, feeds, .. } = planner;
    let roots = (0..buffers.len()).map(|id| memory::root(&buffers, id).buffer).collect();
    let (addresses, arena_len) = memory::allocate(&mut buffers, &steps, &loops);
    Plan { steps, loops, addresses, roots, arena_len, scratch_len, constants, feeds, outputs }
}

impl Planner {
    /// Plans a graph's nodes, and gives its results.
    pub fn graph(&mut self, graph: &Graph, arguments: &[View]) -> Vec<View> {
        let outer_guard = self.guard;
        let mut views: Vec<Vec<View>> = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            self.origin = node.origin;
            self.account = Account::of(
                node,
                node.inputs.iter().map(|&input| graph.type_of(input).clone()).collect(),
            );
            self.guard =
                node.guard.map(|guard| views[guard.node][guard.index].place()).or(outer_guard);
            let inputs: Vec<&View> =
                node.inputs.iter().map(|input| &views[input.node][input.index]).collect();
            let outputs = self.node(node, &inputs, arguments);
            views.push(outputs);
        }
        (self.guard, self.account) = (outer_guard, Account::default());
        graph.results.iter().map(|result| views[result.node][result.index].clone()).collect()
    }

    fn node(&mut self, node: &Node, x: &[&View], arguments: &[View]) -> Vec<View> {
        let shape = &node.outputs[0].shape;
        let whole = |buffer| View::dense(buffer, shape, &row_major(shape.len()));
        let view = match &node.op {
            Op::Feed(feed) => {
                let buffer = self.buffer(node.outputs[0].len(), Home::Pinned);
                self.feeds.push((
                    feed.clone(),
                    Port { place: Place::start(buffer), shape: shape.clone() },
                ));
                whole(Some(buffer))
            }
            Op::State(id) => whole(Some(id.0)),
            Op::Argument(index) => arguments[*index].clone(),
            Op::Fill(value) => self.constant(*value, &node.outputs[0]),
            Op::Iota => whole(None),

            Op::Pointwise(function) => return self.map(&Expression::single(*function, x.len()), x),
            Op::Fused(expression) => return self.map(expression, x),

            Op::Detach => x[0].clone(),
            Op::Reshape => {
                x[0].reshaped(shape).unwrap_or_else(|| whole(self.row_major(x[0]).buffer))
            }
            Op::Permute(order) => x[0].permuted(order),
            Op::Broadcast => x[0].broadcast(shape),
            &Op::Slice { axis, start } => x[0].sliced(axis, start, shape[axis]),
            &Op::Concat { axis } => self.concat(x, axis, shape),

            Op::Reduce { reducer, axes } => self.reduce(*reducer, x[0], axes),
            Op::MatMul => self.matmul(x[0], x[1], shape),
            Op::Conv(window) if x[1].shape[1] < x[0].shape[1] => {
                self.depthwise(window, x[0], x[1], shape)
            }
            Op::ConvInputGradient(window) if x[1].shape[1] < shape[1] => {
                self.depthwise_input_gradient(window, x[0], x[1], shape)
            }
            Op::ConvFilterGradient(window) if shape[1] < x[0].shape[1] => {
                self.depthwise_filter_gradient(window, x[0], x[1])
            }
            Op::Conv(window) => self.conv(window, x[0], x[1], shape),
            Op::ConvInputGradient(window) => self.conv_input_gradient(window, x[0], x[1], shape),
            Op::ConvFilterGradient(window) => self.conv_filter_gradient(window, x[0], x[1]),
            Op::MaxPool(window) => self.max_pool(window, x[0], shape),
            Op::MaxPoolGradient(window) => self.max_pool_gradient(window, x),
            &Op::Gather { ignored } => self.gather(x[0], x[1], ignored, shape),
            &Op::ScatterAdd { ignored } => self.scatter_add(x[0], x[1], ignored, shape),
            Op::Alignments => return self.alignments(x),
            Op::Scan(scan) => return self.scan(scan, x, &node.outputs),
        };
        vec![view]
    }

    fn constant(&mut self, value: f64, ty: &Type) -> View {
        let buffer = self.buffer(1, Home::Pinned);
        let element =
            if ty.element == Element::Float { value as f32 } else { from_integer(value as i32) };
        self.constants.push((Place::start(buffer), element));
        View::dense(Some(buffer), &ty.shape, &[])
    }

    pub fn buffer(&mut self, len: usize, home: Home) -> usize {
        self.buffers.push(Buffer::new(len, home));
        self.buffers.len() - 1
    }

    pub fn temporary(&mut self, shape: &[usize], order: &[usize]) -> View {
        View::dense(Some(self.buffer(shape.iter().product(), Home::Temporary)), shape, order)
    }

    /// Adds a step of `units`, with a cost as [`Split::new`] counts it.
    pub fn step(
        &mut self,
        work: Work,
        reads: Vec<Place>,
        writes: Vec<Place>,
        (units, cost): (usize, usize),
    ) {
        let index = self.steps.len();
        reads
            .iter()
            .chain(&self.guard)
            .for_each(|read| self.buffers[read.buffer].last_read = Some(index));
        writes.iter().for_each(|write| self.buffers[write.buffer].writers.push(index));
        let split = Split::new(units, cost, self.threads);
        self.steps.push(Step {
            work,
            reads,
            writes,
            split,
            guard: self.guard,
            origin: self.origin,
            account: self.account.clone(),
        });
    }

    pub fn need_scratch(&mut self, len: usize) {
        self.scratch_len = self.scratch_len.max(len);
    }

    /// The view itself if it is dense in this order, or else such a copy.
    pub fn dense(&mut self, view: &View, order: &[usize]) -> View {
        if view.is_dense(order) { view.clone() } else { self.copy(view, order) }
    }

    pub fn row_major(&mut self, view: &View) -> View {
        self.dense(view, &row_major(view.shape.len()))
    }

    fn copy(&mut self, view: &View, order: &[usize]) -> View {
        let copy = self.temporary(&view.shape, order);
        self.map_into(&Expression::copy(), &[view], std::slice::from_ref(&copy), order);
        copy
    }

    /// The steps that make a view, if it is all of a row-major temporary that was made from step
    /// `since` on. Such a buffer can be moved to wherever its contents are wanted.
    fn makers(&self, view: &View, since: usize) -> Option<&[usize]> {
        let buffer = &self.buffers[view.buffer?];
        let first = *buffer.writers.first()?;
        let movable = buffer.home == Home::Temporary
            && buffer.len == view.len()
            && view.is_dense(&row_major(view.shape.len()));
        (movable && first >= since && self.steps[first].guard == self.guard)
            .then_some(&buffer.writers)
    }

    fn move_buffer(&mut self, view: &View, to: Place) {
        self.buffers[view.place().buffer].home = Home::Within(to);
    }

    pub fn copy_to(&mut self, view: &View, to: Place) {
        let order = row_major(view.shape.len());
        let target =
            View { per_index: to.per_index, ..View::dense(Some(to.buffer), &view.shape, &order) };
        self.map_into(&Expression::copy(), &[view], &[target], &order);
    }

    /// Makes a view's elements end up, row-major, in a place that nothing reads meanwhile.
    pub fn store(&mut self, view: &View, to: Place, since: usize) {
        match self.makers(view, since) {
            Some(_) => self.move_buffer(view, to),
            None => self.copy_to(view, to),
        }
    }

    /// Gives some buffers new contents, all at once. Where the old contents are no longer needed
    /// by then, the step that makes the new ones writes straight over them.
    pub fn overwrite(&mut self, mut assignments: Vec<(usize, View)>, since: usize) {
        let targets: HashSet<usize> = assignments.iter().map(|pair| pair.0).collect();
        for (_, view) in &mut assignments {
            if view.buffer.is_some_and(|buffer| targets.contains(&buffer)) {
                *view = self.copy(view, &row_major(view.shape.len()));
            }
        }
        for (target, view) in assignments {
            let last_read = self.buffers[target].last_read;
            match self.makers(&view, since) {
                Some(&[first, ..]) if last_read < Some(first) => {
                    self.move_buffer(&view, Place::start(target))
                }
                Some(&[only])
                    if last_read == Some(only) && self.steps[only].can_overwrite(target) =>
                {
                    self.move_buffer(&view, Place::start(target));
                }
                _ => self.copy_to(&view, Place::start(target)),
            }
        }
    }
}
