//! Where a call's time went. Steps overlap, so a wave's time is shared among its steps by how long
//! the threads were busy with each.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::plan::{Loop, Schedule};

/// Times are in nanoseconds, and each has one writer.
pub struct Watch {
    start: Instant,
    last_end: AtomicU64,
    waves: Vec<AtomicU64>,
    /// By thread, then step.
    busy: Vec<Vec<AtomicU64>>,
}

pub struct Timer<'a>(&'a AtomicU64, Instant);

fn add(total: &AtomicU64, more: u64) {
    total.store(total.load(Relaxed) + more, Relaxed);
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        add(self.0, (self.1.elapsed().as_nanos() as u64).max(1));
    }
}

impl Watch {
    pub fn new(schedule: &Schedule, threads: usize) -> Self {
        let zeros = |count: usize| Vec::from_iter((0..count).map(|_| AtomicU64::new(0)));
        let busy = (0..threads).map(|_| zeros(schedule.steps.len())).collect();
        let (waves, last_end) = (zeros(schedule.waves.len()), AtomicU64::new(0));
        Self { busy, waves, last_end, start: Instant::now() }
    }

    /// The first wave begins now. Gives the time since the watch was made.
    pub fn begin(&self) -> Duration {
        let elapsed = self.start.elapsed();
        self.last_end.store(elapsed.as_nanos() as u64, Relaxed);
        elapsed
    }

    pub(super) fn time(&self, step: usize, thread: usize) -> Timer<'_> {
        Timer(&self.busy[thread][step], Instant::now())
    }

    pub(super) fn wave_ended(&self, wave: usize) {
        let now = self.start.elapsed().as_nanos() as u64;
        add(&self.waves[wave], now - self.last_end.swap(now, Relaxed));
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Each call of a step that was not skipped. The rounds of a loop get equal times.
    pub fn calls(&self, schedule: &Schedule) -> impl Iterator<Item = (usize, Duration)> + use<> {
        let busy = |step: usize| self.busy.iter().map(|all| all[step].load(Relaxed)).sum::<u64>();
        let mut each = Vec::new();
        for (wave, time) in schedule.waves.iter().zip(&self.waves) {
            let total = schedule.steps_of(wave).map(busy).sum::<u64>() as f64;
            each.extend(schedule.steps_of(wave).map(|step| {
                let rounds = Loop::indices(schedule.steps[step].within).count() as f64;
                let nanoseconds = time.load(Relaxed) as f64 * busy(step) as f64 / total / rounds;
                (busy(step) > 0).then(|| Duration::from_nanos(nanoseconds as u64))
            }));
        }
        schedule.order().into_iter().filter_map(move |(step, _)| Some((step, each[step]?)))
    }
}
