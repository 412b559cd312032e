//! How threads share waves. A barrier counts tasks and not threads, so the others take the tasks of a
//! thread that has no core. They wait for it only to finish a task, or to leave at the end of a call.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Call;
use super::pool::{Counter, Pool, wait};

/// How long a thread waits for others to do their own tasks, which they have in cache.
const SPINS_BEFORE_STEALING: usize = 64;
/// A queue's counter is the number of the wave, then this many bits that count the tasks taken.
const TAKEN_BITS: u32 = 24;

/// Runs waves in order, each at an index of its loop.
pub(super) fn work_through<Waves: Iterator<Item = (usize, usize)>>(
    call: &Call<'_>,
    pool: &mut Pool,
    waves: impl Fn() -> Waves + Sync,
) {
    let all = &call.schedule.waves;
    let ended = |wave: usize| call.watch.into_iter().for_each(|watch| watch.wave_ended(wave));
    if waves().all(|(wave, _)| all[wave].queues[0].len() == all[wave].task_count) {
        for (wave, index) in waves() {
            all[wave].queues[0].iter().for_each(|task| call.run(task, index, 0));
            ended(wave);
        }
        return;
    }
    pool.together(&|thread, done, taken| {
        let mut due = 0;
        for (turn, (wave, index)) in waves().enumerate() {
            due += all[wave].task_count;
            let drain = |owner: usize| {
                let queue = &all[wave].queues[owner];
                while let Some(task) = take(&taken[owner], turn, queue.len()) {
                    call.run(&queue[task], index, thread);
                    done.fetch_add(1, Release);
                }
            };
            let is_done = || done.load(Acquire) >= due;
            drain(thread);
            if !(0..SPINS_BEFORE_STEALING).inspect(|_| std::hint::spin_loop()).any(|_| is_done()) {
                (thread + 1..taken.len()).chain(0..thread).for_each(drain);
                wait(false, is_done);
            }
            if thread == 0 {
                ended(wave);
            }
        }
    });
}

/// The next of a queue's tasks, unless all are taken or a later wave has begun.
fn take(taken: &Counter, turn: usize, len: usize) -> Option<usize> {
    let first = turn << TAKEN_BITS;
    let next = |now: usize| (now.max(first) < first + len).then(|| now.max(first) + 1);
    taken.fetch_update(Relaxed, Relaxed, next).ok().map(|before| before.max(first) - first)
}
