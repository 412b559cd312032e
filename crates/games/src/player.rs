//! Plays one episode after another, keeping the state and the score.

use fathomer_tensor::Tensor;
use rand::Rng;

use crate::{End, Environment, FRAMES, GameError, Replay, scaled, stream};

/// The last [`FRAMES`] screens, oldest first. An episode's first stands in for those before it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameStack(Vec<u8>);

impl FrameStack {
    pub fn new(first: &[u8]) -> Self {
        Self(first.repeat(FRAMES))
    }

    pub fn push(&mut self, screen: &[u8]) {
        self.0.drain(..screen.len());
        self.0.extend_from_slice(screen);
    }

    /// One row of `states`, from 0 to 1.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        scaled(&self.0)
    }
}

/// It is always within an episode: when one ends, the next begins.
pub struct Player {
    environment: Box<dyn Environment>,
    stack: FrameStack,
    score: f64,
    /// Whether a replay memory's last frame is the present screen.
    is_remembered: bool,
}

impl Player {
    pub fn new(mut environment: Box<dyn Environment>) -> Result<Self, GameError> {
        environment.reset()?;
        let stack = FrameStack::new(environment.screen());
        Ok(Self { environment, stack, score: 0.0, is_remembered: false })
    }

    pub fn side(&self) -> usize {
        self.environment.side()
    }

    pub fn actions(&self) -> usize {
        self.environment.actions()
    }

    pub fn stack(&self) -> &FrameStack {
        &self.stack
    }

    /// `[1, FRAMES, side, side]`, to choose the next action by.
    pub fn state(&self) -> Tensor {
        Tensor::f32([1, FRAMES, self.side(), self.side()], self.stack.values().collect())
    }

    /// Takes an action, and adds the transition to a memory that no other player is filling. Gives
    /// the game's whole score, over all its lives, if this action finished it.
    pub fn act(
        &mut self,
        action: usize,
        mut replay: Option<&mut Replay>,
    ) -> Result<Option<f64>, GameError> {
        if let Some(replay) = &mut replay
            && !(self.is_remembered && replay.is_within_episode())
        {
            replay.begin(self.environment.screen());
        }
        let step = self.environment.step(action)?;
        self.is_remembered = replay.is_some();
        if let Some(replay) = replay {
            replay.push(action, step, self.environment.screen());
        }
        self.score += f64::from(step.points);
        let Some(end) = step.end else {
            self.stack.push(self.environment.screen());
            return Ok(None);
        };
        self.environment.reset()?;
        self.stack = FrameStack::new(self.environment.screen());
        Ok((end != End::LifeLost).then(|| std::mem::take(&mut self.score)))
    }

    /// Adds this many transitions of uniformly random play.
    pub fn act_randomly(
        &mut self,
        count: usize,
        seed: u64,
        replay: &mut Replay,
    ) -> Result<(), GameError> {
        let (mut random, actions) = (stream("random play", [seed, 0]), self.actions());
        (0..count)
            .try_for_each(|_| self.act(random.random_range(0..actions), Some(replay)).map(drop))
    }
}
