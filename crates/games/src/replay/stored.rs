//! A replay memory as bytes, for checkpoints.
//!
//! After the magic come the side and the number of transitions, as little-endian u64. Each
//! transition is then a byte each for its number of new frames, its history, its action and whether
//! it continues; its reward as f32; and those frames, the last of which the action led to.

use std::io::{self, Read, Write};

use super::{Replay, Transition};
use crate::FRAMES;

const MAGIC: &[u8; 16] = b"fathomer-replay1";

impl Replay {
    /// Writes every transition, in about as many bytes as they take in memory. Buffer a file.
    pub fn save(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(MAGIC)?;
        out.write_all([self.side, self.len()].map(|n| (n as u64).to_le_bytes()).as_flattened())?;
        let mut unwritten = self.first_frame;
        for transition in &self.transitions {
            let &Transition { frame, history, action, reward, continues } = transition;
            let new = unwritten.max(transition.oldest_frame())..frame + 1;
            out.write_all(&[new.len() as u8, history, action, continues.into()])?;
            out.write_all(&reward.to_le_bytes())?;
            for number in new {
                out.write_all(&self.frames[number - self.first_frame])?;
            }
            unwritten = frame + 1;
        }
        out.flush()
    }

    /// A memory that gives the batches that the saved one gave; with less capacity, its newest part.
    /// The game is not saved, so the episode that was being played is left unfinished.
    pub fn restore(mut input: impl Read, side: usize, capacity: usize) -> io::Result<Self> {
        let mut replay = Self::new(side, capacity);
        match replay.read(&mut input) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(invalid("is cut short")),
            outcome => outcome.map(|()| replay),
        }
    }

    fn read(&mut self, input: &mut impl Read) -> io::Result<()> {
        if next(input)? != *MAGIC {
            return Err(invalid("is in an unknown format"));
        }
        if u64::from_le_bytes(next(input)?) != self.side as u64 {
            return Err(invalid("is of a game with another size of screen"));
        }
        for _ in 0..u64::from_le_bytes(next(input)?) {
            let [new, history, action, continues] = next(input)?;
            let reward = f32::from_le_bytes(next(input)?);
            // It brings its whole history, or goes on from the transition before it.
            let going_on = self.transitions.back().map(|last| (last.history + 1).min(FRAMES as u8));
            let is_sound = (1..=FRAMES).contains(&history.into())
                && (new == history + 1 || new == 1 && Some(history) == going_on)
                && continues <= 1
                && reward.is_finite();
            if !is_sound {
                return Err(invalid("is damaged"));
            }
            for _ in 0..new {
                let mut frame = vec![0; self.side * self.side];
                input.read_exact(&mut frame)?;
                self.frames.push_back(frame.into());
            }
            let frame = self.first_frame + self.frames.len() - 1;
            self.remember(Transition { frame, history, action, reward, continues: continues == 1 });
        }
        Ok(())
    }
}

fn next<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the replay memory {cause}"))
}
