//! Puts results where they are wanted, if it can by having their steps write there.

use std::collections::HashSet;

use super::Place;
use super::memory::Home;
use super::planner::Planner;
use super::view::{View, row_major};
use crate::graph::Expression;

impl Planner<'_> {
    /// The steps that make a view, if it is all of a temporary in this order that was made from step
    /// `since` on. Such a buffer can be moved to wherever its contents are wanted.
    fn makers(&self, view: &View, order: &[usize], since: usize) -> Option<&[usize]> {
        let buffer = &self.buffers[view.buffer?];
        let first = *buffer.writers.first()?;
        let movable =
            buffer.home == Home::Temporary && buffer.len == view.len() && view.is_dense(order);
        let [theirs, ours] = [self.steps[first].guard, self.guard].map(|it| it.map(|it| it.place));
        (movable && first >= since && theirs == ours).then_some(&buffer.writers)
    }

    fn move_buffer(&mut self, view: &View, to: Place) {
        self.buffers[view.place().buffer].home = Home::Within(to);
    }

    pub fn copy_to(&mut self, view: &View, to: Place, order: &[usize]) {
        let target =
            View { per_index: to.per_index, ..View::dense(Some(to.buffer), &view.shape, order) };
        self.map_into(&Expression::copy(), &[view], &[target], order);
    }

    /// Makes a view's elements end up, row-major, in a place that nothing reads meanwhile.
    pub fn store(&mut self, view: &View, to: Place, since: usize) {
        self.store_in_order(view, to, &row_major(view.shape.len()), since);
    }

    pub fn store_in_order(&mut self, view: &View, to: Place, order: &[usize], since: usize) {
        match self.makers(view, order, since) {
            Some(_) => self.move_buffer(view, to),
            None => self.copy_to(view, to, order),
        }
    }

    /// Gives some buffers new contents, all at once. Where the old contents are no longer needed
    /// by then, the step that makes the new ones writes straight over them.
    pub fn overwrite(&mut self, mut assignments: Vec<(usize, View)>, since: usize) {
        let targets: HashSet<usize> = assignments.iter().map(|pair| pair.0).collect();
        for (_, view) in &mut assignments {
            if view.buffer.is_some_and(|buffer| targets.contains(&buffer)) {
                *view = self.copy(view, &view.order());
            }
        }
        for (target, view) in assignments {
            let last_read = self.buffers[target].last_read;
            let stored = self.layout.states.get(target);
            let order = stored.map_or(row_major(view.shape.len()), |stored| stored.order.clone());
            match self.makers(&view, &order, since) {
                Some(&[first, ..]) if last_read < Some(first) => {
                    self.move_buffer(&view, Place::start(target));
                }
                Some(&[only])
                    if last_read == Some(only) && self.steps[only].can_overwrite(target) =>
                {
                    self.move_buffer(&view, Place::start(target));
                }
                _ => self.copy_to(&view, Place::start(target), &order),
            }
        }
    }
}
