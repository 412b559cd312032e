//! The most that this machine's CPUs can do.

use std::collections::BTreeMap;
use std::sync::Barrier;
use std::time::Instant;

use fathomer_kernels::{Isa, ceiling};
use fathomer_results::{Ceilings, Machine, Record};

const TRIALS: usize = 8;
/// About 10 ms.
const ROUNDS: usize = 5_000_000;
/// In all, far more than any cache.
const STREAMED_BYTES: u64 = 1 << 30;

/// Sound installations come within this factor of what arithmetic and memory traffic alone would take.
const FAR: f64 = 5.0;
/// A step with less work may be all overhead.
const LEAST_BOUND_SECONDS: f64 = 2e-3;
/// Below this, no machine is slow enough for that.
const LEAST_FLOPS: u64 = 100_000_000;

/// One core's rate over half a millisecond.
pub(crate) fn gauge() -> f64 {
    let clock = Instant::now();
    ceiling::multiply_add(Isa::best(), ROUNDS / 20) / clock.elapsed().as_secs_f64()
}

/// The best of all trials so far, by the number of threads: a machine's speed changes, and a
/// ceiling from a slow moment is none.
#[derive(Default)]
pub(crate) struct Best(BTreeMap<usize, Ceilings>);

impl Best {
    /// A warning for a timed record, if neither its arithmetic nor its memory traffic explains its step.
    pub fn far_below(&mut self, record: &Record) -> Option<String> {
        let (task, model) = (
            &record.task,
            record.model.as_ref().filter(|model| model.flops_per_step >= LEAST_FLOPS)?,
        );
        let is_comparable = task.device == "cpu"
            && task.precision == "f32"
            && task.ranks.is_none()
            && task.threads <= record.machine.usable_cores();
        let seconds = fathomer_analysis::median_over_rounds(
            record.ranked_timing().filter(|_| is_comparable)?,
            fathomer_analysis::round_median_ms,
        )? / 1e3;
        let (flops, bytes) = (model.flops_per_step as f64, model.bytes_per_step? as f64);
        let most = self.0.get(&task.threads).copied().unwrap_or_else(|| self.measure(task.threads));
        let bound = flops / most.flops_per_s + bytes / most.bytes_per_s;
        (bound >= LEAST_BOUND_SECONDS && seconds > FAR * bound).then(|| format!(
"it runs far below this machine's ceiling, at {:.1} of {:.0} GFLOP/s, and memory traffic does not explain that: check for a debug or generic build, or a limit on threads",
flops / seconds / 1e9, most.flops_per_s / 1e9))
    }

    pub fn measure(&mut self, threads: usize) -> Ceilings {
        let (isa, best) = (Isa::best(), self.0.entry(threads).or_default());
        best.flops_per_s =
            best.flops_per_s.max(rate(threads, || move || ceiling::multiply_add(isa, ROUNDS)));
        let bytes = Machine::available_memory_bytes()
            .map_or(STREAMED_BYTES, |free| STREAMED_BYTES.min(free / 4));
        let elements = bytes as usize / threads / (2 * size_of::<f32>());
        let streaming = || {
            let (x, mut y) = (vec![1.0; elements], vec![1.0; elements]);
            move || ceiling::stream(isa, &x, &mut y)
        };
        best.bytes_per_s = best.bytes_per_s.max(rate(threads, streaming));
        *best
    }
}

/// The most work a second in any trial, from the first thread's start to the last one's end.
fn rate<W: FnMut() -> f64>(threads: usize, prepare: impl Fn() -> W + Sync) -> f64 {
    let together = Barrier::new(threads);
    let trials = || {
        let mut work = prepare();
        [(); TRIALS].map(|()| {
            together.wait();
            (Instant::now(), work(), Instant::now())
        })
    };
    let all: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(trials)).collect();
        running.into_iter().map(|thread| thread.join().expect("the loops cannot fail")).collect()
    });
    let rate = |trial: usize| {
        let own = || all.iter().map(|trials| trials[trial]);
        let span = own().map(|it| it.2).max()? - own().map(|it| it.0).min()?;
        Some(own().map(|it| it.1).sum::<f64>() / span.as_secs_f64())
    };
    (0..TRIALS).filter_map(rate).fold(0.0, f64::max)
}
