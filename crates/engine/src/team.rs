//! An engine's part in a step that several ranks share, and what it needs of their network.
#![allow(unsafe_code)]

use fathomer_model::NodeId;

/// Replicas each take a share of the batch, through stages that each hold some of the layers.
#[derive(Clone, Debug)]
pub struct Team {
    pub replicas: usize,
    /// Where each stage but the first begins, in rising order.
    pub cuts: Vec<NodeId>,
    /// This engine's.
    pub stage: usize,
    /// In how many parts a replica takes its share. Running statistics follow the first.
    pub micro: usize,
    /// Gradients are summed once there are so many floats of them.
    pub bucket_len: usize,
    /// Whether a step applies the gradients of the step before, which are summed while it runs.
    pub is_stale: bool,
}

impl Team {
    pub const ALONE: Self = Self {
        replicas: 1,
        cuts: Vec::new(),
        stage: 0,
        micro: 1,
        bucket_len: 1 << 20,
        is_stale: false,
    };

    pub fn is_pipeline(&self) -> bool {
        !self.cuts.is_empty()
    }
}

/// A tensor's way from one stage to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Among those of all stages.
    pub number: usize,
    pub from: usize,
    pub to: usize,
    /// Its first float in the receiver's inbox.
    pub offset: usize,
}

/// The room that every stage keeps for what it receives in a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inbox {
    pub edges: usize,
    pub len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// Begins to sum the floats, in place, over the replicas of this stage.
    BeginSum {
        bucket: usize,
    },
    AwaitSum {
        bucket: usize,
    },
    /// Begins to write the floats into the receiver's inbox.
    Send(Edge),
    /// Waits until this call's floats are in the inbox.
    Receive(Edge),
    /// Waits until no send reads its floats any more.
    AwaitSends,
    /// Ends a pipeline's call once all its stages have, so that inboxes may be written again.
    Barrier,
}

/// What joins a team's engines. They all compile and call the same requests, in the same order.
///
/// # Safety
/// The inbox must be valid and on a cache line until the next `reserve`, and an edge's part of it
/// must not be written between its `Receive` and the `Barrier`.
pub unsafe trait Fabric: Send + Sync {
    /// Makes the inbox at least so large.
    fn reserve(&self, inbox: Inbox);

    fn inbox(&self) -> *mut [f32];

    /// # Safety
    /// The floats of a sum or a send are the fabric's until they have been waited for.
    unsafe fn exchange(&self, exchange: Exchange, floats: *mut [f32]);
}

/// Exchanges nothing, so that a replica's computing can be timed by itself.
pub struct Unplugged;

// SAFETY: its inbox is empty.
unsafe impl Fabric for Unplugged {
    fn reserve(&self, _: Inbox) {}

    fn inbox(&self) -> *mut [f32] {
        &mut []
    }

    unsafe fn exchange(&self, _: Exchange, _: *mut [f32]) {}
}
