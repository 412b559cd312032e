//! Runs a plan's steps on the pool.

mod arena;
mod map;
mod pool;
mod work;

use std::ops::Range;
use std::sync::OnceLock;

use fathomer_kernels::Isa;
use fathomer_kernels::lookup::OutOfRange;

pub use arena::Arena;
use arena::Memory;
pub use pool::Pool;

use crate::graph::Origin;
use crate::plan::{Plan, Work};

/// An id that named no row of its table.
pub struct Fault {
    pub id: i32,
    pub rows: usize,
    pub origin: Origin,
}

/// `ended` gets the index of each step that has run.
pub fn execute(
    plan: &Plan,
    isa: Isa,
    pool: &mut Pool,
    state: &mut Arena,
    arena: &mut Arena,
    mut ended: impl FnMut(usize),
) -> Result<(), Fault> {
    let memory = Memory::new(plan, state, arena);
    let mut run = |steps: Range<usize>, index: usize| {
        for (number, step) in steps.clone().zip(&plan.steps[steps]) {
            let fault = OnceLock::new();
            let has_run = memory.run(pool, step, index, |task, units| {
                if let Err(out_of_range) = work::run(isa, &step.work, task, units) {
                    fault.get_or_init(|| out_of_range);
                }
            });
            if has_run {
                ended(number);
            }
            if let Some(&OutOfRange(id)) = fault.get() {
                let rows = match &step.work {
                    Work::Gather(lookup) => lookup.rows,
                    Work::Alignments(alignments) => alignments.classes,
                    _ => unreachable!("no other work reads ids"),
                };
                return Err(Fault { id, rows, origin: step.origin });
            }
        }
        Ok(())
    };

    let mut next = 0;
    for each in &plan.loops {
        run(next..each.steps.start, 0)?;
        for round in 0..each.length {
            run(each.steps.clone(), if each.reverse { each.length - 1 - round } else { round })?;
        }
        next = each.steps.end;
    }
    run(next..plan.steps.len(), 0)
}

/// The floats of arena that a plan needs on this many threads.
pub fn arena_len(plan: &Plan, threads: usize) -> usize {
    arena::scratch(plan, threads).start
}
