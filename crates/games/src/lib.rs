//! Games to learn from, and a replay memory.
//!
//! A [`Player`] plays an [`Environment`], which is [`Catch`] or [`Atari`], and fills a [`Replay`].
//!
//! Internal to Fathomer: this API may change in any release.

mod atari;
mod catch;
mod emulator;
mod player;
mod replay;
mod roms;
mod shrink;

use std::path::PathBuf;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use atari::{Atari, Mode};
pub use catch::Catch;
pub use emulator::Python;
pub use player::{FrameStack, Player};
pub use replay::Replay;
pub use roms::{Rom, find_roms, read_rom};

/// The frames in a state.
pub const FRAMES: usize = 4;

/// A game with a square grey screen. Given its seed, it depends on the actions alone.
pub trait Environment: Send {
    fn side(&self) -> usize;

    fn actions(&self) -> usize;

    /// Begins an episode. Call it first, and after each step that has an end.
    fn reset(&mut self) -> Result<(), GameError>;

    /// # Panics
    /// Unless `action` is below [`Self::actions`].
    fn step(&mut self, action: usize) -> Result<Step, GameError>;

    /// Row by row, from 0 for black.
    fn screen(&self) -> &[u8];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// What to learn from.
    pub reward: f32,
    /// What the game's own score gained.
    pub points: f32,
    pub end: Option<End>,
}

/// Why an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    GameOver,
    /// The next episode goes on with the same game.
    LifeLost,
    /// The game was stopped, so its last state still has a future to learn from.
    TimeUp,
}

#[derive(Debug, thiserror::Error)]
pub enum GameError {
    /// No interpreter has `ale-py`.
    #[error("Atari games need Python with ale-py: {0}")]
    NoEmulator(String),
    #[error("there is no Atari game `{game}`; {remedy}")]
    UnknownGame { game: String, remedy: String },
    #[error("{}: {cause}; {remedy}", path.display())]
    Rom { path: PathBuf, cause: String, remedy: &'static str },
    #[error("the Atari emulator in {} {cause}", python.display())]
    Emulator { python: PathBuf, cause: String },
}

/// Independent draws for each purpose, of at most 16 letters, and each key.
fn stream(purpose: &str, key: [u64; 2]) -> ChaCha8Rng {
    let mut seed = [0; 32];
    seed[..16].copy_from_slice(key.map(u64::to_le_bytes).as_flattened());
    seed[16..16 + purpose.len()].copy_from_slice(purpose.as_bytes());
    ChaCha8Rng::from_seed(seed)
}

/// Pixels from 0 to 1.
fn scaled(frame: &[u8]) -> impl Iterator<Item = f32> {
    frame.iter().map(|&pixel| f32::from(pixel) / 255.0)
}
