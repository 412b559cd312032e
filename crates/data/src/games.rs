//! Games as data: an environment to play in, and transitions of random play to time steps on.

use std::path::Path;

use fathomer_games::{Atari, Catch, Environment, GameError, Mode, Player, Python, Replay, Step};
use fathomer_tensor::Tensors;
use sha2::{Digest, Sha256};

use crate::generated::SAMPLES;
use crate::samples::{Opened, Request, Samples};
use crate::{DataError, Facts, Game, Kind, Survey};

impl Game {
    /// An Atari game's ROM is looked for at or below `data`, and then among ale-py's own.
    pub fn start(&self, data: Option<&Path>, mode: Mode, seed: u64) -> Result<Player, GameError> {
        Player::new(match self {
            Self::Catch => Box::new(Catch::new(seed)),
            Self::Atari(name) => {
                Box::new(Atari::start(&Python::from_environment(), name, data, mode, seed)?)
            }
        })
    }
}

pub(crate) fn open(game: &Game, data: Option<&Path>) -> Result<Opened, DataError> {
    let name = match game {
        Game::Catch => "catch".to_owned(),
        Game::Atari(name) => name.to_lowercase(),
    };
    Ok(Opened { name, ..played(game.start(data, Mode::Training, 0)?, 0)? })
}

pub(crate) fn generated(game: &Game, facts: Facts, seed: u64) -> Opened {
    let stand_in = Enlarged {
        catch: Catch::new(seed),
        side: game.side(),
        actions: facts.classes,
        screen: Vec::new(),
    };
    Player::new(Box::new(stand_in))
        .and_then(|player| played(player, seed))
        .expect("catch cannot fail")
}

pub(crate) fn survey(path: &Path) -> Option<Survey> {
    let mut survey = Survey::new(Kind::Atari, path);
    for rom in fathomer_games::find_roms(path).ok()? {
        if survey.sound(fathomer_games::read_rom(&rom).map_err(DataError::from)).is_some() {
            survey.count(None, 1);
        }
    }
    (survey.samples > 0).then_some(survey)
}

fn played(mut player: Player, seed: u64) -> Result<Opened, GameError> {
    let mut replay = Replay::new(player.side(), SAMPLES);
    player.act_randomly(SAMPLES, seed, &mut replay)?;
    Ok(Opened::generated(Facts { classes: player.actions(), ..Facts::default() }, replay))
}

impl Samples for Replay {
    fn count(&self) -> usize {
        self.len()
    }

    fn batch(&self, request: &Request<'_>) -> Result<Tensors, DataError> {
        Ok(self.gather(request.rows))
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        for row in rows.chunks(1) {
            self.gather(row).values().for_each(|tensor| hasher.update(tensor.bytes()));
        }
    }
}

/// Catch on another game's screen, which is as nearly empty as most of Atari's are.
struct Enlarged {
    catch: Catch,
    side: usize,
    actions: usize,
    screen: Vec<u8>,
}

impl Enlarged {
    fn look(&mut self) {
        let (small, side) = (self.catch.screen(), self.side);
        let from = |at: usize| at * Catch::SIDE / side;
        self.screen = (0..side * side)
            .map(|at| small[from(at / side) * Catch::SIDE + from(at % side)])
            .collect();
    }
}

impl Environment for Enlarged {
    fn side(&self) -> usize {
        self.side
    }

    fn actions(&self) -> usize {
        self.actions
    }

    fn reset(&mut self) -> Result<(), GameError> {
        self.catch.reset().inspect(|()| self.look())
    }

    fn step(&mut self, action: usize) -> Result<Step, GameError> {
        self.catch.step(action % self.catch.actions()).inspect(|_| self.look())
    }

    fn screen(&self) -> &[u8] {
        &self.screen
    }
}
