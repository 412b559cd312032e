//! What our exports add to the other formats, so that they come back to the right board.

use fathomer_results::{DataInfo, Goal, ModelInfo, Record, Repeat};
use serde::{Deserialize, Serialize};

/// A DAWNBench entry has it in `misc`, and an MLPerf log as an event.
pub const KEY: &str = "fathomer";

#[derive(Serialize, Deserialize)]
pub struct Own {
    record: String,
    pub goal: Goal,
    pub data: DataInfo,
    model: Option<ModelInfo>,
    repeat: Option<Repeat>,
}

impl Own {
    pub fn of(record: &Record) -> Option<Self> {
        let Record { id, goal, data, model, repeat, .. } = record.clone();
        Some(Self { record: id, goal: goal?, data: data?, model, repeat })
    }

    /// With its id, so that it is never there twice.
    pub fn restore(self, record: &mut Record) {
        (record.id, record.goal, record.data) = (self.record, Some(self.goal), Some(self.data));
        (record.model, record.repeat) = (self.model, self.repeat);
    }
}
