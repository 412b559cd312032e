//! The latest transitions, with each frame stored once.

use std::collections::VecDeque;

use fathomer_tensor::{Tensor, Tensors};
use rand::Rng;

use crate::{End, FRAMES, Step, scaled, stream};

/// It takes memory as it fills, and once full forgets the oldest transition for each new one.
pub struct Replay {
    side: usize,
    capacity: usize,
    transitions: VecDeque<Transition>,
    frames: VecDeque<Box<[u8]>>,
    /// The number of `frames[0]`.
    first_frame: usize,
    /// How many frames the unfinished episode has.
    episode_frames: usize,
}

#[derive(Clone, Copy)]
struct Transition {
    /// The number of the frame that the action led to.
    frame: usize,
    /// How many of the [`FRAMES`] frames before that belong to its episode: at least one.
    history: u8,
    action: u8,
    reward: f32,
    continues: bool,
}

impl Transition {
    fn oldest_frame(self) -> usize {
        self.frame - usize::from(self.history)
    }
}

impl Replay {
    /// # Panics
    /// If `capacity`, in transitions, is zero.
    pub fn new(side: usize, capacity: usize) -> Self {
        assert!(capacity > 0, "a replay memory holds at least one transition");
        let (transitions, frames) = Default::default();
        Self { side, capacity, transitions, frames, first_frame: 0, episode_frames: 0 }
    }

    /// The most that a full memory takes, if its episodes average ten actions or more.
    pub fn memory_bytes(side: usize, capacity: usize) -> u64 {
        const ALLOCATOR_OVERHEAD: usize = 16;
        // A queue that has just doubled is half empty.
        let frame = side * side + ALLOCATOR_OVERHEAD + 2 * size_of::<Box<[u8]>>();
        let transition = (frame + frame / 10 + 2 * size_of::<Transition>()) as u64;
        transition.saturating_mul(capacity.saturating_add(FRAMES + 1) as u64)
    }

    /// In transitions.
    pub fn len(&self) -> usize {
        self.transitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.transitions.is_empty()
    }

    pub(crate) fn is_within_episode(&self) -> bool {
        self.episode_frames > 0
    }

    /// Starts an episode with its first screen.
    pub fn begin(&mut self, screen: &[u8]) {
        self.episode_frames = 0;
        self.push_frame(screen);
    }

    /// Adds an action, and what it led to.
    ///
    /// # Panics
    /// Unless an episode has begun and not ended, and `action` is below 256.
    pub fn push(&mut self, action: usize, step: Step, screen: &[u8]) {
        assert!(self.is_within_episode(), "no episode has begun");
        self.remember(Transition {
            frame: self.first_frame + self.frames.len(),
            history: self.episode_frames.min(FRAMES) as u8,
            action: action.try_into().expect("a game has at most 256 actions"),
            reward: step.reward,
            continues: matches!(step.end, None | Some(End::TimeUp)),
        });
        self.push_frame(screen);
        if step.end.is_some() {
            self.episode_frames = 0;
        }
    }

    fn remember(&mut self, transition: Transition) {
        if self.len() == self.capacity {
            self.transitions.pop_front();
        }
        self.transitions.push_back(transition);
        let needed = self.transitions[0].oldest_frame();
        self.frames.drain(..needed - self.first_frame);
        self.first_frame = needed;
    }

    fn push_frame(&mut self, screen: &[u8]) {
        assert_eq!(screen.len(), self.side * self.side, "the screen has another size");
        self.frames.push_back(screen.into());
        self.episode_frames += 1;
    }

    /// Transitions drawn uniformly with replacement. They depend on the arguments and on what is
    /// remembered, and on nothing else.
    ///
    /// # Panics
    /// If the memory is empty.
    pub fn batch(&self, size: usize, seed: u64, step: u64) -> Tensors {
        let mut random = stream("replay", [seed, step]);
        self.gather(&(0..size).map(|_| random.random_range(0..self.len())).collect::<Vec<_>>())
    }

    /// These transitions, counted from the oldest: `states` and `next_states` f32
    /// `[batch, FRAMES, side, side]`; `actions` i64, `rewards` f32 and `continues` f32 `[batch]`.
    pub fn gather(&self, rows: &[usize]) -> Tensors {
        let chosen = || rows.iter().map(|&row| self.transitions[row]);
        let states = |frames_ago: usize| {
            let shape = [rows.len(), FRAMES, self.side, self.side];
            let mut values = Vec::with_capacity(shape.iter().product());
            for transition in chosen() {
                for back in (frames_ago..frames_ago + FRAMES).rev() {
                    let frame = transition.frame - back.min(transition.history.into());
                    values.extend(scaled(&self.frames[frame - self.first_frame]));
                }
            }
            Tensor::f32(shape, values)
        };
        let shape = [rows.len()];
        let tensors = [
            ("states", states(1)),
            ("next_states", states(0)),
            ("actions", Tensor::i64(shape, chosen().map(|t| t.action.into()).collect())),
            ("rewards", Tensor::f32(shape, chosen().map(|t| t.reward).collect())),
            ("continues", Tensor::f32(shape, chosen().map(|t| t.continues.into()).collect())),
        ];
        tensors.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect()
    }
}
