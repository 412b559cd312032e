//! Work on threads, with results in order.

use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

/// Makes the items of `range` on `threads` threads, at most two ahead on each, and yields them in
/// order. A panic in `make` reaches the caller. Dropping the iterator ends the threads.
pub fn prefetch<T: Send + 'static>(
    range: Range<u64>,
    threads: usize,
    make: impl Fn(u64) -> T + Send + Sync + 'static,
) -> impl Iterator<Item = T> {
    let (threads, make) = (threads.max(1), Arc::new(make));
    let lanes = (0..threads).map(|lane| {
        let (sender, receiver) = sync_channel(1);
        let (mut indices, make) = (range.clone().skip(lane).step_by(threads), make.clone());
        (receiver, thread::spawn(move || _ = indices.try_for_each(|at| sender.send(make(at)))))
    });
    Prefetch { lanes: lanes.collect(), next: 0 }
}

struct Prefetch<T> {
    lanes: Vec<(Receiver<T>, JoinHandle<()>)>,
    next: usize,
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if let Ok(item) = self.lanes.get(self.next)?.0.recv() {
            self.next = (self.next + 1) % self.lanes.len();
            return Some(item);
        }
        let (_, ended) = self.lanes.remove(self.next);
        self.next = usize::MAX;
        ended.join().unwrap_or_else(|panic| resume_unwind(panic));
        None
    }
}

impl<T> Drop for Prefetch<T> {
    /// Waits, so that no thread runs on into whatever is timed next.
    fn drop(&mut self) {
        let threads: Vec<_> = self.lanes.drain(..).map(|(_, thread)| thread).collect();
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

/// Maps on every core.
pub(crate) fn map_in_parallel<T: Sync, U: Send>(
    items: &[T],
    map: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, map(items.get(index)?)))).collect::<Vec<_>>()
    };
    let cores = thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let mut done = thread::scope(|scope| {
        let threads: Vec<_> = (1..cores).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        for thread in threads {
            done.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_in_order_on_any_number_of_threads() {
        for (threads, end) in [(0, 9), (1, 9), (3, 20), (8, 7), (2, 5)] {
            assert!(prefetch(5..end, threads, |at| at * at).eq((5..end).map(|at| at * at)));
        }
        assert_eq!(map_in_parallel(&[1, 2, 3, 4, 5], |n| n * 2), [2, 4, 6, 8, 10]);
    }

    #[test]
    fn an_endless_range_is_made_only_a_little_ahead() {
        let made = Arc::new(AtomicUsize::new(0));
        let counter = made.clone();
        let items = prefetch(0..u64::MAX, 2, move |_| counter.fetch_add(1, Ordering::Relaxed));
        assert_eq!(items.take(10).count(), 10);
        assert!((10..=14).contains(&made.load(Ordering::Relaxed)));
        assert_eq!(Arc::strong_count(&made), 1);
    }

    #[test]
    #[should_panic = "no third"]
    fn a_panic_is_not_taken_for_the_end() {
        prefetch(0..9, 2, |at| assert_ne!(at, 3, "no third")).count();
    }
}
