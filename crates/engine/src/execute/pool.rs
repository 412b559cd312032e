//! The engine's threads. A step can take microseconds, so they spin between steps, and sleep only
//! when none has come for a while.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fathomer_kernels::FlushDenormals;

use crate::EngineError;

const SPINS_BEFORE_YIELDING: u32 = 500;
const IDLE_BEFORE_SLEEPING: Duration = Duration::from_millis(5);

/// Takes the thread, and counters that start at zero: one for all, and one for each thread.
type Work<'a> = dyn Fn(usize, &Counter, &[Counter]) + Sync + 'a;

/// The calling thread is thread 0.
pub struct Pool {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
}

/// Two cache lines to itself, as processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
pub struct Counter(AtomicUsize);

impl Deref for Counter {
    type Target = AtomicUsize;
    fn deref(&self) -> &AtomicUsize {
        &self.0
    }
}

#[derive(Default)]
struct Shared {
    job: UnsafeCell<Option<&'static Work<'static>>>,
    /// Odd while the job is open to helpers.
    posted: Counter,
    /// Helpers that are at the job, or about to look whether it is open.
    inside: Counter,
    is_closing: AtomicBool,
    common: Counter,
    own: Box<[Counter]>,
}

// SAFETY: `job` is written only while it is closed and the helpers that entered it have left.
unsafe impl Sync for Shared {}

impl Pool {
    pub fn new(threads: usize) -> Result<Self, EngineError> {
        let own = (0..threads).map(|_| Counter::default()).collect();
        let shared = Arc::new(Shared { own, ..Shared::default() });
        let mut pool = Self { shared, helpers: Vec::new() };
        for thread in 1..threads {
            let shared = Arc::clone(&pool.shared);
            let helper = thread::Builder::new()
                .name(format!("engine-{thread}"))
                .spawn(move || shared.help(thread));
            pool.helpers.push(helper.map_err(|error| EngineError::Thread(error.to_string()))?);
        }
        Ok(pool)
    }

    /// Runs the work on this thread, and on those others that come before it has returned there.
    pub fn together(&mut self, work: &Work<'_>) {
        let (shared, abort) = (&self.shared, AbortOnPanic);
        // SAFETY: the job is closed. Helpers let go of `work` before this returns, and it cannot unwind.
        unsafe {
            *shared.job.get() =
                Some(std::mem::transmute::<&Work<'_>, &'static Work<'static>>(work));
        }
        shared.own.iter().chain([&shared.common]).for_each(|counter| counter.store(0, Relaxed));
        shared.posted.fetch_add(1, SeqCst);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        work(0, &shared.common, &shared.own);
        shared.posted.fetch_add(1, SeqCst);
        wait(false, || shared.inside.load(SeqCst) == 0);
        std::mem::forget(abort);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.is_closing.store(true, SeqCst);
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            drop(helper.join());
        }
    }
}

impl Shared {
    fn help(&self, thread: usize) {
        let (abort, _flush, mut seen) = (AbortOnPanic, FlushDenormals::enable(), 0);
        while !self.is_closing.load(SeqCst) {
            wait(true, || self.posted.load(SeqCst) != seen || self.is_closing.load(SeqCst));
            self.inside.fetch_add(1, SeqCst);
            seen = self.posted.load(SeqCst);
            // SAFETY: the job is open, and this helper is counted as inside.
            if let Some(work) = (seen % 2 == 1).then(|| unsafe { *self.job.get() }).flatten() {
                work(thread, &self.common, &self.own);
            }
            self.inside.fetch_sub(1, SeqCst);
        }
        std::mem::forget(abort);
    }
}

/// Yields after a short spin, so that more threads than cores still get on.
pub fn wait(may_sleep: bool, ready: impl Fn() -> bool) {
    for _ in 0..SPINS_BEFORE_YIELDING {
        if ready() {
            return;
        }
        std::hint::spin_loop();
    }
    let since = Instant::now();
    while !ready() {
        if may_sleep && since.elapsed() > IDLE_BEFORE_SLEEPING {
            thread::park()
        } else {
            thread::yield_now()
        }
    }
}

/// A panic in a task would leave the other threads waiting for ever, or using freed memory.
pub(super) struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        std::process::abort();
    }
}
