//! Playing a game by a network's values.

use fathomer_data::{Game, Source};
use fathomer_games::{FRAMES, Mode, Player};
use fathomer_model::INFER;
use fathomer_tensor::Tensor;
use fathomer_zoo::Play;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::data::Data;
use crate::error::Halt;
use crate::predict::Scores;
use crate::session::{Session, is_finite};
use crate::{Event, Progress};

/// Each Atari game is a process.
const MAX_GAMES_AT_ONCE: usize = 32;

pub(crate) fn start(data: &Data, mode: Mode, seed: u64) -> Result<Player, Halt> {
    let Source::Game(game) = data.source() else { unreachable!("a recipe that plays has a game") };
    Ok(Game::start(game, data.folder.as_deref(), mode, seed)?)
}

/// The best action of each player, from one call that is padded to `batch` rows.
pub(crate) fn best_actions(
    session: &mut Session<'_>,
    players: &[&Player],
    batch: usize,
) -> Result<Vec<usize>, Halt> {
    let shape = [batch, FRAMES, players[0].side(), players[0].side()];
    let mut pixels: Vec<f32> = players.iter().flat_map(|player| player.stack().values()).collect();
    pixels.resize(shape.iter().product(), 0.0);
    let outputs =
        session.call(INFER, &[("states".to_owned(), Tensor::f32(shape, pixels))].into(), 0)?;
    if !is_finite(&outputs["values"]) {
        return Err(session.caller.not_finite("values"));
    }
    let rows = outputs["values"].as_f32().unwrap_or_default().chunks(players[0].actions());
    let best =
        |values: &[f32]| (0..values.len()).rev().max_by(|&a, &b| values[a].total_cmp(&values[b]));
    Ok(rows.take(players.len()).filter_map(best).collect())
}

/// Test episodes. Each has a seed of its own, so they are the same whatever the batch.
pub(crate) struct Tournament<'a> {
    pub data: &'a Data,
    pub play: Play,
    pub episodes: usize,
    pub batch: usize,
}

impl Tournament<'_> {
    /// The mean score, and the worker's seconds for each move but the first, which warms it up.
    pub fn hold(
        &self,
        session: &mut Session<'_>,
        progress: &mut dyn Progress,
    ) -> Result<(Scores, Vec<f64>), Halt> {
        let (mut waiting, mut playing) = (0..self.episodes as u64, Vec::new());
        let (mut scores, mut moves) = (Vec::new(), Vec::new());
        while scores.len() < self.episodes {
            // Training counts its seeds up from zero.
            for seed in
                waiting.by_ref().take(self.batch.min(MAX_GAMES_AT_ONCE) - playing.len()).map(|n| !n)
            {
                playing.push((
                    start(self.data, Mode::Testing, seed)?,
                    ChaCha8Rng::seed_from_u64(seed),
                ));
            }
            let (players, before): (Vec<_>, _) =
                (playing.iter().map(|(player, _)| player).collect(), session.worker_seconds);
            let actions = best_actions(session, &players, self.batch)?;
            moves.push(session.worker_seconds - before);
            for ((mut player, mut random), best) in
                std::mem::take(&mut playing).into_iter().zip(actions)
            {
                let explores = random.random_bool(self.play.test_exploration);
                match player.act(
                    if explores { random.random_range(0..player.actions()) } else { best },
                    None,
                )? {
                    Some(score) => scores.push(score),
                    None => playing.push((player, random)),
                }
            }
            progress.event(Event::Scoring {
                backend: session.caller.backend,
                done: scores.len(),
                of: self.episodes,
            });
        }
        let reward = scores.iter().sum::<f64>() / scores.len() as f64;
        Ok(([(fathomer_data::Metric::Reward.name().to_owned(), reward)].into(), moves.split_off(1)))
    }
}
