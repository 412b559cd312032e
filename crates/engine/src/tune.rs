//! Times the ways to do a product or a convolution, in turns, and keeps the quickest.

use std::time::{Duration, Instant};

use fathomer_kernels::FlushDenormals;

use crate::execute::{Arena, Lent, Memory, Pool, execute};
use crate::plan::{Plan, Problem, Tactic, Target};
use crate::{EngineError, Passes};

/// Below this, the clock would tell little and the choice gain little.
const LEAST_MULTIPLY_ADDS: usize = 500_000;
const MOST_ROUNDS: usize = 7;
/// No round but the first two begins later than this.
const ENOUGH: Duration = Duration::from_millis(25);
/// A candidate that is so much slower than the best is timed no further.
const HOPELESS: f64 = 1.4;
/// Another must beat the likeliest by this much, or noise would choose.
const MARGIN: f64 = 1.03;

impl Problem {
    pub fn is_worth_tuning(&self) -> bool {
        self.candidates.len() > 1 && self.multiply_adds >= LEAST_MULTIPLY_ADDS
    }
}

pub fn tune(problem: &Problem, target: &Target, pool: &mut Pool) -> Result<Tactic, EngineError> {
    // Contenders share the choices, which must not depend on whose switches came first.
    let passes = Passes { chain: true, persistent: true, ..target.passes };
    let target = &Target { passes, ..*target };
    let plans =
        Vec::from_iter(problem.candidates.iter().map(|&tactic| problem.plan(target, tactic)));
    let mut arena =
        Arena::new(plans.iter().map(|plan| plan.len(target.threads)).max().unwrap_or(0))?;
    // Pages that were never written are all one page, which is always in cache.
    arena.fill(std::hint::black_box(0.0));
    let _flush = FlushDenormals::enable();
    let mut time = |plan: &Plan| {
        let memory = Memory::new(plan, [&mut [], &mut arena], Lent::default(), None);
        let mut run = |schedule| drop(execute(schedule, target, pool, &memory, None));
        run(&plan.prelude);
        let clock = Instant::now();
        run(&plan.body);
        clock.elapsed().as_secs_f64()
    };

    let (mut best, clock) = (vec![f64::INFINITY; plans.len()], Instant::now());
    for round in (0..MOST_ROUNDS).take_while(|&round| round < 2 || clock.elapsed() < ENOUGH) {
        let bar = HOPELESS * best.iter().copied().fold(f64::INFINITY, f64::min);
        for turn in 0..plans.len() {
            // Back and forth, so that a drift in the machine's speed favours none.
            let at = if round % 2 == 0 { turn } else { plans.len() - 1 - turn };
            if at == 0 || best[at] <= bar {
                best[at] = best[at].min(time(&plans[at]));
            }
        }
    }
    best[0] /= MARGIN;
    let quickest = (0..best.len()).min_by(|&a, &b| best[a].total_cmp(&best[b]));
    Ok(problem.candidates[quickest.unwrap_or(0)])
}
