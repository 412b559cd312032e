//! Runs a schedule's waves on the pool.

mod arena;
mod buffers;
mod cheap;
mod crew;
mod map;
mod pool;
mod products;
mod tier;
mod watch;
mod work;

use std::ops::Range;
use std::sync::OnceLock;

use fathomer_kernels::lookup::OutOfRange;

pub use arena::Arena;
pub use buffers::{Lent, Memory};
pub use pool::Pool;
pub use tier::{Copying, Tier};
pub use watch::Watch;

use crate::graph::Origin;
use crate::plan::{Loop, Plan, Schedule, Target, Task, Work};

/// An id that named no row of its table.
pub struct Fault {
    pub id: i32,
    pub rows: usize,
    pub origin: Origin,
}

struct Call<'a> {
    schedule: &'a Schedule,
    target: &'a Target,
    memory: &'a Memory<'a>,
    watch: Option<&'a Watch>,
    fault: OnceLock<Fault>,
}

pub fn execute(
    schedule: &Schedule,
    target: &Target,
    pool: &mut Pool,
    memory: &Memory<'_>,
    watch: Option<&Watch>,
) -> Result<(), Fault> {
    let call = Call { schedule, target, memory, watch, fault: OnceLock::new() };
    let waves = || {
        schedule.runs.iter().flat_map(|(waves, within)| {
            Loop::indices(*within).flat_map(|index| waves.clone().map(move |wave| (wave, index)))
        })
    };
    // The copier may be at work in the arena, even if no other thread is.
    let abort = pool::AbortOnPanic;
    if target.passes.persistent {
        crew::work_through(&call, pool, waves);
    } else {
        waves().for_each(|wave| crew::work_through(&call, pool, || [wave].into_iter()));
    }
    std::mem::forget(abort);
    call.fault.into_inner().map_or(Ok(()), Err)
}

impl Call<'_> {
    fn run(&self, task: &Task, index: usize, thread: usize) {
        let kernel = &self.schedule.kernels[task.kernel];
        let (count, first) = (task.units.len(), task.units.start);
        let tiles = count.div_ceil(kernel.tile);
        for tile in 0..tiles {
            let units = first + count * tile / tiles..first + count * (tile + 1) / tiles;
            for round in Loop::indices(kernel.whole_loop) {
                for step in kernel.steps.clone() {
                    self.run_step(step, (units.clone(), task.parts), index + round, thread);
                }
            }
        }
    }

    fn run_step(
        &self,
        number: usize,
        cut: (Range<usize>, [usize; 2]),
        index: usize,
        thread: usize,
    ) {
        let ((units, [part, parts]), step) = (cut, &self.schedule.steps[number]);
        // A copy that has started must be waited for, whatever has gone wrong.
        if self.fault.get().is_some() && !step.work.is_transfer() {
            return;
        }
        let grid = step.grid;
        let rows = units.start * grid.grain..grid.rows.min(units.end * grid.grain);
        let parts = grid.parts * part / parts..grid.parts * (part + 1) / parts;
        self.memory.lend(step, (rows, parts), index, thread, |tile| {
            let _timer = self.watch.map(|watch| watch.time(number, thread));
            if let Err(OutOfRange(id)) = work::run(self.target.isa, &step.work, tile) {
                let rows = match &step.work {
                    Work::Gather(lookup) | Work::Bags(lookup) => lookup.rows,
                    Work::Alignments(alignments) => alignments.classes,
                    _ => unreachable!("no other work reads ids"),
                };
                self.fault.get_or_init(|| Fault { id, rows, origin: step.origin });
            }
        });
    }
}

impl Plan {
    /// The floats of arena that it needs on this many threads, whose scratch follows the buffers.
    pub fn len(&self, threads: usize) -> usize {
        self.arena_len + threads * (self.scratch_lens[0] + self.scratch_lens[1])
    }
}
