//! What compressed models buy and cost, which of them are on the frontier, and how their factors interact.

use std::collections::BTreeMap;

use fathomer_results::{Compression, Factor, Record, Status};
use serde::Serialize;

use crate::{Speedup, lineups, speedup};

/// A model against the original that it took turns with.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    pub record: &'a Record,
    pub about: &'a Compression,
    pub speedup: Option<Speedup>,
}

/// As ratios to the original, and a loss of quality.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Trade {
    pub smaller: f64,
    pub faster: f64,
    pub drop: f64,
}

/// A cell of a study that differs from the first in several factors.
#[derive(Debug, Serialize)]
pub struct Interaction {
    pub changes: String,
    /// From each change alone: ratios multiply, and losses add.
    pub predicted: Trade,
    pub measured: Trade,
}

pub struct Study<'a> {
    pub title: &'a str,
    pub factors: &'a [Factor],
    /// The latest of each seed.
    pub cells: BTreeMap<&'a [usize], BTreeMap<u64, Outcome<'a>>>,
}

pub(crate) fn summarise(record: &mut Record) {
    let Some(about) = &record.compression else { return };
    let sound = Some(about).filter(|_| record.status == Status::Ok);
    (record.size_bytes, record.quality) =
        (sound.map(|it| it.bytes), sound.and_then(Compression::quality));
    record.quality_drop = sound.and_then(Compression::drop);
}

/// The oldest first.
pub fn outcomes(records: &[Record]) -> Vec<Outcome<'_>> {
    let mut all = lineups(records.iter().filter(|record| record.compression.is_some()));
    all.sort_by_key(|lineup| &lineup[0].created);
    let mut outcomes = Vec::new();
    for lineup in all {
        let original =
            lineup.iter().find(|it| it.compression.as_ref().is_some_and(|about| about.is_original));
        for (record, about) in lineup.iter().filter_map(|&it| Some((it, it.compression.as_ref()?)))
        {
            let timings = original
                .and_then(|it| it.ranked_timing())
                .zip(record.ranked_timing())
                .filter(|_| !about.is_original);
            outcomes.push(Outcome {
                record,
                about,
                speedup: timings.and_then(|(a, b)| speedup(a, b)),
            });
        }
    }
    outcomes
}

impl Outcome<'_> {
    /// Only what passed its check, was scored and was timed has one.
    pub fn trade(&self) -> Option<Trade> {
        let faster = if self.about.is_original { 1.0 } else { self.speedup?.ratio };
        let smaller = self.about.original_bytes as f64 / self.about.bytes.max(1) as f64;
        Some(Trade {
            smaller,
            faster,
            drop: self.about.drop().filter(|_| self.record.status == Status::Ok)?,
        })
    }
}

impl Trade {
    /// Whether it is no worse in anything, and better in something.
    pub fn beats(&self, other: &Self) -> bool {
        self != other
            && self.smaller >= other.smaller
            && self.faster >= other.faster
            && self.drop <= other.drop
    }

    fn then(self, other: Self, times: f64) -> Self {
        Self {
            smaller: self.smaller * other.smaller.powf(times),
            faster: self.faster * other.faster.powf(times),
            drop: self.drop + other.drop * times,
        }
    }
}

pub fn studies<'a>(outcomes: &[Outcome<'a>]) -> Vec<Study<'a>> {
    let mut studies = BTreeMap::new();
    for outcome in outcomes.iter().filter(|it| !it.about.is_original) {
        let Some(trial) =
            outcome.record.trial.as_ref().filter(|it| it.cell.len() == it.factors.len())
        else {
            continue;
        };
        let study = studies.entry(&trial.study).or_insert_with(|| Study {
            title: &trial.title,
            factors: &trial.factors,
            cells: BTreeMap::new(),
        });
        study.cells.entry(&trial.cell[..]).or_default().insert(outcome.record.task.seed, *outcome);
    }
    studies.into_values().collect()
}

impl Study<'_> {
    /// The mean over its seeds, if all have one: geometric for the ratios.
    pub fn trade(&self, cell: &[usize]) -> Option<Trade> {
        let seeds = self.cells.get(cell)?;
        let nothing = Trade { smaller: 1.0, faster: 1.0, drop: 0.0 };
        seeds.values().try_fold(nothing, |mean, it| {
            Some(mean.then(it.trade()?, (seeds.len() as f64).recip()))
        })
    }

    pub fn interactions(&self) -> Vec<Interaction> {
        let interaction = |&cell: &&[usize]| {
            let changed = Vec::from_iter((0..cell.len()).filter(|&at| cell[at] > 0));
            let alone = |only: Option<usize>| {
                self.trade(&Vec::from_iter(
                    (0..cell.len()).map(|at| if Some(at) == only { cell[at] } else { 0 }),
                ))
            };
            let first = alone(None).filter(|_| changed.len() > 1)?;
            let predicted = changed.iter().try_fold(first, |all, &at| {
                Some(all.then(alone(Some(at))?, 1.0).then(first, -1.0))
            })?;
            let changes = Vec::from_iter(
                changed.iter().filter_map(|&at| Some(self.factors.get(at)?.at(cell[at]))),
            )
            .join(", ");
            Some(Interaction { changes, predicted, measured: self.trade(cell)? })
        };
        self.cells.keys().filter_map(interaction).collect()
    }
}
