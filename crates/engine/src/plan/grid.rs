//! How a step's work can be cut into tasks, and how long it then takes.

/// Handing a task to another thread pays from about this cost.
const LEAST_COST: usize = 12_000;
/// More tasks than threads, so that a thread that is held up leaves its share to the others.
const TASKS_A_THREAD: usize = 8;

/// Any run of rows, for any run of parts, is a task. Different ones write different elements.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub rows: usize,
    pub parts: usize,
    /// The fewest rows that repay what a call costs besides, such as reading the weights.
    pub tile_rows: usize,
    /// Tasks start at multiples of this many rows, which are a *unit*.
    pub grain: usize,
    /// Elements times the simple operations on each.
    pub cost: usize,
}

impl Grid {
    pub fn of_rows(rows: usize, cost: usize) -> Self {
        Self { rows, parts: 1, tile_rows: 1, grain: 1, cost }
    }

    pub fn units(&self) -> usize {
        self.rows.div_ceil(self.grain)
    }

    /// Into how many runs the units go, and the parts.
    pub fn cuts(&self, threads: usize) -> [usize; 2] {
        let most = if threads == 1 { 1 } else { threads * TASKS_A_THREAD };
        let wanted = (self.cost / LEAST_COST).clamp(1, most);
        let down = (self.rows / self.tile_rows).clamp(1, wanted).min(self.units());
        if down >= threads {
            return [down / threads * threads, 1];
        }
        let tasks = wanted.min(threads);
        let is_even = |&across: &usize| {
            self.parts >= across
                && (self.parts.is_multiple_of(across)
                    || self.parts >= 4 * across
                    || self.units() < tasks)
        };
        let across = (1..=tasks / down).rev().find(is_even).unwrap_or(1);
        [self.units().min(tasks / across), across]
    }

    /// The cost that falls to the busiest thread, when `units` are cut so.
    pub fn span(&self, units: usize, [down, across]: [usize; 2], threads: usize) -> f64 {
        let share = units.div_ceil(down) as f64 / units as f64;
        let shortfall = (self.tile_rows as f64 / (share * self.rows as f64) - 1.0).clamp(0.0, 16.0);
        let turns = (down * across).div_ceil(threads);
        self.cost as f64 * (1.0 + shortfall / 4.0) * share * turns as f64 / across as f64
    }
}

pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
