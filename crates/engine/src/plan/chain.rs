//! Whether some steps can run a tile at a time as one kernel, and whether that pays.
//!
//! They can if a slice of one step's rows needs only the same slice of the others'. No barrier is
//! then needed between them, and what passes from one to the next stays in cache.

use std::collections::HashMap;
use std::fmt;

use super::grid::gcd;
use super::{Grid, Step};

/// What a barrier costs, as a [`Grid`] counts.
const BARRIER: f64 = 5_000.0;
/// The floats of a tensor that a tile aims for, and the most that are still in cache when read.
const TILE_LEN: usize = 8 << 10;
pub const CACHED_LEN: usize = 96 << 10;

/// Why a step did not join the kernel that makes its input, or a loop is not one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declined {
    Off,
    Guard,
    Distant,
    Awaited,
    Swells,
    Long,
    Whole,
    Uneven,
    Large,
}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "the option is off",
            Self::Guard => "only one of them may be skipped",
            Self::Distant => "its input was made too long before",
            Self::Awaited => "other work waits for that kernel",
            Self::Swells => "its result is far larger than its input",
            Self::Long => "that kernel is long enough",
            Self::Whole => "a row needs the results of other rows",
            Self::Uneven => "too few tiles would be left for the threads",
            Self::Large => "a tile would outgrow the cache",
        })
    }
}

/// Some steps as one kernel.
#[derive(Clone, Copy)]
pub struct Chain {
    /// Its rows are the slices that all the steps share. A lone step has its own.
    pub grid: Grid,
    /// The units that go through all the steps together.
    pub tile: usize,
    span: f64,
    /// The floats of a tile's largest result.
    tile_len: usize,
}

impl Chain {
    pub fn alone(step: &Step, threads: usize) -> Self {
        let (grid, cuts) = (step.grid, step.grid.cuts(threads));
        let written = step.writes.iter().map(|write| write.len()).max().unwrap_or(0);
        Self {
            grid,
            tile: grid.units(),
            span: grid.span(grid.units(), cuts, threads),
            tile_len: written / (grid.rows / grid.tile_rows).max(cuts[0]),
        }
    }

    pub fn of(steps: &[&Step], roots: &[usize], threads: usize) -> Self {
        // By root: its accesses' count and common slices, and its length if it is written.
        let mut used: HashMap<usize, (usize, usize, usize)> = HashMap::new();
        for step in steps {
            for access in step.accesses() {
                let (count, slices, _) = used.entry(roots[access.place.buffer]).or_default();
                (*count, *slices) = (*count + 1, gcd(*slices, access.slices));
            }
            for write in &step.writes {
                used.entry(roots[write.place.buffer]).or_default().2 = write.len();
            }
        }
        used.retain(|_, &mut (count, _, written)| count > 1 && written > 0);
        let slices = used.values().map(|used| used.1);
        let rows = steps.iter().map(|step| step.grid.rows).chain(slices).fold(0, gcd);

        let units_for = |step: &&Step| step.grid.tile_rows.div_ceil(step.grid.rows / rows);
        let tile_rows = steps.iter().map(units_for).max().unwrap_or(1).min(rows);
        let cost = steps.iter().map(|step| step.grid.cost).sum();
        let grid = Grid { tile_rows, ..Grid::of_rows(rows, cost) };
        let cuts = grid.cuts(threads);
        let unit_len = used.values().map(|used| used.2 / rows).max().unwrap_or(1).max(1);
        let task = rows.div_ceil(cuts[0]);
        // Tiles are even, and never shorter than is worth while.
        let tile = task.div_ceil((task / tile_rows.max(TILE_LEN / unit_len)).max(1));
        let span = steps.iter().map(|step| step.grid.span(rows, cuts, threads)).sum();
        Self { grid, tile, span, tile_len: tile_rows.min(task) * unit_len }
    }

    /// Whether it is better than its pieces are with barriers between them, when so many floats
    /// would pass through memory from one to another.
    pub fn beats(self, pieces: &[Self], passed: usize) -> Result<Self, Declined> {
        let apart = pieces.iter().map(|piece| piece.span + BARRIER).sum::<f64>() - BARRIER;
        let is_whole = self.grid.rows == 1;
        if self.span > 1.02 * apart + passed as f64 {
            Err(if is_whole { Declined::Whole } else { Declined::Uneven })
        } else if self.tile_len > CACHED_LEN.max(pieces[0].tile_len * 5 / 4) {
            Err(if is_whole { Declined::Whole } else { Declined::Large })
        } else {
            Ok(self)
        }
    }
}
