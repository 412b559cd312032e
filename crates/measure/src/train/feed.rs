//! Training batches, as files that a worker reads.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use fathomer_data::{Dataset, Shapes, prefetch};
use fathomer_games::{Mode, Player, Replay};
use fathomer_model::SYNC_TARGET;
use fathomer_results::Task;
use fathomer_tensor::Tensors;
use fathomer_zoo::Play;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::CaseError;
use crate::data::Data;
use crate::error::Halt;
use crate::play;
use crate::session::Session;

pub(super) enum Feed {
    Stored(Box<dyn Iterator<Item = Result<PathBuf, Halt>>>),
    Played(Box<Experience>),
}

impl Feed {
    /// The batches of these steps, made ahead on threads; with none, each as it is wanted.
    pub fn stored(
        dataset: Arc<Dataset>,
        task: &Task,
        steps: Range<u64>,
        threads: usize,
        folder: &Path,
    ) -> Self {
        let (size, seed, folder) = (task.batch, task.seed, folder.to_owned());
        // A thread is at most two batches ahead of the one in use.
        let files = 3 * threads as u64 + 1;
        let make = move |step| {
            let path = folder.join(format!("batch-{}.safetensors", step % files));
            let batch = dataset.batch(size, Shapes::Bucketed, seed, step)?;
            fathomer_tensor::save(&path, &batch).map_err(CaseError::files)?;
            dataset.recycle(batch);
            Ok(path)
        };
        Self::Stored(if threads == 0 {
            Box::new(steps.map(make))
        } else {
            Box::new(prefetch(steps, threads, make))
        })
    }

    /// `done` is the share of training before this step.
    pub fn next(
        &mut self,
        session: &mut Session<'_>,
        step: u64,
        done: f64,
    ) -> Result<PathBuf, Halt> {
        match self {
            Self::Stored(files) => files.next().expect("each planned step has a batch"),
            Self::Played(experience) => experience.next(session, step, done),
        }
    }
}

/// A game in progress, and the memory of it. A checkpoint keeps neither.
pub(super) struct Experience {
    play: Play,
    player: Player,
    replay: Replay,
    random: ChaCha8Rng,
    batch: usize,
    seed: u64,
}

impl Experience {
    pub fn new(data: &Data, play: Play, task: &Task, first_step: u64) -> Result<Self, Halt> {
        let mut random = ChaCha8Rng::seed_from_u64(task.seed);
        random.set_stream(first_step);
        // The test episodes have the seeds at the other end.
        let player = play::start(data, Mode::Training, random.random::<u64>() >> 1)?;
        let replay = Replay::new(player.side(), play.replay);
        Ok(Self { play, player, replay, random, batch: task.batch, seed: task.seed })
    }

    /// Plays `actions` before the first step, or until the deadline. Gives how many it played.
    pub fn warm_up(
        &mut self,
        session: &mut Session<'_>,
        (actions, deadline): (usize, Option<Instant>),
        done: f64,
    ) -> Result<usize, Halt> {
        while self.replay.len() < actions
            && deadline.is_none_or(|deadline| Instant::now() < deadline)
        {
            self.act(session, done)?;
        }
        Ok(self.replay.len())
    }

    fn next(&mut self, session: &mut Session<'_>, step: u64, done: f64) -> Result<PathBuf, Halt> {
        if step.is_multiple_of(self.play.sync_every) {
            session.call(SYNC_TARGET, &Tensors::new(), step)?;
        }
        (0..self.play.actions_a_step).try_for_each(|_| self.act(session, done))?;
        Ok(session.caller.write(&self.replay.batch(self.batch, self.seed, step))?)
    }

    fn act(&mut self, session: &mut Session<'_>, done: f64) -> Result<(), Halt> {
        let action = match self.random.random_bool((self.play.exploration)(done)) {
            true => self.random.random_range(0..self.player.actions()),
            false => play::best_actions(session, &[&self.player], 1)?[0],
        };
        self.player.act(action, Some(&mut self.replay))?;
        Ok(())
    }
}
