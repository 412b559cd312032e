//! A paddle catches a falling ball.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::{End, Environment, GameError, Step, stream};

const SIDE: i32 = Catch::SIDE as i32;
/// The ball's side, the paddle's height, and how far the ball falls and the paddle moves in a step.
const UNIT: i32 = 2;
const PADDLE_WIDTH: i32 = 4;
const FLOOR: i32 = SIDE - UNIT;

/// The actions are stay, left and right. An episode is one ball and 11 actions, of which 5 take the
/// paddle anywhere. A catch scores 1, so the mean score is the share caught.
pub struct Catch {
    random: ChaCha8Rng,
    /// Left edges and a top edge, in pixels.
    ball_x: i32,
    ball_y: i32,
    paddle_x: i32,
    drift: i32,
    screen: Vec<u8>,
}

impl Catch {
    pub const SIDE: usize = 24;

    pub fn new(seed: u64) -> Self {
        let (random, screen) = (stream("catch", [seed, 0]), vec![0; Self::SIDE * Self::SIDE]);
        Self { random, ball_x: 0, ball_y: 0, paddle_x: 0, drift: 0, screen }
    }

    fn draw(&mut self) {
        self.screen.fill(0);
        for (x, y, width) in
            [(self.ball_x, self.ball_y, UNIT), (self.paddle_x, FLOOR, PADDLE_WIDTH)]
        {
            for row in y..y + UNIT {
                self.screen[(row * SIDE + x) as usize..][..width as usize].fill(u8::MAX);
            }
        }
    }
}

impl Environment for Catch {
    fn side(&self) -> usize {
        Self::SIDE
    }

    fn actions(&self) -> usize {
        3
    }

    fn reset(&mut self) -> Result<(), GameError> {
        self.ball_x = self.random.random_range(0..=SIDE - UNIT);
        self.ball_y = 0;
        self.drift = self.random.random_range(-UNIT..=UNIT);
        self.paddle_x = (SIDE - PADDLE_WIDTH) / 2;
        self.draw();
        Ok(())
    }

    fn step(&mut self, action: usize) -> Result<Step, GameError> {
        assert!(self.ball_y < FLOOR, "the episode has ended");
        self.paddle_x = (self.paddle_x + [0, -UNIT, UNIT][action]).clamp(0, SIDE - PADDLE_WIDTH);
        let unhindered = self.ball_x + self.drift;
        let within = unhindered.clamp(0, SIDE - UNIT);
        if within != unhindered {
            self.drift = -self.drift;
        }
        self.ball_x = 2 * within - unhindered;
        self.ball_y += UNIT;
        self.draw();

        let has_landed = self.ball_y == FLOOR;
        let overlaps = (1 - UNIT..PADDLE_WIDTH).contains(&(self.ball_x - self.paddle_x));
        let points = f32::from(has_landed && overlaps);
        Ok(Step { reward: points, points, end: has_landed.then_some(End::GameOver) })
    }

    fn screen(&self) -> &[u8] {
        &self.screen
    }
}
