//! What an experiment tells whoever shows its progress.

use std::collections::BTreeMap;

use fathomer_results::{Goal, Record, Task, Training};

/// Never told anything while a clock is running.
pub trait Progress {
    fn event(&mut self, event: Event<'_>);
}

impl<F: FnMut(Event<'_>)> Progress for F {
    fn event(&mut self, event: Event<'_>) {
        self(event);
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A sentence for the user.
    Note(&'a str),
    /// A file is being fetched.
    Fetching {
        file: &'a str,
        bytes: u64,
        of: u64,
    },
    Fetched,
    /// Task number `index` of the sweep begins.
    Task {
        index: usize,
        of: usize,
        task: &'a Task,
    },
    /// The same, for the tasks of `loaders` that differ only in their workers.
    Loading {
        index: usize,
        of: usize,
        scenario: &'a str,
        batch: usize,
    },
    Checking {
        backend: &'a str,
    },
    /// So many of some things have been checked.
    Trying {
        backend: &'a str,
        what: &'a str,
        done: usize,
        of: usize,
    },
    /// The check is over, and workers are warming up.
    Starting,
    /// Round number `index`, from 0, begins.
    Round {
        index: usize,
        of: usize,
    },
    /// A training step is done.
    Trained {
        backend: &'a str,
        training: &'a Training,
        loss: f64,
    },
    /// So many test batches or episodes are done.
    Scoring {
        backend: &'a str,
        done: usize,
        of: usize,
    },
    Scored {
        backend: &'a str,
        training: &'a Training,
        goal: &'a Goal,
        scores: &'a BTreeMap<String, f64>,
    },
    /// This record is now in the store.
    Recorded(&'a Record),
}
