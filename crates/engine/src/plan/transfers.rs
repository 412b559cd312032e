//! Copies to and from the slower tier. Each starts early or ends late, to overlap other work.
//!
//! They are made one at a time, in the order in which they start.

use std::collections::HashMap;

use fathomer_model::StateId;

use super::memory::Home;
use super::planner::Planner;
use super::view::View;
use super::{Access, Grid, Step, Work};

/// The most steps that a copy overlaps, as its buffer is held meanwhile.
const MOST_OVERLAPPED: usize = 12;

/// A place in the slower tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filed {
    /// An element of some state: of its value when fetched, and of its next value when spilled.
    State(StateId, usize),
    Temporary(usize),
}

/// Spills the step's read, or else fetches its write.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub filed: Filed,
    pub len: usize,
}

impl Planner<'_> {
    pub fn spill(&mut self, view: &View, to: Option<(StateId, usize)>) -> View {
        let (order, filed) = match to {
            Some((id, row)) => {
                let row_len = view.shape.iter().skip(1).product::<usize>();
                (self.layout.states[id.0].order.clone(), Filed::State(id, row * row_len))
            }
            None => {
                self.spilled_len += view.len();
                (view.order(), Filed::Temporary(self.spilled_len - view.len()))
            }
        };
        let from = self.dense(view, &order);
        let work = Work::Start(Transfer { filed, len: view.len() });
        self.step(work, vec![self.whole(&from)], Vec::new(), Grid::of_rows(1, 0));
        View::dense(Some(self.buffer(view.len(), Home::Filed(filed))), &view.shape, &order)
    }

    pub fn fetch(&mut self, view: &View) -> View {
        let filed = match self.buffers[view.place().buffer].home {
            Home::Filed(Filed::State(id, at)) => Filed::State(id, at + view.offset),
            Home::Filed(Filed::Temporary(at)) => Filed::Temporary(at + view.offset),
            _ => unreachable!("only what is in the slower tier is fetched"),
        };
        let to = self.temporary(&view.shape, &view.order());
        let work = Work::Start(Transfer { filed, len: view.len() });
        self.step(work, Vec::new(), vec![self.whole(&to)], Grid::of_rows(1, 0));
        // It is written earlier than it seems, so it cannot be moved over what is still needed.
        self.buffers[to.place().buffer].writers.clear();
        to
    }
}

/// Gives each start its wait. A fetch starts when the one before it has ended, and a spill is
/// waited for when there has been some work since, or before its buffer is written.
pub(super) fn overlap(steps: Vec<Step>, roots: &[usize]) -> Vec<Step> {
    let mut placed: Vec<Step> = Vec::with_capacity(steps.len());
    let (mut spills, mut since_spill, mut earliest) = (Vec::new(), 0, 0);
    for step in steps {
        let is_due = since_spill >= MOST_OVERLAPPED || step.work.is_transfer() && since_spill > 0;
        let root = |access: &Access| roots[access.place.buffer];
        let is_written =
            |wait: &Step| step.writes.iter().any(|write| root(write) == root(&wait.reads[0]));
        if is_due && step.within.is_none() || spills.iter().any(is_written) {
            placed.append(&mut spills);
        }
        let Work::Start(Transfer { filed, .. }) = step.work else {
            (since_spill, earliest) =
                (since_spill + 1, if step.within.is_some() { placed.len() + 1 } else { earliest });
            placed.push(step);
            continue;
        };
        let (reads, writes) = (step.reads.clone(), step.writes.clone());
        let wait =
            Step { work: Work::Await(0), reads, writes, account: step.account.clone(), ..step };
        if step.writes.is_empty() {
            placed.push(step);
            spills.push(wait);
            since_spill = 0;
            if matches!(filed, Filed::Temporary(_)) {
                earliest = placed.len();
            }
        } else {
            placed.insert(earliest.max(placed.len().saturating_sub(MOST_OVERLAPPED)), step);
            placed.push(wait);
            earliest = placed.len();
        }
    }
    placed.append(&mut spills);

    // A wait is for the latest copy of its buffer.
    let (mut started, mut latest) = (0, HashMap::new());
    for step in placed.iter_mut().filter(|step| step.work.is_transfer()) {
        let buffer = step.accesses().next().map(|access| access.place.buffer);
        match &mut step.work {
            Work::Await(count) => *count = latest[&buffer],
            _ => {
                started += 1;
                latest.insert(buffer, started);
            }
        }
    }
    placed
}
