//! Orders steps into kernels and waves, and packs each wave's tasks onto the threads.

use std::cmp::Reverse;
use std::ops::Range;

use super::chain::{Chain, Declined};
use super::{Grid, Loop, Step, Target, levels};

#[derive(Default)]
pub struct Schedule {
    /// In the order of their kernels.
    pub steps: Vec<Step>,
    pub kernels: Vec<Kernel>,
    pub waves: Vec<Wave>,
    /// All the waves, in runs that each go through a loop's rounds, or once.
    pub runs: Vec<(Range<usize>, Option<Loop>)>,
}

pub struct Kernel {
    pub steps: Range<usize>,
    /// A unit of it is a unit of each step.
    pub grid: Grid,
    /// The units that go through all its steps together.
    pub tile: usize,
    /// A loop that it runs by itself.
    pub whole_loop: Option<Loop>,
    /// Why it is not a part of the kernel that makes its input, and why its loop is not one kernel.
    pub declined: [Option<Declined>; 2],
}

/// Kernels that may run in any order, or together.
pub struct Wave {
    pub kernels: Range<usize>,
    /// By thread.
    pub queues: Vec<Vec<Task>>,
    pub task_count: usize,
}

pub struct Task {
    pub kernel: usize,
    pub units: Range<usize>,
    /// Which of how many runs of each step's parts.
    pub parts: [usize; 2],
}

impl Schedule {
    pub(super) fn new(steps: Vec<Step>, roots: &[usize], target: &Target) -> Self {
        let (mut schedule, mut steps) = (Self::default(), steps.into_iter().peekable());
        while let Some(within) = steps.peek().map(|step| step.within) {
            let run = std::iter::from_fn(|| steps.next_if(|step| step.within == within));
            schedule.add_run(run.collect(), roots, target);
        }
        schedule
    }

    /// Each call's step and its round of a loop, in an order in which they could run.
    pub fn order(&self) -> Vec<(usize, usize)> {
        let (mut order, mut first) = (Vec::new(), 0);
        for run in self.steps.chunk_by(|a, b| a.within == b.within) {
            for round in 0..Loop::indices(run[0].within).count() {
                order.extend((first..first + run.len()).map(|step| (step, round)));
            }
            first += run.len();
        }
        order
    }

    pub fn steps_of(&self, wave: &Wave) -> Range<usize> {
        self.kernels[wave.kernels.start].steps.start..self.kernels[wave.kernels.end - 1].steps.end
    }

    fn add_run(&mut self, steps: Vec<Step>, roots: &[usize], target: &Target) {
        let (within, first_wave, threads) = (steps[0].within, self.waves.len(), target.threads);
        let groups = levels::group(&steps, roots, target);
        let whole = within.map(|_| {
            let apart = Vec::from_iter(groups.iter().map(|group| group.chain));
            let chain = Chain::of(&Vec::from_iter(&steps), roots, threads);
            if target.passes.loops { chain.beats(&apart, 0) } else { Err(Declined::Off) }
        });
        if let Some(Ok(chain)) = whole {
            self.add_kernel(steps, chain, within, [None; 2]);
            self.add_wave(1, threads);
            return self.runs.push((first_wave..self.waves.len(), None));
        }

        let mut steps = Vec::from_iter(steps.into_iter().map(Some));
        for wave in groups.chunk_by(|a, b| a.level == b.level && target.passes.persistent) {
            for group in wave {
                let members = group.steps.iter().filter_map(|&member| steps[member].take());
                let declined = [group.declined, whole.and_then(Result::err)];
                self.add_kernel(members.collect(), group.chain, None, declined);
            }
            self.add_wave(wave.len(), threads);
        }
        self.runs.push((first_wave..self.waves.len(), within));
    }

    fn add_kernel(
        &mut self,
        mut steps: Vec<Step>,
        chain: Chain,
        whole_loop: Option<Loop>,
        declined: [Option<Declined>; 2],
    ) {
        let (grid, tile) = (chain.grid, chain.tile);
        if steps.len() > 1 || whole_loop.is_some() {
            steps.iter_mut().for_each(|step| step.grid.grain = step.grid.rows / grid.rows);
        }
        let first = self.steps.len();
        self.steps.append(&mut steps);
        let steps = first..self.steps.len();
        self.kernels.push(Kernel { steps, grid, tile, whole_loop, declined });
    }

    /// Of the last kernels. One with work for every thread gives each the same rows as other waves
    /// do, which it likely has in cache. Any other's tasks go, largest first, to the idlest thread.
    fn add_wave(&mut self, count: usize, threads: usize) {
        let kernels = self.kernels.len() - count..self.kernels.len();
        let mut sized = Vec::from_iter(kernels.clone().map(|kernel| {
            let grid = self.kernels[kernel].grid;
            let [down, across] = grid.cuts(threads);
            (kernel, grid.cost / (down * across) + 1, [down, across])
        }));
        sized.sort_by_key(|&(_, cost, _)| Reverse(cost));

        let mut queues = Vec::from_iter((0..threads).map(|_| Vec::new()));
        let mut loads = vec![0; threads];
        for (kernel, cost, [down, across]) in sized {
            let (units, tasks) = (self.kernels[kernel].grid.units(), down * across);
            for task in 0..tasks {
                let idlest = || (0..threads).min_by_key(|&thread| loads[thread]).unwrap_or(0);
                let thread = if tasks >= threads { task * threads / tasks } else { idlest() };
                let (row, parts) = (task / across, [task % across, across]);
                let units = units * row / down..units * (row + 1) / down;
                queues[thread].push(Task { kernel, units, parts });
                loads[thread] += cost;
            }
        }
        let task_count = queues.iter().map(Vec::len).sum();
        self.waves.push(Wave { kernels, queues, task_count });
    }
}
