//! The most that this machine's CPUs can do.

use std::collections::BTreeMap;
use std::sync::Barrier;
use std::time::Instant;

use fathomer_kernels::{Isa, ceiling};
use fathomer_results::{Ceilings, Machine};

const TRIALS: usize = 8;
/// About 10 ms.
const ROUNDS: usize = 5_000_000;
/// In all, far more than any cache.
const STREAMED_BYTES: u64 = 1 << 30;

/// The best of all trials so far, by the number of threads: a machine's speed changes, and a
/// ceiling from a slow moment is none.
#[derive(Default)]
pub(crate) struct Best(BTreeMap<usize, Ceilings>);

impl Best {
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
