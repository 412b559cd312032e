//! The engine's threads. A step can take microseconds, so they spin between steps, and sleep only
//! when none has come for a while.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fathomer_kernels::FlushDenormals;

use crate::EngineError;

const SPINS_BEFORE_YIELDING: u32 = 2_000;
const IDLE_BEFORE_SLEEPING: Duration = Duration::from_millis(5);

/// Takes a task and the thread that runs it.
type Work<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// The calling thread is thread 0.
pub struct Pool {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
}

/// Two cache lines to itself, as processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Shared {
    /// The work and its number of tasks; `None` tells the helpers to leave.
    job: UnsafeCell<Option<(&'static Work<'static>, usize)>>,
    posted: Counter,
    /// Helpers that have not yet finished the job.
    busy: Counter,
    /// How many tasks have been taken from each thread's share.
    taken: Box<[Counter]>,
}

// SAFETY: `job` is written only while no helper is busy, and read only by busy helpers.
unsafe impl Sync for Shared {}

impl Pool {
    pub fn new(threads: usize) -> Result<Self, EngineError> {
        let taken = (0..threads.max(1)).map(|_| Counter::default()).collect();
        let (job, posted, busy) = Default::default();
        let mut pool =
            Self { shared: Arc::new(Shared { job, posted, busy, taken }), helpers: Vec::new() };
        for thread in 1..threads {
            let shared = Arc::clone(&pool.shared);
            let helper = thread::Builder::new()
                .name(format!("engine-{thread}"))
                .spawn(move || shared.help(thread));
            pool.helpers.push(helper.map_err(|error| EngineError::Thread(error.to_string()))?);
        }
        Ok(pool)
    }

    /// Runs each task once, and returns when all are done.
    pub fn run(&mut self, tasks: usize, work: &Work<'_>) {
        if tasks == 1 || self.helpers.is_empty() {
            return (0..tasks).for_each(|task| work(task, 0));
        }
        let abort = AbortOnPanic;
        // SAFETY: the helpers let go of `work` before this returns, and it cannot unwind.
        let lasting = unsafe { std::mem::transmute::<&Work<'_>, &'static Work<'static>>(work) };
        self.post(Some((lasting, tasks)));
        self.shared.take_tasks(0, tasks, work);
        wait(false, || self.shared.busy.0.load(Ordering::Acquire) == 0);
        std::mem::forget(abort);
    }

    fn post(&mut self, job: Option<(&'static Work<'static>, usize)>) {
        // SAFETY: no helper is busy between calls.
        unsafe { *self.shared.job.get() = job };
        self.shared.taken.iter().for_each(|taken| taken.0.store(0, Ordering::Relaxed));
        self.shared.busy.0.store(self.helpers.len(), Ordering::Relaxed);
        self.shared.posted.0.fetch_add(1, Ordering::Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.post(None);
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}

impl Shared {
    fn help(&self, thread: usize) {
        let (abort, _flush) = (AbortOnPanic, FlushDenormals::enable());
        for seen in 0.. {
            wait(true, || self.posted.0.load(Ordering::Acquire) != seen);
            // SAFETY: this helper is busy.
            let Some((work, tasks)) = (unsafe { *self.job.get() }) else { break };
            self.take_tasks(thread, tasks, work);
            self.busy.0.fetch_sub(1, Ordering::Release);
        }
        std::mem::forget(abort);
    }

    /// A thread starts on the same share of every step, whose data it likely has in cache, and
    /// then helps with the others'.
    fn take_tasks(&self, thread: usize, tasks: usize, work: &Work<'_>) {
        let threads = self.taken.len();
        for owner in (thread..threads).chain(0..thread) {
            let (start, end) =
                ((tasks * owner).div_ceil(threads), (tasks * (owner + 1)).div_ceil(threads));
            loop {
                let task = start + self.taken[owner].0.fetch_add(1, Ordering::Relaxed);
                if task >= end {
                    break;
                }
                work(task, thread);
            }
        }
    }
}

/// Yields after a short spin, so that more threads than cores still get on.
fn wait(may_sleep: bool, ready: impl Fn() -> bool) {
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
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        std::process::abort();
    }
}
